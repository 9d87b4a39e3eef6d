"""AOD and surface concentrations from the CAMS and MERRA-2 models."""

import re

from hazemap_pipelines.sources.base import Field
from hazemap_pipelines.sources.files.band import Band
from hazemap_pipelines.sources.predictors import conversion
from hazemap_pipelines.sources.timeline import Parameter, Recipe, TimelineSource

_MERRA_SPECIES = ("dusmass25", "sssmass25", "bcsmass", "ocsmass", "so4smass")
_CAMS_GASES = {"no2": "no2", "o3": "g?o3", "so2": "so2", "co": "co"}


def _merra_pm25(dust: Field, sea_salt: Field, black_carbon: Field, organic: Field, sulphate: Field) -> Field:
    """Sulphate counts as ammonium sulphate, which is 1.375 times as heavy."""
    return dust + sea_salt + black_carbon + organic + 1.375 * sulphate


class ModelAerosol(TimelineSource):
    expected = (
        "CAMS aod550, pm2p5, pm10, no2, go3, so2 or co of one level is needed, "
        "or MERRA-2 TOTEXTTAU, AODANA or the five PM2.5 surface masses."
    )
    inputs = {  # noqa: RUF012 (declared a class variable in the base)
        "merra_aod": Parameter(r"totexttau(_\d)?", "1", "1"),
        "merra_analysis": Parameter(r"aodana(_\d)?", "1", "1"),
        "cams_aod": Parameter("aod550|total_aerosol_optical_depth_(at_)?550nm(_surface)?", "1", "1"),
        "cams_pm25": Parameter("pm2p5(_conc)?|particulate_matter_2_5um", "kg m-3", "ug m-3"),
        "cams_pm10": Parameter("pm10(_conc)?|particulate_matter_10um", "kg m-3", "ug m-3"),
        **{f"cams_{gas}": Parameter(f"{spelt}(_conc)?", "kg kg-1", "ug m-3") for gas, spelt in _CAMS_GASES.items()},
        **{name: Parameter(name, "kg m-3", "ug m-3") for name in _MERRA_SPECIES},
    }
    recipes = (
        Recipe("model_aod", ("merra_aod",), origin="MERRA-2"),
        Recipe("model_aod", ("merra_analysis",), origin="MERRA-2"),
        Recipe("model_aod", ("cams_aod",), origin="CAMS"),
        Recipe("model_pm25", _MERRA_SPECIES, _merra_pm25, origin="MERRA-2"),
        *(Recipe(f"model_{name}", (f"cams_{name}",), origin="CAMS") for name in ("pm25", "pm10", *_CAMS_GASES)),
        *(
            Recipe(f"model_{name}", (f"cams_{name}",), origin="CAMS", stands_in=True)
            for name in ("aod", "pm25", "pm10", *_CAMS_GASES)
        ),
    )

    @classmethod
    def recognised(cls, band: Band) -> tuple[str, Band] | None:
        """Satellites' columns and whole profiles go by the gases' names too."""
        is_gas = re.fullmatch("|".join(_CAMS_GASES.values()), band.name.lower())
        if is_gas and (band.extra_dimension or not conversion(band.units, "ug m-3")):
            return None
        return super().recognised(band)
