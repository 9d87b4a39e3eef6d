"""Writing the COG of a monthly, seasonal or annual mean."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hazemap.analysis.mean_intervals import ErrorModel, bounded_names, daily_of, place_mean
from hazemap.analysis.means import Tally, combined_bands, ratio
from hazemap.archive.catalogue import Catalogue, Description
from hazemap.archive.cog import encode_strips, read_bands, strips_of
from hazemap.archive.parking import park, unpark
from hazemap.archive.revisions import write_revision
from hazemap.archive.variables import NODATA, Values, Variable, band_numbers, day_variables, period_variables
from hazemap.fingerprint import fingerprint
from hazemap.grid import Window
from hazemap.periods import Period
from hazemap.storage import Store
from hazemap.transform import Floats


@dataclass(frozen=True)
class Part:
    """A day of a month, or a month of a longer period."""

    key: str
    days: int
    error_model: ErrorModel


@dataclass(frozen=True)
class MeanTask:
    store: Store
    description: Description
    period: Period
    parts: list[Part]
    error_model: ErrorModel | None
    """Without one, the COG has no bands of an interval."""
    parked: Sequence[str] = ()
    """The key of each strip's bands, if other tasks have made them."""

    @classmethod
    def of(
        cls,
        store: Store,
        state: Catalogue,
        period: Period,
        days: Mapping[str, int],
        revisions: Mapping[str, str],
        bounded: Collection[str],
    ) -> "MeanTask":
        """`days` has the published days in each part, by label. `bounded` are the months that have intervals."""

        def model_of(span: Period) -> ErrorModel:
            return ErrorModel(*map(float, state.error_model(span.start, span.end)))

        parts = [
            Part(state.product.cog_key(label, revisions[label]), count, model_of(Period.parse(label)))
            for label, count in days.items()
        ]
        model = model_of(period)
        known = np.isfinite(model).all() and (period.kind == "month" or all(label in bounded for label in days))
        return cls(store, state.description, period, parts, model if known else None)

    @property
    def _variables(self) -> list[Variable]:
        return list(period_variables(self.description.product, intervals=bool(self.error_model)).values())

    def __call__(self) -> tuple[str, str]:
        """Write the period's COG. Returns its label and revision."""
        days = sum(part.days for part in self.parts)
        tags = {"period": self.period.label, "published_days": str(days)}
        tags["complete"] = str(days == len(self.period.days)).lower()
        strips = (
            (strip, unpark(self.store, self.parked[at], np.float32, strip) if self.parked else self._bands(strip))
            for at, strip in enumerate(strips_of(self.description.grid))
        )
        content = encode_strips(self.description, self._variables, np.dtype(np.float32), strips, tags)
        revision = fingerprint(content)
        write_revision(self.store, self.description.product.cog_key(self.period.label, revision), content)
        return self.period.label, revision

    def park_strip(self, at: int) -> tuple[tuple[Period, int], str]:
        return (self.period, at), park(self.store, self._bands(strips_of(self.description.grid)[at]))

    def _bands(self, window: Window) -> Values:
        if self.period.kind != "month" and len(self.parts) == 1:
            return read_bands(self.store, self.parts[0].key, range(1, len(self._variables) + 1), window)
        summed_bounds = np.zeros((2, *self.description.grid.window(*window).shape))
        bands = list((self._of_days if self.period.kind == "month" else self._of_months)(window, summed_bounds))
        if self.error_model:
            mean, _, valid = bands[:3]
            bands.extend(place_mean(self.error_model, np.array([mean, *ratio(summed_bounds, valid)]), valid)[1:])
        return np.array(bands, np.float32)

    def _of_days(self, window: Window, summed_bounds: Floats) -> Values:
        """The bands without the interval. This and `_of_months` add the daily bounds to `summed_bounds`."""
        product = self.description.product
        variables, tally = day_variables(product), Tally.empty(product.packing_step, summed_bounds[0].shape)
        value, lower, upper = bounded_names(product.name)
        names = [value, "aod_gap", lower, upper] if self.error_model else [value, "aod_gap"]
        totals, unbounded = np.zeros(summed_bounds.shape, np.uint32), np.zeros(summed_bounds.shape, bool)
        for part in self.parts:
            stored = read_bands(self.store, part.key, band_numbers(variables, names), window)
            tally.add_day(*stored[:2])
            if self.error_model:
                totals += (bounds := stored[2:] * (stored[0] != NODATA))
                unbounded |= bounds == NODATA
        summed_bounds += np.where(unbounded, np.nan, totals * product.packing_step)
        return tally.bands()

    def _of_months(self, window: Window, summed_bounds: Floats) -> Values:
        def months() -> Iterator[tuple[Values, int]]:
            for part in self.parts:
                bands = read_bands(self.store, part.key, range(1, len(self._variables) + 1), window)
                if self.error_model:
                    daily = daily_of(part.error_model, bands[[0, 5, 6]], valid := bands[2])
                    summed_bounds[:] += np.where(valid > 0, daily[1:] * valid, 0)
                yield bands[:5], part.days

        return combined_bands(months())
