"""Ctrl-C and SIGTERM where a library does not hand the interrupt on."""

import signal
import subprocess
import sys

import pytest

from tests.production.test_first_runs import stations_only

SCRIPT = """
import os, signal, sys, time
from hazemap_service.__main__ import main

def stop():
    signal.raise_signal(signal.{signal})

def replaced():  # as pydantic and pybind11 do
    try:
        stop()
    except BaseException as error:
        cause = repr(error)
    raise ImportError(cause)

def survived():
    from hazemap_pipelines.production.pollutants import explained
    try:
        replaced()
    except ImportError as error:
        explained(error)
    time.sleep(600)

def dropped():
    type("Finalised", (), dict(__del__=lambda _: stop()))()
    time.sleep(600)

def cleaning_slowly():
    try:
        dropped()
    finally:
        time.sleep(0.1)
        stop()
        print("cleaned")

class Importing:
    def find_spec(self, name, *_):
        if name == "{module}":
            sys.meta_path.remove(self)
            {fate}()

sys.meta_path.insert(0, Importing())
main()
"""


def run_stopped(folder, stop, fate, module="hazemap_pipelines.models.training", inherited=signal.SIG_DFL):
    stations_only(folder, 116, 39)
    script = SCRIPT.format(signal=stop.name, fate=fate, module=module)
    options = {"capture_output": True, "text": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, inherited)}
    return subprocess.run([sys.executable, "-c", script, "run", "--workers", "0"], cwd=folder, timeout=120, **options)


@pytest.mark.parametrize(
    ("stop", "fate", "status"),
    [(signal.SIGINT, "replaced", 130), (signal.SIGTERM, "survived", 143), (signal.SIGINT, "dropped", 130)],
)
def test_an_interrupt_that_is_replaced_or_dropped_still_stops_the_run_quietly(tmp_path, stop, fate, status):
    finished = run_stopped(tmp_path, stop, fate)
    assert finished.returncode == status, finished.stderr
    assert "Traceback" not in finished.stderr and "error" not in finished.stderr
    assert not any(tmp_path.glob("archive/**/*.tif"))


def test_ctrl_c_while_the_command_loads_is_quiet(tmp_path):
    finished = run_stopped(tmp_path, signal.SIGINT, "stop", module="typer")
    assert (finished.returncode, finished.stderr) == (130, "")


@pytest.mark.parametrize(("stop", "output", "status"), [(signal.SIGTERM, "cleaned\n", 143), (signal.SIGINT, "", 130)])
def test_only_a_second_ctrl_c_cuts_the_cleaning_up_short(tmp_path, stop, output, status):
    finished = run_stopped(tmp_path, stop, "cleaning_slowly", module="typer")
    assert (finished.returncode, finished.stdout) == (status, output)


def test_a_background_job_goes_on_ignoring_ctrl_c(tmp_path):
    finished = run_stopped(tmp_path, signal.SIGINT, "stop", inherited=signal.SIG_IGN)
    assert finished.returncode == 0, finished.stderr
    assert any(tmp_path.glob("archive/**/*.tif"))
