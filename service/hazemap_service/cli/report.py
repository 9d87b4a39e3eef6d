"""`hazemap report`."""

import logging
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hazemap.errors import SettingError
from hazemap.periods import Period
from hazemap_service import options
from hazemap_service.cli.burden import BASELINE, Burden

if TYPE_CHECKING:
    from hazemap_service.reports.folder import Folder
    from hazemap_service.reports.page import Page

Output = Annotated[Path | None, typer.Option("--output", metavar="DIR", help="A folder of its own for the results.")]


def deliver(page: "Page", folder: "Folder", shared: options.Shared) -> None:
    """Write the folder, and print the findings, the main tables and the page's path."""
    from hazemap_service.reports.columns import as_text
    from hazemap_service.reports.page import SYNTHETIC

    path = folder.write(page.files())
    for note in page.notes:
        logging.getLogger(__name__).info("%s", note)
    tables = {name: frame.to_dict("records") for name, (_, frame) in page.summaries.items()}
    result = {"page": str(path), "synthetic": page.synthetic, "findings": page.findings, "notes": page.notes}
    shown = (
        f"{caption}\n{as_text(frame, page.pollutant).to_string(index=False)}"
        for caption, frame in page.summaries.values()
    )
    shared.print(
        result | tables, "\n\n".join([*[SYNTHETIC] * page.synthetic, "\n".join(page.findings), *shown, str(path)])
    )


def _write_bulletin(
    shared: options.Shared, pollutant: str | None, language: Literal["en", "zh"], output: Path | None
) -> None:
    from hazemap.archive.reader import Archive
    from hazemap_service.bulletin.page import bulletin
    from hazemap_service.reports.folder import PAGE, Folder
    from hazemap_tiles.words import Words

    loaded, words = shared.load().select(pollutant), Words(language)
    name = "latest" if language == "en" else f"latest-{language}"
    folder = Folder(output or loaded.root / "reports" / loaded.pollutant.subfolder / name, "report")
    archive = Archive(loaded.archive_store, loaded.pollutant)
    catalogues = archive.catalogues() | {loaded.pollutant.name: archive.catalogue}  # the latter says if it has no maps
    made = bulletin(archive, catalogues, loaded.pollutant.name, words)
    path, said = folder.write({PAGE: made.html}), made.summary
    lines = [*[words("SYNTHETIC DATA")] * said["synthetic"], said["day"]]
    lines += (line for part in ("notes", "findings", "suspect_monitors", "missing_inputs") for line in said[part])
    shared.print({"page": str(path), **said}, "\n".join([*lines, str(path)]))


@options.grouped
def command(
    shared: options.Shared,
    burden: Burden,
    period: Annotated[
        str | None,
        typer.Option(help="2021, 2021-DJF or 2021-04; latest for the morning bulletin. By default, all days."),
    ] = None,
    pollutant: options.PollutantName = None,
    language: Annotated[Literal["en", "zh"] | None, typer.Option(help="Of the bulletin. English by default.")] = None,
    baseline: Annotated[Path | None, BASELINE] = None,
    output: Output = None,
) -> None:
    """Write a page of annual and seasonal maps, zone means, days above the limits and the model's validation.

    With --period latest, write the one-page bulletin of the newest day.
    """
    start, end = shared.start, shared.end
    if burden != Burden(encoding=burden.encoding) and not baseline:
        raise SettingError("These options are for attributable deaths, which need --baseline.")
    if period and (start or end):
        raise SettingError("Give either --period, or --start and --end.")
    if period and period.strip().lower() == "latest":
        if baseline:
            raise SettingError("The bulletin has no attributable deaths. Name a year with --period.")
        _write_bulletin(shared, pollutant, language or "en", output)
        return
    if language == "zh":
        raise SettingError("Only the bulletin is in Chinese. Pass --period latest.")

    from hazemap.analysis.zones import overlap
    from hazemap_service.reports.burden import describe_burden, years_within
    from hazemap_service.reports.folder import Folder
    from hazemap_service.reports.maps import Atlas
    from hazemap_service.reports.page import Page
    from hazemap_service.reports.period import describe_period

    label = f"{start or 'first'}_{end or 'latest'}" if start or end else "all"
    if period:
        parsed = Period.parse(period)
        label, start, end = parsed.label, parsed.start, parsed.end
    loaded = shared.load().select(pollutant)
    folder = Folder(output or loaded.root / "reports" / loaded.pollutant.subfolder / label, "report")
    page = Page(f"{loaded.pollutant.label} report", loaded.settings.name, loaded.settings.synthetic, loaded.pollutant)
    atlas = Atlas.of(page, loaded)
    if baseline:  # first, since its files may hold a mistake
        zones, span = atlas.zones or {"Whole region": loaded.region.outline}, (start or date.min, end or date.max)
        periods = [label] if period else years_within(atlas.catalogue, *span, partial=burden.partial)
        deaths = burden.tables(atlas.archive, baseline, zones, periods, total=len(zones) > 1 and not overlap(zones))
    with shared.start_workers() as pool:
        describe_period(atlas, loaded, start, end, pool)
    if baseline:
        describe_burden(page, *deaths, baseline, burden.scenario)
    deliver(page, folder, shared)
