"""The alerts and the dashboard ask only for what a server exports."""

import json
import re
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from engine.operators.registry import OPERATORS
from service.core.errors import InternalError
from tests.service.running import running, save_doubler

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"
ALERTS = [
    rule for group in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"] for rule in group["rules"]
]
DASHBOARD = json.loads((MONITORING / "grafana/dashboard.json").read_text())
QUERIES = {
    **{alert["alert"]: alert["expr"] for alert in ALERTS},
    **{f"{panel['title']} {t['refId']}": t["expr"] for panel in DASHBOARD["panels"] for t in panel["targets"]},
    "the list of instances": DASHBOARD["templating"]["list"][1]["query"],
}
FROM_PROMETHEUS = {"job", "instance"}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The values of each label of each metric, after one request that works and two that fail."""
    with running(
        tmp_path_factory.mktemp("metrics"), "--models", save_doubler(tmp_path_factory.mktemp("models"))
    ) as server:
        server.http.post("/v1/ops/mean_stddev", json=OPERATORS["mean_stddev"].example).raise_for_status()
        server.http.post("/v1/ops/mean_stddev", json={})
        server.http.get("/nowhere")
        families = text_string_to_metric_families(server.http.get("/metrics").text)
    metrics = {"up": {}}
    for sample in (sample for family in families for sample in family.samples):
        labels = metrics.setdefault(sample.name, {})
        for label, value in sample.labels.items():
            labels.setdefault(label, set()).add(value)
    metrics["opserve_errors_total"]["code"].add(InternalError.code)  # No request can cause one.
    return metrics


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_names_real_metrics_and_labels(exported, name):
    query = QUERIES[name]
    selectors = re.findall(r"\b(up\b|(?:opserve|process)_\w+)(\{.*?\})?", query)
    assert selectors
    groups = {label for labels in re.findall(r"by \((.*?)\)", query) for label in labels.split(", ")}
    for metric, matchers in selectors:
        assert metric in exported
        assert groups - FROM_PROMETHEUS <= exported[metric].keys()
        for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
            assert label in FROM_PROMETHEUS or set(values.split("|")) <= exported[metric][label]


def test_the_dashboard_shows_every_metric(exported):
    shown = json.dumps(DASHBOARD["panels"])
    ours = {re.sub("_(bucket|count|sum)$", "", name) for name in exported if name.startswith("opserve_")}
    assert [name for name in ours if name not in shown] == []


def test_every_alert_has_a_case():
    cases = Path(__file__).with_name("alerts.yaml").read_text()
    assert [alert["alert"] for alert in ALERTS if f'alertname="{alert["alert"]}"' not in cases] == []
