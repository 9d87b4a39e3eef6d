"""ECMWF's open forecast, turned into ERA5's layout, for the days that ERA5 has not reached and the days ahead."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import partial
from multiprocessing.pool import ThreadPool

import numpy as np
import orjson
import xarray

from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.errors import AbsentError, FetchError, PassingError
from hazemap_pipelines.fetch.hourly import TIME, HourlyFiles
from hazemap_pipelines.fetch.job import FetchJob, cause_of

# ECMWF's own keeps only the last three days. Azure's copy needs a token.
MIRRORS = (
    "https://ecmwf-forecasts.s3.eu-central-1.amazonaws.com",
    "https://storage.googleapis.com/ecmwf-open-data",
    "https://data.ecmwf.int/forecasts",
)
# ERA5's name: the forecast's name, and the units of both.
PARAMETERS = {
    "t2m": ("2t", "K"),
    "d2m": ("2d", "K"),
    "u10": ("10u", "m s**-1"),
    "v10": ("10v", "m s**-1"),
    "sp": ("sp", "Pa"),
    "tp": ("tp", "m"),
}
_STEPS = np.array([*range(0, 144, 3), *range(144, 241, 6)])
_BETWEEN_RUNS = timedelta(hours=12)
_RUNS_TRIED = 5  # east of Greenwich, the morning comes before the runs of today and of yesterday's noon

log = logging.getLogger(__name__)


class Mirrors:
    """Each request goes to the first that answers. One that fails goes to the end of the list."""

    def __init__(self, job: FetchJob, addresses: Sequence[str]) -> None:
        self.addresses = list(addresses or MIRRORS)
        self.session = job.session

    def read(self, key: str, message: range | None = None) -> bytes:
        """A file, or the GRIB message in a range of its bytes."""
        return web.retrying(partial(self._from_any, key, message))

    def _from_any(self, key: str, message: range | None) -> bytes:
        absent, errors = 0, list[Exception]()
        for address in self.addresses:
            try:
                return self._from(f"{address}/{key}", message)
            except AbsentError:
                if 2 * (absent := absent + 1) > len(self.addresses):
                    raise
            except (FetchError, *web.CUT) as error:
                errors.append(error)
                self.addresses = sorted(self.addresses, key=address.__eq__)
        raise next((error for error in errors if isinstance(error, (PassingError, *web.CUT))), errors[0])

    def _from(self, url: str, message: range | None) -> bytes:
        headers = {"Range": f"bytes={message[0]}-{message[-1]}"} if message else {}
        content = web.require_success(self.session.get(url, headers=headers)).content
        if message and not (len(content) == len(message) and content[:4] == b"GRIB" and content[-4:] == b"7777"):
            raise FetchError(f"ECMWF's forecast {url} does not match its index.")
        if not message and not (content.startswith(b"{") and content.rstrip().endswith(b"}")):
            raise FetchError(f"The index of ECMWF's forecast {url} is damaged.")
        return content


def fetch_forecast(job: FetchJob, variables: Sequence[str], addresses: Sequence[str], days: Sequence[date]) -> None:
    """`days` are UTC days."""
    files = HourlyFiles(job, "ifs", 0.25, [name for name in variables if name in PARAMETERS])
    mirrors = Mirrors(job, addresses)
    if files.variables:
        job.run_all({f"ifs {day}": partial(_fetch_day, mirrors, files, day) for day in days[::-1]})


def check_mirror(job: FetchJob, address: str) -> str:
    run = datetime.combine(job.project.today(), time()) - 3 * _BETWEEN_RUNS
    Mirrors(job, [address]).read(f"{_stem(run, 24)}.index")
    return f"{web.host_of(address)} has the run of {run:%F %H} UTC."


def _fetch_day(mirrors: Mirrors, any_run: HourlyFiles, day: date) -> None:
    """From the newest run that covers all of the day and can be had. A file from an older one is replaced."""
    job, errors = any_run.job, list[FetchError]()
    newest = min(datetime.combine(day, time()) - _BETWEEN_RUNS, datetime.combine(job.project.today(), time(12)))
    for run in (newest - age * _BETWEEN_RUNS for age in range(_RUNS_TRIED)):
        if day not in (files := replace(any_run, run=run)).lacking():
            return
        try:
            files.keep([day], partial(_from_run, mirrors, files, run))
            return
        except AbsentError:
            continue
        except FetchError as error:
            errors.append(error)
            if len(errors) > 1:
                break
            log.info("%s Trying the run before.", cause_of(error))
    if errors:
        raise errors[0]


def _stem(run: datetime, step: int) -> str:
    return f"{run:%Y%m%d/%H}z/ifs/0p25/oper/{run:%Y%m%d%H%M%S}-{step}h-oper-fc"


def _from_run(mirrors: Mirrors, files: HourlyFiles, run: datetime, days: Sequence[date]) -> xarray.Dataset:
    lead = (datetime.combine(days[0], time()) - run) // timedelta(hours=1)
    # From the hour before the day, whose total is taken off that of midnight.
    hours = np.arange(lead - 1, lead + 24)
    steps = _STEPS[np.searchsorted(_STEPS, hours[0]) - 1 : np.searchsorted(_STEPS, hours[-1]) + 1].tolist()
    read = partial(_messages, mirrors, files.variables, run)
    last = read(steps[-1])  # alone, so that a run that is not out costs one request
    with ThreadPool(4) as pool:
        messages = [*pool.map(read, steps[:-1]), last]
    by_step = [files.crop(xarray.Dataset({name: _decode(grib) for name, grib in each.items()})) for each in messages]
    fields = xarray.concat(by_step, "step").assign_coords(step=steps).interp(step=hours)
    if "tp" in fields:
        fields["tp"] = fields.tp.diff("step").clip(min=0)
    fields = fields.assign_coords(step=np.datetime64(run, "s") + hours.astype("m8[h]")).rename(step=TIME)
    for name in files.variables:
        fields[name].attrs = {"units": PARAMETERS[name][1]}
    return fields


def _messages(mirrors: Mirrors, variables: Sequence[str], run: datetime, step: int) -> dict[str, bytes]:
    """The GRIB message of each variable, cut from the step's large file by its index."""
    stem = _stem(run, step)
    try:
        entries = map(orjson.loads, mirrors.read(f"{stem}.index").splitlines())
        index = {entry["param"]: entry for entry in entries if entry["levtype"] == "sfc"}
    except orjson.JSONDecodeError:
        raise FetchError(f"The index of ECMWF's forecast {stem} is damaged.") from None
    messages = {}
    for name in variables:
        if not (entry := index.get(PARAMETERS[name][0])):
            raise FetchError(f"ECMWF's forecast {stem} has no {PARAMETERS[name][0]}.")
        messages[name] = mirrors.read(f"{stem}.grib2", range(entry["_offset"], entry["_offset"] + entry["_length"]))
    return messages


def _decode(grib: bytes) -> xarray.DataArray:
    import eccodes

    with eccodes.MemoryReader(grib) as reader:
        message = next(reader)
        west, step = message["longitudeOfFirstGridPointInDegrees"], message["iDirectionIncrementInDegrees"]
        top, bottom = (message[f"latitudeOf{which}GridPointInDegrees"] for which in ("First", "Last"))
        axes = {
            "latitude": np.linspace(top, bottom, message["Nj"]),
            "longitude": west + step * np.arange(message["Ni"]),
        }
        values = message.data.reshape(message["Nj"], message["Ni"])
        # Precipitation is in metres of water, or in millimetres by the WMO's convention.
        return xarray.DataArray(values / 1000 if message["units"] == "kg m**-2" else values, axes, tuple(axes))
