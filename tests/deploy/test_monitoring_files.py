import re

import pytest
import yaml

from tests.deploy.shipped import DEPLOY, ROOT, dashboard_queries, dashboards, rules, run

ALERTS = [rule for rule in rules() if "alert" in rule]


@pytest.mark.parametrize("config", ["prometheus.yml", "kubernetes.yml"])
def test_promtool_accepts_the_configuration_and_its_rules(config):
    output = run("promtool", "check", "config", "--lint-fatal", DEPLOY / "prometheus" / config)
    assert f"{len(rules())} rules found" in output


def test_the_rules_pass_their_unit_tests():
    assert "SUCCESS" in run("promtool", "test", "rules", DEPLOY / "prometheus/rules.test.yml")


def test_every_alert_fires_in_a_unit_test():
    tested = re.findall(r'alertname="(\w+)"', (DEPLOY / "prometheus/rules.test.yml").read_text())
    assert set(tested) == {alert["alert"] for alert in ALERTS}


def test_every_alert_links_to_its_own_runbook_entry():
    runbook = (ROOT / "docs/runbook.md").read_text(encoding="utf-8")
    assert re.findall(r"^### (\w+)$", runbook, re.MULTILINE) == [each["alert"] for each in ALERTS]
    for alert in ALERTS:
        assert alert["annotations"]["runbook_url"].endswith(f".html#{alert['alert'].lower()}")


def test_every_dashboard_query_is_promql_with_a_value_for_each_series():
    promql = pytest.importorskip("promql_parser")
    for query in dashboard_queries("gate"):
        assert not isinstance(promql.parse(query), promql.MatrixSelector)


@pytest.mark.parametrize("name", ["fleet", "camera"])
def test_panels_fit_the_grid_and_do_not_overlap(name):
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in dashboards()[name]["panels"])
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert max(cells)[0] == 23


def test_the_fleet_table_links_to_the_camera_dashboard():
    fleet = (DEPLOY / "grafana/dashboards/fleet.json").read_text(encoding="utf-8")
    assert set(re.findall(r'"/d/([\w-]+)', fleet)) == {dashboards()["camera"]["uid"]}


def test_grafana_knows_the_scrape_interval():
    source = yaml.safe_load(
        (DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text()
    )
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    (prometheus,) = source["datasources"]
    assert prometheus["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]
