"""NASA Earthdata, through earthaccess.

`earthaccess.login` and its `Store` are never used: they ask the EC2 metadata address where they are running.
"""

import logging
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import earthaccess
import requests
from earthaccess.exceptions import LoginAttemptFailure, LoginStrategyUnavailable

from hazemap.grid import Bounds
from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.credentials import checked_token, conceal, quoted
from hazemap_pipelines.fetch.errors import FetchError, StopError
from hazemap_pipelines.fetch.granules import PRODUCTS, GranuleSettings, Product, fetch_granules
from hazemap_pipelines.fetch.job import Download, FetchJob

SYSTEM = earthaccess.PROD
DOMAIN = ".nasa.gov"

LOGIN_HINT = (
    "Register at https://urs.earthdata.nasa.gov, choose Generate Token, and set EARTHDATA_TOKEN. "
    "EARTHDATA_USERNAME with EARTHDATA_PASSWORD, or an entry in ~/.netrc, works too."
)
_REFUSED = (
    "Earthdata refused the login. Tokens expire: check EARTHDATA_TOKEN or the password. Also accept the product's "
    "licence and authorise its archive under Applications at https://urs.earthdata.nasa.gov."
)
_BYTES = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}
_HASHES = ("md5", "sha1", "sha256", "sha512")
_SEARCHED_AT_ONCE = timedelta(days=62)
_A_DAY_OF_EVERY_PRODUCT = datetime(2024, 7, 1, tzinfo=UTC)
_MOST_GRANULES = 40_000  # twice what the globe has in that time


def fetch(job: FetchJob, settings: GranuleSettings) -> None:
    fetch_granules(job, settings, partial(_search, _Login(), job.project.region.grid.bounds))


def check(job: FetchJob, settings: GranuleSettings) -> str:
    product, begin = PRODUCTS[settings.products[0]], _A_DAY_OF_EVERY_PRODUCT
    granules = _granules(product, job.project.region.grid.bounds, begin, begin + timedelta(days=2))
    if not (urls := [url for each in granules for url in each.data_links() if url.startswith("https://")]):
        raise FetchError(f"NASA's catalogue lists no {product.short_name} file of the region for {begin:%F}.")
    with _Login().logged_in() as session:
        web.first_bytes(session, urls[0], _REFUSED)
    return f"The login opens {product.short_name}."


def has_login() -> bool:
    named = any(os.environ.get(f"EARTHDATA_{name}") for name in ("TOKEN", "USERNAME", "PASSWORD"))
    return named or bool(requests.utils.get_netrc_auth(f"https://{SYSTEM.edl_hostname}"))


class _Login(earthaccess.Auth):
    """Logs in at the first download, since searching needs no account."""

    def __init__(self) -> None:
        super().__init__()
        self._set_earthdata_system(SYSTEM)
        self._session: requests.Session | None = None
        self._refusal = ""
        self._lock = threading.Lock()

    def get_session(self) -> requests.Session:
        return web.guard(super().get_session(), _is_nasa)

    def download(self, url: str, size: int | None, target: Path) -> None:
        with self.logged_in() as session:
            web.download(session, url, size, target, _REFUSED)

    @contextmanager
    def logged_in(self) -> Iterator[requests.Session]:
        with self._lock:
            self._session = self._session or self._log_in()
        try:
            yield self._session
        except requests.TooManyRedirects:  # between the archive and the login service
            raise StopError(_REFUSED) from None

    def _log_in(self) -> requests.Session:
        # It logs the server's answer to a failed login, which may repeat the credentials.
        logging.getLogger("earthaccess.auth").setLevel(logging.CRITICAL)
        for strategy in ("environment", "netrc"):
            if self._refusal:  # repeated wrong passwords lock the account
                break
            try:
                if token := self.login(strategy).token:
                    conceal(token["access_token"])
                    return self.get_session()
            except LoginStrategyUnavailable:
                continue
            except LoginAttemptFailure:
                self._refusal = _REFUSED
        raise StopError(self._refusal or f"No Earthdata login. {LOGIN_HINT}")

    def _get_credentials(self, username: str | None, password: str | None, user_token: str | None) -> bool:
        conceal(password or "")
        # An empty variable would count as a token, and hide the password beside it.
        return super()._get_credentials(username, password, checked_token(user_token, "EARTHDATA_TOKEN") or None)


def _is_nasa(url: str) -> bool:
    return url.startswith("https://") and web.host_of(url).endswith(DOMAIN)


def _search(login: _Login, bounds: Bounds, product: Product, begin: datetime, end: datetime) -> Iterator[Download]:
    while begin < end:
        for granule in _granules(product, bounds, begin, min(begin + _SEARCHED_AT_ONCE, end)):
            for url in granule.data_links():
                if url.startswith("https://"):
                    name = urlsplit(url).path.rpartition("/")[2]
                    facts = _facts(granule["umm"], name)
                    if product.short_name.endswith("N"):
                        # These tiles are rewritten under one name as orbits come in, ahead of the catalogue.
                        estimate = facts["size"] or facts["estimate"]
                        facts = {"version": granule["meta"]["revision-date"], "estimate": estimate}
                    yield Download(name, partial(login.download, url, facts.get("size")), **facts)
        begin += _SEARCHED_AT_ONCE


def _granules(product: Product, bounds: Bounds, begin: datetime, end: datetime) -> list[earthaccess.DataGranule]:
    query = earthaccess.DataGranules().mode(SYSTEM.cmr_base_url)
    query.short_name(product.short_name).bounding_box(*bounds).temporal(begin, end)
    if product.version:
        query.version(product.version)
    with web.guard(query.session), warnings.catch_warnings(action="ignore", category=FutureWarning):
        try:
            granules = web.retrying(lambda: query.get(_MOST_GRANULES))
        except RuntimeError as error:
            raise FetchError(f"NASA's catalogue refused the search: {quoted(error)}") from None
    if len(granules) >= _MOST_GRANULES:
        raise FetchError(f"NASA's catalogue lists {product.short_name} files without end. Fetch again later.")
    return granules


def _facts(granule: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The size and checksum of a file, as far as the catalogue gives them."""
    files = granule.get("DataGranule", {}).get("ArchiveAndDistributionInformation", [])
    file: Any = files[0] if len(files) == 1 else next((each for each in files if each.get("Name") == name), {})
    checksum = file.get("Checksum", {})
    algorithm = checksum.get("Algorithm", "").lower().replace("-", "")
    return {
        "size": file.get("SizeInBytes"),
        "estimate": round(file.get("Size", 0) * _BYTES.get(file.get("SizeUnit"), 0)) or None,
        "checksum": (algorithm, checksum["Value"]) if algorithm in _HASHES else None,
    }
