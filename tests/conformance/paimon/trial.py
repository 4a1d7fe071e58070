"""Runs a procedure with Lakeside and checks all that every call promises, alone or against Java's run."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from harness import store
from harness.lakeside import Outcome, Server
from paimon import disk
from paimon.java_paimon import Rows, Table
from paimon.state import State

# These leave the files of what they withdraw to remove_orphan_files.
ROLLBACKS = {"rollback_to", "rollback_to_timestamp", "rollback_to_watermark"}
KEEP_ONE: dict[str, Any] = {"retain_max": 1, "retain_min": 1}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SAME_IN_ANY_COMMIT = (
    "version id schemaId commitKind commitIdentifier totalRecordCount deltaRecordCount changelogManifestList "
    "watermark statistics nextRowId operation properties"
)


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    preview: Outcome
    before: State
    after: State

    @property
    def rows(self) -> Rows:
        return self.outcome.rows

    @property
    def gone(self) -> set[str]:
        return self.before.files - self.after.files


def said(outcome: Outcome) -> str:
    """All that a successful call told its user, warnings and details included."""
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout + outcome.stderr


def local_time(epoch_ms: int, offset_hours: int = 0) -> str:
    time = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=epoch_ms, hours=offset_hours)
    return f"{time:%Y-%m-%d %H:%M:%S.%f}"[:-3]


def statement(table: Table, procedure: str, /, **arguments: object) -> str:
    def literal(value: object) -> str:
        return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value).lower()

    named = (f"`{name}` => {literal(value)}" for name, value in {"table": table.name, **arguments}.items())
    return f"CALL sys.{procedure}({', '.join(named)})"


def call(table: Table, procedure: str, /, *flags: str, **arguments: object) -> Outcome:
    """Only runs the call."""
    return call_text(table, statement(table, procedure, **arguments), *flags)


def call_text(table: Table, text: str, *flags: str) -> Outcome:
    return store.current.run("call", table.warehouse, *flags, text)


def refused(table: Table, procedure: str, /, **arguments: object) -> str:
    """The message of a call that must fail, as its dry run must, without touching anything."""
    return refused_text(table, statement(table, procedure, **arguments))


def refused_text(table: Table, text: str) -> str:
    untouched = disk.fingerprint(table)
    outcomes = [call_text(table, text, *flags) for flags in (["--dry-run"], [])]
    assert disk.fingerprint(table) == untouched
    assert [(outcome.status, outcome.stdout) for outcome in outcomes] == [(1, "")] * 2, outcomes
    return outcomes[-1].error


def checked(table: Table, procedure: str, *, may_leak: bool = False, **arguments: object) -> Trial:
    """Previews the call over Flight and as a dry run, runs it, and has Java judge what is left."""
    before = State.of(table)
    untouched = disk.fingerprint(table)
    with store.current.server(table.warehouse) as server:
        candidates = _candidates(server, table, statement(table, procedure, **arguments))
        if procedure == "expire_snapshots":
            in_full = statement(table, procedure, **{**arguments, "full_check": True})
            assert candidates == _candidates(server, table, in_full), "the shortcut differs from the full check"
    preview = call(table, procedure, "--dry-run", **arguments)
    assert disk.fingerprint(table) == untouched, "a preview wrote something"

    outcome = call(table, procedure, **arguments)
    assert outcome.status == 0, outcome.stderr
    trial = Trial(outcome, preview, before, State.of(table))
    trial.after.assert_nothing_lost_since(before)
    if not may_leak and procedure not in ROLLBACKS:
        trial.after.assert_nothing_leaked_since(before)

    gone = {name: before.sizes[name] for name in trial.gone}
    assert {name: size for name, size in candidates.items() if not disk.HINT.fullmatch(name)} == gone
    for reply in (preview, outcome):
        assert reply.rows == outcome.rows
        assert (reply.json["deleted_files"], reply.json["deleted_bytes"]) == (len(candidates), sum(candidates.values()))
    return trial


def _candidates(server: Server, table: Table, text: str) -> dict[str, int]:
    rows = server.candidates(text).to_pylist()
    found = {table.relative(store.current.local_path(row["path"])): row["size_bytes"] for row in rows}
    assert len(found) == len(rows), "a file is listed twice"
    assert all(row["kind"] and row["reason"] for row in rows)
    return found


def like_java(table: Table, procedure: str, *, java_leaks: str | None = None, **arguments: Any) -> Trial:
    """Runs Java's procedure, puts the table back, runs ours, and compares.

    `java_leaks` is a pattern for the garbage that only Java leaves. It must match something, so that it stays true.
    """
    backup = disk.Backup(table)
    java_rows = table.call(procedure, **arguments)
    java, java_ends, java_commit = State.of(table), table.ends(), _latest_commit(table)
    backup.restore()

    trial = checked(table, procedure, **arguments)
    assert trial.rows == java_rows
    assert table.ends() == java_ends
    assert _latest_commit(table) == java_commit
    assert _comparable(trial.after, trial.before) == _comparable(java, trial.before)

    assert (trial.after.files & trial.before.files) - java.files == set(), "Java deletes more"
    only_java_keeps = (java.files & trial.before.files) - trial.after.files
    assert bool(only_java_keeps) == bool(java_leaks), f"only Java keeps {sorted(only_java_keeps)}"
    assert all(re.search(java_leaks or "", name) for name in only_java_keeps), sorted(only_java_keeps)
    return trial


def _latest_commit(table: Table) -> dict[str, object]:
    snapshot = table.snapshot() if table.snapshot_ids() else {}
    return {field: snapshot.get(field) for field in _SAME_IN_ANY_COMMIT.split()}


def _comparable(state: State, before: State) -> dict[str, object]:
    """By root, its rows and the old files that it needs. The manifests of a new root may be laid out in any way."""

    def needs(root: str) -> set[str]:
        files = state.reach[root]
        return files if root in before.reach else {name for name in files if not name.startswith("manifest/")}

    return {
        _UUID.sub("<uuid>", root): (read.get("rows"), read.get("changes"), needs(root))
        for root, read in state.reads.items()
    }


def java_carries_on(table: Table, row: tuple[object, ...] = (9999, "2099-01-01", "after")) -> None:
    """Java writes, compacts and expires on top of what we left, and loses no row."""
    expected = sorted([*table.ids(), int(str(row[0]))])
    table.insert(row)
    table.compact()
    table.expire_as_writer(keep=1)
    assert table.ids() == expected
