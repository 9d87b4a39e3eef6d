"""Which providers can deliver each kind of source. The first is the usual one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hazemap_pipelines.fetch import arco, cams, cnemc, datastores, earthdata, era5, meeo, openaq, static
from hazemap_pipelines.fetch.granules import settings_for
from hazemap_pipelines.fetch.job import FetchJob, FetchSettings


@dataclass(frozen=True)
class Account:
    name: str
    is_set_up: Callable[[], bool]
    hint: str


@dataclass(frozen=True)
class Provider:
    kind: str
    name: str
    settings: type[FetchSettings]
    fetch: Callable[[FetchJob, Any], None]
    """Takes the job and an instance of `settings`."""
    check: Callable[[FetchJob, Any], str]
    """Takes the same, asks for something small, and says what it found."""
    account: Account | None = None
    """Without it, a run goes on without the source."""


EARTHDATA = Account("Earthdata", earthdata.has_login, earthdata.LOGIN_HINT)
ECMWF = Account("ECMWF", datastores.has_key, datastores.KEY_HINT)

PROVIDERS = (
    *(
        Provider(kind, "earthdata", settings_for(*products), earthdata.fetch, earthdata.check, EARTHDATA)
        for kind, products in {
            "maiac": ("MCD19A2", "VJ119A2", "VJ219A2"),
            "lst": ("MOD11A2", "VJ121A2", "VJ221A2"),
            "ndvi": ("MOD13A2", "VJ113A2", "VJ213A2"),
            "no2": ("S5P_L2__NO2____HiR",),
        }.items()
    ),
    Provider("no2", "meeo", settings_for("S5P_L2__NO2____HiR"), meeo.fetch, meeo.check),
    Provider("era5", "cds", era5.CdsSettings, era5.fetch, datastores.check, ECMWF),
    Provider("era5", "arco", era5.WeatherSettings, arco.fetch, arco.check),
    Provider("model_aerosol", "ads", cams.AerosolSettings, cams.fetch_aerosol, datastores.check, ECMWF),
    Provider("emissions", "ads", cams.EmissionSettings, cams.fetch_emissions, datastores.check, ECMWF),
    Provider("elevation", "copernicus-dem", static.StaticSettings, static.DEM.fetch, static.DEM.check),
    Provider("population", "ghs-pop", static.StaticSettings, static.GHS_POP.fetch, static.GHS_POP.check),
    Provider("raster", "worldcover", static.StaticSettings, static.WORLDCOVER.fetch, static.WORLDCOVER.check),
    Provider("stations", "openaq", openaq.ApiSettings, openaq.fetch, openaq.check),
    Provider("stations", "openaq-archive", openaq.ArchiveSettings, openaq.fetch_archive, openaq.check_archive),
    Provider("stations", "cnemc", cnemc.CnemcSettings, cnemc.fetch, cnemc.check),
)
