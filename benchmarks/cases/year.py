"""A first `run` of the real BTH year of PM2.5, with training and cross-validation, beside the released commit's.

Both get that commit's example project, with its monitors, elevation and zones, five folds for each scheme and the
default workers. A short run comes first on each side, which compiles its kernels.
"""

import io
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.projects import hazemap, set_setting
from benchmarks.timing import SHARED_DATA, Row
from hazemap import open as open_archive
from hazemap.project import FILE_NAME, Project
from hazemap_pipelines.models.store import ModelStore

RELEASE = "4f43e36"
PACKAGES = ("core", "pipelines", "tiles", "service")
EXAMPLE = f"examples/bth-2019/{FILE_NAME}"
REPOSITORY = Path(__file__).resolve().parents[2]


def run(quick):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        code = subprocess.check_output(["git", "archive", RELEASE, EXAMPLE, *PACKAGES], cwd=REPOSITORY)
        with tarfile.open(fileobj=io.BytesIO(code)) as files:
            files.extractall(folder / RELEASE, filter="data")
        settings = (folder / RELEASE / EXAMPLE).read_text("utf-8")
        settings = settings.replace("../../../shared/data", SHARED_DATA.as_posix()) + "[model]\nvalidation_folds = 5\n"

        seconds, notes = {}, {}
        for side, source in (("hazemap", REPOSITORY), (RELEASE, folder / RELEASE)):
            for end in ("2019-01-03",) if quick else ("2019-01-03", "2019-12-31"):
                (root := folder / f"{side} to {end}").mkdir()
                (root / FILE_NAME).write_text(settings, "utf-8")
                set_setting(root, "end", end)
                with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(str(source / name) for name in PACKAGES)):
                    seconds[side] = hazemap("run", root).seconds
            notes |= {f"{name}, {side}": figure for name, figure in outcome(root).items()}
    yield Row("year", seconds["hazemap"], f"commit {RELEASE}", seconds[RELEASE], notes)


def outcome(root):
    """The format version shows which code has run."""
    catalogue, models = open_archive(root).catalogue, ModelStore(Project.load(root).models_store)
    found = {"format version": catalogue.format_version, "days": len(catalogue.days)}
    for scheme, report in models.card(models.current())["validation"].items():
        found |= {f"{scheme} folds": report["folds"], f"{scheme} RMSE": report["rmse"]}
    return found
