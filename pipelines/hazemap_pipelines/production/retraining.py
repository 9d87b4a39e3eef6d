"""Training again, unasked, when new days lie in a season that the model has not seen."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from hazemap.errors import HazemapError
from hazemap.fingerprint import fingerprint
from hazemap.periods import summarise
from hazemap_pipelines.models.store import ModelStore
from hazemap_pipelines.production.holds import Hold, end_hold, read_hold
from hazemap_pipelines.production.inputs import Inputs
from hazemap_pipelines.production.seasons import learnt_days, season_alert, unseen_days
from hazemap_pipelines.production.train import chosen_days, settings_fingerprints, train_project, training_settings
from hazemap_pipelines.workers import Workers

log = logging.getLogger(__name__)

_DAYS_BETWEEN_TRIES = 14
_BY_HAND = "`hazemap train` makes a new model."


@dataclass(frozen=True)
class Retraining:
    inputs: Inputs
    model: str
    card: Mapping[str, Any]
    days: Collection[date]
    """The days that a new model would map."""

    @property
    def is_due(self) -> bool:
        return bool(self._unseen) and not self._obstacle

    def alert(self) -> str:
        """Sentences on the days of an unseen season, and on why the model stays; or nothing."""
        if not self._unseen:
            return ""
        return season_alert(self.card, self.days, f"{self._obstacle} {_BY_HAND}".lstrip())

    def attempt(self, workers: Workers) -> str | None:
        """Make a new model current and return its id, unless it validates worse."""
        log.info("The model has not seen the season of %s, so a new one is tried.", summarise(self._unseen))
        # Were the system to kill this process for its memory, it would do so every morning before any map is made.
        self._hold(f"The retraining of {self.inputs.today} has not finished. If it was killed, it may lack memory.")
        try:
            return self._train_unless_worse(workers)
        except BaseException:
            end_hold(self.inputs.project.models_store)
            raise

    def _train_unless_worse(self, workers: Workers) -> str | None:
        from hazemap_pipelines.production.comparison import compare
        from hazemap_pipelines.production.table import project_table

        project, today = self.inputs.project, self.inputs.today
        table, predictors = project_table(project, workers, self._start)
        if not self._would_help(set(table["date"][table["inside"]].drop_duplicates().dt.date)):
            self._hold(f"On {today}, only monitors outside the region had readings of that season.")
            return None
        current, learnt = ModelStore(project.models_store).load(self.model).model, learnt_days(self.card)
        found = compare(table, predictors, training_settings(project), current, self.card, learnt, workers)
        if found.candidate_is_worse:
            self._hold(f"A new model was tried on {today} and validated worse: {found}.")
            return None
        model = train_project(project, workers, self._start)
        log.info("The new model %s is kept: %s. `hazemap train --rollback` undoes this.", model, found)
        return model

    def _would_help(self, days: set[date]) -> bool:
        return unseen_days(days, self._unseen) != self._unseen

    def _hold(self, reason: str) -> None:
        until = len(self._on_offer) + _DAYS_BETWEEN_TRIES
        Hold(self.model, reason, until, self._settings).save(self.inputs.project.models_store)

    @cached_property
    def _obstacle(self) -> str:
        project = self.inputs.project
        if not project.settings.production.retrain:
            return "production.retrain is false, so no run retrains."
        if end := chosen_days(self.card)[1]:
            return f"It was trained with --end {end}, so no run replaces it."
        try:
            hold = read_hold(project.models_store, self.model)
        except HazemapError as error:
            return str(error)
        if hold and hold.until_days is None:
            return hold.reason
        if hold and hold.settings == self._settings and (left := (hold.until_days or 0) - len(self._on_offer)) > 0:
            return f"{hold.reason} A run tries again after {left} more days of readings."
        if not self._would_help(self._on_offer):
            since = f" from {self._start} on, the --start that it was trained with" if self._start else ""
            return f"That season has no readings to learn from{since}."
        return ""

    @cached_property
    def _unseen(self) -> list[date]:
        return unseen_days(learnt_days(self.card), self.days) if self.days else []

    @cached_property
    def _start(self) -> date | None:
        return chosen_days(self.card)[0]

    @cached_property
    def _on_offer(self) -> set[date]:
        """The days that a new model would learn from."""
        readings, features = self.inputs.stations.fingerprints, self.inputs.features
        days = (day for day in self.inputs.project.days() if day >= (self._start or day))
        return {day for day in days if day in readings and features.fingerprint(day)}

    @cached_property
    def _settings(self) -> str:
        return fingerprint(settings_fingerprints(self.inputs.project))
