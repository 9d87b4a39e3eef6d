"""A real example for anyone: its project file, and its inputs from the repository that published them."""

import csv
from functools import partial
from pathlib import Path

from hazemap.errors import SettingError
from hazemap.project import FILE_NAME, Project
from hazemap.settings import suggestion
from hazemap.storage import Store
from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.folder import Folder
from hazemap_pipelines.fetch.job import Download, FetchJob
from hazemap_pipelines.fetch.run import FetchReport

EXAMPLES = Path(__file__).with_name("examples")
"""For each example, NAME.toml is its project file and NAME.tsv lists its inputs."""


def fetch_example(name: str, root: Path, url: str, *, progress: bool = False) -> FetchReport:
    """Write the project, and download those of its inputs that it lacks from `url`/OWNER/REPOSITORY/COMMIT/PATH."""
    if name not in (known := [path.stem for path in EXAMPLES.glob("*.toml")]):
        raise SettingError(f"There is no example {name!r}. {suggestion(name, known)}")
    settings, store = (EXAMPLES / f"{name}.toml").read_bytes(), Store(str(root))
    if not (root.is_file() or any(root.glob("[!.]*"))):
        store.write(FILE_NAME, settings)
    elif not (root / FILE_NAME).is_file() or store.read(FILE_NAME) != settings:
        raise SettingError(f"{root} already holds something other than this example. Name a new folder.")
    job = FetchJob(name, Project.load(root), [], Folder(store / "inputs", name, ""), progress=progress)
    listed = csv.DictReader((EXAMPLES / f"{name}.tsv").read_text("utf-8").splitlines(), delimiter="\t")
    job.fetch(_download(job, url, row) for row in listed)
    return FetchReport(job.files, job.failures)


def _download(job: FetchJob, url: str, row: dict[str, str]) -> Download:
    (subfolder, _, name), size = row["file"].rpartition("/"), int(row["bytes"])
    write = partial(web.download, job.session, f"{url.rstrip('/')}/{row['address']}", size)
    return Download(name, write, size, checksum=("sha256", row["sha256"]), subfolder=subfolder)
