"""Parameters that several routes share, and their parsing."""

from collections.abc import Collection, Mapping
from datetime import date
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema

from hazemap.archive.catalogue import LATEST, Catalogue, Edition
from hazemap.errors import SettingError
from hazemap.pollutants import POLLUTANTS
from hazemap.project import MAX_DAYS
from hazemap_service.api.errors import ParameterError, blaming
from hazemap_tiles.layers import Style
from hazemap_tiles.scales import SCALES


class Parameters(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


STRICT = ConfigDict(extra="forbid")
"""For queries whose answer would look right if a misspelt parameter were ignored."""

Model = TypeVar("Model", bound=BaseModel)


def parse(model: type[Model], given: Mapping[str, Any] | bytes) -> Model:
    """Check parameters, or a JSON body, where FastAPI's own way is too slow or must give other errors."""
    try:
        return model.model_validate_json(given) if isinstance(given, bytes) else model.model_validate(given)
    except ValidationError as error:
        raise ParameterError.of(error.errors(include_input=False)) from None


def query_of(request: Request) -> dict[str, str]:
    """A repeated parameter counts as a list with commas, and an empty one as left out."""
    query: dict[str, str] = {}
    for name, text in request.query_params.multi_items():
        if text:
            query[name] = f"{query[name]},{text}" if name in query else text
    return query


def documented(model: type[BaseModel], path: str = "", *, optional: bool = False) -> dict[str, Any]:
    """The OpenAPI description of parameters that a route parses itself."""
    schema = model.model_json_schema()
    return {
        "parameters": [
            {
                "name": name,
                "in": "path" if f"{{{name}}}" in path else "query",
                "required": f"{{{name}}}" in path or (not optional and name in schema.get("required", ())),
                "description": field.get("description", ""),
                "schema": field,
            }
            for name, field in schema["properties"].items()
        ]
    }


def documented_body(**properties: Any) -> dict[str, Any]:
    """The route reads it itself, so that no Content-Type is needed."""
    content = {"schema": {"type": "object", "properties": properties}}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def _split(text: Any) -> Any:
    if isinstance(text, list) and all(isinstance(part, str) for part in text):
        text = ",".join(text)  # a repeated parameter
    return [part.strip() for part in text.split(",")] if isinstance(text, str) else text


def _lower(text: Any) -> Any:
    return text.lower() if isinstance(text, str) else text


COMMA_SEPARATED = BeforeValidator(_split), WithJsonSchema({"type": "string"})
ANY_CASE = BeforeValidator(_lower)

Longitude = Annotated[
    float,
    Field(ge=-180, le=360, description="Degrees east, WGS84.", examples=[116.4]),
    AfterValidator(lambda lon: round(lon - 360, 10) if lon > 180 else lon),
]
Latitude = Annotated[float, Field(ge=-90, le=90, description="Degrees north, WGS84.", examples=[39.9])]
PeriodLabel = Annotated[
    str, Field(description="`latest`, `2021-04-13`, `2021-04`, `2021-DJF`, `2021` or `forecast-1`.", examples=[LATEST])
]
LayerName = Annotated[
    str, Field(description="Such as `pm25`, `no2_uncertainty` or `aqi`. `/days` lists them.", examples=["pm25"])
]
PollutantName = Annotated[str, Field(description=f"One of {', '.join(POLLUTANTS)}.", examples=["pm25"])]
Names = Annotated[list[str] | None, *COMMA_SEPARATED]


class TableQuery(Parameters):
    model_config = STRICT
    format: Annotated[Literal["json", "csv"], ANY_CASE] = "json"


class Styling(Parameters):
    scale: str | None = Field(None, description=f"One of {', '.join(SCALES)}; for the AQI, `aqi`.")
    colormap: str | None = Field(None, description="A Matplotlib colormap, for the continuous scale.")
    range: Annotated[tuple[float, float] | None, *COMMA_SEPARATED] = Field(
        None, description="`MIN,MAX` of the continuous scale."
    )
    exponent: float | None = Field(None, ge=0.25, le=1, description="0.5 spreads its colours by the square root.")

    @property
    def style(self) -> Style:
        return Style(self.scale, self.colormap, self.range, self.exponent)


class DayRange(Parameters):
    start: str | None = Field(None, description="First day, month, season or year. Default: the archive's first day.")
    end: str | None = Field(None, description="The last one, included. Default: the archive's last day.")

    def ends(self, catalogue: Catalogue) -> tuple[date | None, date | None]:
        with blaming("start"):
            start = catalogue.period(self.start).start if self.start else None
        with blaming("end"):
            end = catalogue.period(self.end).end if self.end else None
        return start, end

    def days(self, catalogue: Catalogue) -> tuple[date, date]:
        with blaming("start and end"):
            return filled_range(*self.ends(catalogue), catalogue)


def edition_named(label: str, catalogue: Catalogue) -> Edition:
    with blaming("period"):
        return catalogue.edition(label)


def interval_named(text: str, catalogue: Catalogue) -> tuple[date | None, date | None]:
    """First and last day of an instant or of `START/END`. None stands for an open end."""
    first, slash, last = text.partition("/")
    last = last if slash else first
    start = None if first in ("", "..") else catalogue.period(first).start
    end = None if last in ("", "..") else catalogue.period(last).end
    if start and end and start > end:
        raise SettingError(f"{start} is after {end}.")
    return start, end


def filled_range(start: date | None, end: date | None, catalogue: Catalogue) -> tuple[date, date]:
    """Open ends become those of the archive."""
    start = start or min(catalogue.first_day, end or date.max)
    end = end or max(catalogue.last_day, start)
    if start > end:
        raise SettingError(f"{start} is after {end}.")
    if (end - start).days >= MAX_DAYS:
        raise SettingError(f"{start} to {end} is past the limit of {MAX_DAYS:,} days.")
    if end < catalogue.first_day or start > catalogue.last_day:
        raise catalogue.nothing_published(f"from {start} to {end}")
    return start, end


def variables_named(names: list[str] | None, known: Collection[str], parameter: str = "variables") -> list[str]:
    """The chosen ones, or all that are known."""
    for name in names or ():
        if name not in known:
            raise ParameterError(parameter, f"{name!r} is unknown. Choose from: {', '.join(known)}.")
    return list(dict.fromkeys(names or known))
