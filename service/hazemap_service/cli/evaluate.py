import io
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hazemap.errors import InputError, SettingError
from hazemap_service import options
from hazemap_service.cli.source import Source

Scheme = Literal["sample", "station", "block", "time", "forecast"]


@options.grouped
def command(
    source: Source,
    cv: Annotated[Scheme | None, typer.Option("--cv", help="What to hold out.", show_default="station")] = None,
    fold_column: Annotated[
        str | None, typer.Option("--fold-column", metavar="NAME", help="Take the folds from this column.")
    ] = None,
    folds: Annotated[int | None, typer.Option("--folds", min=2, max=1000, help="How many.", show_default="10")] = None,
    buffer: Annotated[
        float, typer.Option("--buffer", metavar="KM", min=0, help="Also withhold monitors this near to a test site.")
    ] = 0,
    model: Annotated[
        str | None, typer.Option("--model", metavar="PRESET", help="Instead of the project's preset, or of default.")
    ] = None,
    seed: Annotated[int | None, typer.Option("--seed", min=0, max=2**31 - 1, help="For folds and model.")] = None,
    predictions: Annotated[
        Path | None,
        typer.Option("--predictions", metavar="OUT.csv", dir_okay=False, help="Write each reading and estimate."),
    ] = None,
) -> None:
    """Cross-validate a model beside kriging, on the project or on any matched table."""
    if fold_column is not None and (cv or folds):
        raise SettingError("--fold-column fixes the folds, so leave out --cv and --folds.")
    if predictions and not predictions.parent.is_dir():
        raise SettingError(f"--predictions: the folder {predictions.parent} does not exist. Create it first.")
    if predictions and source.table and predictions.exists() and predictions.samefile(source.table):
        raise SettingError(f"--predictions would overwrite the table {source.table}. Choose another file.")

    from hazemap.storage import Store
    from hazemap_pipelines.models.evaluation import folds as fold_makers
    from hazemap_pipelines.models.evaluation.derived import figures_of_exceedance
    from hazemap_pipelines.models.evaluation.figures import evaluate
    from hazemap_pipelines.models.evaluation.text import format_derived, format_report
    from hazemap_pipelines.models.registry import get_preset
    from hazemap_pipelines.models.settings import ModelSettings
    from hazemap_pipelines.production.train import training_settings
    from hazemap_pipelines.tables.writing import write_csv

    def save(table: Any) -> None:
        if predictions:
            write_csv(table, text := io.BytesIO())
            Store(str(predictions.parent)).write(predictions.name, text.getvalue())

    loaded, chosen = source.loaded, source.pollutant
    settings = training_settings(loaded) if loaded else ModelSettings().of(chosen)
    if model and model != settings.preset:
        get_preset(model)
        settings = settings.model_copy(update={"preset": model, "options": {}})
    if seed is not None:
        settings = settings.model_copy(update={"seed": seed})

    if cv == "forecast":
        if not loaded or buffer or model:
            raise SettingError("--cv forecast scores the project as it is set. Leave out TABLE, --buffer and --model.")
        from hazemap_pipelines.forecasts.evaluation import evaluate_forecasts, format_forecasts

        with source.start_workers() as pool:
            report, found = evaluate_forecasts(loaded, pool, source.start, source.end, folds or 5, settings.seed)
        save(found.rename(columns={"reading": chosen.name, "value": "predicted"}))
        source.print(report, format_forecasts(report))
        return

    with source.start_workers() as pool:
        rows, predictors = source.matched(pool)
        if fold_column is None:
            scheme: str = cv or "station"
            division = fold_makers.SCHEMES[scheme](rows, folds or 10, settings.seed)
        else:
            scheme = next((name for name in rows.columns if name.lower() == fold_column.lower()), fold_column)
            division = fold_makers.column_folds(rows, scheme)
            predictors = [name for name in predictors if name != scheme]
        if buffer:
            division = fold_makers.buffered(rows, division, buffer)
        report, found = evaluate(rows, predictors, settings, {scheme: division}, pool)[scheme]
    if not report["n"]:
        raise InputError(f"No fold gave a prediction with {settings.preset}. The warnings above say what is lacking.")

    save(rows["value"].to_frame(chosen.name).join(found))
    report = {
        "model": settings.preset,
        "cv": scheme,
        "buffer_km": buffer,
        "seed": settings.seed,
        "pollutant": chosen.name,
        "predictors": predictors,
        "synthetic": bool(loaded and loaded.settings.synthetic),
        **report,
        "exceedance": figures_of_exceedance(rows, found, chosen),
    }
    source.print(report, format_report(report) + format_derived(report))
