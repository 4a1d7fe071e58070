"""Each kind of store, with a way to put a folder into it and to get it back."""

import json
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from harness.cache import cached, run_checked
from harness.front import Front, Reply, Request
from harness.hdfs import Hdfs
from harness.minio import Minio
from harness.process import await_port, environment, free_port, stop

AZURITE = "azurite@3.35.0"
ACCOUNT, ACCOUNT_KEY = "lakeside", "bGFrZXNpZGUtdGVzdC1rZXk="


@dataclass(frozen=True)
class Store:
    """`upload` and `download` take a folder and a name below `root`."""

    root: str
    env: Mapping[str, str]
    upload: Callable[[Path, str], object]
    download: Callable[[Path, str], object]


def in_minio(minio: Minio, scheme: str, env: Mapping[str, str]) -> Store:
    return Store(f"{scheme}://{minio.BUCKET}", env, minio.upload, lambda folder, name: minio.download(name, folder))


def in_hdfs(hdfs: Hdfs, root: str, directory: str) -> Store:
    def copy(op: str) -> Callable[[Path, str], object]:
        return lambda folder, name: hdfs.ask(op, folder=folder, path=f"{directory}/{name}")

    return Store(root, hdfs.environment, copy("upload"), copy("download"))


def open_bucket(minio: Minio, is_open: bool = True) -> None:
    """The stand-ins change requests, and so cannot pass on a signature."""
    bucket = f"arn:aws:s3:::{minio.BUCKET}"
    rule = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:*"], "Resource": [bucket, f"{bucket}/*"]}
    if is_open:
        minio.client.set_bucket_policy(minio.BUCKET, json.dumps({"Version": "2012-10-17", "Statement": [rule]}))
    else:
        minio.client.delete_bucket_policy(minio.BUCKET)


def as_gcs(minio: Minio, token: str) -> Front:
    """GCS's XML dialect, and Google's exchange of the subject token `outside` for `token`."""

    def answer(request: Request) -> Reply:
        if request.path == "/token":
            is_known = b"subject_token=outside" in request.body.split(b"&")
            return Reply.of({"access_token": token, "expires_in": 3600}) if is_known else Reply.of({}, 400)
        if request.headers.pop("authorization", "") != f"Bearer {token}":
            return Reply(401)
        if request.headers.get("x-goog-if-generation-match") == "0":
            request.headers["if-none-match"] = "*"
        return request.sent_to(minio.endpoint)

    return Front(answer)


def gcs_environment(front: Front, folder: Path) -> dict[str, str]:
    (folder / "subject").write_text("outside\n")
    key = {
        "type": "external_account",
        "audience": "//iam.example/pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{front.endpoint}/token",
        "credential_source": {"file": str(folder / "subject")},
    }
    (folder / "key.json").write_text(json.dumps(key))
    return {
        "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "key.json"),
        "GOOGLE_BASE_URL": front.endpoint,
        "GOOGLE_ALLOW_HTTP": "true",
    }


def as_oss(minio: Minio, is_versioned: bool = False) -> Front:
    """OSS has its own conditional create, which versioning switches off, and refuses S3's."""

    def answer(request: Request) -> Reply:
        del request.headers["authorization"]
        if request.method != "PUT":
            return request.sent_to(minio.endpoint)
        if {"if-none-match", "if-match"} & request.headers.keys():
            return Reply(400, b"<Error><Code>NotImplemented</Code></Error>")
        if request.headers.get("x-oss-forbid-overwrite") == "true" and not is_versioned:
            request.headers["if-none-match"] = "*"
        reply = request.sent_to(minio.endpoint)
        return Reply(409, b"<Error><Code>FileAlreadyExists</Code></Error>") if reply.status == 412 else reply

    return Front(answer)


@contextmanager
def azurite() -> Iterator[Store]:
    """Its `root` is the container's name alone."""
    installed = cached("azurite", [AZURITE], lambda folder: run_checked("npm", "install", "--prefix", folder, AZURITE))
    port = free_port()
    command = [str(installed / "node_modules/.bin/azurite-blob"), "--blobHost=127.0.0.1", f"--blobPort={port}"]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    process = subprocess.Popen(
        command, env=environment({"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}), stdout=subprocess.DEVNULL
    )
    try:
        await_port(port, process)
        places = {
            f"{api}_storage_{key}": value
            for api in ("blob", "dfs")
            for key, value in [("authority", f"127.0.0.1:{port}"), ("scheme", "http")]
        }
        blobs = fs.AzureFileSystem(ACCOUNT, account_key=ACCOUNT_KEY, **places)
        blobs.create_dir("lake")

        def upload(folder: Path, name: str) -> None:
            for file in filter(Path.is_file, folder.rglob("*")):
                with blobs.open_output_stream(f"lake/{name}/{file.relative_to(folder)}", compression=None) as stream:
                    stream.write(file.read_bytes())

        def download(folder: Path, name: str) -> None:
            folder.mkdir()
            fs.copy_files(f"lake/{name}", str(folder), source_filesystem=blobs)

        env = {
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": ACCOUNT_KEY,
            "AZURE_STORAGE_ENDPOINT": f"http://127.0.0.1:{port}/{ACCOUNT}",
            "AZURE_ALLOW_HTTP": "true",
        }
        yield Store("lake", env, upload, download)
    finally:
        stop(process)
