"""The prediction stage: map the days that are out of date, and publish them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from hazemap.archive.catalogue import Catalogue, DayEntry, Description
from hazemap.archive.repair import find_damage, labels_among, repair
from hazemap.archive.variables import SHARD
from hazemap.archive.writer import ArchiveWriter
from hazemap.errors import DamagedError, SettingError
from hazemap.grid import Grid
from hazemap.integrity import is_marked, mark
from hazemap.periods import in_blocks, summarise
from hazemap.project import STATIONS, Project
from hazemap_pipelines.features.build import build_features
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.state import read_state
from hazemap_pipelines.migration import migrate_archive
from hazemap_pipelines.models.store import ModelStore
from hazemap_pipelines.production.assets import update_assets
from hazemap_pipelines.production.inputs import Inputs
from hazemap_pipelines.production.plan import MapPlan, context_of, holds_model, plan_days
from hazemap_pipelines.production.pollutants import EachPollutant, merged
from hazemap_pipelines.production.repair import hold_back
from hazemap_pipelines.production.writers import Writers, writing
from hazemap_pipelines.production.zone_sums import update_zone_sums
from hazemap_pipelines.stations.readings import load_readings
from hazemap_pipelines.workers import Workers

log = logging.getLogger(__name__)

_DAYS_TO_CHECK_ALL = 30
_CELL_DAYS_A_SECOND = 3_000_000
_CELL_DAYS_A_BATCH, _MOST_SLABS_A_BATCH = 300_000_000, 6
_CELLS_A_MONITOR = 500  # by the memory that its readings take in a batch's jobs


@dataclass
class PublishReport:
    published: list[date] = field(default_factory=list)
    """Days with a new revision or status."""
    failures: list[str] = field(default_factory=list)


def predict_project(
    project: Project, days: Sequence[date], workers: Workers, *, reprocess: bool = False
) -> PublishReport:
    """This stage alone, for every pollutant."""

    def publish(project: Project) -> list[date]:
        report = publish_days(inputs := Inputs.of(project), days, writers, workers, reprocess=reprocess)
        each.failures[project.pollutant] += (*report.failures, *inputs.stations.failures)
        return report.published

    each = EachPollutant(project)
    with writing(project, workers) as writers:
        published = each.attempt(publish)
        writers.finish()
    return PublishReport(sorted(set().union(*published.values())), merged(each.failures))


def publish_days(
    inputs: Inputs, days: Sequence[date], writers: Writers, workers: Workers, *, reprocess: bool = False
) -> PublishReport:
    """A pass that meets damage marks the store concerned, and the next pass begins by repairing that."""
    project, report, writer = inputs.project, PublishReport(), writers.of(inputs.project.pollutant)
    writers.sound[project.pollutant] = False
    if reprocess and writer.exists:
        mark(writer.store)
    for last in (False, False, True):  # one for the features, and one for the archive
        if is_marked(project.features_store):
            report.failures += build_features(project, days, workers).failures
            inputs = replace(inputs, features=read_state(project))
        try:
            writers.sound[project.pollutant] = _publish(inputs, days, writer, workers, report, reprocess=reprocess)
            break
        except DamagedError:
            if last:
                raise
    return PublishReport(sorted(set(report.published)), list(dict.fromkeys(report.failures)))


def _publish(
    inputs: Inputs,
    days: Sequence[date],
    writer: ArchiveWriter,
    workers: Workers,
    report: PublishReport,
    *,
    reprocess: bool,
) -> bool:
    """Returns whether the pollutant's files are sound, as far as they were checked."""
    project = inputs.project
    if not (model := ModelStore(project.models_store).current()):
        raise SettingError("The project has no model yet. Run `hazemap train`.")
    description, published = _description(inputs, writer), writer.catalogue.days if writer.exists else {}
    plan = plan_days(inputs, published, days, model, reprocess=reprocess)
    if published and not reprocess and (problem := _made_by_others(project, writer.catalogue)):
        if plan.to_map:
            raise SettingError(problem)
        log.warning("%s", problem)
        return False

    suspect = writer.exists and (is_marked(writer.store) or not writer.catalogue.has_checksums)
    damage = find_damage(writer.store, writer.catalogue) if suspect else {}
    unsound = repair(writer, damage) if suspect else set()
    if unsound:
        outdated = {day: replace(published[day], fingerprint="") for day in unsound}
        plan = plan_days(inputs, published | outdated, sorted({*days, *unsound}), model, reprocess=reprocess)
        plan.to_relabel = {day: entry for day, entry in plan.to_relabel.items() if day not in unsound}
    migrate_archive(writer)
    writer.describe(description)
    if means := labels_among(writer.catalogue, damage, "periods"):
        writer.publish({}, means)
    report.failures += hold_back(inputs, plan, published, unsound)
    _report_left_out(plan, report)
    rejected = writer.catalogue.rejected
    writer.amend(rejected={day: why for day, why in rejected.items() if day not in days or day in plan.to_map})

    if plan.to_relabel:
        writer.publish(plan.to_relabel)
        report.published += (day for day, entry in plan.to_relabel.items() if entry.status != published[day].status)
    if plan.to_map:
        _map_and_publish(inputs, plan.to_map, writer, workers, report)
    writer.update_cube(project.settings.period.start)
    update_assets(inputs, writer, workers)
    update_zone_sums(writer, workers.map)
    sound = _check_afterwards(inputs, writer, damage, report)
    writer.clean_up(project.settings.production.keep_revisions_days)
    return sound


def _check_afterwards(inputs: Inputs, writer: ArchiveWriter, damage: Mapping[str, str], report: PublishReport) -> bool:
    """See what repairs have left, or else check today's share of the files: a server may be unable to mark damage."""
    if not damage and not report.published:
        return True
    if damage:
        left = find_damage(writer.store, writer.catalogue)
        report.failures += (
            f"{problem.partition('). ')[0]}), and some of what made it is gone. Restore it from a backup or, to map "
            "the day from what is left, add --reprocess."
            for problem in left.values()
        )
        for key in damage.keys() - left.keys():
            log.warning("%s was damaged, and has been rebuilt.", writer.store.address(key))
    else:
        share = slice(inputs.today.toordinal() % _DAYS_TO_CHECK_ALL, None, _DAYS_TO_CHECK_ALL)
        if left := find_damage(writer.store, writer.catalogue, share):
            raise DamagedError(min(left.values()))
    return not left


def _report_left_out(plan: MapPlan, report: PublishReport) -> None:
    if plan.unbuilt:
        report.failures.append(f"No features for {summarise(plan.unbuilt)}. Run `hazemap features` first.")
    if plan.without_inputs:
        log.warning("Nothing has arrived for %s, so there is no map to make.", summarise(plan.without_inputs))
    if plan.kept:
        log.warning(
            "The maps of %s stay as published, because some of what made them is gone: %s. "
            "Restore it or, to map those days without it, add --reprocess.",
            summarise(list(plan.kept)),
            ", ".join(sorted(set().union(*plan.kept.values()))),
        )


def _made_by_others(project: Project, catalogue: Catalogue) -> str:
    """Why the archive does not look like this project's, or an empty string."""
    day = catalogue.last_day
    model = catalogue.days[day].model
    if holds_model(project, model) or model in ModelStore(project.models_store).history():
        return ""
    return (
        f"The newest map in {project.archive_store.location} was made by model {model}, which "
        f"{project.models_store.location} does not hold. If the archive is another project's, set storage.archive. "
        f"Otherwise restore the model, or go on with the current one: `hazemap run --reprocess --start {day}`."
    )


def _description(inputs: Inputs, writer: ArchiveWriter) -> Description:
    settings, header = inputs.project.settings, inputs.features.header
    if header is None:
        raise SettingError("The project has no features yet. Run `hazemap features`.")
    new = Description(settings.name, settings.synthetic, settings.timezone, header.grid, [STATIONS], writer.product)
    names = [each.name for each in inputs.project.pollutants]
    chosen = replace(new, pollutants=names, aqi=settings.aqi, end=settings.period.end)
    known = writer.catalogue.description if writer.exists else chosen
    kept = replace(new, input_bits=known.input_bits, pollutants=known.pollutants, aqi=known.aqi, end=known.end)
    return kept.with_inputs(inputs.features.sources)


def expect_maps(grid: Grid, days: int, workers: Workers) -> None:
    workers.expect(grid.width * grid.height * days / _CELL_DAYS_A_SECOND, "hazemap_pipelines.production.mapping")


def _map_and_publish(
    inputs: Inputs, entries: Mapping[date, DayEntry], writer: ArchiveWriter, workers: Workers, report: PublishReport
) -> None:
    expect_maps(writer.catalogue.grid, len(entries), workers)

    from hazemap_pipelines.models.base import DERIVED_MARK
    from hazemap_pipelines.production.mapping import DayJob, DayMapper
    from hazemap_pipelines.production.table import matched_days

    project, description = inputs.project, writer.catalogue.description
    if project.region.grid != description.grid:
        raise SettingError(f"The region is now {project.region.grid}, but the features cover {description.grid}.")
    cube, stations, models = FeatureCube.open(project), load_readings(project), ModelStore(project.models_store)
    cards = {model: models.card(model) for model in sorted({entry.model for entry in entries.values()})}
    derived = sorted({name for card in cards.values() for name in card["predictors"] if DERIVED_MARK in name})
    for model, card in cards.items():
        writer.set_error_model(model, card.get("error_model"))
    mask, checked = project.region.mask, project.settings.production.check_plausibility
    readings, names = stations.daily, stations.names
    mapper = DayMapper(
        project.pollutant, cube.without_lost(), project.models_store, writer.store, description, checked, names
    )
    writer.begin_staging()

    # Whole slabs, so that a backfill writes each shard once. Several if they are small, as each batch ends in means.
    cells = mask.size + _CELLS_A_MONITOR * readings["station"].nunique()
    length = SHARD[0] * min(max(_CELL_DAYS_A_BATCH // (SHARD[0] * cells), 1), _MOST_SLABS_A_BATCH)
    cube_start = writer.cube_start(min(entries), project.settings.period.start)
    for batch in in_blocks(entries, cube_start, length):
        context = {day: context_of(day, cards[entries[day].model]) for day in batch}
        table = matched_days(
            cube, readings, project.pollutant, {each for days in context.values() for each in days}, workers, derived
        )
        jobs = [DayJob(day, entries[day], days, _record(inputs, day)) for day, days in context.items()]
        label = f"Mapping {project.pollutant.label}, {summarise([*context])}"
        done = dict(sorted(mapper.map_days(jobs, table, mask, workers, label).items()))
        staged = {day: entry for day, entry in done.items() if isinstance(entry, DayEntry)}
        rejected = {day: reason for day, reason in done.items() if isinstance(reason, str)}
        if staged:
            writer.lost -= staged.keys()
            writer.publish(staged)
            report.published += staged
            writer.update_cube(project.settings.period.start)
        writer.amend(rejected=writer.catalogue.rejected | rejected)
        report.failures += (
            f"The map of {day} was held back as implausible: {reason}. Check that day's inputs."
            for day, reason in rejected.items()
        )


def _record(inputs: Inputs, day: date) -> dict[str, dict[str, object]]:
    return {
        name: {"status": part.status, "files": part.files, "sensors": part.sensors}
        for name, part in inputs.on(day).items()
    }
