"""Colour scales. Pixels and legends come from the same palette, so they always agree."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hazemap.archive.variables import Values
from hazemap.errors import SettingError
from hazemap.settings import suggestion
from hazemap.standards import STANDARDS, Class
from hazemap_tiles.words import ENGLISH, Words

BLANK = 255
"""The palette entry of missing values, which is transparent."""

COLORMAPS = ("inferno_r", "viridis", "cividis", "magma_r", "plasma", "YlOrRd", "Purples", "Greys")
"""Colour-blind-safe suggestions. Any Matplotlib name works."""

CONTINUOUS = "continuous"
SCALES = {CONTINUOUS: "Continuous"} | {name: standard.title for name, standard in STANDARDS.items()}
SCALE_TITLES = SCALES | {"aqi": "AQI classes"}
"""Only the AQI has a scale of its own."""

Indices = NDArray[np.uint8]


class Scale(ABC):
    @property
    @abstractmethod
    def colors(self) -> list[str]:
        """Each palette entry in use, as `#rrggbb`."""

    @abstractmethod
    def index(self, values: Values) -> Indices:
        """The palette entry of each value."""

    @abstractmethod
    def legend(self, words: Words = ENGLISH) -> dict[str, Any]:
        """What the colours mean, ready for JSON."""

    @cached_property
    def palette(self) -> Indices:
        """256 rows of red, green, blue and alpha."""
        opaque = bytes.fromhex("".join(f"{color[1:]}ff" for color in self.colors))
        return np.frombuffer(opaque.ljust(256 * 4, b"\0"), np.uint8).reshape(256, 4)

    def rgba(self, values: Values) -> Indices:
        return self.palette[self.index(values)]


@dataclass(frozen=True)
class Ramp(Scale):
    """Colours spread from `low` to `high`. A value takes the nearest one."""

    colormap: str
    low: float
    high: float
    exponent: float = 1
    """1 spreads the colours evenly; 0.5 by the square root, which gives more of them to low values."""

    def __post_init__(self) -> None:
        if not (self.low >= -1e6 and self.low + 0.01 <= self.high <= 1e6):
            raise SettingError(
                f"range is {self.low:g},{self.high:g}. Write MIN,MAX with MIN below MAX, both within a million."
            )

    @cached_property
    def colors(self) -> list[str]:
        from matplotlib import colormaps

        names = {name.lower(): name for name in colormaps}
        if not (name := names.get(self.colormap.lower())):
            raise SettingError(f"colormap {self.colormap!r} is unknown. {suggestion(self.colormap, COLORMAPS)}")
        return [f"#{bytes(color[:3]).hex()}" for color in colormaps[name](np.linspace(0, 1, BLANK), bytes=True)]

    @property
    def ticks(self) -> list[float]:
        """Round values within the range."""
        from matplotlib.ticker import MaxNLocator

        if self.exponent != 1:
            inner = (_round_near((self.high - self.low) * share) for share in (1 / 40, 1 / 8, 1 / 4, 1 / 2))
            return [self.low, *(round(self.low + each, 6) for each in inner), self.high]
        steps = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(self.low, self.high)
        return [tick for step in steps if self.low <= (tick := round(float(step), 6)) <= self.high]

    def index(self, values: Values) -> Indices:
        steps = values - np.float32(self.low)
        steps *= np.float32((BLANK - 1) ** (1 / self.exponent) / (self.high - self.low))
        steps.clip(0, (BLANK - 1) ** (1 / self.exponent), out=steps)
        steps **= self.exponent
        np.rint(steps, out=steps)
        steps[np.isnan(steps)] = BLANK
        return steps.astype(np.uint8)

    def legend(self, words: Words = ENGLISH) -> dict[str, Any]:
        return {
            "type": "ramp",
            "min": self.low,
            "max": self.high,
            "exponent": self.exponent,
            "colors": self.colors,
            "ticks": self.ticks,
        }


def _round_near(value: float) -> float:
    decade = 10.0 ** math.floor(math.log10(value))
    return min((decade * each for each in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)), key=lambda each: abs(each - value))


@dataclass(frozen=True)
class Classes(Scale):
    basis: str
    """The standard that the classes come from."""
    classes: tuple[Class, ...]

    @property
    def colors(self) -> list[str]:
        return [each.color for each in self.classes]

    def index(self, values: Values) -> Indices:
        indices = np.zeros(np.shape(values), np.uint8)
        for each in self.classes[:-1]:
            indices += values >= np.float32(each.below)
        indices[~(values >= self.classes[0].min)] = BLANK
        return indices

    def legend(self, words: Words = ENGLISH) -> dict[str, Any]:
        classes = [asdict(each) | {"label": words.translate(each.label)} for each in self.classes]
        return {"type": "classes", "basis": words.translate(self.basis), "classes": classes}
