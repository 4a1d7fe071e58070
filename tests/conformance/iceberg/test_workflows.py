"""The workflows and calls of docs/, run on tables that Spark wrote."""

import json
import re
import shutil

import pytest
from pyarrow import flight

from harness.cache import REPOSITORY
from harness.lakeside import Server, call, run
from iceberg.spark import delete_call
from paimon.java_paimon import JavaPaimon

PAGE = (REPOSITORY / "docs/iceberg/workflows.md").read_text()
ONE_INPUT, TWO_INPUTS = re.findall(r"```yaml\n(version:.*?)```", PAGE, re.DOTALL)
EVERYONE = [1, 2, 3, 4, 5]

SAVED_AS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "all three": lambda text: ("---\n" + text).replace("\n", " \r\n").rstrip().encode("utf-8-sig"),
}


@pytest.fixture(scope="module", autouse=True)
def _tables(spark):
    spark.create("customer", "id INT, state_code STRING, city_id INT", "state_code")
    spark.sql("INSERT INTO customer VALUES (1, 'AL', 10), (2, 'al', 20), (3, 'CA', 10), (4, 'CA', 30), (5, NULL, NULL)")
    spark.create("city", "city_id INT")
    spark.sql("INSERT INTO city VALUES (10), (40), (NULL)")


@pytest.fixture(autouse=True)
def _restored(spark, _tables):
    with spark.restored("customer"):
        yield


@pytest.fixture
def run_file(spark, tmp_path):
    def run_with(content, *flags, target=("--warehouse", f"lakehouse={spark.warehouse}")):
        (tmp_path / "flow.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("run", *target, "--output", "json", *flags, tmp_path / "flow.yaml")

    return run_with


def with_second_job(change):
    """The two-input job, changed, and before it in the file a job that depends on it."""
    first = ONE_INPUT.replace("      spec:", "      dependencies: [by-city]\n      spec:", 1)
    return first + change(TWO_INPUTS[TWO_INPUTS.index("    - name: by-city") :])


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize(("text", "left"), [(ONE_INPUT, [2, 3, 4, 5]), (TWO_INPUTS, [2, 4, 5])], ids=["one", "two"])
def test_the_examples_run_as_people_save_them(spark, run_file, form, text, left):
    assert run_file(SAVED_AS[form](text)).rows[0][3] == str(5 - len(left))
    assert spark.ids("customer") == left


def test_a_comment_in_a_filter_never_takes_the_next_line(spark, run_file, tmp_path):
    lines, indent = ["target.id < 4 -- the first three", "AND target.state_code = 'CA'"], "\n" + " " * 18
    before, old = spark.files("customer"), "\"target.state_code = 'AL'\""
    for style in ([">"], []):
        assert "YAML joins these lines" in run_file(ONE_INPUT.replace(old, indent.join(style + lines))).error
    (tmp_path / "cities.sql").write_bytes(b"SELECT city_id FROM city -- closed\rWHERE city_id = 40")
    assert "lone carriage return" in run_file(re.sub("sql: .*", "sqlFile: cities.sql", TWO_INPUTS)).error
    assert spark.files("customer") == before
    assert run_file(ONE_INPUT.replace(old, indent.join(["|", *lines]))).rows[0][3] == "1"
    assert spark.ids("customer") == [1, 2, 4, 5]


def test_a_dry_run_and_a_filter_that_matches_nothing_change_no_file(spark, run_file):
    before = spark.files("customer")
    assert run_file(TWO_INPUTS, "--dry-run").rows == [
        ["by-city", "delete_from_dataset", "test.customer", "2", "5", "3", "1", "1", "0", None]
    ]
    assert run_file(ONE_INPUT.replace("'AL'", "'TX'")).rows[0][3:] == ["0", "5", "5", "0", "0", "0", None]
    assert spark.files("customer") == before


def test_jobs_run_in_dependency_order_and_explain_themselves(run_file):
    outcome = run_file(with_second_job(str))
    assert [(row[0], row[3]) for row in outcome.rows] == [("by-city", "2"), ("by-state", "0")]
    assert [any(d["name"] == "plan" for d in reply["details"]) for reply in outcome.json["replies"]] == [False, True]
    assert re.findall(r"job (\S+):", outcome.stderr) == ["by-state"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("target.state_code = 'AL'", "target.stat_code = 'AL'", "did you mean `state_code`"),
        ("target.state_code = 'AL'", "true; DROP TABLE customer", "second statement"),
        ("target.state_code = 'AL'", "", "it is empty"),
        ("lakehouse:test/customer?acl=rw", "lakehose:test/customer", "no catalog"),
        ("?acl=rw", "?acl=r", "add `?acl=rw`"),
        ("explain: true", "explain: [true", "not valid YAML"),
        ("explain: true", "outputs: []", "`outputs` is not supported"),
    ],
)
def test_a_fault_in_the_last_job_stops_the_first(spark, run_file, old, new, message):
    before = spark.files("customer")
    error = run_file(with_second_job(str).replace(old, new, 1)).error
    assert message in error
    assert re.search(r"flow\.yaml: line \d+", error)
    assert spark.files("customer") == before


def test_separate_credentials_and_gcs_need_the_acl_before_any_request(spark, run_file, tmp_path):
    config = tmp_path / "lakeside.toml"
    config.write_text(
        f"[catalogs.lakehouse]\nwarehouse = '{spark.warehouse}'\nread_only_storage = {{aws_access_key_id = 'reader'}}\n"
    )
    assert "add `?acl=rw`" in run_file(TWO_INPUTS, target=("--config", config)).error
    assert "would be refused" in run_file(TWO_INPUTS, "--dry-run", target=("--config", config)).stderr
    assert run_file(ONE_INPUT, target=("--config", config)).rows[0][3] == "1"

    key = {
        "gcs_base_url": "http://127.0.0.1:1",
        "disable_oauth": True,
        "client_email": "",
        "private_key": "",
        "private_key_id": "",
    }
    storage = f"storage = {{google_service_account_key = '{json.dumps(key)}'}}"
    config.write_text(f"[catalogs.lakehouse]\nwarehouse = 'gs://bucket/lake'\n{storage}\n")
    assert "is on GCS" in run_file(TWO_INPUTS, target=("--config", config)).error


def test_a_sidecar_streams_files_and_rows_and_takes_the_typed_request(spark, run_file):
    text = delete_call("customer", "id IN (SELECT id FROM picked)", steps="picked AS (SELECT 1 AS id UNION SELECT 3)")
    with Server("--warehouse", f"lakehouse={spark.warehouse}") as server:
        files = server.fetch(flight.FlightDescriptor.for_command(text.encode())).to_pydict()
        assert files["reason"] == ["dropped: 1 of 1 rows match", "rewritten: 1 of 2 rows match"]
        assert set(files["path"]) < set(spark.column("SELECT file_path FROM test.customer.files"))
        assert server.call(text, "--matching-rows").rows == [["1", "AL", "10"], ["3", "CA", "10"]]
        assert spark.ids("customer") == EVERYONE

        request = {
            "table": "test.customer",
            "delete_where": "city_id = (SELECT * FROM last)",
            "input_list": [{"name": "c", "table": "test.customer"}],
            "step_list": [{"name": "last", "sql": "SELECT max(city_id) FROM c"}],
            "acl": "rw",
        }
        reply = server.grpcurl("lakeside.v1.Lakeside/DeleteFromDataset", request=request).json
        assert reply["rows"][0]["cells"][0] == {"integer": "1"}
        assert run_file(ONE_INPUT, target=("--server", server.url)).rows[0][3] == "1"
    assert spark.ids("customer") == [2, 3, 5]


def test_the_calls_of_the_delete_page_run(spark):
    page = (REPOSITORY / "docs/iceberg/deletes.md").read_text()
    statements = re.findall(r"```sql\n(CALL .*?)```", page, re.DOTALL)
    assert [call(spark.warehouse, statement, "--dry-run").rows[0][0] for statement in statements] == ["1", "2", "1"]


def test_tables_that_are_not_ours_to_commit_to_are_refused(spark, tmp_path):
    before = spark.files("customer")
    shutil.copytree(spark.path("customer"), tmp_path / "test" / "customer")
    assert "copied table" in call(tmp_path, delete_call("customer", "true")).error

    config = tmp_path / "lakeside.toml"
    config.write_text(f"[catalogs.lake]\nwarehouse = '{spark.warehouse}'\nmetastore = 'hive'\n")
    assert "hive" in run("call", "--config", config, delete_call("customer", "true")).error
    assert spark.files("customer") == before

    other = "00002-5a4c3b1e-1111-4222-8333-444455556666.metadata.json"
    shutil.copy(spark.metadata_file("customer"), spark.path("customer") / "metadata" / other)
    assert "another catalog" in spark.delete("customer", "true").error


def test_a_paimon_table_and_its_iceberg_view_are_sent_to_flink(tmp_path):
    with JavaPaimon() as java:
        table = java.create(
            tmp_path, {"metadata.iceberg.storage": "hadoop-catalog"}, name="test.t", columns={"a": "INT"}
        )
        table.insert((1,), (2,))
    before = set(tmp_path.rglob("*"))
    for warehouse in (tmp_path, tmp_path / "iceberg"):
        assert "Flink's DELETE" in call(warehouse, delete_call("t", "a = 1")).error
    assert set(tmp_path.rglob("*")) == before
