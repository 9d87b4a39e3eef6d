"""One day in one box: the map with and without filling, beside the reasons for its gaps."""

import warnings
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from hazemap.archive.captions import notes_on
from hazemap.archive.catalogue import Catalogue
from hazemap.archive.variables import AodGap
from hazemap.errors import InputError, SettingError
from hazemap.grid import Bounds, Grid
from hazemap.standards import Class
from hazemap_service.reports.charts import is_narrow, legend_below
from hazemap_service.reports.maps import Atlas, colour_bar
from hazemap_tiles.figure import INK
from hazemap_tiles.layers import AOD_GAPS
from hazemap_tiles.ranges import ramp
from hazemap_tiles.scales import Scale

_PIXELS = 1000
GAP_CODES = replace(AOD_GAPS, classes=(Class("Observed", "#f0dc8c", 0, 0, "", 0.5), *AOD_GAPS.classes))


@dataclass(frozen=True)
class CloseUp:
    day: date | None
    """Without one, the day that is nearest to half covered is shown."""
    window: tuple[slice, slice]
    picture: NDArray[np.uint8] | None

    @classmethod
    def of(cls, catalogue: Catalogue, day: date | None, box: Bounds | None, true_colour: Path | None) -> Self:
        """Checks the choices before any work is done."""
        grid = catalogue.grid
        if day:
            catalogue.edition(day)
        elif true_colour:
            raise SettingError("--true-colour needs --day, the day that the picture shows.")
        if box and not (-180 <= box[0] < box[2] <= 180 and -90 <= box[1] < box[3] <= 90):
            raise SettingError(f"--box is {list(box)}. Write WEST,SOUTH,EAST,NORTH in degrees.")
        if not (window := grid.overlap(box or grid.bounds)):
            raise SettingError(f"--box lies outside the map, which spans {list(grid.bounds)}.")
        return cls(day, window, read_true_colour(true_colour, grid.window(*window)) if true_colour else None)

    def describe(self, atlas: Atlas, daily: pd.DataFrame, no_retrieval: str) -> None:
        """`no_retrieval` is what the page calls that reason."""
        covered = daily["observed"] / daily.drop(columns="date").sum(axis=1)
        day = self.day or daily["date"].iloc[int((covered - 0.5).abs().argmin())].date()
        page, edition, label = atlas.page, atlas.catalogue.edition(day), atlas.page.pollutant.label
        stored = atlas.archive.read(edition, [page.pollutant.name, "aod_gap"], self.window)
        values, gap = (edition.variables[name].unpack(band) for name, band in stored.items())
        atlas = replace(atlas, grid=atlas.grid.window(*self.window))
        scale = ramp("inferno_r", [values], from_zero=False)
        maps: dict[str, tuple[NDArray[Any], Scale]] = {
            **({} if self.picture is None else {"True colour": (values * np.nan, scale)}),
            "Reasons for gaps": (gap, GAP_CODES),
            "Without filling": (np.where(gap == AodGap.OBSERVED.value, values, np.nan), scale),
            "With filling": (values, scale),
        }
        columns = 2 if len(maps) == 4 else 3

        def draw(figure: Figure) -> None:
            every = atlas.draw(figure, maps, columns)
            if self.picture is not None:
                for axes in every:
                    axes.imshow(self.picture, extent=axes.images[0].get_extent(), aspect=axes.get_aspect(), zorder=-1)
            colour_bar(
                figure,
                every[-2:] if is_narrow(figure) else every,
                scale,
                [values],
                shrink=1 if columns == 3 else 0.6,
                label=f"{label} on {day} ({page.units})",
            )
            found = (each for each in GAP_CODES.classes if (gap == each.min).any())
            names = {AodGap.NO_RETRIEVAL.value: no_retrieval}
            if keys := {names.get(int(each.min), each.label): Patch(fc=each.color, ec=INK, lw=0.4) for each in found}:
                legend_below(figure, keys)

        page.section(f"One day: {day}", *([] if self.day else ["Of all days, this one is nearest to half covered."]))
        seen, cells = np.count_nonzero(gap == AodGap.OBSERVED.value), np.count_nonzero(np.isfinite(gap))
        caption = f"Why AOD is missing on {day}, then {label} in the {seen:,} cells with AOD and in all {cells:,}."
        caption += "" if self.picture is None else " The true-colour picture shows through gaps."
        caption = f"{caption} {notes_on(edition)}".rstrip()
        page.figure("day", atlas.inches(len(maps), columns) + 0.3, draw, caption)


def read_true_colour(path: Path, grid: Grid) -> NDArray[np.uint8]:
    """A picture in any coordinate system, as RGBA over the grid. Unless it has 8 bits, its contrast is stretched."""
    import rasterio
    from rasterio.enums import ColorInterp, Resampling
    from rasterio.vrt import WarpedVRT

    height, width = (max(1, round(side * _PIXELS / max(grid.shape))) for side in grid.shape)
    target = {"crs": "EPSG:4326", "width": width, "height": height, "resampling": Resampling.bilinear}
    target["transform"] = rasterio.transform.from_bounds(*grid.bounds, width, height)
    if not path.is_file():
        raise InputError(f"--true-colour: {path} does not exist.")
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as source:
            if source.count < 3 or not source.crs:
                raise InputError(f"{path} needs red, green and blue bands and a coordinate system to be drawn.")
            kinds, colours = source.colorinterp, (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
            numbers = [kinds.index(each) + 1 for each in colours] if set(colours) <= set(kinds) else [1, 2, 3]
            add_alpha = source.nodata is None and ColorInterp.alpha not in kinds
            with WarpedVRT(source, add_alpha=add_alpha, **target) as warped:
                bands = warped.read(numbers)
                known = (warped.read(warped.count) if add_alpha else warped.dataset_mask()) > 0
    except rasterio.errors.RasterioError as error:
        raise InputError(f"{path} is not a readable GeoTIFF: {error}") from None
    known &= np.isfinite(bands).all(axis=0)
    if not known.any():
        raise InputError(f"{path} shows nothing within {list(grid.bounds)}. Choose another picture or --box.")
    if bands.dtype != np.uint8:
        low, high = np.percentile(bands[:, known], [2, 98])
        bands = 255 * np.nan_to_num((bands - low) / (high - low or 1)).clip(0, 1)
    return np.dstack([*bands, 255 * known]).astype(np.uint8)
