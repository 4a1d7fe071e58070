"""Lists a table's snapshots, previews an expiry and, with --apply, runs the expiry that it previewed.

Run ./generate-stubs first. A sidecar that wants a token gets the one in LAKESIDE_TOKEN.
"""

import argparse
import os
import sys
import uuid

import grpc
import pyarrow as pa
from google.protobuf.any_pb2 import Any
from lakeside.v1.common_pb2 import CallReply
from lakeside.v1.lakeside_pb2 import FlightCommand, ProcedureCall
from lakeside.v1.lakeside_pb2_grpc import LakesideStub
from lakeside.v1.retention_pb2 import ExpireSnapshotsRequest
from pyarrow import flight

TIMEOUT_SECONDS = 600
TOKEN = os.environ.get("LAKESIDE_TOKEN")
HEADERS = (("authorization", f"Bearer {TOKEN}"),) if TOKEN else ()


def call(address: str, request: ExpireSnapshotsRequest) -> CallReply:
    with grpc.insecure_channel(address) as channel:
        return LakesideStub(channel).ExpireSnapshots(request, timeout=TIMEOUT_SECONDS, metadata=HEADERS)


def read(address: str, descriptor: flight.FlightDescriptor) -> pa.Table:
    headers = [(name.encode(), value.encode()) for name, value in HEADERS]
    options = flight.FlightCallOptions(timeout=TIMEOUT_SECONDS, headers=headers)
    with flight.connect(f"grpc://{address}") as client:
        info = client.get_flight_info(descriptor, options)
        parts = [client.do_get(endpoint.ticket, options).read_all() for endpoint in info.endpoints]
    return pa.concat_tables([info.schema.empty_table(), *parts])


def candidates(address: str, request: ExpireSnapshotsRequest) -> pa.Table:
    command = Any()
    command.Pack(FlightCommand(call=ProcedureCall(expire_snapshots=request)))
    return read(address, flight.FlightDescriptor.for_command(command.SerializeToString()))


def expire(address: str, table: str, keep: int, apply: bool) -> None:
    preview = call(address, ExpireSnapshotsRequest(table=table, retain_max=keep, dry_run=True))
    snapshots = read(address, flight.FlightDescriptor.for_path(*table.split(".", 1), "snapshots"))
    print("Snapshots:", *snapshots["snapshot_id"].to_pylist())

    # With the preview's snapshot id, the sidecar refuses if someone has committed since.
    previewed = preview.snapshot_id if preview.HasField("snapshot_id") else None
    request = ExpireSnapshotsRequest(table=table, retain_max=keep, expected_snapshot_id=previewed)
    for file in candidates(address, request).to_pylist():
        print(f"{file['kind']:>14} {file['size_bytes']:>10} {file['path']}")

    # Sending this request again would return the first reply, and not run it twice.
    request.request_id = str(uuid.uuid4())
    reply = call(address, request) if apply else preview
    verb = "Would expire" if reply.dry_run else "Expired"
    print(f"{verb} {reply.rows[0].cells[0].text} snapshots: {reply.deleted_files} files, {reply.deleted_bytes} bytes")
    for warning in reply.warnings:
        print("Warning:", warning, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="the sidecar, as HOST:PORT")
    parser.add_argument("table", help="as database.table")
    parser.add_argument("--keep", type=int, required=True, help="how many snapshots stay")
    parser.add_argument("--apply", action="store_true", help="delete the files")
    arguments = parser.parse_args()
    try:
        expire(arguments.address, arguments.table, arguments.keep, arguments.apply)
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")
    except pa.ArrowException as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
