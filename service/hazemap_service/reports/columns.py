"""How the columns of tables are headed and rounded on a page. CSV files keep the plain names."""

import re

import pandas as pd

from hazemap.pollutants import Pollutant

MODELS = {
    "random-forest": "Random forest",
    "extra-trees": "Extra-trees",
    "svr": "SVR",
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
    "stack": "Stack",
    "default": "Default",
}

_HEADINGS = {
    "n": "Rows",
    "id": "Model",
    "cv": "Held out",
    "aod": "AOD",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "qa": "QA",
    "coverage": "In 90% interval",
    "median_distance_km": "Median km to a monitor",
    "p_value": "p",
    "per_10_fewer": "Change per 10 points fewer",
    "margin_95": "± (95%)",
    "sd_of_draws": "SD of draws",
    "difference_percent": "Difference (%)",
    "difference_p5": "5th percentile",
    "difference_p95": "95th percentile",
    "mean_all": "Mean, all days",
    "mean_observed": "Mean, observed days",
    "change_percent": "Change (%)",
    "share_of_cells": "Cells",
    "width": "Its width",
    "gain": "Off the RMSE",
    "gain_lower": "90% from",
    "gain_upper": "90% to",
    "lead": "Days ahead",
}
_FORMATS = {
    **dict.fromkeys(("r2", "at_all_stations", "at_fewest_stations", "margin_95", "sd_of_draws", "weight"), ".3f"),
    **dict.fromkeys(("bias", "difference_percent", "change", "change_percent"), "+z.1f"),
    **dict.fromkeys(("difference", "difference_p5", "difference_p95"), "+z.2f"),
    **dict.fromkeys(("mean_all", "mean_observed"), ".2f"),
    **dict.fromkeys(("n", "places", "never_observed", "population"), ",.0f"),
    "per_10_fewer": "+z.3f",
    "slope": "#.3g",
    "p_value": ".2g",
    **dict.fromkeys(("coverage", "share_of_cells"), ".0%"),
    **dict.fromkeys(("gain", "gain_lower", "gain_upper"), "z.1%"),
}
_CONCENTRATION = re.compile(
    r"(\w+_)?(rmse|mae)|bias|width|before|after|change|difference(_p\d+)?|mean_\w+|\d{4}(-\w+)?"
)
"""Their formats are those of a pollutant with one decimal."""


def heading(column: str) -> str:
    words = _HEADINGS.get(column) or " ".join(_HEADINGS.get(word, word) for word in column.split("_"))
    return words if words == "p" else words[0].upper() + words[1:]


def as_text(frame: pd.DataFrame, pollutant: Pollutant) -> pd.DataFrame:
    """Every cell as it is shown, under its heading. Of columns with one heading, the last is kept.

    The frame's `attrs` may hold `names` that stand for its columns, and for the labels of periods in its cells.
    Its `omitted` columns are those that the caption makes needless.
    """
    own = frame.attrs.get("names", {})

    def shown(name: str, value: object) -> str:
        if value is None or value != value:
            return "–"
        if isinstance(value, int | float):
            usual = ".3f" if "r2" in name.split("_") else ".1f" if isinstance(value, float) else "d"
            style = _FORMATS.get(name, usual)
            if _CONCENTRATION.fullmatch(name):
                style = re.sub(r"\d", lambda digits: str(int(digits[0]) + pollutant.decimals - 1), style)
            return format(value, style)
        names = MODELS if name == "model" else own if name in ("period", "year") else {}
        return str(names.get(str(value), value))

    columns = {
        own.get(name, heading(name)): name for name in frame.columns if name not in frame.attrs.get("omitted", ())
    }
    text = pd.DataFrame(
        {title: [shown(name, each) for each in frame[name].tolist()] for title, name in columns.items()}
    )
    text.attrs["numeric"] = [pd.api.types.is_numeric_dtype(frame[name]) for name in columns.values()]
    return text
