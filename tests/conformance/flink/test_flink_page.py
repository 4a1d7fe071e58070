"""Runs the SQL of docs/start/flink.md from top to bottom, on the Flink line that has both connectors."""

import re

from harness.cache import REPOSITORY

PAGE = (REPOSITORY / "docs/start/flink.md").read_text()


def test_every_statement_does_what_the_page_says(flink_of, warehouse, sidecar):
    flink = flink_of("1.20")
    script = "".join(re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL))
    script = script.replace("'http://127.0.0.1:50051'", f"'{sidecar.url}', 'lakeside.connect-timeout' = '2 min'")
    script = script.replace("file:///tmp/lake", warehouse.as_uri())
    results = [(statement.split()[0], flink.sql(statement)) for statement in script.split(";\n") if statement.strip()]

    preview, expiry, rollback, delete, partitions, snapshots = (rows for verb, rows in results if verb == "CALL")
    assert ["result", "1"] in preview
    assert (expiry, rollback, delete[0][0]) == ([["1"]], [["3", "2"]], "1")
    assert partitions == [["dt=2024-01-01"], ["dt=2024-01-02"], ["dt=2024-01-04"]]
    assert snapshots == [["0"]]
    matching, by_kind, to_delete = (rows for verb, rows in results if verb == "SELECT")
    assert matching == [["1", "AL"]]
    assert sum(int(files) for _, files, _ in by_kind) == len(to_delete)
