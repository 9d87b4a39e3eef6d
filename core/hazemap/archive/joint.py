"""Several pollutants' maps read as one, and what is derived from them on reading: the AQI and exceedances."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached
from numpy.typing import NDArray

from hazemap.analysis.exceedance import Exceedance
from hazemap.analysis.mean_intervals import bounded_names
from hazemap.aqi import INDICES, LEADING
from hazemap.archive.catalogue import LATEST, Catalogue, DayEntry, Edition, Status
from hazemap.archive.variables import Variable
from hazemap.errors import NotPublishedError, SettingError
from hazemap.fingerprint import fingerprint
from hazemap.periods import Period
from hazemap.pollutants import POLLUTANTS
from hazemap.threads import side_by_side

AQI, AQI_POLLUTANT = "aqi", "aqi_pollutant"

Bands = dict[str, NDArray[Any]]


def subject_of(name: str) -> str | None:
    """The pollutant, or `aqi`, that a variable or layer is named after. None for one such as `aod_gap`."""
    subject = name.partition("_")[0]
    return subject if subject in POLLUTANTS or subject == AQI else None


def indexed_pollutants(catalogues: Mapping[str, Catalogue]) -> tuple[str, ...]:
    """Those that make the project's AQI. None, if it has no AQI or too few of them are published."""
    description = next(iter(catalogues.values())).description
    with suppress(SettingError):
        if description.aqi:
            return INDICES[description.aqi].pollutants(name for name in description.pollutants if name in catalogues)
    return ()


def subjects_in(catalogues: Mapping[str, Catalogue]) -> list[str]:
    return [*catalogues, AQI] if indexed_pollutants(catalogues) else list(catalogues)


@dataclass(frozen=True, kw_only=True)
class JointEdition(Edition):
    """It has no file. What it says of its days is what the least complete of its parts says."""

    catalogue: "JointCatalogue" = field(compare=False, repr=False)
    parts: dict[str, Edition] = field(compare=False, repr=False)
    """Of each pollutant that has this period."""

    def has(self, variable: str) -> bool:
        subject = subject_of(variable) or self.catalogue.product.name
        needed = self.catalogue.indexed if subject == AQI else [subject]
        return variable in self.variables and self.parts.keys() >= set(needed)

    def part_with(self, variable: str) -> Edition:
        return self.parts.get(subject_of(variable) or self.catalogue.product.name, self)


@dataclass(frozen=True, kw_only=True)
class JointCatalogue(Catalogue):
    """One state of several catalogues. The first lends its description, assets and variables such as `aod_gap`.

    It has a day if any of its subjects has. The AQI has a day only if all of its pollutants have.
    """

    subjects: tuple[str, ...]
    """The pollutants that were asked for, and `aqi` if that was."""
    indexed: tuple[str, ...]
    """The pollutants behind `aqi`."""
    parts: dict[str, Catalogue]
    exceedances: tuple[Exceedance, ...] = ()
    """Only those that were asked for, since any number may be a limit."""

    @cached_property
    def variables(self) -> dict[str, Variable]:
        percents = {each.name: Variable(each.name, each.title, "%", 0.1) for each in self.exceedances}
        return _merged([self.parts[name].variables for name in self.pollutants]) | self._index_variables | percents

    @property
    def pollutants(self) -> dict[str, Catalogue]:
        return {name: self.parts[name] for name in self.subjects if name != AQI}

    @property
    def issued(self) -> date | None:
        return self.parts[self.product.name].issued

    def edition(self, period: str | date) -> Edition:
        """`latest` is the newest day of the first subject."""
        if period == LATEST and self.subjects[0] != AQI:
            period = self.parts[self.subjects[0]].last_day
        return super().edition(period)

    def stored_behind(self, names: Sequence[str]) -> list[str]:
        """The variables that are read for `names`: the AQI's pollutants, and an exceedance's value and bounds."""
        derived = dict.fromkeys(self._index_variables, self.indexed)
        derived |= {each.name: bounded_names(each.pollutant.name) for each in self.exceedances}
        return list(dict.fromkeys(part for name in names for part in derived.get(name, [name])))

    def assemble(
        self, names: Sequence[str], day: Any, read: Callable[[str, list[str]], Bands], threads: int = 1
    ) -> Bands:
        """Stored values of `names`, from those that `read` gives of each pollutant. `day` broadcasts against them."""
        derived, wanted, stored = self._index_variables.keys() & names, dict[str, list[str]](), Bands()
        exceedances = {each.name: each for each in self.exceedances if each.name in names}
        for name in self.stored_behind(names):
            wanted.setdefault(subject_of(name) or self.product.name, []).append(name)
        reads = side_by_side(lambda task: read(*task), list(wanted.items()), threads)

        def once_read(name: str) -> NDArray[Any]:
            while name not in stored:
                stored.update(next(reads))
            return stored[name]

        if derived:
            packing = {name: self.parts[name].variables[name] for name in self.indexed}
            results = [*map([*self._index_variables].index, derived)]
            found = INDICES[str(self.description.aqi)].look_up(packing, once_read, day, results)
            stored |= zip(derived, found, strict=True)
        for bands in reads:
            stored |= bands
        for name, each in exceedances.items():
            daily = (self.variables[part].unpack(stored[part]) for part in bounded_names(each.pollutant.name))
            stored[name] = self.variables[name].pack(each.percent(*daily))
        return {name: stored[name] for name in names}

    @cached_property
    def _index_variables(self) -> dict[str, Variable]:
        if not self.indexed:
            return {}
        index, codes = INDICES[str(self.description.aqi)], tuple(name for _, name, *_ in LEADING)
        return {
            AQI: Variable(AQI, index.title, comment=index.note(self.indexed)),
            AQI_POLLUTANT: Variable(AQI_POLLUTANT, "Pollutant with the highest sub-index", flags=codes),
        }

    def _outlook(self, issued: date, leads: tuple[int, ...]) -> Catalogue:
        parts = {name: part._outlook(issued, leads) for name, part in self.parts.items()}
        outlook = _joint(parts, self.subjects, self.description.aqi, self.indexed, self.exceedances)
        if not outlook.days:
            raise NotPublishedError(f"No forecast of {', '.join(self.subjects)} was issued on {issued}.")
        return outlook

    def _newest_issue(self) -> date:
        """One pollutant's readings may be late. Of the issues that are not stale, the newest of the fullest counts."""
        current = sorted(filter(self._current_leads, self.forecasts), reverse=True) or [super()._newest_issue()]
        return max(current, key=lambda issued: sum(issued in part.forecasts for part in self.parts.values()))

    def _find(self, period: Period) -> JointEdition:
        label, found = period.label, dict[str, Edition]()
        for name, part in self.parts.items():
            with suppress(NotPublishedError):
                found[name] = part.edition(label)
        daily = all(each.period.kind == "day" for each in found.values())
        if not daily and not self.pollutants:
            raise SettingError(f"The AQI is an index of single days, so {label} has none.")
        if not (found.keys() & self.pollutants or (self.indexed and found.keys() >= set(self.indexed))):
            span = f"{self.first_day} to {self.last_day}"
            raise NotPublishedError(f"Nothing of {', '.join(self.subjects)} is published for {label}, only {span}.")
        own = [found[name].variables for name in self.pollutants if name in found]
        revision = self._revision([each.revision for each in found.values()])
        own_fields: dict[str, Any] = {
            "revision": revision,
            "key": f"joint/{revision}",
            "variables": self.variables if daily else _merged(own, shared=self.product.name in found),
            "status": _status(list(found.values())),
            "days_without_readings": max(each.days_without_readings for each in found.values()),
        }
        least = min(found.values(), key=lambda each: each.published_days)
        return JointEdition(**vars(least) | own_fields, catalogue=self, parts=found)

    def _revision(self, revisions: list[str]) -> str:
        return fingerprint(self.subjects, self.description.aqi, revisions)

    def _entry(self, day: date) -> DayEntry:
        entries = [part.days[day] for part in self.parts.values() if day in part.days]
        missing = list(dict.fromkeys(source for entry in entries for source in entry.missing))
        revision = self._revision([entry.revision for entry in entries])
        intervals = bool(self.pollutants) and all(entry.intervals for entry in entries)
        return replace(entries[0], revision=revision, status=_status(entries), missing=missing, intervals=intervals)


def joined(
    catalogues: Mapping[str, Catalogue], subjects: Sequence[str], exceedances: tuple[Exceedance, ...] = ()
) -> Catalogue:
    """That of some of `subjects_in(catalogues)`, in their order."""
    if len(subjects) == 1 and AQI not in subjects and not exceedances:
        return catalogues[subjects[0]]
    indexed = indexed_pollutants(catalogues) if AQI in subjects else ()
    parts = {name: catalogues[name] for name in (*subjects, *indexed) if name != AQI}
    # A run that changes the project's index tells one catalogue after another.
    return _joint(parts, tuple(subjects), next(iter(catalogues.values())).description.aqi, indexed, exceedances)


# An entry holds on to its parts, so their ids stay theirs.
@cached(LRUCache(16), lambda parts, *asked: (*asked, *map(id, parts.values())), Lock())
def _joint(
    parts: dict[str, Catalogue],
    subjects: tuple[str, ...],
    aqi: str | None,
    indexed: tuple[str, ...],
    exceedances: tuple[Exceedance, ...],
) -> JointCatalogue:
    first, own = next(iter(parts.values())), [parts[name] for name in subjects if name != AQI]
    if any(part.grid != first.grid for part in parts.values()):
        raise SettingError(f"{', '.join(parts)} were mapped on different grids. Ask for one at a time.")
    days = {day for part in own for day in part.days}
    days |= set.intersection(*(set(parts[name].days) for name in indexed)) if indexed else set()
    joint = JointCatalogue(
        replace(first.description, aqi=aqi),
        generation=sum(part.generation for part in parts.values()),
        updated=max(part.updated for part in parts.values()),
        periods={label: "" for part in own for label in part.periods},
        cube_start=first.cube_start,
        assets=first.assets,
        subjects=subjects,
        indexed=indexed,
        parts=parts,
        exceedances=exceedances,
    )
    for part in parts.values():
        for issued, leads in part.forecasts.items():
            joint.forecasts.setdefault(issued, {}).update(leads)
    joint.days.update({day: joint._entry(day) for day in sorted(days)})
    return joint


def _merged(each_pollutant: list[dict[str, Variable]], *, shared: bool = True) -> dict[str, Variable]:
    """Variables that are named after no pollutant, such as `valid_days`, are the first one's."""
    return {
        name: variable
        for place, variables in enumerate(each_pollutant)
        for name, variable in variables.items()
        if subject_of(name) or (shared and not place)
    }


def _status(parts: Sequence[DayEntry] | Sequence[Edition]) -> Status:
    return next((part.status for part in parts if part.status != "final"), "final")
