"""Files in a local folder or on an object store, behind one small interface."""

import os
import re
import shutil
import tempfile
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from glob import has_magic, iglob
from itertools import starmap
from pathlib import Path
from stat import S_ISREG
from typing import Any

from hazemap.errors import SettingError, StoreError

PARTIAL_SUFFIX = ".partial"
LEFTOVER_KEY = re.compile(r"(.*/)?\.[0-9a-f]{32}\.partial|.*\.__lock")
"""What a killed write leaves: a store's own, or tensorstore's."""
_PART_SECONDS, _PARTS_AT_ONCE = 5, 16
_HIDDEN = (".", "~$", "Thumbs.db", "desktop.ini")


def is_remote(location: str) -> bool:
    return "://" in location


def _filesystem(url: str) -> Any:
    import fsspec

    # Many stores other than Amazon's refuse the chunked uploads with checksums that botocore sends by default.
    config = {"request_checksum_calculation": "when_required"} | fsspec.config.conf.get("s3", {}).get(
        "config_kwargs", {}
    )
    options = {"config_kwargs": config} if url.startswith("s3://") else {}
    try:
        # Listings are never cached: another process may have just written.
        return fsspec.url_to_fs(url, use_listings_cache=False, **options)[0]
    except (ImportError, ValueError):
        raise SettingError(f"{url} is not an address that hazemap reads. Use a local path or s3://.") from None


@contextmanager
def _reaching(url: str) -> Iterator[Any]:
    """The file system of a URL, with the client's own failures reported as the store's."""
    from botocore.exceptions import BotoCoreError

    try:
        yield _filesystem(url)
    except (BotoCoreError, PermissionError) as error:
        raise StoreError(f"{url} cannot be reached: {error}. Check the AWS_* address and credentials.") from error


@dataclass(frozen=True)
class StoredFile:
    """A file as a listing saw it. `version` changes whenever the file is rewritten."""

    location: str
    size: int
    version: str

    @property
    def name(self) -> str:
        return os.path.basename(self.location)  # noqa: PTH119 (also a URL)

    @classmethod
    def at(cls, path: Path) -> "StoredFile":
        status = path.stat()
        return cls(str(path), status.st_size, str(status.st_mtime_ns))

    @contextmanager
    def local(self) -> Iterator[Path]:
        """A path on this machine, under the file's own name, for libraries that cannot read a URL."""
        if not is_remote(self.location):
            yield Path(self.location)
            return
        with tempfile.TemporaryDirectory(prefix="hazemap-") as folder:
            copy = Path(folder, self.name)
            with _reaching(self.location) as filesystem:
                filesystem.get_file(self.location, str(copy))
            yield copy


def find_files(patterns: Iterable[str], root: Path) -> list[StoredFile]:
    """Files named by paths, folders (searched in depth) or globs, in order. Hidden and partial files are left out."""
    found: dict[str, StoredFile] = {}
    for pattern in patterns:
        for file in _remote_matches(pattern) if is_remote(pattern) else _local_matches(pattern, root):
            if not file.name.startswith(_HIDDEN) and not file.name.endswith(PARTIAL_SUFFIX):
                found[file.location] = file
    return [found[location] for location in sorted(found)]


def _local_matches(pattern: str, root: Path) -> Iterator[StoredFile]:
    given = root / Path(pattern if (root / pattern).exists() else pattern.replace("\\", "/")).expanduser()
    # A name that exists is no glob, even with brackets in it.
    known = next(path for path in (given, *given.parents) if path.exists())
    rest = str(given.relative_to(known))
    for name in [rest] if known == given else iglob(rest, root_dir=known, recursive=True):  # noqa: PTH207
        if (match := Path(os.path.normpath(known / name))).is_dir():
            yield from _files_below(str(match))
        elif match.is_file():
            yield StoredFile.at(match)


def _files_below(folder: str) -> Iterator[StoredFile]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                status = entry.stat()
                yield StoredFile(entry.path, status.st_size, str(status.st_mtime_ns))
            elif entry.is_dir() and not entry.name.startswith("."):
                yield from _files_below(entry.path)


def _remote_matches(pattern: str) -> Iterator[StoredFile]:
    with _reaching(pattern) as filesystem:
        listing = (filesystem.glob if has_magic(pattern) else filesystem.find)(pattern, detail=True)
    for path, entry in listing.items():
        if entry["type"] == "file":
            version = entry.get("ETag") or entry.get("etag") or entry.get("mtime") or ""
            yield StoredFile(filesystem.unstrip_protocol(path), entry["size"], str(version))


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A hidden file to write, which then takes the target's name. A failure removes it, and names the target."""
    partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise
    finally:
        with suppress(OSError):  # it would hide the failure itself
            partial.unlink()


def write_together(files: Mapping[Path, bytes]) -> None:
    """Replace local files, in their order, but none before all are on the disk."""
    with ExitStack() as stack:
        for target, content in reversed(list(files.items())):
            with stack.enter_context(replacing(target)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())


@contextmanager
def making_folder(folder: Path) -> Iterator[None]:
    """Make a folder and its parents. Those that a failure leaves empty are removed again."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in new:
            with suppress(OSError):
                path.rmdir()
        raise


@dataclass(frozen=True)
class Store:
    """A folder or an object-store prefix. Keys use `/`. A write is whole or absent, even after a crash."""

    location: str

    def __truediv__(self, key: str) -> "Store":
        return Store(self.address(key))

    @property
    def remote(self) -> bool:
        return is_remote(self.location)

    @cached_property
    def filesystem(self) -> Any:
        return _filesystem(self.location)

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.location,)

    def address(self, key: str) -> str:
        """The path or URL of a key."""
        return f"{self.location.rstrip('/')}/{key}" if key else self.location

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        """A file's bytes, or a range of them. A negative start counts from the end. Raises FileNotFoundError."""
        if self.remote:
            with _reaching(self.location) as filesystem:
                return bytes(filesystem.cat_file(self.address(key), start=start or None, end=stop))
        with open(self.address(key), "rb", buffering=0) as file:  # noqa: PTH123 (on every tile's path)
            file.seek(start, os.SEEK_END if start < 0 else os.SEEK_SET)
            return file.read(-1 if stop is None else stop - start)

    def read_parts(self, key: str, parts: Iterable[tuple[int, int | None]]) -> Iterator[bytes]:
        """The same for the many small ranges of a tile, each as its start and stop.

        On S3 they are asked for together, by tensorstore, which takes a fifth of s3fs's time over each.
        Only s3fs tells a short file from an outage, so whatever fails is asked of it.
        """
        asked = deque[tuple[Any, int, int | None]]()

        def answer(request: Any, start: int, stop: int | None) -> bytes:
            with suppress(ValueError, TimeoutError):
                if request is not None and (found := request.result(timeout=_PART_SECONDS)).state == "value":
                    return bytes(found.value)
            return self.read(key, start, stop)

        for part in parts:
            request = None
            if self.remote:
                with suppress(ValueError):
                    request = self._parts.read(key, byte_range=slice(*part))
            asked.append((request, *part))
            if len(asked) == _PARTS_AT_ONCE:
                yield answer(*asked.popleft())
        yield from starmap(answer, asked)

    def still_has(self, versions: Mapping[str, str | None]) -> bool:
        """On an object store, whether each key has that version, or for None no file, from one round trip.

        False also if it cannot tell.
        """
        with suppress(ValueError, TimeoutError):
            requests = [self._parts.read(key, byte_range=slice(0, 0)) for key in versions]
            answers = (request.result(timeout=_PART_SECONDS) for request in requests)
            return all(
                found.stamp.generation.endswith(version.encode()) if version else found.state == "missing"
                for found, version in zip(answers, versions.values(), strict=True)
            )
        return False

    @cached_property
    def _parts(self) -> Any:
        import tensorstore

        retries = tensorstore.Context({"s3_request_retries": {"max_retries": 1, "initial_delay": "10ms"}})
        with _reaching(self.location):
            return tensorstore.KvStore.open(self.kvstore(), context=retries).result()

    def stat(self, key: str) -> StoredFile | None:
        """Size and version of a file, or None if there is none."""
        address = self.address(key)
        try:
            if self.remote:
                with _reaching(self.location) as filesystem:
                    entry = filesystem.info(address, refresh=True)
                return StoredFile(address, entry["size"], entry["ETag"]) if entry["type"] == "file" else None
            status = os.stat(address)  # noqa: PTH116 (on every request's path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        # Every write makes a new inode, which tells apart two writes within one clock tick.
        version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"
        return StoredFile(address, status.st_size, version) if S_ISREG(status.st_mode) else None

    def write(self, key: str, content: bytes) -> None:
        if self.remote:
            with _reaching(self.location) as filesystem:
                filesystem.pipe_file(self.address(key), content)
            return
        target = Path(self.address(key))
        target.parent.mkdir(parents=True, exist_ok=True)
        if not content:  # whole at once, and a crash leaves no partial file
            target.write_bytes(content)
            return
        write_together({target: content})

    def write_if_unchanged(self, key: str, content: bytes, version: str | None) -> str | None:
        """On an object store, write only over `version`, or over nothing. Returns the new version, or None."""
        bucket, path, _ = self.filesystem.split_path(self.address(key))
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        try:
            with _reaching(self.location) as filesystem:
                return str(filesystem.call_s3("put_object", Bucket=bucket, Key=path, Body=content, **condition)["ETag"])
        except OSError as error:
            answer = getattr(error.__cause__, "response", {})
            if answer.get("ResponseMetadata", {}).get("HTTPStatusCode") in (409, 412):
                return None
            if answer.get("Error", {}).get("Code") in ("NotImplemented", "501"):
                raise self.without_conditional_writes() from None
            raise

    def without_conditional_writes(self) -> StoreError:
        return StoreError(
            f"{self.location} is on an object store without conditional writes (If-Match and If-None-Match), such as "
            "Alibaba OSS, so two runs could overwrite each other's maps. Keep the archive in a folder, or on a store "
            "that has them, such as Amazon S3 or MinIO."
        )

    def list_keys(self, prefix: str = "") -> list[str]:
        """Every key below a folder, leftovers of interrupted writes included."""
        if self.remote:
            with _reaching(self.location) as filesystem:
                paths = filesystem.find(self.address(prefix))
            return sorted(path[len(self.location.partition("://")[2].rstrip("/")) + 1 :] for path in paths)
        files = (path for path in Path(self.address(prefix)).rglob("*") if path.is_file())
        return sorted(path.relative_to(self.location).as_posix() for path in files)

    def delete(self, key: str) -> None:
        """Remove a file or a whole folder, if it is there."""
        address = self.address(key)
        with suppress(FileNotFoundError):
            if self.remote:
                with _reaching(self.location) as filesystem:
                    filesystem.rm(address, recursive=True)
            elif Path(address).is_dir():
                shutil.rmtree(address)
            else:
                Path(address).unlink()

    def kvstore(self, key: str = "") -> dict[str, Any]:
        """The tensorstore specification of a folder in this store."""
        address = self.address(key).rstrip("/") + "/"
        if not self.remote:
            return {"driver": "file", "path": address}
        bucket, _, path = address.removeprefix("s3://").partition("/")
        client = self.filesystem.s3.meta
        specification: dict[str, Any] = {"driver": "s3", "bucket": bucket, "path": path}
        if "AWS_ACCESS_KEY_ID" in os.environ:  # or it would complain of each absent profile file
            specification["aws_credentials"] = {"type": "environment"}
        if not client.endpoint_url.endswith("amazonaws.com"):
            specification |= {"endpoint": client.endpoint_url, "aws_region": client.region_name or "us-east-1"}
        return specification
