from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import rasterio

from hazemap.archive.catalogue import Catalogue
from hazemap.archive.reader import Archive
from hazemap.pollutants import POLLUTANTS
from hazemap.storage import Store
from hazemap_tiles.cache import ArrayCache
from hazemap_tiles.layers import Style
from hazemap_tiles.projected import coordinate_system, map_view
from hazemap_tiles.render import Drawing, NotInMemoryError, Renderer
from hazemap_tiles.views import geographic_view, tile_view
from tests.archives import describe, publish, stage

DESCRIPTION = describe((114.0, 38.0, 119.3, 40.7))
GRID = DESCRIPTION.grid
VALUES = np.random.default_rng(0).integers(0, 255, GRID.shape)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    store = Store(str(tmp_path_factory.mktemp("archive")))
    publish(store, DESCRIPTION, {date(2021, 4, 13): VALUES})
    return Archive(store)


@pytest.fixture
def drawing(archive):
    """Its palette entries equal its values."""
    return Drawing.of(archive.catalogue.edition("latest"), "pm25", Style(range=(0, 254)))


@pytest.mark.parametrize("cache_bytes", [1, 300_000, 10**8])
def test_cells_are_joined_across_blocks_whatever_is_kept(archive, drawing, cache_bytes):
    renderer = Renderer(archive, ArrayCache(cache_bytes))
    for window in 2 * [np.s_[250:260, 250:260], np.s_[:256, 256:512], np.s_[3:, 7:], np.s_[269:, 529:]]:
        cells = GRID.window(*window)
        view = geographic_view(GRID, cells.bounds, cells.width, cells.height)
        assert (renderer.draw(drawing, view) == VALUES[window]).all()
        assert renderer.cache.bytes <= cache_bytes


@pytest.mark.parametrize("tile", [(6, 52, 24), (10, 843, 388)])
def test_a_quick_drawing_never_reads_and_equals_the_slow_one(archive, drawing, tile):
    renderer, view = Renderer(archive, ArrayCache(10**8)), tile_view(GRID, *tile)
    with pytest.raises(NotInMemoryError):
        renderer.draw(drawing, view, load=False)
    slow = renderer.draw(drawing, view)
    assert (slow != 255).any()
    assert (renderer.draw(drawing, view, load=False) == slow).all()


def test_a_large_grid_is_drawn_from_a_small_part_of_its_file(tmp_path, monkeypatch):
    """A plane that rises by 1 in 10 rows and 1 in 20 columns, under noise that keeps the file large."""
    description, store = describe((100.0, 30.0, 121.03, 41.01)), Store(str(tmp_path))
    grid, day = description.grid, date(2021, 4, 13)
    rows, columns = np.indices(grid.shape, "f4")
    entry = stage(store, description, day, rows / 10 + columns / 20 + np.random.default_rng(0).random(grid.shape))
    edition, archive = Catalogue(description, days={day: entry}).edition(day), Archive(store)
    with rasterio.open(store.address(edition.key), overview_level=1) as overview:
        assert (archive.read(edition, ["pm25_upper"], level=2)["pm25_upper"] == overview.read(3)).all()
    read, sizes = Store.read, []
    monkeypatch.setattr(Store, "read", lambda *given: sizes.append(len(content := read(*given))) or content)
    warped = map_view(grid, coordinate_system("EPSG:32649"), (-3e5, 34e5, 13e5, 44e5), 200, 120)
    stretched = geographic_view(grid, (100.0, 35.0, 121.0, 38.0), 100, 400)
    for view in [tile_view(grid, *tile) for tile in ((2, 3, 1), (4, 12, 6), (5, 25, 12), (9, 412, 200))] + [
        warped,
        stretched,
    ]:
        sizes.clear()
        drawing, renderer = Drawing.of(edition, "pm25", Style(range=(0, 254))), Renderer(archive, ArrayCache(10**8))
        image = renderer.draw(drawing, view)
        assert 0 < sum(sizes) < 600_000 < store.stat(edition.key).size / 10
        pixels = np.argwhere(image != 255)[::17]
        row, column, inside = grid.locate(*np.transpose([view.place(*pixel) for pixel in pixels]))
        errors = (image[tuple(pixels.T)] - (row / 10 + column / 20 + 0.5))[inside]
        assert inside.mean() > 0.9 and np.abs(errors).max() < 2.5 and abs(errors.mean()) < 0.4
        assert (renderer.draw(drawing, view, load=False) == image).all()


@pytest.mark.parametrize(("count", "shown"), [(3, {50}), (6, {40, 60})])
def test_an_index_of_many_pollutants_is_drawn_from_fewer_cells(tmp_path, count, shown):
    """By HJ 633, a PM10 of 40 is an index of 40, and one of 70 an index of 60. The other pollutants are 0."""
    store, names = Store(str(tmp_path)), ["pm10", *(name for name in POLLUTANTS if name != "pm10")][:count]
    for name in names:
        description = replace(describe((114.0, 38.0, 118.0, 42.0), pollutant=name), pollutants=names, aqi="china")
        publish(store, description, {date(2021, 4, 13): np.resize([40, 70], 400) * (name == "pm10")})
    edition = (archive := Archive(store)).catalogue_for(["aqi"]).edition("latest")
    drawing = Drawing.of(edition, "aqi", Style("continuous", range=(0, 254)))
    image = Renderer(archive, ArrayCache(1)).draw(
        drawing, geographic_view(description.grid, description.grid.bounds, 200, 200)
    )
    assert set(image.ravel()) <= shown
