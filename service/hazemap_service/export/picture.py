"""One period as a finished PNG map."""

import gc
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.figure import Figure

from hazemap.archive.captions import caveats
from hazemap.archive.catalogue import Description, Edition
from hazemap.archive.reader import Archive
from hazemap_service.export.clip import Clip
from hazemap_service.export.request import Request
from hazemap_tiles.figure import INK, draw_legend, draw_map, literal_text, mark_synthetic
from hazemap_tiles.layers import Style, layer_for
from hazemap_tiles.ranges import fitted_style
from hazemap_tiles.words import ENGLISH, Words

_MAP_INCHES = 7
_DPI = 200
_TITLE_WIDTH = 50
_LINE_POINTS = 15
_CAUTION = "#8a5200"


@dataclass(frozen=True)
class Picture:
    """What the maps of one export share."""

    title: str
    layer: str
    style: Style
    outlines: list[shapely.Geometry]
    words: Words = ENGLISH

    @classmethod
    def of(cls, request: Request, description: Description, outlines: list[shapely.Geometry]) -> "Picture":
        name = f"{description.name}: {request.zone}" if request.zone else description.name
        style = Style(request.scale, request.colormap, request.limits)
        title, words = name if request.title is None else request.title, Words(request.language or "en")
        return cls(title, request.layer or description.product.name, style, outlines, words)

    def write(self, path: Path, archive: Archive, edition: Edition, clip: Clip) -> None:
        metadata = {"Title": self.title, "Software": "hazemap", "Comment": clip.description.attributes().get("comment")}
        figure = self.draw(archive, edition, clip)
        figure.savefig(path, format="png", dpi=_DPI, bbox_inches="tight", pad_inches=0.25, metadata=metadata)
        del figure
        gc.collect()  # a figure is full of cycles, and would hold its pixels for many more maps

    def draw(self, archive: Archive, edition: Edition, clip: Clip) -> Figure:
        layer, words = layer_for(self.layer, edition, self.style.scale), self.words
        style = fitted_style(archive, archive.catalogue_for([layer.name]), edition, self.layer, self.style)
        scale = layer.scale(style, edition.period)
        edition = edition.applicability if layer.timeless else edition
        values = np.where(clip.outside, np.nan, layer.values(clip.read(archive, edition, layer.variables)))
        figure = Figure((_MAP_INCHES, _MAP_INCHES))
        axes = figure.add_axes((0, 0, 1, 1))
        draw_map(axes, clip.description.grid, values, scale, self.outlines)
        draw_legend(axes, scale, layer.units, words)
        if np.isnan(values).all():
            empty = words("No values in this area")
            axes.text(0.5, 0.5, empty, transform=axes.transAxes, ha="center", color=INK, **literal_text(empty))
        if clip.description.synthetic:
            mark_synthetic(axes, words)

        def caption(text: str, height: int, offset: int, **style: Any) -> None:
            style |= literal_text(text)
            axes.annotate(text, (0, height), (0, offset), xycoords="axes fraction", textcoords="offset points", **style)

        title = textwrap.fill(self.title, _TITLE_WIDTH)
        period = words.period(edition.period) if edition.complete else words.span(edition.first_day, edition.last_day)
        subtitle = words("{title}, {period}", title=words.translate(layer.title_for(edition)), period=period)
        lines = [(words("{title} (provisional)", title=subtitle) if edition.status == "provisional" else subtitle, INK)]
        lines += [(words.translate(note), _CAUTION) for note in caveats(edition) if not layer.timeless]
        for number, (line, color) in enumerate(reversed(lines)):
            caption(line, 1, 10 + _LINE_POINTS * number, size=10.5, color=color)
        caption(title, 1, 11 + _LINE_POINTS * len(lines), size=15, color=INK, va="bottom")
        note = "Model estimates on a 0.01° grid, WGS 84. Days in {timezone}. Made with hazemap."
        note = note.replace("estimates", "forecasts") if edition.issued else note
        caption(words(note, timezone=clip.description.timezone), 0, -32, size=8, color="#55606d")
        return figure
