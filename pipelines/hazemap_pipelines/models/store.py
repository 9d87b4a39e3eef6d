"""Trained models on disk or on an object store: arrays and a JSON card, never pickles.

ID/model.npz      the preset's arrays
ID/held_out.npz   estimates at the training stations, each made without that station
ID/card.json      written last, so a model without it is not there; it holds the hashes of the other two
current.json      the models that have been current, oldest first

Each pollutant has a store of its own; see `Project.models_store`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import orjson

from hazemap.errors import DamagedError, SettingError, check_format
from hazemap.fingerprint import fingerprint
from hazemap.integrity import COPY_SUFFIX, restore, seal, unseal, write_twice
from hazemap.storage import Store

if TYPE_CHECKING:
    from hazemap_pipelines.models.base import Arrays
    from hazemap_pipelines.models.trained import TrainedModel

FORMAT = 2
_CARD = ("preset", "predictors", "context_days", "period", "stations", "rows", "validation")
_ARRAYS = ("model", "held_out")
_CURRENT = "current.json"
_ID = re.compile(r"[0-9a-f]{16}")


class ModelStore:
    def __init__(self, store: Store) -> None:
        self.store = store

    def save(self, trained: "TrainedModel") -> str:
        """Store a model without making it current."""
        from hazemap_pipelines.models.arrays import to_npz

        for name, arrays in (("model", trained.model.to_arrays()), ("held_out", trained.held_out)):
            self.store.write(f"{trained.id}/{name}.npz", to_npz(arrays))
        self.write_card(trained.card | {"id": trained.id})
        return trained.id

    def load(self, model_id: str) -> "TrainedModel":
        from hazemap_pipelines.models.screened import ScreenedModel
        from hazemap_pipelines.models.trained import TrainedModel

        card, (model, held_out) = self.card(model_id), (self._arrays(model_id, name) for name in _ARRAYS)
        return TrainedModel(ScreenedModel.load(card["preset"], model), card, held_out)

    def card(self, model_id: str) -> dict[str, Any]:
        card = self._card(model_id)
        if card["format"] == 1:  # only the id, which is a hash of everything, vouches for it
            arrays = (each for name in _ARRAYS for each in sorted(self._arrays(model_id, name).items()))
            figures = {name: value for name, value in card.items() if name not in ("id", "format")}
            if fingerprint(figures, *(part for name, array in arrays for part in (name, array.tobytes()))) != model_id:
                raise self._damaged(model_id)
        return {name: value for name, value in card.items() if name != "checksums"}

    def problem(self, model_id: str) -> str:
        """Why a model's files cannot be used, or an empty string."""
        try:
            self.card(model_id)
            for name in _ARRAYS:
                self._content(model_id, name)
        except DamagedError as error:
            return str(error)
        return ""

    def damage(self) -> Iterator[str]:
        """A message for each damaged model, and for a damaged history."""
        keys = self.store.list_keys()
        # A model whose files are all gone was deleted on purpose, unless it is in use.
        stored = {key.partition("/")[0] for key in keys if key.endswith("/card.json")}
        known = {model for model in self.history() if any(key.startswith(model) for key in keys)}
        yield from filter(
            None, map(self.problem, sorted({*filter(_ID.fullmatch, stored), *known, *self.history()[-1:]}))
        )
        if {_CURRENT, _CURRENT + COPY_SUFFIX} & {*keys} and not self.has_old_format():
            yield from (str(self._damaged(key)) for key in (_CURRENT, _CURRENT + COPY_SUFFIX) if not self._read(key))

    def has_old_format(self) -> bool:
        return bool(self._read(_CURRENT).get("format", FORMAT) < FORMAT)

    def restore_history(self) -> None:
        restore(self.store, _CURRENT)

    def history(self) -> list[str]:
        """The models that have been current, oldest first, up to the present one."""
        return list(self._read(_CURRENT, "history").get("history", []))

    def current(self) -> str | None:
        return next(reversed(self.history()), None)

    def activate(self, model_id: str) -> None:
        self.card(model_id)
        if model_id != self.current():
            self.write_history([*self.history(), model_id])

    def rollback(self) -> str:
        """Make the previous model current again. The one that it replaces stays stored."""
        if not (earlier := self.history()[:-1]):
            raise SettingError(f"{self.store.location} has no earlier model to go back to.")
        self.load(earlier[-1])  # a damaged model must not displace a sound one
        self.write_history(earlier)
        return earlier[-1]

    def write_card(self, card: dict[str, Any]) -> None:
        checksums = {name: fingerprint(self.store.read(f"{card['id']}/{name}.npz")) for name in _ARRAYS}
        record = card | {"checksums": checksums, "format": FORMAT}
        self.store.write(f"{card['id']}/card.json", seal(record, orjson.OPT_INDENT_2))

    def write_history(self, history: list[str]) -> None:
        write_twice(self.store, _CURRENT, seal({"history": history, "format": FORMAT}, orjson.OPT_INDENT_2))

    def _card(self, model_id: str) -> dict[str, Any]:
        key = f"{model_id}/card.json"
        if not _ID.fullmatch(model_id) or not (card := self._read(key, "id", *_CARD)):
            raise DamagedError(f"{self.store.location} holds no model {model_id!r} (no {key}). Run `hazemap train`.")
        if card["id"] != model_id:
            raise self._damaged(key)
        return card

    def _read(self, key: str, *required: str) -> dict[str, Any]:
        try:
            record = unseal(self.store.read(key), "format")
            check_format(self.store.address(key), record["format"], FORMAT)
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError):
            raise self._damaged(key) from None
        if not record.keys() >= set(required):
            raise self._damaged(key)
        return record

    def _content(self, model_id: str, name: str) -> bytes:
        key, card = f"{model_id}/{name}.npz", self._card(model_id)
        with suppress(FileNotFoundError):
            content = self.store.read(key)
            if card["format"] == 1 or fingerprint(content) == card["checksums"][name]:
                return content
        raise self._damaged(key)

    def _arrays(self, model_id: str, name: str) -> "Arrays":
        from hazemap_pipelines.models.arrays import from_npz

        try:
            return from_npz(self._content(model_id, name))
        except ValueError:
            raise self._damaged(f"{model_id}/{name}.npz") from None

    def _damaged(self, key: str) -> DamagedError:
        return DamagedError(
            f"{self.store.address(key)} is damaged. Restore it from a copy, or delete it and run `hazemap train`."
        )
