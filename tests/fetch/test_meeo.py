import gc
import weakref
from datetime import UTC, datetime, timedelta

import h5py
import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hazemap_pipelines.fetch.granules import Granule
from hazemap_pipelines.fetch.meeo import may_see
from tests.fetch.helpers import fetch, held, names, orbit_name, swath
from tests.fetch.servers import CUT, Reply


def test_only_orbits_over_the_region_are_downloaded_and_nothing_is_signed(s3, project_with, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://own-storage.test:1")

    def publish(stream, begin, number, west):
        name = orbit_name(stream, begin, 5 if stream == "NRTI" else 101, number)
        s3.objects[f"meeo-s5p/{stream}/L2__NO2___/{begin[:10].replace('-', '/')}/{name}"] = swath(tmp_path / name, west)
        return name

    wanted = [publish("OFFL", "2021-04-19T04:10", 18200, 116), publish("NRTI", "2021-04-20T05:00", 18214, 116)]
    beside = publish("OFFL", "2021-04-19T05:51", 18201, 95)
    far = [publish("OFFL", f"2021-04-19T{hour:02}:00", 18202 + hour, 0) for hour in range(9, 15)]
    replaced = publish("NRTI", "2021-04-19T05:00", 18200, 116)
    s3.fail("GET /meeo-s5p$", Reply(status=503), Reply(status=429))
    s3.fail(f"GET .*{wanted[0]}", CUT, Reply(status=500), CUT)
    project = project_with('no2 = "meeo"')

    assert sorted(names(fetch(project, "2021-04-19", "2021-04-20"))) == held(project, "no2") == sorted(wanted)
    assert (project.root / "no2" / wanted[0]).read_bytes() == (tmp_path / wanted[0]).read_bytes()
    assert not s3.asked("|".join([*far, replaced]))
    assert all(request.headers["Range"] for request in s3.asked(f"GET .*{beside}"))
    assert not any(request.headers["Authorization"] for request in s3.requests)
    s3.requests.clear()
    assert not fetch(project, "2021-04-19", "2021-04-20").files
    assert not s3.asked(r"\.nc")


def test_no_hdf5_garbage_is_left_for_the_thread_that_reads_an_orbit(s3, project_with, tmp_path):
    """Freeing it needs the lock that h5py holds while it waits for that thread."""
    name = orbit_name("OFFL", "2021-04-19T04:10", 101, 18200)
    s3.objects[f"meeo-s5p/OFFL/L2__NO2___/2021/04/19/{name}"] = swath(tmp_path / name, 95)
    cycle = [h5py.h5p.create(h5py.h5p.FILE_ACCESS)]
    cycle.append(cycle)
    garbage, left = weakref.ref(cycle[0]), []
    s3.fail(f"GET .*{name}", Reply(status=503, midway=lambda: left.append(garbage() is not None)))
    gc.disable()
    try:
        del cycle
        fetch(project_with('no2 = "meeo"'), "2021-04-19")
    finally:
        gc.enable()
    assert left == [False]


@settings(max_examples=200)
@given(st.floats(0, 24), st.floats(-65, 65), st.floats(-1300, 1300), st.floats(-23.5, 23.5))
@example(5, 55, -1300, -23.5)
def test_no_point_of_a_swath_is_ruled_out(crossing_hour, along, across_km, season):
    """A point is placed from the orbit's geometry: inclined by 98.7 degrees, northward at 13:30 solar time."""
    angle, off, tilt = np.radians(along), across_km / 6371, np.radians(98.7)
    below = np.array([np.cos(angle), np.sin(angle) * np.cos(tilt), np.sin(angle) * np.sin(tilt)])
    x, y, z = below * np.cos(off) + np.array([0, -np.sin(tilt), np.cos(tilt)]) * np.sin(off)
    hour = crossing_hour + along / 360 * 101 / 60
    lon, lat = (np.degrees(np.arctan2(y, x)) + 15 * (13.5 - hour) + 180) % 360 - 180, np.degrees(np.arcsin(z))
    midnight, minute = datetime(2021, 4, 19, tzinfo=UTC), timedelta(minutes=1)
    seen, noon = midnight + timedelta(hours=hour), midnight + timedelta(hours=crossing_hour + season / 360 * 101 / 60)
    for begin, end in (
        (noon - 50.5 * minute, noon + 50.5 * minute),
        (seen, seen + 5 * minute),
        (seen - 5 * minute, seen),
    ):
        assert may_see(Granule(begin, end, "1", ()), (lon, lat, lon, lat))
