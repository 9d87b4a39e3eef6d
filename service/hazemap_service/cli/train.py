import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hazemap.errors import SettingError, StoreError
from hazemap_service import options

if TYPE_CHECKING:
    from hazemap.project import Project

log = logging.getLogger(__name__)


@options.grouped
def command(
    shared: options.Shared,
    rollback: Annotated[bool, typer.Option("--rollback", help="Return to the model before the current one.")] = False,
    pollutant: Annotated[
        str | None, typer.Option("--pollutant", metavar="NAME", help="Only this one.", show_default="all")
    ] = None,
) -> None:
    """For each pollutant, train a model, show its held-out figures beside the previous one's, and make it current."""
    start, end = shared.start, shared.end
    if rollback and (start or end):
        raise SettingError("--rollback trains nothing, so leave out --start and --end.")

    from hazemap_pipelines.models.store import ModelStore
    from hazemap_pipelines.production.older import older_maps
    from hazemap_pipelines.production.pollutants import EachPollutant, merged
    from hazemap_pipelines.production.train import roll_back, train_project
    from hazemap_pipelines.production.writers import writing
    from hazemap_pipelines.stations.readings import day_fingerprints

    def train(project: "Project") -> dict[str, Any]:
        models, published = ModelStore(project.models_store), writers.published(project.pollutant)
        previous = models.current()
        shown = {"current": roll_back(project) if rollback else train_project(project, pool, start, end)}
        if previous and previous != shown["current"]:
            with suppress(StoreError):  # training anew is the remedy for a damaged model
                models.card(previous)
                shown["previous"] = previous
        if not shared.as_json:
            print_validation(project, shown)
        if older := older_maps(project, published, shown["current"]):
            log.info("%s", older)
        if not rollback:
            each.failures[project.pollutant] += day_fingerprints(project).failures
        return {label: {"id": model, **models.card(model)} for label, model in shown.items()}

    each = EachPollutant(loaded := shared.load().select(pollutant))
    with shared.start_workers() as pool, writing(loaded, pool) as writers:
        cards = {own.name: shown for own, shown in each.attempt(train).items()}
    if shared.as_json:
        options.print_json(next(iter(cards.values())) | ({"pollutants": cards} if len(loaded.pollutants) > 1 else {}))
    if (rollback or end) and loaded.settings.production.retrain:
        log.info("No run replaces this model in a new season, until `hazemap train` makes one without --end.")
    options.exit_on(merged(each.failures))


def print_validation(project: "Project", models: dict[str, str]) -> None:
    from hazemap_pipelines.models.evaluation.text import format_validation
    from hazemap_pipelines.models.store import ModelStore

    store = ModelStore(project.models_store)
    cards = {f"{label} {model}": store.card(model) for label, model in models.items()}
    print(f"\n{project.pollutant.label}\n" * (len(project.pollutants) > 1) + format_validation(cards))
