"""Satellite products, and the choice of granules from a catalogue: final first, then a stand-in or a successor."""

import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, create_model

from hazemap.periods import ONE_DAY, runs_of, utc_window
from hazemap_pipelines.fetch.errors import FetchError
from hazemap_pipelines.fetch.job import Download, FetchJob, FetchSettings

_TILE_NAME = re.compile(r"\w+\.A(\d{7})\.([\w.]+?)\.(\d{3})(?:\.(\d{13}))?(?:\.NRT)?\.(?:hdf|h5)", re.ASCII)
_ORBIT_NAME = re.compile(
    r"S5P_(NRTI|OFFL|RPRO)_L2__NO2____(\d{8}T\d{6})_(\d{8}T\d{6})_(\d+)_(\d\d)_\d{6}_(\d{8}T\d{6})\.nc", re.ASCII
)
_EARLIER_COMPOSITES = 2  # as far back as the readers look by default
_COMPOSITE_DELAY = timedelta(days=7)  # they usually take two


@dataclass(frozen=True)
class Product:
    """A collection in NASA's catalogue."""

    short_name: str
    version: str | None
    """None where the names of the files tell which of several versions is best."""
    period: int = 1
    """Days in a composite."""
    near_real_time: "Product | None" = None
    orbits: bool = False
    """Whether granules are swaths rather than tiles."""


PRODUCTS = {
    product.short_name: product
    for product in (
        Product("MCD19A2", "061", near_real_time=Product("MCD19A2N", "6.1NRT")),
        *(Product(name, "002") for name in ("VJ119A2", "VJ219A2")),
        Product("MOD11A2", "061", 8),
        *(Product(name, "002", 8) for name in ("VJ121A2", "VJ221A2")),
        Product("MOD13A2", "061", 16),
        *(Product(name, "002", 16) for name in ("VJ113A2", "VJ213A2")),
        Product(
            "S5P_L2__NO2____HiR", None, orbits=True, near_real_time=Product("S5P_L2__NO2____HiR_NRT", None, orbits=True)
        ),
    )
}


class GranuleSettings(FetchSettings):
    products: tuple[str, ...]
    """In order of preference. Each is fetched for the days that those before it lack."""


def settings_for(*names: str) -> type[GranuleSettings]:
    """Those of a kind of source that these products deliver. By default it takes them all, in this order."""
    choices = tuple[Literal[names], ...]  # type: ignore[valid-type]
    return create_model("GranuleSettings", __base__=GranuleSettings, products=(choices, Field(names, min_length=1)))


@dataclass(frozen=True)
class Granule:
    """What a file's name says."""

    begin: datetime
    end: datetime
    part: str
    """The tile or the orbit."""
    edition: tuple[str, ...]
    """Of the files for one time and part, the greatest is the best."""

    @classmethod
    def named(cls, name: str) -> "Granule | None":
        if tile := _TILE_NAME.fullmatch(name):
            day = datetime.strptime(tile[1], "%Y%j").replace(tzinfo=UTC)
            return cls(day, day, tile[2], (tile[3], tile[4] or ""))
        if orbit := _ORBIT_NAME.fullmatch(name):
            begin, end = (datetime.fromisoformat(f"{stamp}Z") for stamp in (orbit[2], orbit[3]))
            return cls(begin, end, orbit[4], (orbit[5], orbit[1], orbit[6]))
        return None

    @property
    def middle(self) -> datetime:
        return self.begin + (self.end - self.begin) / 2


Search = Callable[[Product, datetime, datetime], Iterable[Download]]
"""The files of a product that touch the region between two UTC times."""


def composite_start(day: date, period: int) -> date:
    """The first day of the composite that covers a day. Periods begin anew on each 1 January."""
    return day - timedelta((day.timetuple().tm_yday - 1) % period)


def fetch_granules(job: FetchJob, settings: GranuleSettings, search: Search) -> None:
    """A slot is the date of a set of files: a UTC day of tiles, a composite's first day, a local day of orbits."""
    products = [PRODUCTS[name] for name in settings.products]
    period = products[0].period
    needed = {day: _slots(job, products[0], day) for day in job.days}
    wanted = {slot for slots in needed.values() for slot in slots}
    # The composite that is still being observed cannot have been published.
    unfinished = {composite_start(job.project.today(), period)} if period > 1 else set()
    final = _fetch_slots(job, products, wanted - unfinished, search)
    job.missing.update(day for day, slots in needed.items() if not final.issuperset(slots))
    lacking = wanted - final
    for _ in range(_EARLIER_COMPOSITES if period > 1 else 0):
        earlier = {composite_start(slot - ONE_DAY, period) for slot in lacking} - wanted
        wanted |= earlier
        lacking = earlier - _fetch_slots(job, products, earlier, search)


def _slots(job: FetchJob, product: Product, day: date) -> list[date]:
    if product.period > 1:
        return [composite_start(day, product.period)]
    return [day] if product.orbits else job.utc_days(day)


def _fetch_slots(job: FetchJob, products: Iterable[Product], slots: set[date], search: Search) -> set[date]:
    """Fill each slot from the first product that has it. Returns those that a final product has filled.

    Another sensor measures at another hour, so it does not take over for a failed download or a short delay.
    """
    final: set[date] = set()
    for product in products:
        listed = _fetch_product(job, product, slots, search)
        held = {key for key, name in listed.items() if job.holds(name)}
        final |= {slot for slot, _ in held}
        if product.near_real_time:
            listed |= _fetch_product(job, product.near_real_time, set(filter(job.is_recent, slots)), search, held)
        slots = {slot for slot in slots - {slot for slot, _ in listed} if not _is_on_its_way(job, product, slot)}
    return final


def _is_on_its_way(job: FetchJob, product: Product, slot: date) -> bool:
    """Whether a composite has only just ended, and the one before it did appear."""
    if product.period == 1 or job.project.today() > slot + timedelta(product.period) + _COMPOSITE_DELAY:
        return False
    previous = f"{product.short_name}.A{composite_start(slot - ONE_DAY, product.period):%Y%j}."
    return any(name.startswith(previous) for name in job.folder.files)


def _fetch_product(
    job: FetchJob, product: Product, slots: set[date], search: Search, better: Container[tuple[date, str]] = ()
) -> dict[tuple[date, str], str]:
    """Fetch the best edition of each granule in `slots`, except `better`. Returns a name for each (slot, part)."""
    zone = job.project.timezone if product.orbits else ZoneInfo("UTC")
    found = [
        each
        for first, last in runs_of(slots, product.period)
        for each in _named(list(search(product, utc_window(first, zone)[0], utc_window(last, zone)[1])))
    ]
    best: dict[tuple[date, str, datetime | None], Download] = {}
    for granule, download in sorted(found, key=lambda each: (each[0].edition, each[1].version)):
        slot = granule.middle.astimezone(zone).date()
        if slot in slots and (slot, granule.part) not in better:
            # In near real time an orbit comes in pieces of five minutes.
            best[slot, granule.part, granule.begin if "_NRTI_" in download.name else None] = download
    # Newest first, so that trouble with old days does not hold up the morning's map.
    job.fetch(best[key] for key in sorted(best, key=lambda key: key[0], reverse=True))
    return {key[:2]: download.name for key, download in best.items()}


def _named(downloads: list[Download]) -> list[tuple[Granule, Download]]:
    """Leaves out sidecars. A product whose names have changed must not pass for one that is late."""
    named = [(granule, download) for download in downloads if (granule := Granule.named(download.name))]
    if downloads and not named:
        raise FetchError(f"Its files have names of an unknown form, such as {downloads[0].name}. Upgrade hazemap.")
    return named
