"""China's national monitors, from an unofficial archive of CNEMC's hourly bulletins: one file a day for the country."""

import codecs
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pydantic import Field

from hazemap.periods import days_between, utc_window
from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.errors import AbsentError, FetchError
from hazemap_pipelines.fetch.job import Address, Download, FetchJob, FetchSettings
from hazemap_pipelines.stations.settings import networks_of

ADDRESS = "https://quotsoft.net/air/data"
# The archive offers its lists of sites only through a file-sharing service with a login. This is a fixed copy.
SITES_ADDRESS = (
    "https://raw.githubusercontent.com/GeorgeLi99/cumcm2025pre/7354b321bb3bcd15148c9d4d7c9c6f50abf44b22/"
    + quote("data/_站点列表")
)
SITE_LISTS = {
    "站点列表-2018.11.08起.csv": "2eb56b0d9b69b7266a9a91879fd9d3b7ee256888da2cd73cc80e433589ad4c38",
    "站点列表-2019.08.01起.csv": "3e7cefc8a3a0f09f09555809065d6d227eb038d8e21db5f5ced7a59d6cdf7400",
    "站点列表-2022.02.13起.csv": "2ba1c768832992bb3ac49c7f838737a3ae08f3ea68a4a356dbb97dd802134e4d",
}
"""With their SHA-256. Each is valid from the day in its name."""
SITES_FOLDER = "sites"

_BEIJING = ZoneInfo("Asia/Shanghai")
_FIRST_DAY = date(2014, 5, 13)
_STILL_GROWING = timedelta(days=3)
_USUAL_BYTES = 2_000_000


class CnemcSettings(FetchSettings):
    address: Address = Field(default_factory=lambda: ADDRESS)
    sites_address: Address = Field(default_factory=lambda: SITES_ADDRESS)


def fetch(job: FetchJob, settings: CnemcSettings) -> None:
    needed = {day: _file_days(job, day) for day in job.days}
    days = sorted({each for its_days in needed.values() for each in its_days if each >= _FIRST_DAY}, reverse=True)
    if _takes_site_lists(job):
        job.fetch(_site_list(job, settings.sites_address, name) for name in SITE_LISTS)
    job.fetch((_day_file(job, settings.address, day) for day in days), threads=2)  # it is one person's server
    job.folder.empty.clear()  # an absent day may still come
    held = {day for day in days if _name(day) in job.folder.files}
    job.missing.update(day for day, its_days in needed.items() if not held.issuperset(its_days))
    if not (job.failures or any(name.startswith("china_sites_") for name in job.folder.files)):
        remedy = f"The archive begins on {_FIRST_DAY}. If it has moved, set address."
        raise FetchError(f"{settings.address} has none of these days. {remedy}")


def check(job: FetchJob, settings: CnemcSettings) -> str:
    day = job.project.today() - _STILL_GROWING
    _check_header(web.first_bytes(job.session, f"{settings.address}/{_name(day)}"))
    if _takes_site_lists(job):
        web.first_bytes(job.session, f"{settings.sites_address}/{quote(max(SITE_LISTS))}")
    if job.failures:
        raise FetchError(job.failures[0])
    return f"The unofficial archive has {day}."


def _takes_site_lists(job: FetchJob) -> bool:
    """Only where `sites` names their folder: otherwise they would be read as readings."""
    folder = (job.folder.store / SITES_FOLDER).location
    patterns = [pattern for network in networks_of(job.project) for pattern in network.sites or ()]
    if not patterns:
        job.fail("sites", FetchError(f'The readings have no coordinates. Set stations.sites = "{folder}" to get them.'))
    return any(job.project.store(pattern).location.rstrip("/") == folder for pattern in patterns)


def _file_days(job: FetchJob, day: date) -> list[date]:
    """Stamps end the hour, so a day's last reading is in the next day's file."""
    begin, end = (moment.astimezone(_BEIJING).date() for moment in utc_window(day, job.project.timezone))
    return days_between(begin, end)


def _name(day: date) -> str:
    return f"china_sites_{day:%Y%m%d}.csv"


def _site_list(job: FetchJob, address: str, name: str) -> Download:
    write = partial(web.download, job.session, f"{address}/{quote(name)}", None)
    return Download(name, write, checksum=("sha256", SITE_LISTS[name]), subfolder=SITES_FOLDER)


def _day_file(job: FetchJob, address: str, day: date) -> Download:
    def write(target: Path) -> None:
        with suppress(AbsentError):
            web.download(job.session, f"{address}/{_name(day)}", None, target)
        if content := target.read_bytes().strip():
            _check_header(content)
        else:
            target.unlink()

    version = "whole" if day < job.project.today() - _STILL_GROWING else datetime.now().isoformat()
    return Download(_name(day), write, estimate=_USUAL_BYTES, version=version, subfolder=str(day.year))


def _check_header(content: bytes) -> None:
    if not content.removeprefix(codecs.BOM_UTF8).startswith(b"date,hour,type,"):
        raise FetchError("The archive sent something other than a table that begins with date,hour,type.")
