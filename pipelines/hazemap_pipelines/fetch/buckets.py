"""Public S3 buckets, read without an account."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import quote

import s3fs
from aiohttp import ClientError
from botocore.exceptions import BotoCoreError
from botocore.parsers import ResponseParserError
from urllib3.exceptions import HTTPError

from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.errors import FetchError, PassingError
from hazemap_pipelines.fetch.job import Download, FetchJob

ENDPOINT = "https://s3.{region}.amazonaws.com"


class Bucket:
    def __init__(self, job: FetchJob, name: str, region: str) -> None:
        self.name, self.endpoint, self.session = name, ENDPOINT.format(region=region), job.session
        self.errors = partial(bucket_errors, f"s3://{name}")
        # The endpoint is stated and requests are unsigned, whatever is set up for the project's own storage.
        self.filesystem = s3fs.S3FileSystem(
            anon=True,
            endpoint_url=self.endpoint,
            client_kwargs={"region_name": region},
            config_kwargs={"retries": {"total_max_attempts": 1}, "defaults_mode": "legacy"},
            use_listings_cache=False,
        )
        self.filesystem.retries = 1  # `web.retrying` does that

    def downloads(self, folder: str) -> Iterator[tuple[str, Download]]:
        """The path of each file in a folder, and how to download it."""
        listing = partial(self.filesystem.find, f"{self.name}/{folder}", detail=True)
        for path, entry in web.retrying(listing, self.errors).items():
            write = partial(web.download, self.session, f"{self.endpoint}/{quote(path)}", entry["size"])
            yield path, Download(path.rpartition("/")[2], write, entry["size"], version=entry["ETag"])

    def check(self) -> str:
        web.retrying(partial(self.filesystem.call_s3, "list_objects_v2", Bucket=self.name, MaxKeys=1), self.errors)
        return f"s3://{self.name} can be listed."


@contextmanager
def bucket_errors(bucket: str) -> Iterator[None]:
    """Turn the failures of reading through fsspec into those of `fetch.errors`."""
    try:
        yield
    except FileNotFoundError:
        raise
    except PermissionError as error:
        raise FetchError(f"{bucket} refused access: {error}.") from None
    except (OSError, ClientError, BotoCoreError, ResponseParserError, HTTPError) as error:
        raise PassingError(f"{bucket} failed: {error}.") from None
