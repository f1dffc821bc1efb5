"""The unit, image, compose file and manifests: each against its validator and the real settings."""

import json
import os
import re
import string
import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from streamda.daemon.access import check_addresses, is_loopback
from streamda.daemon.settings import Settings, read_settings
from streamda.wire import keys
from tests.deploy.shipped import DEPLOY, ROOT, image_environment, image_instructions, run

UNIT = DEPLOY / "systemd/streamda.service"
SERVICES = sorted(DEPLOY.glob("systemd/*.service"))
WATCH_UNIT = DEPLOY / "systemd/streamda-watch.service"


@pytest.fixture
def settings_in_image(monkeypatch):
    """What the daemon makes of the image's environment with some variables added."""

    def read(added):
        for name in [name for name in os.environ if name.startswith("STREAMDA_")]:
            monkeypatch.delenv(name)
        for name, value in (image_environment() | added).items():
            if name.startswith("STREAMDA_"):
                # The daemon would pass over a misspelt one in silence.
                assert name.removeprefix("STREAMDA_").lower() in Settings.model_fields
                monkeypatch.setenv(name, value)
        return read_settings(None, {})

    return read


def port_of(endpoint):
    return int(endpoint.rpartition(":")[2])


@pytest.mark.parametrize("shipped", [*SERVICES, DEPLOY / "systemd/streamda-refit.timer"])
def test_systemd_accepts_the_unit_without_a_warning(tmp_path, shipped):
    unit = tmp_path / shipped.name
    unit.write_text(shipped.read_text().replace("/opt/streamda/bin/streamda", sys.executable))
    # With this option, a warning about the unit itself is a failure.
    run("systemd-analyze", "verify", "--recursive-errors=no", unit)


@pytest.mark.parametrize("unit", SERVICES)
def test_the_unit_is_confined(unit):
    report = run("systemd-analyze", "security", "--offline=true", "--threshold=16", unit)
    assert "Overall exposure level" in report


def test_the_unit_lets_the_trainer_reach_a_gpu_and_no_other_device():
    report = run("systemd-analyze", "security", "--offline=true", "--json=short", UNIT)
    checks = {check["json_field"]: check for check in json.loads(report)}
    assert not checks["PrivateDevices"]["set"]
    allowed = re.findall(r"char-\S+(?=:)|/dev/\S+", checks["DeviceAllow"]["description"])
    assert set(allowed) - {"char-rtc"} == {"char-nvidia*"}  # ProtectClock lets the clock be read


def test_the_units_settings_keep_to_loopback_and_its_state_directory():
    settings = read_settings(DEPLOY / "systemd/streamda.toml", {})
    assert is_loopback(settings.bind.removeprefix("tcp://"))
    assert f"\nStateDirectory={settings.state.relative_to('/var/lib')}\n" in UNIT.read_text()


@pytest.mark.parametrize("stage", ["serve", "start", "tools", "train", "watch"])
def test_the_image_does_not_run_as_root(stage):
    assert dict(image_instructions(stage))["USER"] == "10001:10001"


@pytest.mark.parametrize("stage", ["build-train", "build-watch"])
def test_the_image_is_built_from_files_and_extras_that_exist(stage):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    let_in = (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines()
    instructions = image_instructions(stage)
    copied = [name for word, rest in instructions if word == "COPY" for name in rest.split()[:-1]]
    assert project["readme"] in copied
    assert all((ROOT / name).exists() and f"!{name}" in let_in for name in copied)
    commands = " ".join(rest for word, rest in instructions if word == "RUN")
    extras = re.findall(r"requirements.py (\w+)", commands)
    wanted = run(sys.executable, DEPLOY / "requirements.py", *extras).split()
    assert set(project["optional-dependencies"][stage.removeprefix("build-")]) < set(wanted)
    assert [name for name in wanted if re.match("matplotlib|pyarrow|pandas", name)] == []


def test_the_image_will_not_listen_without_keys(settings_in_image):
    settings = settings_in_image({})
    with pytest.raises(ValueError, match="--keys"):
        check_addresses(settings)


def test_compose_wires_its_services_together_and_publishes_only_the_keyed_port(settings_in_image):
    arguments = "-f", DEPLOY / "compose.yml", "config", "--format", "json"
    environment = {"GRAFANA_PASSWORD": "test", "SITE_FOLDER": str(DEPLOY)}
    services = json.loads(run("docker-compose", *arguments, env=environment))["services"]
    settings = settings_in_image(services["streamda"]["environment"])
    ports = [port for service in services.values() for port in service["ports"]]
    assert [port["target"] for port in ports if "host_ip" not in port] == [port_of(settings.bind)]
    assert settings.keys is not None

    mounts = [mount for service in services.values() for mount in service["volumes"]]
    assert all(Path(mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")
    provider = yaml.safe_load((DEPLOY / "grafana/provisioning/dashboards/streamda.yml").read_text())
    wanted = {str(settings.state), provider["providers"][0]["options"]["path"]}
    assert wanted <= {mount["target"] for mount in mounts}
    assert f"streamda:{settings.metrics[1]}" in (DEPLOY / "prometheus/prometheus.yml").read_text()
    manual = dict(image_instructions(services["prometheus"]["build"]["target"]))["COPY"].split()[-1]
    assert f"--web.user-assets={manual}" in services["prometheus"]["command"]


def test_watch_finds_its_daemon_its_files_and_a_place_for_crops(monkeypatch):
    config = pytest.importorskip("streamda.pictures.cameras_file")
    for name in "GATE_PASSWORD", "MQTT_PASSWORD", "GRAFANA_PASSWORD":
        monkeypatch.setenv(name, "test")
    crops = Path(config.read_config(DEPLOY / "cameras.toml").crops.folder)
    arguments = "-f", DEPLOY / "compose.yml", "--profile", "cameras", "config", "--format", "json"
    watch = json.loads(run("docker-compose", *arguments))["services"]["watch"]
    command = json.loads(dict(image_instructions(watch["build"]["target"]))["CMD"])

    mounts = {Path(mount["target"]): mount.get("read_only", False) for mount in watch["volumes"]}
    assert mounts == {Path(command[-1]).parent: True, crops: False}
    assert Path(watch["environment"]["STREAMDA_KEY"]).parent in mounts
    port = port_of(image_environment()["STREAMDA_BIND"])
    assert watch["environment"]["STREAMDA_TO"] == f"tcp://streamda:{port}"
    assert f" {' '.join(command)}\n" in WATCH_UNIT.read_text()
    assert f"\nStateDirectory={crops.relative_to('/var/lib')}\n" in WATCH_UNIT.read_text()


def test_every_setting_of_the_example_works_under_the_unit_and_compose(tmp_path, monkeypatch):
    cameras_file = pytest.importorskip("streamda.pictures.cameras_file")
    password = "a$b ${c} #'\"\\"
    (tmp_path / "watch").mkdir()
    (tmp_path / "watch/passwords.env").write_text(
        f"GATE_PASSWORD={password}\nMQTT_PASSWORD={password}\n"
    )
    arguments = "-f", DEPLOY / "compose.yml", "--profile", "cameras", "config", "--format", "json"
    site = {"GRAFANA_PASSWORD": "test", "SITE_FOLDER": str(tmp_path)}
    watch = json.loads(run("docker-compose", *arguments, env=site))["services"]["watch"]
    for name, value in watch["environment"].items():
        monkeypatch.setenv(name, value.replace("$$", "$"))  # as `config` writes a plain $
    example = (DEPLOY / "cameras.toml").read_text()
    example = re.sub(r"(?m)^# (?!ca |certificate )(?=[\w.-]+ = )", "", example)
    (tmp_path / "watch/cameras.toml").write_text(example)

    config = cameras_file.read_config(tmp_path / "watch/cameras.toml")

    assert unquote(config.mqtt.url.password) == password
    (writable,) = (mount["target"] for mount in watch["volumes"] if not mount.get("read_only"))
    for path in config.results, config.crops.folder, os.environ["STREAMDA_CACHE"]:
        assert Path(path).is_relative_to(writable)
    assert f"\nStateDirectory={Path(writable).name}\n" in WATCH_UNIT.read_text()
    jobs = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert config.metrics == f"0.0.0.0:{jobs[-1]['dns_sd_configs'][0]['port']}"


def manifests(variant):
    documents = yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes" / variant))
    return list(documents)


def find(documents, kind, name):
    return next(d for d in documents if d["kind"] == kind and d["metadata"]["name"] == name)


@pytest.mark.parametrize("variant", ["base", "dask"])
def test_the_manifests_match_the_kubernetes_schemas(variant, tmp_path):
    documents, path = manifests(variant), tmp_path / "all.yml"
    path.write_text(yaml.safe_dump_all(documents))
    assert run("kubernetes-validate", "--strict", path).count(" passed ") == len(documents)


def test_every_pod_meets_the_restricted_standard_that_the_namespace_enforces():
    pods = [
        d["spec"]["template"]["spec"] for d in manifests("dask") if "template" in d.get("spec", {})
    ]
    assert len(pods) == 3
    for pod in pods:
        (container,) = pod["containers"]
        context = pod["securityContext"] | container["securityContext"]
        assert context["runAsNonRoot"] and context["allowPrivilegeEscalation"] is False
        assert context["capabilities"] == {"drop": ["ALL"]}
        assert context["seccompProfile"] == {"type": "RuntimeDefault"}


@pytest.mark.parametrize("variant", ["base", "dask"])
def test_a_pod_has_the_ports_and_volumes_that_its_settings_name(variant, settings_in_image):
    documents = manifests(variant)
    pod = find(documents, "StatefulSet", "streamda")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    variables = find(documents, "ConfigMap", container["envFrom"][0]["configMapRef"]["name"])
    settings = settings_in_image(variables["data"])
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"wire": port_of(settings.bind), "metrics": settings.metrics[1]}
    folders = {settings.state, settings.keys}
    if variant == "dask":
        folders |= {settings.dask_tls_ca.parent, settings.dask_tls_key.parent}
    assert folders <= {Path(mount["mountPath"]) for mount in container["volumeMounts"]}


def test_clients_are_given_the_address_of_every_daemon():
    documents = manifests("base")
    daemons = find(documents, "StatefulSet", "streamda")["spec"]
    assert find(documents, "Service", daemons["serviceName"])["spec"]["clusterIP"] == "None"
    assert find(documents, "ConfigMap", "streamda-fleet")["data"]["STREAMDA_TO"].split() == [
        f"tcp://streamda-{number}.{daemons['serviceName']}.streamda.svc:5555"
        for number in range(daemons["replicas"])
    ]


@pytest.mark.parametrize("variant", ["base", "dask"])
def test_a_rollout_waits_between_one_daemon_and_the_next(variant):
    daemons = find(manifests(variant), "StatefulSet", "streamda")["spec"]
    assert daemons["minReadySeconds"] >= 30
    assert daemons["podManagementPolicy"] == "OrderedReady"  # the only one that always heeds it


def test_prometheus_expects_every_daemon_even_if_its_pod_has_no_dns_record():
    endpoints = find(manifests("base"), "ConfigMap", "streamda-fleet")["data"]["STREAMDA_TO"]
    (job,) = yaml.safe_load((DEPLOY / "prometheus/kubernetes.yml").read_text())["scrape_configs"]
    assert [target for each in job.get("static_configs", []) for target in each["targets"]] == [
        f"{host}.cluster.local:9555" for host in re.findall(r"tcp://(\S+):", endpoints)
    ]


def test_every_key_file_can_go_into_a_secret(tmp_path):
    for character in string.punctuation + " é":
        for name in f"a{character}b", f"{2 * character}a":
            with suppress(ValueError):
                keys.create(tmp_path, name, "camera")
    names = [path.name for path in tmp_path.iterdir()]
    assert "a-b.key" in names
    # Kubernetes' rule for the keys of a Secret.
    assert [
        name for name in names if not re.fullmatch(r"(?!\.\.)[-._a-zA-Z0-9]{1,253}", name)
    ] == []


@pytest.mark.parametrize("role", ["scheduler", "worker"])
def test_dask_understands_its_command_lines(role, tmp_path):
    program = pytest.importorskip(f"distributed.cli.dask_{role}").main
    pod = find(manifests("dask"), "Deployment", f"dask-{role}")["spec"]["template"]["spec"]
    for name in "ca.crt", "tls.crt", "tls.key":
        (tmp_path / name).touch()
    words = [
        word.replace("/etc/dask-tls", str(tmp_path)) for word in pod["containers"][0]["command"]
    ]
    # Only parsed: nothing is started. Dask hands options that it does not know to its preloads.
    options = program.make_context(role, words[2:]).params
    assert options["protocol"] == "tls"
    assert not options["preload_argv"]
