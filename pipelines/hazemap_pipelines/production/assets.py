"""The archive's layers that belong to no day: named zones, population and the area of applicability."""

from collections.abc import Iterator
from datetime import date

import orjson

from hazemap.archive.catalogue import Catalogue
from hazemap.archive.cog import encode_cog
from hazemap.archive.variables import APPLICABILITY, POPULATION
from hazemap.archive.writer import ArchiveWriter
from hazemap.fingerprint import fingerprint
from hazemap.project import Project
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.state import CubeState
from hazemap_pipelines.production.inputs import Inputs, vector_fingerprint
from hazemap_pipelines.workers import Workers


def update_assets(inputs: Inputs, writer: ArchiveWriter, workers: Workers) -> None:
    project, catalogue = inputs.project, writer.catalogue
    zones = project.settings.zones
    outlines = zones and (zones.name_field, zones.rename, zones.datum, vector_fingerprint(project, zones.files))
    day, people = _newest_population(inputs.features, catalogue)
    lost = day and inputs.features.header and POPULATION.name in inputs.features.header.lost_on(day)
    made_from = fingerprint(outlines, people, *(catalogue.days[newest].model for newest in list(catalogue.days)[-1:]))
    if made_from != catalogue.assets_fingerprint and not lost:
        writer.set_assets(dict(_make_assets(project, catalogue, day, workers)), made_from)


def _newest_population(features: CubeState, catalogue: Catalogue) -> tuple[date, str] | tuple[None, None]:
    """The newest published day that has a population layer, and that layer's digest."""
    for day in reversed(catalogue.days if POPULATION.name in features.predictors else {}):
        for part in features.inputs(day).values():
            if digest := part.layers.get(POPULATION.name):
                return day, digest
    return None, None


def _make_assets(
    project: Project, catalogue: Catalogue, population_day: date | None, workers: Workers
) -> Iterator[tuple[str, tuple[str, bytes]]]:
    """Each asset's name, with its suffix and content. The area of applicability is that of the newest map's model."""
    from hazemap_pipelines.production.applicability import applicability_of

    if zones := project.read_zones():
        features = [
            {"type": "Feature", "properties": {"name": name}, "geometry": outline.__geo_interface__}
            for name, outline in zones.items()
        ]
        yield "zones", (".geojson", orjson.dumps({"type": "FeatureCollection", "features": features}))
    if population_day:
        density = FeatureCube.open(project).read(population_day, [POPULATION.name])[POPULATION.name]
        yield POPULATION.name, (".tif", encode_cog(catalogue.description, {POPULATION: density}, {}))
    if catalogue.days and (codes := applicability_of(project, catalogue, workers)) is not None:
        yield APPLICABILITY.name, (".tif", encode_cog(catalogue.description, {APPLICABILITY: codes}, {}))
