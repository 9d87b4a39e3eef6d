"""Several maps in one figure, with their zones' names and colour bars."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from hazemap.analysis.zones import named_outlines
from hazemap.archive.catalogue import Catalogue
from hazemap.archive.reader import Archive
from hazemap.grid import Grid
from hazemap.project import Project
from hazemap_service.reports.charts import NARROW, VEIL, WIDTH, is_narrow, panels
from hazemap_service.reports.page import Page
from hazemap_tiles.figure import draw_map
from hazemap_tiles.labels import placed_names
from hazemap_tiles.ranges import ramp
from hazemap_tiles.scales import Ramp, Scale

_TALLEST_PANEL = 4.2
_NAME_POINTS = 7


def colour_bar(figure: Figure, axes: Sequence[Axes], scale: Ramp, maps: Sequence[NDArray[Any]], **style: Any) -> None:
    """Its ends are pointed where a map goes beyond them. Stacked maps get one each."""
    under, over = any((each < scale.low).any() for each in maps), any((each > scale.high).any() for each in maps)
    colours = ScalarMappable(Normalize(scale.low, scale.high), scale.colormap)
    extend = ("neither", "min", "max", "both")[under + 2 * over]
    style = {"aspect": 30, "pad": 0.02} | style
    if is_narrow(figure):
        style |= {"location": "bottom", "shrink": 1}
    for served in [[each] for each in axes] if is_narrow(figure) else [list(axes)]:
        figure.colorbar(colours, ax=served, extend=extend, ticks=scale.ticks, **style)


@dataclass(frozen=True)
class Atlas:
    """The page, and the state of the archive that its maps show."""

    page: Page
    archive: Archive
    catalogue: Catalogue
    grid: Grid
    """The catalogue's, or a window of it."""
    zones: dict[str, shapely.Geometry]

    @classmethod
    def of(cls, page: Page, project: Project) -> Self:
        """Labels the page if the maps are synthetic."""
        archive = Archive(project.archive_store, project.pollutant)
        catalogue = archive.catalogue
        page.synthetic |= catalogue.description.synthetic
        return cls(page, archive, catalogue, catalogue.grid, named_outlines(archive, catalogue))

    def inches(self, count: int, columns: int) -> float:
        return -(-count // columns) * (self._panel(WIDTH - 1.3, columns)[1] + 0.45) + 0.3

    def _panel(self, inches: float, columns: int) -> tuple[float, float]:
        """The width and height of a map."""
        _, south, _, north = self.grid.bounds
        tallness = self.grid.height / self.grid.width / math.cos(math.radians((south + north) / 2))
        height = min(inches / columns * tallness, _TALLEST_PANEL)
        return height / tallness, height

    def draw(
        self, figure: Figure, maps: Mapping[str, tuple[NDArray[Any], Scale]], columns: int, *, named: bool = True
    ) -> list[Axes]:
        columns = 1 if is_narrow(figure) else columns
        width, height = self._panel(NARROW - 0.45 if is_narrow(figure) else WIDTH - 1.3, columns)
        every = panels(figure, list(maps), columns, stacked_inches=height + 1.05, sharex=True, sharey=True)
        # Finer detail than a fifth of a cell would only swell the file.
        outlines = shapely.simplify(list(self.zones.values()), 0.002)
        ems = 72 * width / _NAME_POINTS
        names = placed_names(dict(zip(self.zones, outlines, strict=True)), self.grid, ems) if named else {}
        for number, (axes, (values, scale)) in enumerate(zip(every, maps.values(), strict=True)):
            draw_map(axes, self.grid, values.astype(np.float32), scale, outlines)
            axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=1))
            axes.tick_params(labelsize=7)
            axes.collections[0].set(linewidth=0.35, path_effects=[withStroke(linewidth=0.8, foreground="#ffffff99")])
            if number:  # one scale bar serves all
                for mark in (*axes.lines, *axes.texts):
                    mark.remove()
            else:
                self._place_scale_bar(axes, values)
            for name, place in names.items() if columns < 3 or not number else ():
                axes.text(*place, name, size=_NAME_POINTS, ha="center", va="center", bbox=VEIL, in_layout=False)
        return every

    def _place_scale_bar(self, axes: Axes, values: NDArray[Any]) -> None:
        """In the lower corner where it hides fewer cells."""
        label: Any = axes.texts[0]
        label.set_size(7)
        foot, third = np.isfinite(values[-self.grid.height // 8 :]), self.grid.width // 3 + 1
        if foot[:, -third:].sum() < foot[:, :third].sum():
            across = sum(self.grid.bounds[::2])
            axes.lines[0].set_xdata(across - np.asarray(axes.lines[0].get_xdata()))
            label.xy = across - label.xy[0], label.xy[1]

    def add(self, name: str, maps: Mapping[str, NDArray[Any]], scale: Ramp | str, label: str, caption: str) -> None:
        """Add a figure with a map for each title, on one scale. Given only a colormap, each map has its own."""
        columns, shared = 2 if len(maps) == 4 else min(len(maps), 3), isinstance(scale, Ramp) or len(maps) == 1
        scaled = {
            title: (values, scale if isinstance(scale, Ramp) else ramp(scale, [values], from_zero=False))
            for title, values in maps.items()
        }

        def draw(figure: Figure) -> None:
            every = self.draw(figure, scaled, columns)
            for axes, (values, own) in zip(every, scaled.values(), strict=True):
                if not shared:
                    colour_bar(figure, [axes], own, [values], label=label, location="bottom", aspect=20)
            if shared:
                colour_bar(figure, every, own, list(maps.values()), label=label)

        inches = self.inches(len(maps), columns) + (0 if shared else 0.55 * -(-len(maps) // columns))
        self.page.figure(name, inches, draw, caption if shared else f"{caption} Each map has its own scale.")
