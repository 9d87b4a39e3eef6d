"""Finding the damaged files of an archive, and making them again from the rest of it."""

from collections.abc import Collection
from contextlib import suppress
from datetime import date

import numpy as np

from hazemap.archive.catalogue import Catalogue
from hazemap.archive.cube import SeriesCube
from hazemap.archive.outlook import forecast_label
from hazemap.archive.revisions import SUMS_SUFFIX, check_file, sibling, write_revision, write_sums
from hazemap.archive.variables import NODATA, day_variables
from hazemap.archive.writer import ArchiveWriter, encode_day
from hazemap.errors import DamagedError
from hazemap.fingerprint import fingerprint
from hazemap.grid import EVERYWHERE
from hazemap.integrity import check_copies, damaged, restore
from hazemap.storage import Store
from hazemap.zarr_layout import differing


def find_damage(store: Store, catalogue: Catalogue, share: slice = slice(None)) -> dict[str, str]:
    """A message for each damaged file, by key. `share` picks some of the files."""
    cube, found = SeriesCube(store, catalogue), {}
    for key in sorted(catalogue.keys())[share]:
        try:
            check_file(store, key)
        except DamagedError as error:
            found[key] = str(error)
    if catalogue.has_checksums:
        found |= check_copies(store, catalogue.key)
        found |= cube.damage(cube.shards(day_variables(catalogue.product), catalogue.settled_slabs())[share])
        if catalogue.cube_start and not catalogue.pending:
            changed = differing(store, cube.metadata_files(catalogue.cube_start))
            found |= {key: str(damaged(store, key, "it is missing or changed")) for key in changed}
    return found


def labels_among(catalogue: Catalogue, damage: Collection[str], kind: str) -> set[str]:
    """The `days`, `periods`, `forecasts` or `assets` whose own files are damaged, and not merely their checksums."""
    keys = (key for key in damage if key.startswith(f"{catalogue.product.folder}{kind}/") and SUMS_SUFFIX not in key)
    return {key.rpartition("/")[2].partition(".")[0] for key in keys}


def repair(writer: ArchiveWriter, damage: Collection[str]) -> set[date]:
    """Mend or schedule what the archive alone can give back. Returns the days that must be mapped again.

    The means are left to the caller, as they need those days. A forecast cannot be issued again, and is withdrawn.
    """
    store, old, cube = writer.store, writer.catalogue, SeriesCube(writer.store, writer.catalogue)
    if old.has_checksums:
        restore(store, old.key)
    days = {day for day in map(date.fromisoformat, labels_among(old, damage, "days")) if not _restore(cube, day)}
    writer.lost = {day for day in days if old.edition(day).key in damage}
    for key in damage:
        if key.endswith(SUMS_SUFFIX):
            with suppress(DamagedError):
                write_sums(store, sibling(key, ".tif"))
    withdrawn, pending = labels_among(old, damage, "forecasts"), set(old.pending)
    forecasts = {
        issued: {lead: entry for lead, entry in leads.items() if forecast_label(issued, lead) not in withdrawn}
        for issued, leads in old.forecasts.items()
    }
    if (start := old.cube_start) and any(key.startswith(old.product.cube_key) for key in damage):
        cube.write_metadata(start)
        for slab in old.cube_stamps:
            if any(shard.key in damage for shard in cube.shards(day_variables(old.product), [slab])):
                pending.update(old.slab_days(start, slab))
    made_from = "" if labels_among(old, damage, "assets") else old.assets_fingerprint
    sums = {slab: key for slab, key in old.zone_sums.items() if key not in damage}
    writer.amend(forecasts=forecasts, pending=sorted(pending), assets_fingerprint=made_from, zone_sums=sums)
    return days


def _restore(cube: SeriesCube, day: date) -> bool:
    """The cube holds the same values as the COG. The revision shows whether they give the very same file."""
    catalogue, edition = cube.catalogue, cube.catalogue.edition(day)
    if not catalogue.cube_start or (time := (day - catalogue.cube_start).days) < 0:
        return False
    bands = np.full((len(edition.variables), 1, *catalogue.grid.shape), NODATA, np.uint16)
    cube.read(bands, list(edition.variables), slice(time, time + 1), EVERYWHERE)
    image = encode_day(catalogue.description, str(day), dict(zip(edition.variables, bands[:, 0], strict=True)))
    with suppress(FileNotFoundError):
        if fingerprint(image, record := cube.store.read(sibling(edition.key, ".json"))) == edition.revision:
            write_revision(cube.store, edition.key, image, record)
            return True
    return False
