"""From format version 1 to 2, which adds checksums and tiles. A run that is killed here leaves the rest to the next.

Each function does nothing to what is up to date. The caller holds the writer's lock.
"""

import logging
import re
from contextlib import suppress
from datetime import date

from hazemap.archive import catalogue as archive
from hazemap.archive.revisions import write_sums
from hazemap.archive.writer import ArchiveWriter
from hazemap.errors import DamagedError
from hazemap.project import Project
from hazemap_pipelines.features import state as features
from hazemap_pipelines.features.cube import digest_of
from hazemap_pipelines.features.layout import layer_array, move_start, publish_metadata
from hazemap_pipelines.features.runs import overlapped
from hazemap_pipelines.models.store import ModelStore

log = logging.getLogger(__name__)


def migrate_archive(writer: ArchiveWriter) -> None:
    """COGs and records keep their bytes and revisions. The cube is left for the writer to make anew from them."""
    if not writer.exists or (old := writer.catalogue).format_version == archive.FORMAT_VERSION:
        return
    log.info("Adding checksums to %s.", writer.store.location)
    writer.begin_staging()
    for key in old.keys():  # noqa: SIM118 (not a mapping)
        if key.endswith(".tif"):
            with suppress(DamagedError):
                write_sums(writer.store, key)
    writer.amend(format_version=archive.FORMAT_VERSION, cube_start=None, pending=list(old.days))


def migrate_models(models: ModelStore) -> None:
    """Models keep their ids and arrays. The history comes last, so it tells whether anything is left to do."""
    if models.has_old_format():
        for key in models.store.list_keys():
            if key.endswith("/card.json"):
                with suppress(DamagedError):
                    models.write_card(models.card(key.partition("/")[0]))
        models.write_history(models.history())


def migrate_features(project: Project, state: features.CubeState) -> None:
    """Layers keep their values and digests, so no map goes out of date and no raw file is needed."""
    store, header = state.store, state.header
    if not header or header.has_checksums:
        return
    log.info("Adding checksums to %s.", store.location)
    header.format_version, header.migrating = features.FORMAT_VERSION, True
    state.save_header()
    move_start(state, header, header.start)
    store.delete(f"{features.FOLDER}/surveys")
    for key in store.list_keys(features.FOLDER):
        if re.fullmatch(rf"{features.FOLDER}/(days|files)/.+\.json", key):
            with suppress(DamagedError):
                features.write_json(store, key, features.read_json(store, key, sealed=False))
    overlapped(lambda day: _rewrite(state, header, day), [None, *header.days], 8)
    publish_metadata(project, store, header)
    header.migrating = False
    state.save_header()


def _rewrite(state: features.CubeState, header: features.Header, day: date | None) -> None:
    """A day's layers, or the static ones. One that fails its digest is rewritten already, or stays known as damaged."""
    store, time, digests = state.store, (day - header.start).days if day else 0, []
    with suppress(DamagedError):
        if record := state.record(day) if day else header.static:
            digests = [each for entry in record.sources.values() for each in entry.layers.items()]
            digests += [(features.AOD_FILLED, record.fill_digest)] if record.fill_digest else []
    for name, digest in digests:
        old, new = (layer_array(store, name, header.grid, static=not day, checksums=each) for each in (False, True))
        read = old.open()[old.at(time)].read()
        if not read.exception() and digest_of(read.result()) == digest:
            # The first tile takes the place of the old file, so it comes last.
            for key, content in new.encode(new.shards(time, digest)[::-1], new.at(time), read.result(), {}).items():
                store.write(key, content)
