"""Storing the daily sums of the project's zones, after their days, outlines or population have changed."""

from contextlib import suppress
from functools import partial

import numpy as np

from hazemap.archive.catalogue import Catalogue
from hazemap.archive.reader import Archive
from hazemap.archive.revisions import write_revision
from hazemap.archive.variables import NODATA
from hazemap.archive.writer import ArchiveWriter, Mapper
from hazemap.errors import DamagedError
from hazemap.fingerprint import fingerprint
from hazemap.periods import days_between
from hazemap.storage import Store


def update_zone_sums(writer: ArchiveWriter, run: Mapper = map) -> None:
    """Call this after the cube and the assets are up to date."""
    catalogue = writer.catalogue
    slabs = catalogue.settled_slabs() if "zones" in catalogue.assets else []
    keys = {
        slab: key for slab in slabs if (key := catalogue.zone_sums.get(slab, "")).startswith(_stem(catalogue, slab))
    }
    if due := [slab for slab in slabs if slab not in keys]:
        writer.begin_staging()
        with suppress(DamagedError):  # which has marked the archive for repair. Meanwhile, readers add up the cells
            keys.update(run(partial(_write_sums, writer.store, catalogue), due))
    writer.amend(zone_sums=dict(sorted(keys.items())))


def _stem(catalogue: Catalogue, slab: int) -> str:
    made_from = fingerprint(catalogue.cube_stamps[slab], *map(catalogue.assets.get, ("zones", "population")))
    return f"{catalogue.product.folder}assets/zone-sums-{made_from}"


def _write_sums(store: Store, catalogue: Catalogue, slab: int) -> tuple[int, str]:
    """The days that the slab's present file still holds are taken from there."""
    from hazemap.analysis.stored_sums import StoredSums  # a run with nothing to do starts without shapely
    from hazemap.analysis.zone_series import zone_series
    from hazemap.analysis.zones import footprints_of, named_outlines

    assert catalogue.cube_start
    archive, published = Archive(store), catalogue.slab_days(catalogue.cube_start, slab)
    footprints = footprints_of(archive, catalogue, named_outlines(archive, catalogue), None, published[0].year)
    days, name, sums = days_between(published[0], published[-1]), catalogue.product.name, {}
    places, entries = [days.index(day) for day in published], [catalogue.days[day] for day in published]
    newest = max(published, key=lambda day: (catalogue.days[day].intervals, day))
    mapped = archive.read(catalogue.edition(newest), [name])[name] != NODATA
    # Intervals depend on the mapped cells, so days from before a change of the region's outline are left out.
    kept, unbounded = np.ones(len(published), bool), np.array([not entry.intervals for entry in entries])
    for each in zone_series(archive, catalogue, footprints, days):
        zone = each.footprint
        own = sums[zone.digest] = each.sums[:, places]
        mapped_km2 = zone.weights[0].sum(where=mapped[zone.rows, zone.columns], dtype=np.float64)
        kept &= unbounded | np.isclose(own[3, :, 0], mapped_km2, rtol=1e-3)
    zones, revisions = np.array(list(sums), np.uint64), np.array([entry.revision for entry in entries])
    by_zone = np.array(list(sums.values()), np.float32)
    content = StoredSums(zones, revisions[kept], by_zone[:, :, kept], np.packbits(mapped, 1)).encode()
    write_revision(store, key := f"{_stem(catalogue, slab)}.{fingerprint(content)}.npz", content)
    return slab, key
