"""Land products as scenes: a quantity together with its quality flags, which may lie in another file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap.storage import StoredFile
from hazemap_pipelines.sources import land
from hazemap_pipelines.sources.base import Predictor, Survey
from hazemap_pipelines.sources.files.access import Files, GriddedFile
from hazemap_pipelines.sources.files.band import Band
from hazemap_pipelines.sources.files.formats import GEOTIFF_SUFFIXES, HDF_SUFFIXES, NETCDF_SUFFIXES
from hazemap_pipelines.sources.geometry import coverage
from hazemap_pipelines.sources.gridded import GriddedSource, RasterSettings, layers_of
from hazemap_pipelines.sources.naming import DAY, LandProduct
from hazemap_pipelines.sources.predictors import PREDICTORS
from hazemap_pipelines.sources.regrid import PixelWindow

LandSettingsT = TypeVar("LandSettingsT", bound=RasterSettings)


@dataclass(frozen=True)
class LandScene:
    """A stack of orbits or periods on one grid."""

    layers: dict[str, tuple[Survey, Band]]
    """By role."""
    band: Band
    """That of the main quantity."""
    facts: dict[str, Any]
    """Those of the main quantity's layer and file."""

    @property
    def times(self) -> Sequence[int]:
        return self.band.times or ()

    @property
    def product(self) -> LandProduct | None:
        return LandProduct.named_in(self.facts["product"])

    @property
    def is_final(self) -> bool:
        return bool(self.facts["version"][0])

    @property
    def footprint(self) -> tuple[float, ...]:
        """Equal for all productions of a tile, whose corners differ by millimetres."""
        return tuple(round(degrees, 3) for degrees in self.band.geometry.bounds)

    def stored(self, role: str, files: Files, steps: Sequence[int], window: PixelWindow) -> NDArray[Any]:
        survey, band = self.layers[role]
        return window.pick(files.stored(survey.file, band, steps, window.rows, window.columns))

    def flags(
        self, role: str, files: Files, steps: Sequence[int], window: PixelWindow, absent: int
    ) -> NDArray[np.uint16]:
        """Quality flags as 16-bit words. A flag of 0 is a real one, whatever the file declares."""
        stored = self.stored(role, files, steps, window)
        if stored.dtype.kind == "u" and stored.dtype.itemsize <= 2 and not any(self.layers[role][1].fills):
            return stored.astype(np.uint16, copy=False)
        masked = ~((stored >= 0) & (stored <= 65535)) | np.isin(stored, [f for f in self.layers[role][1].fills if f])
        return np.where(masked, np.uint16(absent), stored).astype(np.uint16)


class LandSource(GriddedSource[LandSettingsT]):
    family: ClassVar[land.Family]
    suffixes = (*HDF_SUFFIXES, *GEOTIFF_SUFFIXES, *NETCDF_SUFFIXES)

    def accepts(self, file: StoredFile) -> bool:
        """One folder may hold the downloads of several sources."""
        product = LandProduct.named_in(file.name)
        of_another = file.name.startswith("S5P_") or (product and product.family not in (None, self.family.kind))
        return not of_another and super().accepts(file)

    def facts(self, file: GriddedFile) -> dict[str, Any]:
        return land.facts(self.family, file, land.recognised(self.family, self.settings, file))

    def variables(self, surveys: Sequence[Survey]) -> dict[str, Predictor]:
        name = self.family.variable
        if surveys and not any(layer["role"] == name for layer in layers_of(surveys)):
            raise InputError(
                f"sources.{self.name}: no file, such as {surveys[0].file.location}, is named as "
                f"{self.family.expected}. Add that layer, or set band."
            )
        return {name: PREDICTORS[name]}

    def scenes(self, surveys: Sequence[Survey], roles: Sequence[str]) -> list[LandScene]:
        """The scenes that reach the grid, with the layers of `roles`. Of several productions, the newest is kept."""
        paired: dict[tuple[Any, ...], dict[str, tuple[Survey, Band]]] = defaultdict(dict)
        described, flagged_apart = {}, set()
        for survey in surveys:
            product, version, layers = (survey.facts[key] for key in ("product", "version", "layers"))
            if layers and not any(layer["role"] in self.family.encodings for layer in layers):
                flagged_apart.add(product)
            for layer in (layer for layer in layers if layer["role"] in roles):
                band = Band.from_json(layer["band"])
                key = (product, *version, layer["pair"], band.geometry, *(band.times or ()))
                paired[key][layer["role"]] = survey, band
                if layer["role"] == self.family.variable:
                    described[key] = {**survey.facts, **layer}

        productions = defaultdict(list)
        for key, facts in described.items():
            scene = LandScene(paired[key], paired[key][self.family.variable][1], facts)
            # Where flags come in files of their own, a scene without them is not yet whole.
            awaits_flags = facts["product"] in flagged_apart and scene.layers.keys() <= self.family.encodings.keys()
            if coverage(scene.band.geometry, self.grid) and not awaits_flags:
                productions[facts["product"].removesuffix("N"), scene.footprint, scene.times[0] // DAY].append(scene)
        newest = ((group, max(scene.facts["version"] for scene in group)) for group in productions.values())
        return [scene for group, version in newest for scene in group if scene.facts["version"] == version]
