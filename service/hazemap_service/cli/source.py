"""What an evaluation or a study works on: a matched table, or else the project."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hazemap.pollutants import PM25, Pollutant
from hazemap_service import options

if TYPE_CHECKING:
    import pandas as pd

    from hazemap.project import Project
    from hazemap_pipelines.workers import Workers


@dataclass(frozen=True)
class Source(options.Shared):
    table: Annotated[
        Path | None,
        typer.Argument(help="A table with station, date, lon, lat, the pollutant and predictors. Or the project."),
    ] = None
    pollutant_name: options.PollutantName = None
    encoding: options.Encoding = None

    @cached_property
    def loaded(self) -> "Project | None":
        return None if self.table else self.load().select(self.pollutant_name)

    @property
    def pollutant(self) -> Pollutant:
        from hazemap.project import pollutant_named

        return self.loaded.pollutant if self.loaded else pollutant_named(self.pollutant_name or PM25.name)

    def matched(self, workers: "Workers") -> tuple["pd.DataFrame", list[str]]:
        """The rows, and the names of the predictors."""
        from hazemap_pipelines.models.evaluation.tables import table_of_file
        from hazemap_pipelines.production.table import project_table

        if self.loaded:
            return project_table(self.loaded, workers, self.start, self.end)
        assert self.table
        return table_of_file(self.table, self.start, self.end, self.pollutant, self.encoding)
