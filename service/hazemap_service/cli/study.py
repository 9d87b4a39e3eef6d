"""`hazemap study`."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hazemap.errors import SettingError
from hazemap.pollutants import PM25
from hazemap_service import options
from hazemap_service.cli.report import Output, deliver
from hazemap_service.cli.source import Source

if TYPE_CHECKING:
    from hazemap_service.reports.folder import Folder
    from hazemap_service.reports.page import Page

command = typer.Typer(no_args_is_help=True, help="What each input is worth, as a page with figures and tables.")

Rows = Annotated[int | None, typer.Option("--rows", help="Study a random sample of this many rows.")]
_QUICK_DAYS = 60


@dataclass(frozen=True)
class _Study(Source):
    output: Output = None
    quick: Annotated[bool, typer.Option("--quick", help="A first look, with a sample of rows and small models.")] = (
        False
    )
    seed: Annotated[int | None, typer.Option(help="For samples, splits and models.", show_default="0")] = None
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting of the study; may be repeated.")
    ] = None
    synthetic: Annotated[bool, typer.Option("--synthetic", help="Label the results as made from synthetic data.")] = (
        False
    )

    def settings(self, name: str, **given: object) -> Any:
        from hazemap_pipelines.studies.settings import study_settings

        table, given = self.loaded.settings.studies if self.loaded else {}, given | {"seed": self.seed}
        return study_settings(table, name, self.quick, self.assignments or [], given, self.pollutant)

    def begin(self, name: str, title: str) -> tuple["Folder", "Page"]:
        from hazemap_service.reports.folder import Folder
        from hazemap_service.reports.page import Page

        if self.loaded:
            base, subject = self.loaded.root / "studies", self.loaded.settings.name
        elif self.table:
            base, subject = Path("studies", self.table.stem), self.table.name
        title += f" ({self.pollutant.label})" * (self.pollutant != PM25)
        synthetic = self.synthetic or bool(self.loaded and self.loaded.settings.synthetic)
        notes = ["This is a quick run. It is a first look, not a result to publish."] * self.quick
        folder = Folder(self.output or base / self.pollutant.subfolder / name, f"study {name}")
        return folder, Page(title, subject, synthetic, self.pollutant, notes)


def _groups(given: list[str]) -> dict[str, list[str]]:
    groups = {}
    for text in given:
        name, _, columns = (part.strip() for part in text.rpartition("="))
        if not (name and columns) or name in groups:
            raise SettingError(f"--group {text!r} needs a name of its own and columns, such as Weather=aod,humidity.")
        groups[name] = [column.strip() for column in columns.split(",") if column.strip()]
    return groups


@command.command()
@options.grouped
def predictors(
    study: _Study,
    group: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A,B", help="Instead of the four groups; may be repeated.")
    ] = None,
    rows: Rows = None,
) -> None:
    """Compare groups of predictors under a random forest, an SVR, XGBoost and their stack."""
    from hazemap_pipelines.studies.predictors import study_predictors
    from hazemap_pipelines.studies.rows import study_table
    from hazemap_service.reports.predictors import describe_predictors

    settings = study.settings("predictors", rows=rows, groups=_groups(group) if group else None)
    folder, page = study.begin("predictors", "What the predictors are worth")
    page.settings = settings.model_dump(exclude={"groups"})
    with study.start_workers() as pool:
        result = study_predictors(study_table(study.matched(pool)[0]), settings, pool, folder.saved)
    describe_predictors(page, result)
    deliver(page, folder, study)


@command.command()
@options.grouped
def density(
    study: _Study,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="random-forest, extra-trees, xgboost, lightgbm or default; may be repeated."),
    ] = None,
    cv: Annotated[list[str] | None, typer.Option(metavar="sample|station|block", help="May be repeated.")] = None,
    draws: Annotated[int | None, typer.Option(help="Thin the stations this many times.", show_default="1")] = None,
    rows: Rows = None,
) -> None:
    """Measure how much AOD matters as the monitors thin out."""
    from hazemap_pipelines.studies.density import study_density
    from hazemap_pipelines.studies.rows import study_table
    from hazemap_service.reports.density import describe_density

    settings = study.settings("density", rows=rows, models=model or None, cv=cv or None, draws=draws)
    folder, page = study.begin("density", "AOD's worth as monitors thin out")
    page.settings = settings.model_dump()
    with study.start_workers() as pool:
        result = study_density(study_table(study.matched(pool)[0]), settings, pool, folder.saved)
    describe_density(page, result)
    deliver(page, folder, study)


@command.command()
@options.grouped
def gaps(
    study: _Study,
    day: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The day to show in detail.")
    ] = None,
    box: options.Box = None,
    true_colour: Annotated[
        Path | None, typer.Option("--true-colour", "--true-color", help="A GeoTIFF to lay under that day's maps.")
    ] = None,
) -> None:
    """Show where and why AOD is missing, and what that does to accuracy and to means."""
    from hazemap_pipelines.studies.gaps import table_readings
    from hazemap_pipelines.studies.rows import study_table
    from hazemap_service.reports.closeup import CloseUp
    from hazemap_service.reports.gaps import describe_archive_gaps, describe_table_gaps
    from hazemap_service.reports.maps import Atlas

    folder, page = study.begin("gaps", "Gaps in AOD")
    with study.start_workers() as pool:
        if study.loaded:
            if study.assignments or study.seed is not None:
                raise SettingError("--set and --seed are for a table. A project's study reads its published maps.")
            atlas = Atlas.of(page, study.loaded)
            days = atlas.catalogue.published_days(study.start, study.end)
            if study.quick and (step := -(-len(days) // _QUICK_DAYS)) > 1:
                page.notes.append(f"It reads one day in {step}: {len(days[::step])} of the {len(days)} published days.")
                days = days[::step]
            bounds = options.parse_box(box) if box else None
            close_up = CloseUp.of(atlas.catalogue, day.date() if day else None, bounds, true_colour)
            describe_archive_gaps(atlas, days, close_up, pool, folder.saved)
        else:
            if day or box or true_colour:
                raise SettingError("--day, --box and --true-colour need a project's maps. A table has none.")
            settings = study.settings("gaps")
            page.settings, table = settings.model_dump(), study_table(study.matched(pool)[0])
            describe_table_gaps(page, table_readings(table, settings, pool, folder.saved, page.notes))
    deliver(page, folder, study)
