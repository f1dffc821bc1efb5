"""A real Prometheus scrapes the real daemon, with the shipped rules, while cameras go wrong."""

import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlencode, urljoin, urlsplit

import numpy as np
import pytest
import yaml

from harness.daemons import fetch, running_daemon, wait_for
from streamda import Client
from tests.deploy import shipped

KNOCKED = 'gate "3" <east>\\'  # a name is any text


@contextmanager
def running_prometheus(program, target, folder):
    """Yields its HTTP API as a function. Only the alerts' waits are cut; expressions stay."""
    rule_file = shipped.rule_file()
    for rule in (rule for group in rule_file["groups"] for rule in group["rules"]):
        if rule.get("for") and rule["labels"]["severity"] == "page":
            rule["for"] = "1s"
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "streamda", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "rules.yml").write_text(yaml.safe_dump(rule_file))
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ask(path, **parameters):
        with fetch(f"http://{address}/api/v1/{path}?{urlencode(parameters)}", timeout=30) as reply:
            return json.load(reply)["data"]

    log = folder / "log"
    shipped.run(sys.executable, shipped.DEPLOY / "manual.py", folder / "manual")
    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.user-assets=manual"
    flags += f"--web.listen-address={address}", f"--web.external-url=http://{address}"
    with log.open("w") as output:
        process = subprocess.Popen([program, *flags], cwd=folder, stderr=output)
    try:
        wait_for(lambda: "Server is ready" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield ask
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def site(world, model_path, tmp_path_factory):
    """Four cameras. Once Prometheus has seen them well, all but one change in some way."""
    program, rng = shipped.tool("prometheus"), np.random.default_rng(0)
    with running_daemon(model_path) as daemon, Client(daemon.endpoint, timeout=60) as client:
        target = urlsplit(daemon.metrics_url).netloc
        with running_prometheus(program, target, tmp_path_factory.mktemp("prometheus")) as ask:

            def query(expression):
                return ask("query", query=expression)["result"]

            def play(stream, rows, labels=None):
                client.predict(stream, rows, labels)
                client.sync(stream)

            for stream in KNOCKED, "lot", "lobby", "yard":
                rows, labels = world.draw(1024, rng)
                play(stream, rows, labels.tolist())
            wait_for(lambda: len(query("streamda_rows_total == 1024")) == 4)

            play(KNOCKED, world.draw(1024, rng)[0] + 0.8 * rng.normal(size=world.width))
            play("lot", world.draw(768, rng, mix=[0.9, 0.1, 0, 0, 0])[0])
            play("lot", world.draw(256, rng, mix=[0.1, 0.9, 0, 0, 0])[0])
            play("lobby", world.draw(1, rng)[0].repeat(1024, axis=0))
            play("yard", world.draw(1024, rng)[0])
            with pytest.raises(ValueError, match="values"):
                client.predict("yard", np.ones((1, world.width + 1)))
            rows, labels = world.draw(128, rng)
            play("yard", rows, labels.tolist())
            client.label(KNOCKED, {x.id: x.choices[0] for x in client.audit(KNOCKED, 4)})
            wait_for(lambda: query("job:streamda_gain_high:ratio"))
            wait_for(lambda: query('streamda_rows_total{stream="yard"} == 2176'))
            # This camera went wrong last, so by then any alert of the others is firing too.
            wait_for(lambda: query('ALERTS{alertstate="firing", stream="lobby"}'))
            yield SimpleNamespace(daemon=daemon, ask=ask, query=query)


def test_the_knocked_and_the_stuck_camera_page_and_the_full_car_park_does_not(site):
    assert site.daemon.metric("streamda_class_mix_shift", stream="lot") > 0.3
    pages = [
        alert for alert in site.ask("alerts")["alerts"] if alert["labels"]["severity"] == "page"
    ]
    assert {(page["labels"]["alertname"], page["labels"].get("stream")) for page in pages} == {
        ("StreamdaCameraChanged", KNOCKED),
        ("StreamdaCameraStuck", "lobby"),
    }
    for page in pages:
        assert page["state"] == "firing"
        assert page["labels"]["stream"] in page["annotations"]["summary"]


def test_an_alerts_link_opens_its_entry_in_the_runbook_whose_links_work_too(site):
    def follow(link):
        with fetch(link, timeout=30) as reply:
            assert reply.headers.get_content_type() == "text/html"
            page = reply.read().decode()
        assert f' id="{urlsplit(link).fragment}"' in page or not urlsplit(link).fragment
        return page

    alert = site.ask("alerts")["alerts"][0]
    link = alert["annotations"]["runbook_url"]
    page = follow(link)
    assert f">{alert['labels']['alertname']}</h3>" in page
    onward = re.findall(r'href="(?!http)(.+?)"', page)
    assert len(onward) > 3
    for target in onward:
        follow(urljoin(link, target))


def test_every_dashboard_query_returns_data(site):
    queries = shipped.dashboard_queries(json.dumps(KNOCKED)[1:-1])
    answers = {query: [float(each["value"][1]) for each in site.query(query)] for query in queries}
    assert len(answers) > 40
    assert not [query for query, values in answers.items() if not values or np.isnan(values).any()]


def test_every_dashboard_variable_has_values(site):
    variables = [
        each for board in shipped.dashboards().values() for each in board["templating"]["list"]
    ]
    for variable in (each for each in variables if each["type"] == "query"):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        assert site.ask(
            f"label/{label}/values", **{"match[]": selector.replace("$job", "streamda")}
        )


def test_every_rule_evaluates_and_reads_only_metrics_that_exist(site):
    loaded = [rule for group in site.ask("rules")["groups"] for rule in group["rules"]]
    assert not [rule for rule in loaded if rule["health"] == "err"]
    expressions = " ".join(rule["query"] for rule in loaded)
    named = set(re.findall(r"(?<![\w:])(?:streamda(?!_watch_)|process)_\w+", expressions))
    declared = set(re.findall(r"^# TYPE (\w+)", site.daemon.scrape(), re.MULTILINE))
    sampled = {sample.name for sample in site.daemon.samples()}
    assert {"streamda_feed_stuck"} < named <= declared | sampled


def test_the_manual_lists_every_metric(site):
    manual = (shipped.ROOT / "docs/monitoring.md").read_text(encoding="utf-8")
    exported = re.findall(r"^# TYPE (streamda_\w+)", site.daemon.scrape(), re.MULTILINE)
    assert set(re.findall(r"[|,] `(streamda_\w+)", manual)) == set(exported)


def test_the_images_health_check_and_the_pods_probes_pass(site):
    address = urlsplit(site.daemon.metrics_url).netloc
    check = dict(shipped.image_instructions("serve"))["HEALTHCHECK"].partition(" CMD ")[2]
    _, *arguments = json.loads(check.replace("127.0.0.1:9555", address))
    assert subprocess.run([sys.executable, *arguments], timeout=60).returncode == 0

    manifest = (shipped.DEPLOY / "kubernetes/base/daemons.yml").read_text()
    (container,) = next(yaml.safe_load_all(manifest))["spec"]["template"]["spec"]["containers"]
    for probe in "startupProbe", "readinessProbe", "livenessProbe":
        with fetch(f"http://{address}{container[probe]['httpGet']['path']}", timeout=30) as reply:
            assert reply.status == 200
