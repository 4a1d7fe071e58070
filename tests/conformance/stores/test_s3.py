"""Which server gets the requests, and what becomes of a bulk delete that fails for some keys."""

import re
from collections import Counter

import pytest

from harness import lakeside
from harness.faulty_proxy import Fault, FaultyProxy
from harness.front import Front
from stores.lakes import EXPIRE, ORDERS, assert_expired, paimon_in_bucket


@pytest.fixture
def prefix(minio, tmp_path):
    paimon_in_bucket(minio, tmp_path.name)
    return tmp_path.name


def test_a_catalogs_endpoint_and_keys_beat_the_environment(minio, prefix, tmp_path):
    config = tmp_path / "lakeside.toml"
    config.write_text(
        f"[catalogs.lake]\nwarehouse = '{minio.uri(prefix)}'\n[catalogs.lake.storage]\naws_allow_http = true\n"
        f"aws_endpoint = '{minio.endpoint}'\naccess_key_id = '{minio.ACCESS_KEY}'\n"
        f"secret_access_key = '{minio.SECRET_KEY}'\ndefault_region = '{minio.REGION}'\n"
    )
    strayed = []
    with FaultyProxy(minio.port) as other:
        other.interfere = strayed.append
        env = {
            "AWS_ENDPOINT_URL_S3": other.endpoint,
            "AWS_ENDPOINT_URL": other.endpoint,
            "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true",
            "AWS_ACCESS_KEY_ID": "somebody",
            "AWS_SECRET_ACCESS_KEY": "else",
            "AWS_SESSION_TOKEN": "altogether",
            "AWS_SKIP_SIGNATURE": "true",
        }
        outcome = lakeside.run("call", "--config", config, "--output", "json", EXPIRE, env=env)
    assert strayed == []
    assert outcome.rows == [["10"]]
    assert_expired(minio, prefix)


class SomeKeysFail:
    """Carries out each bulk delete itself, except for the keys to which `code` gives an error."""

    def __init__(self, minio, code):
        self.minio, self.code, self.sent = minio, code, Counter()

    def __call__(self, request):
        if request.method != "POST" or "?delete" not in request.target:
            return None
        answers = []
        for key in re.findall("<Key>(.*?)</Key>", request.body.decode()):
            self.sent[key] += 1
            if code := self.code(key, self.sent[key]):
                answers.append(f"<Error><Key>{key}</Key><Code>{code}</Code><Message>injected</Message></Error>")
            else:
                self.minio.client.remove_object(self.minio.BUCKET, key)
                answers.append(f"<Deleted><Key>{key}</Key></Deleted>")
        return Fault(200, body=f"<DeleteResult>{''.join(answers)}</DeleteResult>")


def test_keys_that_are_put_off_are_sent_again_and_no_others(minio, prefix):
    def is_put_off(key):
        return key.endswith(("-0", "snapshot-3", "-0.parquet", ".json"))

    def code(key, attempt):
        return {1: "SlowDown", 2: "InternalError"}.get(attempt) if is_put_off(key) else None

    with FaultyProxy(minio.port) as proxy:
        proxy.interfere = store = SomeKeysFail(minio, code)
        outcome = lakeside.call(minio.uri(prefix), EXPIRE, env=minio.aws_environment(proxy.endpoint))
    assert (outcome.rows, outcome.json["warnings"]) == ([["10"]], [])
    assert {(is_put_off(key), times) for key, times in store.sent.items()} == {(True, 3), (False, 1)}
    assert_expired(minio, prefix)


def test_a_denied_key_is_not_retryable_and_is_named(minio, prefix):
    denied = f"{prefix}/{ORDERS}/snapshot/snapshot-3"
    with FaultyProxy(minio.port) as proxy:
        proxy.interfere = store = SomeKeysFail(minio, lambda key, _: "AccessDenied" if key == denied else None)
        with lakeside.Server("--warehouse", minio.uri(prefix), env=minio.aws_environment(proxy.endpoint)) as server:
            error = server.grpcurl("lakeside.v1.Lakeside/Call", request={"statement": EXPIRE}).error
    assert all(part in error for part in ["PermissionDenied", f"cannot delete {minio.uri(denied)}:"]), error
    assert store.sent[denied] == 1


def test_a_store_that_repeats_the_request_in_its_error_shows_none_of_it(minio, prefix):
    echo = "<Error><Code>SignatureDoesNotMatch</Code><CanonicalRequest>x-amz-security-token:hunter2</CanonicalRequest>"
    with FaultyProxy(minio.port) as proxy:
        proxy.interfere = lambda _: Fault(403, body=f"{echo}</Error>")
        with lakeside.Server("--warehouse", minio.uri(prefix), env=minio.aws_environment(proxy.endpoint)) as server:
            shown = [server.call(EXPIRE).error, server.log.read_text()]
    assert all("SignatureDoesNotMatch" in text and "hunter2" not in text for text in shown), shown


def test_a_profile_assumes_its_role(minio, tmp_path):
    warehouse = paimon_in_bucket(minio, "profiled")
    (tmp_path / "credentials").write_text(
        f"[base]\naws_access_key_id = {minio.ACCESS_KEY}\naws_secret_access_key = {minio.SECRET_KEY}\n"
    )
    (tmp_path / "config").write_text(
        "[profile etl]\nregion = us-east-1\nrole_arn = arn:aws:iam::1:role/etl\nsource_profile = base\n"
    )
    files = {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials")}
    with Front(lambda request: request.sent_to(minio.endpoint)) as front:
        env = {**files, "AWS_ENDPOINT_URL": front.endpoint, "AWS_ALLOW_HTTP": "true"}
        assert "absent" in lakeside.call(warehouse, EXPIRE, env={**env, "AWS_PROFILE": "absent"}).error
        assert lakeside.call(warehouse, EXPIRE, env={**env, "AWS_PROFILE": "etl"}).rows
    assumed, *others = front.seen
    assert b"Action=AssumeRole" in assumed.body
    assert all("x-amz-security-token" in request.headers for request in others)
    assert_expired(minio, "profiled")
