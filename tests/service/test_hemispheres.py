"""A hot spot of 6 x 6 cells lies at the same place in every product, wherever on the globe the region is."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
import xarray as xr
from fastapi.testclient import TestClient

import hazemap
from hazemap.storage import Store
from hazemap_service.api.app import create_app
from hazemap_service.export.job import export
from hazemap_service.export.request import Request
from tests.archives import describe, publish
from tests.service.scene import GREEN, RED, color_at, hot_spot_in, pixels

REGIONS = {
    "Santiago": ((-71.0, -33.8, -70.3, -33.2), (-70.85, -33.3), 32719),
    "London": ((-0.5, 51.3, 0.3, 51.7), (0.0, 51.6), 27700),
    "Gulf of Guinea": ((-0.4, -0.3, 0.3, 0.4), (-0.03, 0.03), 32630),
    "Fiji": ((179.3, -16.9, 180.0, -16.3), (179.97, -16.4), 32760),
}


@pytest.mark.parametrize(("box", "spot", "local"), REGIONS.values(), ids=REGIONS)
def test_every_product_has_the_hot_spot_in_its_place(tmp_path, box, spot, local):
    (west, south, east, north), (lon, lat) = box, spot
    lons, lats = np.meshgrid(np.arange(west + 0.005, east, 0.01), np.arange(north - 0.005, south, -0.01))
    field = np.where((abs(lons - lon) < 0.03) & (abs(lats - lat) < 0.03), 140.0, 20.0)
    publish(Store(folder := str(tmp_path / "archive")), describe(box), {date(2021, 4, 1): field})
    # Just inside the spot's north-west and south-east corners, and just beyond its west and south edges.
    probes = [
        (round(lon + x, 3), round(lat + y, 3)) for x, y in [(-0.029, 0.029), (0.029, -0.029), (-0.031, 0), (0, -0.031)]
    ]
    expected, square = [140, 140, 20, 20], shapely.box(lon - 0.03, lat - 0.03, min(lon + 0.03, 180), lat + 0.03)

    archive = hazemap.open(folder)
    assert [archive.series(x % 360, y).pm25.item() for x, y in probes] == expected
    with TestClient(create_app(archive)) as client:
        colors = [color_at(client, probe, "latest", zoom=12, scale="china-2026") for probe in probes]
        assert colors == [RED, RED, GREEN, GREEN]
        for code in (4326, 3857, local):
            project = pyproj.Transformer.from_crs(4326, code, always_xy=True)
            frame = project.transform_bounds(*box)
            query = {"request": "GetMap", "version": "1.1.1", "layers": "pm25", "styles": "china-2026"}
            query |= {"srs": f"EPSG:{code}", "bbox": ",".join(map(str, frame)), "width": 300, "height": 300}
            found = hot_spot_in(pixels(client.get("/wms", params=query).content), frame)
            assert project.transform(*found, direction="INVERSE") == pytest.approx(spot, abs=0.003)
        with rasterio.open(io.BytesIO(client.get("/cog/latest.tif").content)) as cog:
            assert [bands[0] / 10 for bands in cog.sample(probes)] == expected
        assert [client.get(f"/series?lon={x}&lat={y}").json()["pm25"][0] for x, y in probes] == expected
        (zone,) = client.post("/zonal", json=square.__geo_interface__).json()["zones"]
        assert (zone["pm25"], zone["covered_share"]) == ([140], [1])
        assert zone["area_km2"] == pytest.approx(
            pyproj.Geod(ellps="WGS84").geometry_area_perimeter(square)[0] / 1e6, 0.01
        )

    pd.DataFrame(probes, columns=["lon", "lat"]).to_csv(points := tmp_path / "points.csv", index=False)
    requests = {"day.tif": {}, "spot.nc": {"box": str(square.bounds)}, "out.csv": {"points": points}}
    image, cube, table = (
        file for name, more in requests.items() for file in export(folder, Request(tmp_path / name, **more))
    )
    with rasterio.open(image) as cog:
        assert [bands[0] for bands in cog.sample(probes)] == expected
    np.testing.assert_allclose(xr.load_dataset(cube).pm25, np.full((1, 6, 6), 140))
    assert pd.read_csv(table)["pm25"].tolist() == expected
