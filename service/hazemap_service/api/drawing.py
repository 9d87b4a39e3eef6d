"""Map images and legends as responses, for every protocol that draws."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from fastapi import Request, Response

from hazemap.archive.captions import caveats
from hazemap.archive.catalogue import Description
from hazemap_service.api.context import context_of
from hazemap_service.api.responses import not_modified
from hazemap_tiles.images import ImageFormat, encode
from hazemap_tiles.legend import Legend
from hazemap_tiles.render import Drawing, NotInMemoryError, Renderer
from hazemap_tiles.views import View
from hazemap_tiles.words import ENGLISH, Words


def render(
    renderer: Renderer,
    drawings: Sequence[Drawing],
    view: View,
    image_format: ImageFormat,
    background: bytes | None = None,
    *,
    load: bool = True,
) -> bytes:
    pictures = [(renderer.draw(drawing, view, load=load), drawing.scale.palette) for drawing in drawings]
    return encode(pictures, image_format, background)


async def tile_response(
    request: Request, drawing: Drawing, view: View, image_format: ImageFormat, headers: Mapping[str, str]
) -> Response:
    if unchanged := not_modified(request, headers):
        return unchanged
    context = context_of(request)
    draw, image = partial(render, context.renderer, [drawing], view, image_format), None
    # A PNG of cells that are in memory takes less time than handing it to a thread.
    if image_format == "png":
        with suppress(NotInMemoryError):
            image = draw(load=False)
    image = image or await context.resources.tiles.run(draw)
    return Response(image, headers=headers, media_type=f"image/{image_format}")


def legend_of(description: Description, drawing: Drawing, words: Words = ENGLISH) -> Legend:
    edition, notes = drawing.edition, [words("Synthetic data")] * description.synthetic
    if not drawing.layer.timeless:
        notes += [words("Only {span}", span=words.span(edition.first_day, edition.last_day))] * (not edition.complete)
        notes += map(words.translate, caveats(edition))
    return Legend(drawing.scale, words.translate(drawing.title), words.translate(drawing.layer.units), notes, words)
