"""The largest requests that are answered."""

from collections.abc import Sequence

from hazemap.archive.catalogue import Catalogue
from hazemap.archive.joint import JointCatalogue
from hazemap_service.api.errors import ParameterError

MAX_BODY_BYTES = 8 * 2**20
MAX_IMAGE_SIDE = 4096
MAX_WMS_LAYERS = 4
MAX_POINTS = 10_000
MAX_SERIES_VALUES = 60_000_000
MAX_COVERAGE_VALUES = 10_000_000
MAX_NAME = 200
MAX_ZONES = 5_000
MAX_VERTICES = 200_000
MAX_OUTLINE_DEGREES = 10_000
MAX_CROSSINGS = 1_000
MAX_ZONE_DAYS = 2_000_000
MAX_CELL_DAYS = 4_000_000_000
MAX_PAGE = 1_000


def variables_read(catalogue: Catalogue, names: Sequence[str]) -> int:
    """The AQI takes the values of each of its pollutants, and an exceedance its pollutant's bounds too."""
    return len({*names, *(catalogue.stored_behind(names) if isinstance(catalogue, JointCatalogue) else ())})


def check_limit(parameter: str, amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise ParameterError(parameter, f"{amount:,.0f} {what} is past the limit of {limit:,}. Split the request.")
