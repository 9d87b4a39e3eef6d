import tracemalloc
import zipfile
from datetime import date, datetime

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Transformer
from scipy.interpolate import pchip_interpolate

from hazemap.errors import InputError
from hazemap.grid import Grid
from hazemap_pipelines.sources import regrid
from hazemap_pipelines.sources.geometry import LONLAT, Geometry
from hazemap_pipelines.sources.inspection import inspect_file
from hazemap_pipelines.sources.naming import date_of, stamp_in
from tests.sources.harness import BEIJING, Run, everywhere, hours_since_1900, write_netcdf, write_tiff

DAY = date(2021, 4, 13)
ONES = np.ones((15, 20), "f4")
AXES = {"lat": np.arange(39.55, 40.3, 0.1), "lon": np.arange(116.05, 117, 0.1)}
TO_UTM = Transformer.from_crs(4326, 32650, always_xy=True)


@given(
    step=st.sampled_from([0.002, 1 / 120, 0.01, 0.03, 0.25]),
    shift=st.floats(0, 0.01),
    gaps=st.sampled_from([0, 0.9]),
    method=st.sampled_from(["bilinear", "cubic", "average", "nearest"]),
    ascending=st.booleans(),
)
def test_half_covering_sparse_constant_stays_constant(step, shift, gaps, method, ascending):
    grid, size = Grid.covering((10, 0, 12, 1)), round(1 / step)
    transform = (step, 0, 10 + shift, 0, step if ascending else -step, 0 if ascending else size * step)
    values = np.where(np.random.default_rng(3).random((size, size)) < gaps, np.nan, 7).astype("f4")
    found = regrid.pieces(Geometry.of(LONLAT, transform, size, size), grid, method)
    field = regrid.mosaic(grid, ((piece, piece.pick(values[piece.rows, piece.columns])) for piece in found))
    everywhere(field[np.isfinite(field)], 7)
    assert np.isnan(field[:, grid.lons > 10 + shift + size * step + 1e-9]).all()
    assert np.isfinite(field[:, :100]).mean() >= 0.9 * np.isfinite(values).mean()


def test_finer_raster_is_averaged_in_strips_and_across_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(regrid, "_STRIP_PIXELS", 3000)
    fine = np.random.default_rng(0).uniform(0, 100, (150, 200))
    write_tiff(tmp_path / "west.tif", fine[:, :93], box=(116.3, 39.8, 116.393, 39.95))
    write_tiff(tmp_path / "east.tif", fine[:, 93:], box=(116.393, 39.8, 116.5, 39.95))
    everywhere(Run("elevation", tmp_path).field(DAY), fine.reshape(15, 10, 20, 10).mean(axis=(1, 3)))


def test_classes_are_sampled_in_strips(tmp_path, monkeypatch):
    monkeypatch.setattr(regrid, "_STRIP_PIXELS", 2000)
    classes = np.random.default_rng(0).integers(1, 9, (135, 180), "u1")
    run = Run("raster", write_tiff(tmp_path / "cover.tif", classes), resampling="nearest")
    np.testing.assert_array_equal(run.field(DAY), classes[4::9, 4::9])
    found = regrid.pieces(run.delivery(DAY).plan[0].plane.band.geometry, run.grid, "nearest")
    assert max(classes[piece.rows, piece.columns].size for piece in found) <= 2000


@pytest.mark.parametrize("kind", ["elevation", "raster"])
def test_coarse_static_raster_has_no_creases_and_no_overshoot(tmp_path, kind):
    heights = np.random.default_rng(0).uniform(-1000, 2000, (8, 8)).clip(0)
    run = Run(kind, write_tiff(tmp_path / "a.tif", heights, box=(116, 39, 117.6, 40.6)), (116.3, 39.3, 117.3, 40.3))
    centres = 0.1 + 0.2 * np.arange(8)
    along = pchip_interpolate(116 + centres, heights[::-1], run.grid.lons, axis=1)
    np.testing.assert_allclose(run.field(DAY), pchip_interpolate(39 + centres, along, run.grid.lats), atol=0.01)
    assert 0 <= run.field(DAY).min() < run.field(DAY).max() <= heights.max()


def test_cubic_memory_stays_near_that_of_the_grid():
    grid, values = Grid.covering((100, 20, 112, 32)), np.ones((60, 60), "f4")
    (piece,) = regrid.pieces(Geometry.of(LONLAT, (0.2, 0, 100, 0, -0.2, 32), 60, 60), grid, "cubic")
    tracemalloc.start()
    picked = piece.pick(values[piece.rows, piece.columns])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    everywhere(picked, 1)
    assert peak < 5 * picked.nbytes


@pytest.mark.parametrize("shape", [(3, 4), (135, 180)], ids=["coarse", "fine"])
@pytest.mark.parametrize("clue", ["palette", "flags", "file", "band", "source"])
def test_classes_are_never_blended(tmp_path, shape, clue):
    classes = np.random.default_rng(0).choice(np.array([10, 50, 80], "u1"), shape)
    if clue == "flags":
        rows, columns = ((np.arange(size) + 0.5) / size for size in shape)
        axes = {"lat": 39.95 - 0.15 * rows, "lon": 116.3 + 0.2 * columns}
        write_netcdf(tmp_path / "a.nc", axes, {"v": (("lat", "lon"), classes, {"flag_values": [10, 50, 80]})})
    else:
        name = "CLCD_v01_albert.tif" if clue == "file" else "a.tif"
        path = write_tiff(tmp_path / name, {"LC_Type1" if clue == "band" else "v": classes})
    if clue == "palette":
        with rasterio.open(path, "r+") as file:
            file.write_colormap(1, {10: (0, 100, 0), 50: (250, 0, 0), 80: (0, 100, 200)})
    source = "land_use" if clue == "source" else "v"
    expected = classes[4::9, 4::9] if shape[0] > 3 else classes.repeat(5, axis=0).repeat(5, axis=1)
    np.testing.assert_array_equal(Run("raster", tmp_path, name=source).field(DAY), expected)
    assert len(np.unique(Run("raster", tmp_path, name=source, resampling="bilinear").field(DAY))) > 3


@pytest.mark.parametrize(
    ("name", "dtype", "most"),
    [
        ("landcover_urban_pct.tif", "u1", 9),
        ("landcover_urban.tif", "f4", 9),
        ("landcover_urban.tif", "u1", 100),
        ("landcover_urban.tif", "u1", 1),
    ],
)
def test_shares_of_a_class_are_averaged(tmp_path, name, dtype, most):
    shares = np.random.default_rng(0).integers(0, most + 1, (30, 40))
    run = Run("raster", write_tiff(tmp_path / name, shares, dtype=dtype))
    everywhere(run.field(DAY), shares.reshape(15, 2, 20, 2).mean(axis=(1, 3)))


def test_zeros_far_below_all_other_values_are_not_taken_as_real(tmp_path):
    kelvins = np.where(np.arange(20) < 5, 0, np.random.default_rng(0).integers(27000, 30000, (15, 20)))
    path = write_tiff(tmp_path / "a.tif", kelvins, dtype="u2")
    with pytest.raises(InputError, match="Set nodata = 0"):
        Run("raster", path)
    np.testing.assert_allclose(Run("raster", path, nodata=0).field(DAY), np.where(kelvins, kelvins, np.nan), 1e-6)
    np.testing.assert_allclose(Run("raster", path, nodata=-9999).field(DAY), kelvins, 1e-6)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "settings"),
    [
        (280, 300, "i2", {}),
        (35, 95, "u1", {}),
        (280, 300, "f4", {}),
        (-2000, 1500, "i2", {}),
        (50, 2000, "i2", {"variable": "pblh"}),
    ],
)
def test_masked_pixels_of_a_measured_quantity_are_not_taken_as_zeros(tmp_path, low, high, dtype, settings):
    stored = np.where(np.arange(20) < 5, 0, np.random.default_rng(0).uniform(low, high, (15, 20)))
    with pytest.raises(InputError, match="Set nodata = 0"):
        Run("raster", write_tiff(tmp_path / "a.tif", stored, dtype=dtype), **settings)


@pytest.mark.parametrize(("fill", "dtype"), [(-32768, "i2"), (-28672, "i2"), (-9999, "f4"), (-3.4e38, "f4")])
def test_the_usual_fills_are_gaps_although_undeclared(tmp_path, fill, dtype):
    gaps = np.tile(np.arange(20) < 5, (15, 1))
    path = write_tiff(tmp_path / "a.tif", np.where(gaps, fill, 7), dtype=dtype)
    np.testing.assert_array_equal(Run("raster", path).field(DAY), np.where(gaps, np.nan, 7))


@pytest.mark.parametrize(
    "values", [[0, *range(3, 64)], range(60), range(-30, 30), [0, 255], [0, 10, 20, 30], [0, 11, 12]]
)
def test_zeros_among_counts_masks_and_classes_are_kept(tmp_path, values):
    stored = np.resize(values, (15, 20))
    np.testing.assert_allclose(Run("raster", write_tiff(tmp_path / "a.tif", stored, dtype="i2")).field(DAY), stored)


def test_raster_on_the_grid_keeps_its_gaps(tmp_path):
    values = np.where(np.random.default_rng(0).random((15, 20)) < 0.5, np.nan, np.arange(20))
    grid = Grid.covering(BEIJING)
    write_netcdf(
        tmp_path / "a.nc",
        {"lat": grid.lats.astype("f4"), "lon": grid.lons.astype("f4")},
        {"v": (("lat", "lon"), values, {})},
    )
    np.testing.assert_allclose(Run("raster", tmp_path).field(DAY), values, rtol=1e-6)


@pytest.mark.parametrize(("metres", "tolerance"), [(60, 0.02), (400, 0.1), (1000, 1), (4000, 0.01)])
@pytest.mark.parametrize("angle", [0, 20])
def test_projected_raster(tmp_path, metres, tolerance, angle):
    size = 40000 // metres
    centre = TO_UTM.transform(116.4, 39.875)
    transform = Affine.translation(*centre) @ Affine.rotation(angle) @ Affine.scale(metres, -metres)
    transform @= Affine.translation(-size / 2, -size / 2)
    x, y = transform @ np.meshgrid(np.arange(size) + 0.5, np.arange(size) + 0.5)
    stripes = np.arange(size) % 2 * 2 - 1 if metres < 100 else 0  # sampling would keep them
    write_tiff(tmp_path / "a.tif", (x + y - sum(centre)) / 1000 + stripes / 2, transform=transform, crs="EPSG:32650")
    run = Run("raster", tmp_path)
    x, y = TO_UTM.transform(*np.meshgrid(run.grid.lons, run.grid.lats))
    np.testing.assert_allclose(run.field(DAY), (x + y - sum(centre)) / 1000, atol=tolerance + 0.03)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("dimensions", [("lat", "lon"), ("lon", "lat")])
def test_hot_spot_whatever_the_axis_order(tmp_path, order, dimensions):
    axes = {"lat": AXES["lat"][::order], "lon": AXES["lon"]}
    hot = np.isclose(axes["lat"], 40.15)[:, None] * np.isclose(axes["lon"], 116.25) * 1.0
    write_netcdf(tmp_path / "a.nc", axes, {"v": (dimensions, hot if dimensions[0] == "lat" else hot.T, {})})
    run = Run("raster", tmp_path, (116, 39.5, 117, 40.3), resampling="nearest")
    assert (run.at(DAY, 116.25, 40.15), run.field(DAY).sum()) == (1, 100)


def test_projected_netcdf(tmp_path):
    x, y = TO_UTM.transform(116.4, 39.875)
    axes = {"y": y + np.arange(-5, 6) * 3000, "x": x + np.arange(-5, 6) * 3000}
    variables = {"v": (("y", "x"), 3.0, {"grid_mapping": "utm"}), "utm": ((), 0, CRS(32650).to_cf())}
    write_netcdf(tmp_path / "a.nc", axes, variables)
    everywhere(Run("raster", tmp_path).field(DAY), 3)


def test_uneven_coordinates_and_levels_are_refused(tmp_path):
    write_netcdf(tmp_path / "a.nc", AXES | {"lat": [39.0, 39.1, 41.0]}, {"v": (("lat", "lon"), 1.0, {})})
    with pytest.raises(InputError, match="lat values are not evenly spaced"):
        Run("raster", tmp_path)
    write_netcdf(tmp_path / "a.nc", {"level": [850, 500]} | AXES, {"v": (("level", "lat", "lon"), 1.0, {})})
    with pytest.raises(InputError, match="several values of level"):
        Run("raster", tmp_path)


@pytest.mark.parametrize(
    ("name", "expected", "precision"),
    [
        *((f"x{spelling}.tif", DAY, "day") for spelling in ("2021-04-13", "_2021_04_13", "20210413", "2021.4.13")),
        *((f"{spelling}.tif", DAY, "day") for spelling in ("A2021103.h26", "2021_103", "doy2021103000000_aid0001")),
        ("a_2021-04-13-0000002048-0000002010.tif", DAY, "day"),
        ("20210413T051000_20210415T000000.tif", DAY, "moment"),
        *((f"AOD_{spelling}.tif", DAY, "day") for spelling in ("2021年4月13日", "2021年04月13日", "2021 04 13")),
        *((f"AOD_{spelling}.tif", None, None) for spelling in ("13abr2021", "13_ago_2021", "junio 2021", "13 04 2021")),
        ("AOD_2021年4月.tif", date(2021, 4, 1), "month"),
        ("ago_ppp_2020.tif", date(2020, 1, 1), "year"),
        ("a_202104.tif", date(2021, 4, 1), "month"),
        ("gpw_v4_rev11_2020_30_sec.tif", date(2020, 1, 1), "year"),
        ("pop_2020_100m.tif", date(2020, 1, 1), "year"),
        ("dem_2000m.tif", None, None),
        ("a_03-04-2021.tif", None, None),
        *((f"a_13{month}2021.tif", None, None) for month in ("Apr", "Sept", "September", "septiembre")),
    ],
)
def test_dates_in_names(name, expected, precision):
    stamp = stamp_in(name)
    assert ((date_of(stamp.seconds), stamp.precision) if stamp else (None, None)) == (expected, precision)


def test_day_first_names_need_a_format(tmp_path):
    write_tiff(tmp_path / "smoke_03-04-2021.tif", ONES)
    with pytest.raises(InputError, match="date_format"):
        Run("raster", tmp_path)
    assert Run("raster", tmp_path, date_format="%d-%m-%Y").names(date(2021, 4, 3))


@pytest.mark.parametrize(
    ("kind", "names"),
    [("raster", ("day1", "day2")), ("raster", ("a_2021-04-13", "qa_2021-04-13")), ("elevation", ("a_dem", "a_num"))],
)
def test_files_with_the_same_pixels_are_not_averaged_unasked(tmp_path, kind, names):
    for value, name in enumerate(names, 1):
        write_tiff(tmp_path / f"{name}.tif", value * ONES)
    with pytest.raises(InputError, match=f"{names[1]}.tif cover the same area"):
        Run(kind, tmp_path).field(DAY)
    everywhere(Run("raster", tmp_path, average_duplicates=True).field(DAY), 1.5)


def test_periods(tmp_path):
    write_tiff(tmp_path / "m/lights_2021-04.tif", ONES)
    write_tiff(tmp_path / "d/green_2021-04-07.tif", ONES)
    monthly, weekly = Run("raster", tmp_path / "m"), Run("raster", tmp_path / "d", period=7)
    assert [bool(monthly.delivery(date(2021, *day))) for day in ((3, 31), (4, 30), (5, 1))] == [False, True, False]
    assert [bool(weekly.delivery(date(2021, 4, day))) for day in (6, 13, 14)] == [False, True, False]


def test_static_or_not(tmp_path):
    roads, dated = (write_tiff(tmp_path / name, ONES) for name in ("roads_2019.tif", "smoke_2021-04-13.tif"))
    assert Run("raster", roads).source.static
    assert Run("raster", roads).delivery(DAY)
    assert not Run("raster", dated).source.static
    stack = write_tiff(tmp_path / "stack.tif", {"2021_04_12_smoke": ONES, "2021_04_13_smoke": 2 * ONES})
    with pytest.raises(InputError, match="static = false"):
        Run("raster", stack)
    everywhere(Run("raster", stack, static=False).field(DAY), 2)


@pytest.mark.parametrize(("step", "zone", "expected"), [(24, "America/Denver", 1), (1, "Asia/Shanghai", 27.5)])
def test_time_series_by_date_or_by_local_day(tmp_path, step, zone, expected):
    axes = {"time": hours_since_1900(datetime(2021, 4, 12), 48, step)} | AXES
    write_netcdf(tmp_path / "a.nc", axes, {"v": (tuple(axes), np.arange(48.0)[:, None, None], {})})
    run = Run("raster", tmp_path, zone=zone)
    everywhere(run.field(DAY), expected)
    assert (run.delivery(date(2021, 4, 14)) is None) == (step == 1)


@pytest.mark.parametrize(
    ("tagged", "settings"),
    [
        (None, {"scale": 0.02, "offset": -273.15}),
        (None, {"scale": 0.02, "units": "K"}),
        (0.02, {"units": "kelvin"}),
        (0.02, {"scale": 0.02, "offset": -273.15, "units": "°C"}),
    ],
)
def test_scale_offset_and_units(tmp_path, tagged, settings):
    write_tiff(tmp_path / "a.tif", [ONES, 15000 * ONES], dtype="uint16", scale=tagged)
    run = Run("raster", tmp_path, name="temperature", band=2, **settings)
    everywhere(run.field(DAY), 26.85)
    assert run.variables["temperature"].units == "degC"


@pytest.mark.parametrize(("band", "message"), [(None, "2 bands .*Set band"), (3, "holds 2"), ("road", "'roads'")])
def test_band_must_be_clear(tmp_path, band, message):
    write_tiff(tmp_path / "a.tif", {"roads": ONES, "rail": ONES})
    with pytest.raises(InputError, match=message):
        Run("raster", tmp_path, band=band)


def test_missing_crs_and_other_region(tmp_path):
    write_tiff(tmp_path / "a.tif", ONES, crs=None)
    with pytest.raises(InputError, match="no coordinate system"):
        Run("raster", tmp_path)
    everywhere(Run("raster", tmp_path, crs="EPSG:4490").field(DAY), 1)
    assert Run("raster", tmp_path, (10, 10, 11, 11), crs="EPSG:4490").delivery(DAY) is None


def test_population_counts_become_density(tmp_path):
    people = np.full((150, 200), 2, "f4")
    people[:, ::2] = -99999
    write_tiff(tmp_path / "chn_ppp_2020.tif", people, nodata=-99999)
    write_tiff(tmp_path / "chn_ppp_2010.tif", 0 * people + 9)
    run = Run("population", tmp_path)
    everywhere(run.field(DAY), 100 / (1.11195**2 * np.cos(np.radians(39.875))), 2e-3)
    everywhere(Run("population", tmp_path, counts=False).field(DAY), 2)


def test_srtm_tile_with_voids(tmp_path):
    heights = np.full((1201, 1201), 50, ">i2")
    heights[::3] = -32768
    with zipfile.ZipFile(tmp_path / "N39E116.hgt.zip", "w") as archive:
        archive.writestr("N39E116.hgt", heights.tobytes())
    everywhere(Run("elevation", tmp_path).field(DAY), 50)


def inventory(path, units="kg m-2 s-1", **sectors):
    days = [(date(2020, month, 1) - date(1850, 1, 1)).days for month in range(1, 13)]
    axes = {"time": (days, {"units": "days since 1850-01-01 00:00"})} | AXES
    months = np.arange(1, 13)[:, None, None]
    return write_netcdf(
        path, axes, {name: (tuple(axes), flux * months, {"units": units}) for name, flux in sectors.items()}
    )


def test_sectors_in_files_of_their_own_add_up(tmp_path):
    stem = "CAMS-GLOB-ANT_Glb_0.1x0.1_anthro_nh3_v4.2_monthly"
    inventory(tmp_path / f"{stem}_agl.nc", agl=1e-10)
    inventory(tmp_path / f"{stem}_ags.nc", ags=2e-10)
    everywhere(Run("emissions", tmp_path).field(DAY), 4 * 3e-10 * 86400e6)
    inventory(tmp_path / f"{stem}_sum.nc", sum=5e-10)
    everywhere(Run("emissions", tmp_path).field(DAY), 4 * 5e-10 * 86400e6)


@pytest.mark.parametrize("part", ["other-vocs", "voc12"])
def test_a_part_of_the_vocs_is_not_taken_for_all(tmp_path, part, caplog):
    inventory(tmp_path / "CAMS-GLOB-ANT_v6.2_non-methane-vocs_2020.nc", sum=1e-10)
    inventory(tmp_path / f"CAMS-GLOB-ANT_v6.2_{part}_2020.nc", sum=1e-12)
    everywhere(Run("emissions", tmp_path).field(DAY), 4 * 1e-10 * 86400e6)
    assert part in caplog.text


def test_emissions_by_species_month_and_earlier_year(tmp_path):
    path = inventory(tmp_path / "CAMS-GLOB-ANT_v6.2_nitrogen-oxides_2020.nc", ene=1e-10, tro=2e-10, sum=3e-10)
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        archive.write(inventory(tmp_path / "x", agl=1e-10, ags=1e-10), "CAMS-GLOB-ANT_v6.2_nh3_2020.nc")
    inventory(tmp_path / "CAMS-GLOB-ANT_Glb_0.1x0.1_anthro_so2_v5.3_monthly.nc", "Tg", sum=1e-5)
    run = Run("emissions", tmp_path)
    everywhere(run.field(DAY, "nox_emissions"), 4 * 3e-10 * 86400e6)
    everywhere(run.field(DAY, "nh3_emissions"), 4 * 2e-10 * 86400e6)
    everywhere(run.field(DAY, "so2_emissions"), 4e4 / 30 / (11.1195**2 * np.cos(np.radians(39.9))), 2e-3)
    assert Run("emissions", tmp_path, max_age_years=0).delivery(DAY) is None
    assert inspect_file(path)["variables"]["nox_emissions"]["mean"] == pytest.approx(6.5 * 3e-10 * 86400e6)
