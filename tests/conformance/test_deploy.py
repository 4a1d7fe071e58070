"""The files in deploy/, checked as far as that goes without a container engine. Nothing here listens or connects."""

import json
import re
import secrets
import shlex
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from harness import lakeside
from harness.cache import REPOSITORY
from harness.process import environment
from harness.tools import tool

DEPLOY = REPOSITORY / "deploy"
MANIFESTS = sorted(file for file in (DEPLOY / "kubernetes").glob("*.yaml") if file.stem != "cronjob")
DOCKERFILES = [DEPLOY / "Dockerfile", DEPLOY / "compose" / "flink.Dockerfile"]


def succeed(*command, env=None):
    done = subprocess.run(command, capture_output=True, text=True, env=environment(env), check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def etc(tmp_path_factory):
    """What an operator puts in /etc/lakeside."""
    folder = tmp_path_factory.mktemp("etc")
    (folder / "tokens").mkdir()
    for name in ("flink", "dashboard"):
        (folder / "tokens" / name).write_text(secrets.token_hex(32))
    (tls := folder / "tls").mkdir()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    succeed(tool("openssl"), *request.split(), "-keyout", tls / "tls.key", "-out", tls / "tls.crt")
    (tls / "ca.crt").write_text((tls / "tls.crt").read_text())
    return folder


def check(etc, config, words=("serve", "--config", "/etc/lakeside/lakeside.toml")):
    file = Path(words[words.index("--config") + 1].replace("/etc/lakeside", str(etc)))
    file.parent.mkdir(exist_ok=True)
    file.write_text(config.replace("/etc/lakeside", str(etc)))
    return lakeside.run(*(word.replace("/etc/lakeside", str(etc)) for word in words), "--check")


def test_the_config_loads_as_it_is_and_with_every_setting_on(etc):
    config = (DEPLOY / "lakeside.toml").read_text()
    everything = re.sub(r"(?m)^#(?=[a-z\[])", "", config)
    assert "\n[server.tls]" in everything
    for text in (config, everything):
        outcome = check(etc, text)
        assert outcome.status == 0, outcome.stderr
    assert "--allow-unauthenticated" in check(etc, config.replace("127.0.0.1:50051", "0.0.0.0:50051")).error


def test_metrics_beyond_loopback_need_their_own_opt_out():
    public = ("serve", "--check", "--allow-unauthenticated", "--metrics-listen", "0.0.0.0:9464")
    assert "--allow-public-metrics" in lakeside.run(*public).error
    assert lakeside.run(*public, "--allow-public-metrics").status == 0


def test_the_manual_lists_every_setting_of_the_config():
    manual = (REPOSITORY / "docs/reference/configuration.md").read_text()
    keys = re.findall(r"(?m)^#?([a-z_]+) = ", (DEPLOY / "lakeside.toml").read_text())
    assert len(keys) > 20
    assert [key for key in keys if f"{key}`" not in manual] == []


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda file: file.name)
def test_a_manifest_fits_the_schema_and_its_config_loads(manifest, etc):
    resources = {resource["kind"]: resource for resource in yaml.safe_load_all(manifest.read_text())}
    for resource in resources.values():
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    [ours] = [each for each in pod["containers"] + pod.get("initContainers", []) if each["name"] == "lakeside"]
    assert {mount["name"] for mount in ours["volumeMounts"]} == {volume["name"] for volume in pod["volumes"]}
    outcome = check(etc, resources["ConfigMap"]["data"]["lakeside.toml"], ours["args"])
    assert outcome.status == 0, outcome.stderr
    assert lakeside.run(*ours["livenessProbe"]["exec"]["command"][1:], "--help").status == 0


def test_compose_resolves_and_its_sidecar_accepts_its_settings():
    variables = {"STORAGE_PASSWORD": secrets.token_hex(16), "LAKESIDE_TOKEN": secrets.token_hex(32)}
    command = ["-f", DEPLOY / "compose" / "compose.yaml", "--profile", "client", "config", "--format", "json"]
    services = json.loads(succeed(tool("docker-compose"), *command, env=variables).stdout)["services"]
    builds = [service["build"] for service in services.values() if "build" in service]
    assert {Path(build["context"], build["dockerfile"]) for build in builds} == set(DOCKERFILES)
    outcome = lakeside.run(*services["lakeside"]["command"], "--check", env=services["lakeside"]["environment"])
    assert outcome.status == 0, outcome.stderr


def lint(dockerfile):
    """The slow checks would ask a registry about the base images."""
    flags = "--no-config --slow-checks off --fail-level warning --no-color --hide-source --context"
    command = [sys.executable, "-m", "tally_cli", "lint", *flags.split(), REPOSITORY, dockerfile]
    return subprocess.run(command, capture_output=True, text=True, env=environment(), check=False)


@pytest.mark.parametrize("dockerfile", DOCKERFILES, ids=lambda file: file.name)
def test_a_dockerfile_lints_clean_and_a_broken_one_does_not(dockerfile, tmp_path):
    sound = lint(dockerfile)
    assert sound.returncode == 0, sound.stdout + sound.stderr
    (tmp_path / "Dockerfile").write_text(dockerfile.read_text().replace("WORKDIR /source", "WORKDIR source"))
    broken = lint(tmp_path / "Dockerfile")
    assert (broken.returncode, "WorkdirRelativePath" in broken.stdout) == (1, True), broken.stdout + broken.stderr


@pytest.mark.parametrize("dockerfile", DOCKERFILES, ids=lambda file: file.name)
def test_a_dockerfile_copies_files_that_exist(dockerfile):
    copies = re.findall(r"(?m)^COPY (?!--from)(.+) \S+$", dockerfile.read_text())
    assert copies
    assert [source for line in copies for source in line.split() if not (REPOSITORY / source).exists()] == []


def test_the_image_is_not_root_and_its_commands_are_ours(etc):
    instructions = dict(re.findall(r"(?m)^([A-Z]+) (.+)$", (DEPLOY / "Dockerfile").read_text()))
    assert int(instructions["USER"].split(":")[0]) > 0
    assert check(etc, (DEPLOY / "lakeside.toml").read_text(), json.loads(instructions["CMD"])).status == 0
    assert lakeside.run(*json.loads(instructions["HEALTHCHECK"].split(" CMD ")[1])[1:], "--help").status == 0


def test_the_systemd_unit_is_sound(tmp_path, etc):
    text = (DEPLOY / "lakeside.service").read_text()
    unit = tmp_path / "lakeside.service"
    unit.write_text(text.replace("/usr/local/bin/lakeside", str(lakeside.binary())))
    assert "lakeside.service" not in succeed("systemd-analyze", "verify", unit).stderr
    command = shlex.split(re.search(r"(?m)^ExecStart=(.+)$", text)[1])
    assert check(etc, (DEPLOY / "lakeside.toml").read_text(), command[1:]).status == 0
