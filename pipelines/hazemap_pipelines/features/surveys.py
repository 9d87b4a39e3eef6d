"""The cache of surveys, in pages by month, so that a run reads only those near the days that it plans.

Nothing here is part of the cube's format: whatever is absent, or was left by another release, is surveyed again.
"""

from collections.abc import Collection, Mapping
from typing import Any

import orjson

from hazemap.fingerprint import fingerprint
from hazemap.integrity import seal, unseal
from hazemap.storage import Store, StoredFile
from hazemap_pipelines.features.state import FOLDER
from hazemap_pipelines.sources.base import SURVEY_FORMAT
from hazemap_pipelines.sources.gridded import Source
from hazemap_pipelines.workers import release

Facts = Mapping[str, Any]


def survey_facts(source: Source, file: StoredFile) -> Facts:
    # Through JSON, so that a source sees the same facts now as on later runs.
    return dict(orjson.loads(orjson.dumps(source.survey(file).facts, option=orjson.OPT_SERIALIZE_NUMPY)))


class SurveyCache:
    def __init__(self, store: Store, source: Source, settings: str) -> None:
        self._store, self._folder = store, f"{FOLDER}/surveys/{source.name}"
        self.reader = fingerprint(release(), SURVEY_FORMAT, type(source).__name__, settings)
        """Surveys are only good for the release, the kind of source and the settings that made them."""
        self._pages: dict[int, dict[str, Facts]] = {}
        self._changed: set[int] = set()

    def get(self, page: int, key: str) -> Facts | None:
        return self._page(page).get(key)

    def put(self, page: int, key: str, facts: Facts) -> None:
        self._page(page)[key] = facts
        self._changed.add(page)

    def save(self, wanted: Collection[str]) -> None:
        """Write the pages that changed, with only the `wanted` keys."""
        for page in self._changed:
            kept = {key: facts for key, facts in self._pages[page].items() if key in wanted}
            self._store.write(f"{self._folder}/{page}.json", seal({self.reader: kept}))
        self._changed.clear()

    def _page(self, page: int) -> dict[str, Facts]:
        if page not in self._pages:
            try:
                self._pages[page] = unseal(self._store.read(f"{self._folder}/{page}.json"))[self.reader]
            except (FileNotFoundError, ValueError, KeyError):
                self._pages[page] = {}
        return self._pages[page]
