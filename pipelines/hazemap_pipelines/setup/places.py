"""A place's outline and subdivisions, by its name in geoBoundaries, and the time zone of an outline."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import orjson
import requests
import shapely
import tzfpy

from hazemap.errors import SettingError
from hazemap.settings import suggestion
from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.errors import FetchError

ADDRESS = "https://www.geoboundaries.org/api/current/gbOpen"

_DEEPEST_NAMED = 3
_MOST_LISTED = 20
_KINDS_OF_AREA = re.compile(
    "administrative|autonomous|borough|city|county|department|district|governorate|kingdom|municipality|oblast|"
    "prefecture|province|provincia|region|republic|special|state|shi|xian|of|the|de|del|do|du"
)
_MISNAMED = {("CHN", 1, "Guangzhou Province"): "Guangdong Province"}
_USUAL_COUNTRY_NAMES = {"uk": "GBR", "us": "USA", "south korea": "KOR", "north korea": "PRK", "russia": "RUS"}


@dataclass(frozen=True)
class Area:
    name: str
    id: str
    country: str
    level: int
    outline: shapely.Geometry

    def holds(self, other: "Area") -> bool:
        """Levels come from different surveys and name no parents, so only a point can tell."""
        return bool(self.outline.contains(other.outline.point_on_surface()))


@dataclass(frozen=True)
class Place:
    area: Area
    subdivisions: list[Area]
    credit: str


def find_places(names: Sequence[str], address: str | None = None) -> list[Place]:
    """Each name runs from the place to its country, as in `Hebei, China`."""
    boundaries = _Boundaries((address or ADDRESS).rstrip("/"))
    try:
        return [boundaries.find(name) for name in names]
    except (FetchError, KeyError, ValueError) as error:
        cause = error if isinstance(error, FetchError) else f"Its answer has an unknown form: {error!r}."
        raise FetchError(f"geoBoundaries could not be read. {cause} Try again, or give --boundary or --box.") from None


def as_geojson(areas: Sequence[Area]) -> bytes:
    """Namesakes are numbered, or they would become one zone."""
    seen, features = Counter[str](), []
    for area in areas:
        seen[area.name] += 1
        name = f"{area.name} ({seen[area.name]})" if seen[area.name] > 1 else area.name
        features.append({"type": "Feature", "properties": {"name": name}, "geometry": area.outline.__geo_interface__})
    return orjson.dumps({"type": "FeatureCollection", "features": features})


def timezones_of(outline: shapely.Geometry) -> list[str]:
    """The zones on land in an outline, the largest first."""
    west, south, east, north = outline.bounds
    lattice = shapely.points(*np.meshgrid(np.linspace(west, east, 17), np.linspace(south, north, 17))).ravel()
    points = [outline.point_on_surface(), *lattice[shapely.contains(outline, lattice)]]
    # All of China reports its readings in Beijing time.
    zones = Counter(tzfpy.get_tz(point.x, point.y).replace("Asia/Urumqi", "Asia/Shanghai") for point in points)
    return [zone for zone, _ in zones.most_common() if zone and not zone.startswith("Etc/")]


class _Boundaries:
    def __init__(self, address: str) -> None:
        self.address, self.session = address, web.guard(requests.Session())
        self.listing, self.areas = cache(self._listing), cache(self._areas)

    def find(self, text: str) -> Place:
        *parts, country = [part.strip() for part in re.split("[,，]", text) if part.strip()] or [""]
        code, area = self._country(country), None
        for part in reversed(parts):
            area = self._one(text, part, code, area, country)
        area = area or self.areas(code, 0)[0]
        subdivisions = [each for each in self.areas(code, area.level + 1) if area.holds(each)]
        layers = filter(None, (self._layer(code, level) for level in (area.level, area.level + 1)))
        licences = dict.fromkeys(" ".join(str(layer.get("boundaryLicense", "")).split()) for layer in layers)
        return Place(area, subdivisions, f"geoBoundaries, under {'; '.join(licences)}")

    def _country(self, name: str) -> str:
        countries = {row["boundaryISO"]: row["boundaryName"] for row in self.listing("ALL/ADM0")}
        if (code := _USUAL_COUNTRY_NAMES.get(" ".join(_words(name)), name.upper())) in countries:
            return str(code)
        fits = {code: _fit(name, each) for code, each in countries.items()}
        found = [code for code, fit in fits.items() if fit and fit == max(fits.values())]
        if len(found) == 1:
            return str(found[0])
        hint = f"It fits {', '.join(f'{countries[code]} ({code})' for code in found)}." if found else ""
        raise SettingError(
            f'--place must end with a country, in English or as its three-letter code, as in "Hebei, China". '
            f"{name!r} is not one. {hint or suggestion(name, countries.values())}"
        )

    def _one(self, text: str, name: str, code: str, parent: Area | None, country: str) -> Area:
        """The largest kind of area that has this name, or else the areas whose names contain it."""
        searched: list[Area] = []
        fits: list[int] = []
        for level in range(parent.level + 1 if parent else 1, _DEEPEST_NAMED + 1):
            searched += (each for each in self.areas(code, level) if not parent or parent.holds(each))
            fits += (3 if name == each.id else _fit(name, each.name) for each in searched[len(fits) :])
            if any(fit > 1 and not _may_be_larger(each, name) for each, fit in zip(searched, fits, strict=True)):
                break
        found = [each for each, fit in zip(searched, fits, strict=True) if fit and fit == max(fits)]
        if not found:
            hint = suggestion(name, [each.name for each in searched]) if searched else ""
            hint = hint if hint.endswith("?") else "Its names are mostly in Latin letters. Or give --boundary or --box."
            raise SettingError(f"geoBoundaries has no {name!r} in {parent.name if parent else country}. {hint}")
        if len(found) > 1 or _may_be_larger(found[0], name):
            lead = f"{len(found)} places. Choose one, such as" if found[1:] else "only a whole province. For that, give"
            raise SettingError("\n".join([f"{text!r} fits {lead}:", *self._candidates(found[:_MOST_LISTED], country)]))
        return found[0]

    def _candidates(self, found: Sequence[Area], country: str) -> Iterator[str]:
        """An option for each that picks it alone. Namesakes in one parent go by their ids."""
        paths = [[each.name.replace(",", ""), *self._parents(each), country] for each in found]
        for each, path in zip(found, paths, strict=True):
            option, centre = ", ".join([each.id, *path[1:]] if paths.count(path) > 1 else path), each.outline.centroid
            yield f'  --place "{option}"  # {each.name}, at longitude {centre.x:.2f}, latitude {centre.y:.2f}'

    def _parents(self, area: Area) -> list[str]:
        larger = (each for level in range(area.level - 1, 0, -1) for each in self.areas(area.country, level))
        return [each.name.replace(",", "") for each in larger if each.holds(area)]

    def _listing(self, query: str) -> list[Any]:
        rows = web.get_json(self.session, f"{self.address}/{query}/")
        return rows if isinstance(rows, list) else [rows]

    def _layer(self, code: str, level: int) -> Any:
        return next((row for row in self.listing(f"{code}/ALL") if row["boundaryType"] == f"ADM{level}"), None)

    def _areas(self, code: str, level: int) -> list[Area]:
        if not (layer := self._layer(code, level)):
            return []
        areas = []
        for feature in web.get_json(self.session, layer["simplifiedGeometryGeoJSON"])["features"]:
            shape = shapely.from_geojson(orjson.dumps(feature["geometry"]), on_invalid="ignore")
            if shape and (outline := shapely.make_valid(shape, method="structure", keep_collapsed=False)).area:
                shapely.prepare(outline)
                identity = feature["properties"]["shapeID"]
                name = " ".join((feature["properties"]["shapeName"] or "").split()) or identity
                areas.append(Area(_MISNAMED.get((code, level, name), name), identity, code, level, outline))
        return areas


def _words(name: str) -> list[str]:
    letters = (each for each in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(each))
    return re.findall(r"\w+", re.sub("['’.]", "", "".join(letters)))


def _may_be_larger(area: Area, typed: str) -> bool:
    """Mexico City is not the state of Mexico, nor Washington County that of Washington."""
    return area.level == 1 and bool({"city", "county"} & (set(_words(typed)) - set(_words(area.name))))


def _fit(typed: str, name: str) -> int:
    """3 for the same name, 2 but for words like `province`, 1 for a part of it, 0 otherwise."""
    ours, theirs = _words(typed), _words(name)
    if not ours or ours == theirs:
        return 3 * bool(ours)
    if not set(ours) <= set(theirs) and not set(theirs) <= set(ours):
        return 0
    return 2 if all(map(_KINDS_OF_AREA.fullmatch, set(ours) ^ set(theirs))) else int(set(ours) <= set(theirs))
