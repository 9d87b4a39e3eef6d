import subprocess
import sys

import pytest

from hazemap.threads import side_by_side


def test_work_may_share_out_work_of_its_own_also_after_a_failure():
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda number: 1 / number, [1, 0, 2], 2))
    for _ in range(2):
        assert list(side_by_side(lambda count: sum(side_by_side(abs, range(count), 2)), [3, 4, 5], 2)) == [3, 6, 10]


def test_a_forked_process_starts_its_own_threads():
    script = """
import os, signal
from hazemap.threads import side_by_side
list(side_by_side(abs, range(99), 2))
if not os.fork():
    signal.alarm(60)
    print(sum(side_by_side(abs, [1, -2], 2)))
else:
    os.wait()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "3\n"
