"""What the routes share: a process's cache and threads, and what is kept of one archive."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from threading import Lock
from urllib.parse import quote

from cachetools import LRUCache, cached
from fastapi import Request

from hazemap.analysis.zones import named_outlines
from hazemap.archive.catalogue import Catalogue
from hazemap.archive.joint import joined, subject_of, subjects_in
from hazemap.archive.reader import Archive
from hazemap.errors import NotPublishedError
from hazemap_service.api.admission import Admission, Lane, Result
from hazemap_service.api.errors import blaming
from hazemap_tiles.cache import ArrayCache
from hazemap_tiles.render import CACHE_BYTES, Renderer


class Resources:
    """Those of one process, however many archives it serves."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self.cache = ArrayCache(cache_bytes)
        self.tiles, self.maps, self.queries = Lane(4), Lane(3), Lane(3)
        # More threads only contend for the interpreter, unless they wait for a network.
        self.local_series, self.remote_series = Lane(1), Lane(16)
        # The allocator keeps what each thread frees, so large arrays stay with these few.
        self.bulk = Lane(2)
        self.admission = Admission()


class Context:
    def __init__(self, archive: Archive, resources: Resources) -> None:
        self.archive, self.resources = archive, resources
        self.renderer = Renderer(archive, resources.cache)
        self.series = resources.remote_series if archive.store.remote else resources.local_series
        self.zones = _keeping_last("zones", archive.zones)
        self.outlines = _keeping_last("zones", partial(named_outlines, archive))
        self.population = _keeping_last("population", archive.population)

    async def look_up(self, work: Callable[[], Result]) -> Result:
        """For the event loop, which may check a local catalogue but must not wait for an object store."""
        return await self.resources.tiles.run(work) if self.archive.store.remote else work()


def _keeping_last(asset: str, read: Callable[[Catalogue], Result]) -> Callable[[Catalogue], Result]:
    """Only the revision that was last asked for is kept."""
    return cached(LRUCache(1), lambda catalogue: catalogue.assets.get(asset), Lock())(read)


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


def catalogue_of(request: Request, name: str = "", parameter: str = "layer") -> Catalogue:
    """The state that one request answers from: that of a layer or pollutant, by default the archive's first.

    Call it once, and not on the event loop.
    """
    return catalogue_for(request, [subject_of(name) or name], parameter)


def catalogue_for(request: Request, names: Sequence[str] | None, parameter: str = "variables") -> Catalogue:
    """The same for variables of any pollutants, by default all."""
    with blaming(parameter):
        return context_of(request).archive.catalogue_for(names)


def subjects_of(request: Request) -> dict[str, Catalogue]:
    """The catalogue of each pollutant that has maps, and then of the AQI."""
    catalogues = context_of(request).archive.catalogues()
    return {name: joined(catalogues, [name]) for name in subjects_in(catalogues)}


def outlooks_of(catalogues: Mapping[str, Catalogue]) -> dict[str, Catalogue]:
    """Of those that have forecasts which are not stale."""
    outlooks = {}
    for name, catalogue in catalogues.items():
        with suppress(NotPublishedError):
            outlooks[name] = catalogue.outlook()
    return outlooks


def collection_named(name: str, catalogues: Mapping[str, Catalogue]) -> Catalogue:
    if name not in catalogues:
        raise NotPublishedError(f"collection: there is none named {name!r}. Choose from: {', '.join(catalogues)}.")
    return catalogues[name]


def root_of(request: Request) -> str:
    """The service's address as the client knows it, without a final slash."""
    return str(request.base_url.replace(path=quote(request.scope.get("root_path", "")))).rstrip("/")
