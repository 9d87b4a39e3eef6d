"""What all of an archive's files say about themselves."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from hazemap.archive.variables import MAX_INPUT_BITS, PM25_PRODUCT, Product
from hazemap.grid import Grid

SYNTHETIC_NOTE = "Synthetic data: not measurements of any real place."


@dataclass(frozen=True)
class Description:
    name: str
    synthetic: bool
    timezone: str
    grid: Grid
    input_bits: list[str]
    """The source behind each bit of `inputs_missing`. It only grows, so old days keep their meaning."""
    product: Product = PM25_PRODUCT
    pollutants: list[str] = field(default_factory=lambda: [PM25_PRODUCT.name])
    """Those of the project file. One may have no maps yet, and the archive may hold others from before."""
    aqi: str | None = None
    """The index that the project derives from them."""
    end: date | None = None
    """The last day of a project with a fixed period."""

    def present_day(self) -> date:
        """Today, but for a project that has ended the day after its last. Forecasts of earlier days are stale."""
        today = datetime.now(ZoneInfo(self.timezone)).date()
        return self.end + timedelta(1) if self.end and self.end < today else today

    def with_inputs(self, names: Iterable[str]) -> "Description":
        """Give each new source the next bit. When they run out, all further sources share the last."""
        bits = list(dict.fromkeys([*self.input_bits, *names]))
        return replace(self, input_bits=bits if len(bits) < MAX_INPUT_BITS else [*bits[: MAX_INPUT_BITS - 1], "others"])

    def input_flag(self, name: str) -> int:
        return 1 << (self.input_bits.index(name) if name in self.input_bits else MAX_INPUT_BITS - 1)

    def attributes(self) -> dict[str, str]:
        """Global metadata for any file made from the archive."""
        attributes = {"title": self.name, "source": "hazemap", "timezone": self.timezone}
        if self.synthetic:
            attributes |= {"synthetic": "true", "comment": SYNTHETIC_NOTE}
        return attributes
