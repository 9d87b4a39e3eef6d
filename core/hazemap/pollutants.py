"""The quantities that can be mapped. All that is particular to one of them stands in its entry."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hazemap.standards import Limits
from hazemap.transform import Transform

MOLAR_VOLUME = 24.465
"""Litres of a mole of air at 25 °C and 1013.25 hPa, the conditions for which gases are given."""


@dataclass(frozen=True)
class Pollutant:
    name: str
    """As in variables, layers, files and columns."""
    label: str
    units: str
    """For people. `cf_units` and `standard_name` are for CF metadata."""
    cf_units: str
    standard_name: str
    packing_step: float
    """Days are stored as whole multiples of this."""
    daily_statistic: Literal["mean", "highest 8-hour mean"]
    valid_range: tuple[float, float]
    """Of an hourly value."""
    sentinels: tuple[float, ...]
    """Providers' codes for a missing value, as files write them, whatever their unit."""
    transform: Transform
    stuck_hours: int
    """The shortest run of one value that shows a stuck instrument."""
    chance_repeats: tuple[tuple[float, float, int], ...]
    """(limit, step, times): up to the limit, multiples of the step are stuck only in a run this many times longer.

    A step of 0 stands for any value.
    """
    noisy_up_to: float
    """Noise takes an hourly value below zero only in air this clean. Elsewhere -1 is a code or a fault."""
    spellings: tuple[str, ...]
    """What files call it besides its label, as a heading or in a column of parameters."""
    parameter_codes: tuple[str, ...]
    """What else a column of parameters may call it."""
    pattern: str
    """A regular expression that finds it within a longer heading or title, whatever the case."""
    limits: Mapping[str, Limits] = field(hash=False)
    """By the name of the standard."""
    ramp_tops: Mapping[str, float] = field(hash=False)
    """Where the default colours end, for each kind of period and for `uncertainty`."""
    highest_median: float
    """A map above this is implausible, unless a monitor comes near it."""
    tolerated_difference: float
    """A map this near to its monitors is plausible, whatever their ratio."""
    molar_mass: float | None = None
    """Of a gas, in g/mol."""
    usual_range: tuple[float, float] = (1, 1e6)
    """A table that states no unit, and has nine in ten readings beyond one of these, is in another unit."""
    emitted: bool = True
    """Whether it is highest near people and traffic. Ozone is not: fresh exhaust destroys it."""

    @property
    def micrograms(self) -> float:
        """One of its `units`, in µg/m³."""
        return 1000 if self.units == "mg/m³" else 1

    @property
    def subfolder(self) -> str:
        """Of its models, caches and reports. Those of PM2.5 lie at the top."""
        return "" if self.name == PM25.name else self.name

    @property
    def decimals(self) -> int:
        """Those that its packing keeps."""
        return math.ceil(-math.log10(self.packing_step))

    @property
    def daily_guideline(self) -> float:
        return self.limits["who-2021"].daily[0]

    @property
    def averaging_time(self) -> str:
        return "24-hour" if self.daily_statistic == "mean" else "8-hour"


_NO2_MASS, _O3_MASS = 46.0055, 47.9982
_NO2_PPB, _O3_PPB = _NO2_MASS / MOLAR_VOLUME, _O3_MASS / MOLAR_VOLUME  # in µg/m³
_CODES = (-9999, -999, -99, 9999, 99999)
_NINES = (*_CODES, 999, 999.9, 999.99)
_PARTICLE_CODES = (*_NINES, 985)  # a beta-attenuation monitor's fault


PM25 = Pollutant(
    name="pm25",
    label="PM2.5",
    units="µg/m³",
    cf_units="ug m-3",
    standard_name="mass_concentration_of_pm2p5_ambient_aerosol_particles_in_air",
    packing_step=0.1,
    daily_statistic="mean",
    valid_range=(-10, 3000),
    sentinels=_PARTICLE_CODES,
    transform=Transform(exponent=0.5, log_offset=5),
    stuck_hours=8,
    chance_repeats=((35, 1, 2), (10, 0.5, 4)),  # halves stand for values below a limit of detection
    noisy_up_to=15,
    spellings=("细颗粒物", "細懸浮微粒", "MP2.5"),
    parameter_codes=("PM2.5 - Principal", "PM2.5 - Local Conditions", "88101", "88502"),
    pattern=r"(pm|mp)[ _]?2[._,]?5|细颗粒物|細懸浮微粒|^88(101|502)$",
    limits={
        "china-2026": Limits((35, 60, 115, 150, 250), (25, 30), step=1, beyond=(350, 500)),
        "china-2012": Limits((35, 75, 115, 150, 250), (15, 35), beyond=(350, 500)),
        "us-epa-2024": Limits((9, 35.4, 55.4, 125.4, 225.4), (9, 15), step=0.1, beyond=(325.4,)),
        "india": Limits((30, 60, 90, 120, 250), (40,), step=1, beyond=(380,)),
        "who-2021": Limits((15, 25, 37.5, 50, 75), (5, 10, 15, 25, 35)),
    },
    ramp_tops={"day": 400, "month": 150, "season": 150, "year": 100, "uncertainty": 150},
    highest_median=2000,
    tolerated_difference=100,
)

PM10 = Pollutant(
    name="pm10",
    label="PM10",
    units="µg/m³",
    cf_units="ug m-3",
    standard_name="mass_concentration_of_pm10_ambient_aerosol_particles_in_air",
    packing_step=0.2,  # a dust storm's day can pass 6,500
    daily_statistic="mean",
    valid_range=(-10, 12000),
    sentinels=_PARTICLE_CODES,
    transform=Transform(exponent=0.5, log_offset=10),
    stuck_hours=8,
    chance_repeats=((50, 1, 2), (10, 0.5, 4)),
    noisy_up_to=25,
    spellings=("可吸入颗粒物", "懸浮微粒", "MP10"),
    parameter_codes=("PM10 Total 0-10um STP", "PM10 - LC", "81102", "85101"),
    pattern=r"(pm|mp)[ _]?10(?!\d|-2)|可吸入颗粒物|(?<!細)懸浮微粒|^8(1102|5101)$",
    limits={
        "china-2026": Limits((50, 120, 250, 350, 420), (50, 60), step=1, beyond=(500, 600)),
        "china-2012": Limits((50, 150, 250, 350, 420), (40, 70), beyond=(500, 600)),
        "us-epa-2024": Limits((54, 154, 254, 354, 424), step=1, beyond=(604,)),
        "india": Limits((50, 100, 250, 350, 430), (60,), step=1, beyond=(510,)),
        "who-2021": Limits((45, 50, 75, 100, 150), (15, 20, 30, 50, 70)),
    },
    ramp_tops={"day": 600, "month": 250, "season": 250, "year": 200, "uncertainty": 250},
    highest_median=6000,
    tolerated_difference=200,
)

NO2 = Pollutant(
    name="no2",
    label="NO2",
    units="µg/m³",
    cf_units="ug m-3",
    standard_name="mass_concentration_of_nitrogen_dioxide_in_air",
    packing_step=0.1,
    daily_statistic="mean",
    valid_range=(-10, 2000),
    sentinels=_NINES,
    transform=Transform(exponent=0.5, log_offset=5),
    stuck_hours=8,
    chance_repeats=((40, 0, 2), (15, 0, 6)),
    noisy_up_to=10,
    spellings=("二氧化氮", "Nitrogen dioxide", "Dióxido de nitrógeno"),
    parameter_codes=("Nitrogen dioxide (NO2)", "42602"),
    pattern=r"(?<![a-z])no2(?![a-z\d])|nitrogen[ _]dioxide|二氧化氮|^42602$",
    limits={
        "china-2026": Limits((40, 80, 180, 280, 565), (30, 40), step=1, beyond=(750, 940)),
        "china-2012": Limits((40, 80, 180, 280, 565), (40,), beyond=(750, 940)),
        "us-epa-2024": Limits((), (53 * _NO2_PPB,), step=_NO2_PPB),
        "india": Limits((40, 80, 180, 280, 400), (40,), step=1, beyond=(520,)),
        "who-2021": Limits((25, 50, 120), (10, 20, 30, 40)),
    },
    ramp_tops={"day": 160, "month": 100, "season": 100, "year": 80, "uncertainty": 80},
    highest_median=500,
    tolerated_difference=60,
    molar_mass=_NO2_MASS,
)

O3 = Pollutant(
    name="o3",
    label="O3",
    units="µg/m³",
    cf_units="ug m-3",
    standard_name="mass_concentration_of_ozone_in_air",
    packing_step=0.1,
    daily_statistic="highest 8-hour mean",
    valid_range=(-10, 1200),
    sentinels=_NINES,
    transform=Transform(exponent=0.5, log_offset=20),
    emitted=False,
    stuck_hours=8,
    chance_repeats=((120, 0, 2), (15, 0, 6)),  # traffic's nitric oxide leaves none for whole winter days
    noisy_up_to=15,
    spellings=("臭氧", "Ozone", "Ozono"),
    parameter_codes=("44201",),
    pattern=r"(?<![a-z])(o3|ozon[eo]?)(?![a-z\d])|臭氧|^44201$",
    limits={
        "china-2026": Limits((100, 160, 215, 265, 800), step=1),
        "china-2012": Limits((100, 160, 215, 265, 800)),
        "us-epa-2024": Limits(tuple(ppb * _O3_PPB for ppb in (54, 70, 85, 105, 200)), step=_O3_PPB),
        "india": Limits((50, 100, 168, 208, 748), step=1),
        "who-2021": Limits((100, 120, 160)),
    },
    ramp_tops={"day": 320, "month": 240, "season": 200, "year": 160, "uncertainty": 120},
    highest_median=700,
    tolerated_difference=100,
    molar_mass=_O3_MASS,
)

SO2 = Pollutant(
    name="so2",
    label="SO2",
    units="µg/m³",
    cf_units="ug m-3",
    standard_name="mass_concentration_of_sulfur_dioxide_in_air",
    packing_step=0.1,
    daily_statistic="mean",
    valid_range=(-15, 6000),
    sentinels=_NINES,
    transform=Transform(exponent=0.5, log_offset=5),
    stuck_hours=12,
    chance_repeats=((30, 0, 2), (10, 0, 6)),  # clean air stays at the limit of detection for days
    noisy_up_to=15,
    spellings=("二氧化硫", "Sulfur dioxide", "Sulphur dioxide", "Dióxido de azufre"),
    parameter_codes=("42401",),
    pattern=r"(?<![a-z])so2(?![a-z\d])|sul(ph|f)ur[ _]dioxide|二氧化硫|^42401$",
    limits={
        "china-2026": Limits((50, 150, 475, 800, 1600), (20, 60), step=1, beyond=(2100, 2620)),
        "china-2012": Limits((50, 150, 475, 800, 1600), (20, 60), beyond=(2100, 2620)),
        "india": Limits((40, 80, 380, 800, 1600), (50,), step=1, beyond=(2400,)),
        "who-2021": Limits((40, 50, 125)),
    },
    ramp_tops={"day": 160, "month": 60, "season": 60, "year": 40, "uncertainty": 60},
    highest_median=1500,
    tolerated_difference=60,
    molar_mass=64.064,
    usual_range=(0.1, 1e6),
)

CO = Pollutant(
    name="co",
    label="CO",
    units="mg/m³",
    cf_units="mg m-3",
    standard_name="mass_concentration_of_carbon_monoxide_in_air",
    packing_step=0.001,
    daily_statistic="mean",
    valid_range=(-0.5, 60),
    sentinels=_CODES,  # 985 and 999 are ordinary in µg/m³
    transform=Transform(exponent=0.5, log_offset=0.2, scale=25),
    stuck_hours=12,
    chance_repeats=((2, 0, 3), (0.8, 0, 6)),  # most networks give tenths, and it changes slowly
    noisy_up_to=0.5,
    spellings=("一氧化碳", "Carbon monoxide", "Monóxido de carbono"),
    parameter_codes=("42101",),
    pattern=r"(?<![a-z])co(?![a-z\d])|carbon[ _]monoxide|一氧化碳|^42101$",
    limits={
        "china-2026": Limits((2, 4, 14, 24, 36), step=0.1, beyond=(48, 60)),
        "china-2012": Limits((2, 4, 14, 24, 36), beyond=(48, 60)),
        "who-2021": Limits((4, 7)),
    },
    ramp_tops={"day": 4, "month": 3, "season": 3, "year": 2, "uncertainty": 2},
    highest_median=30,
    tolerated_difference=2,
    molar_mass=28.010,
    usual_range=(0.02, 50),
)

POLLUTANTS = {pollutant.name: pollutant for pollutant in (PM25, PM10, NO2, O3, SO2, CO)}
