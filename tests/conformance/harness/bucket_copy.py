"""A folder and its copy in MinIO, kept equal in names, contents and modification times."""

import hashlib
import io
import os
import tarfile
import uuid
from collections.abc import Iterable
from pathlib import Path

from minio.deleteobjects import DeleteObject

from harness.minio import Minio

# By name, the MD5 of the content and the modification time in milliseconds.
Versions = dict[str, tuple[str, int]]


class BucketCopy:
    def __init__(self, minio: Minio, folder: Path, prefix: str | None = None) -> None:
        self.folder = folder
        self._minio = minio
        self._prefix = prefix or f"{uuid.uuid4()}/{folder.name}"
        self.uri = minio.uri(self._prefix)
        self._in_bucket: Versions = {}

    def push(self) -> None:
        """Makes the bucket equal to the folder."""
        local = self._on_disk()
        if local == self._in_bucket:
            return
        gone = [DeleteObject(f"{self._prefix}/{name}") for name in self._in_bucket.keys() - local.keys()]
        assert list(self._minio.client.remove_objects(Minio.BUCKET, gone)) == []
        self.upload(name for name, version in local.items() if self._in_bucket.get(name) != version)
        self._in_bucket = self._list()
        assert self._in_bucket == local, sorted(self._in_bucket.items() ^ local.items())

    def upload(self, names: Iterable[str]) -> None:
        """MinIO unpacks an archive that is marked as this one is, and keeps the times of its files."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.PAX_FORMAT) as tar:
            for name in names:
                file, entry = self.folder / name, tarfile.TarInfo(f"{self._prefix}/{name}")
                content = file.read_bytes()
                entry.size = len(content)
                entry.pax_headers = {"mtime": "{}.{:03}".format(*divmod(_modified(file), 1000))}
                tar.addfile(entry, io.BytesIO(content))
        size = archive.tell()
        archive.seek(0)
        self._minio.client.put_object(
            Minio.BUCKET,
            "files.tar",
            archive,
            size,
            metadata={"X-Amz-Meta-Snowball-Auto-Extract": "true"},
            # An upload in parts is not unpacked.
            part_size=1 << 30,
        )

    def pull(self) -> None:
        """Makes the folder equal to the bucket. As there, a directory goes with its last file."""
        local, self._in_bucket = self._on_disk(), self._list()
        for name, (digest, modified) in self._in_bucket.items():
            if local.get(name) != (digest, modified):
                file = self.folder / name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(self._minio.read(f"{self._prefix}/{name}"))
                os.utime(file, ns=(modified * 10**6,) * 2)
        for name in local.keys() - self._in_bucket.keys():
            (self.folder / name).unlink()
            for directory in (self.folder / parent for parent in Path(name).parents[:-1]):
                if not any(directory.iterdir()):
                    directory.rmdir()

    def _on_disk(self) -> Versions:
        return {
            str(file.relative_to(self.folder)): (hashlib.md5(file.read_bytes()).hexdigest(), _modified(file))
            for file in self.folder.rglob("*")
            if file.is_file()
        }

    def _list(self) -> Versions:
        found = {}
        for item in self._minio.client.list_objects(Minio.BUCKET, f"{self._prefix}/", recursive=True):
            assert item.last_modified
            name = str(item.object_name).removeprefix(f"{self._prefix}/")
            # Hadoop marks a directory with an empty object.
            if name and not name.endswith("/"):
                found[name] = (str(item.etag), round(item.last_modified.timestamp() * 1000))
        return found


def _modified(file: Path) -> int:
    return file.stat().st_mtime_ns // 10**6
