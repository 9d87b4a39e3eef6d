"""What has to be guessed of an export that does not describe itself."""

import re

import numpy as np

from hazemap_pipelines.sources.files.access import GriddedFile
from hazemap_pipelines.sources.files.band import Band, UnusableError
from hazemap_pipelines.sources.naming import Stamp, has_word, mean_named_in, names_several_days, stamp_in

_CLASS_NAMES = r"land_?(cover|use)|lulc|lucc|lc_type|clcd|worldcover|globeland|class(es)?"
_SHARE_NAMES = "percent(age)?|pct|frac(tion)?|share|density"
_MOST_CLASSES = 64  # CORINE has 44, and a percentage has 101 values
_FEW_VALUES = 8
_COMMON_ZEROS = 0.05


class Sample:
    """What a band's stored numbers are like, where its metadata do not tell."""

    def __init__(self, file: GriddedFile, band: Band) -> None:
        self.positive = np.empty(0)
        """Some of those above zero."""
        self.ends: list[float] = []
        """The least and the greatest value other than zero, of each portion that was read."""
        zeros, minus_ones, size, self.has_gaps = 0, 0, 0, bool(band.fills)
        for _, stored in file.scan(band):
            present = stored[~band.is_missing(stored)]
            self.positive = self.positive if self.positive.size else present[present > 0]
            if (nonzero := present[present != 0]).size:
                self.ends += [float(nonzero.min()), float(nonzero.max())]
            zeros, size = zeros + present.size - nonzero.size, size + stored.size
            minus_ones += int((present == -1).sum())
            self.has_gaps |= present.size < stored.size
            if self.has_gaps and self.positive.size:
                break
        self.zeros, self.minus_ones = zeros / size, minus_ones / size
        """The shares that are 0 and -1."""

    def may_hide_gaps(self, band: Band) -> bool:
        """Earth Engine writes masked pixels as 0 unless it is told otherwise."""
        return not self.has_gaps and self.zeros > (0 if band.integer else _COMMON_ZEROS)

    @property
    def zero_stands_apart(self) -> bool:
        """Whether it lies far below a quantity's other values, as 0 K does, or is a spike amid signed ones."""
        distinct = len(np.unique(self.positive))
        if distinct > _MOST_CLASSES and min(self.ends) < 0:
            return self.zeros > _COMMON_ZEROS
        return bool(distinct > _FEW_VALUES and 2 * min(self.ends) > np.median(self.positive))


def holds_classes(file: GriddedFile, band: Band, variable: str) -> bool:
    """Whether the file or a name says so, and the values agree. Two values are a mask, whose mean is a share."""
    names = f"{variable} {file.name} {band.name}"
    claimed = band.classes or has_word(_CLASS_NAMES, names) or re.search("土地(利用|覆[盖被])", names)
    if not claimed or not band.integer or band.scale != 1 or has_word(_SHARE_NAMES, names):
        return False
    codes = np.empty(0)
    for _, stored in file.scan(band):
        if len(codes := np.union1d(codes, np.unique(stored[~band.is_missing(stored)]))) > 2:
            break
    return 2 < len(codes) <= _MOST_CLASSES


def refuse_longer_mean(file: GriddedFile) -> None:
    if period := mean_named_in(file.name):
        raise UnusableError(
            f"its name says that it is the mean of a {period}, which is no day. Export each day by itself, or read it "
            f"as kind = 'raster'."
        )


def day_named(file: GriddedFile, band: Band, *, daily: bool) -> Stamp | None:
    """The day or moment in a band's name, or else in its file's. That of a `daily` product may not be a range."""
    if daily and names_several_days(file.name) and not stamp_in(band.name):
        raise UnusableError(
            "its name gives several days, and its bands have no dates. Export each day by itself, or read a longer "
            "mean as kind = 'raster' with a period."
        )
    if daily and not stamp_in(band.name):
        refuse_longer_mean(file)
    stamp = stamp_in(band.name) or stamp_in(file.name)
    return stamp if stamp and stamp.precision in ("moment", "day") else None


ZEROS_OR_GAPS = (
    "it declares no nodata value, so its zeros may be masked pixels. Set nodata = 0 for its source if they are, "
    "or nodata = -9999 if they are real; better, export it with unmask() and formatOptions.noData."
)
