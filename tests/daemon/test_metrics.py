"""What Prometheus sees of a real daemon, and whether the suggested alerts fire."""

import json
import shutil
import subprocess
import time
import urllib.request
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fusiond.config.service import MetricsConfig
from fusiond.daemon import metrics
from tests.conftest import ROOT
from tests.processes import Daemon, free_port, wait_until


def scrape(port):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}"
    ) as page:
        families = text_string_to_metric_families(page.read().decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_every_counter_is_there_at_zero_before_its_first_event_and_a_hung_loop_is_unhealthy(monkeypatch):
    port = free_port()
    with Daemon({"metrics": {"enabled": True, "port": port}}) as daemon:
        wait_until(lambda: ("fusiond_tracks",) in scrape(port))
        before = scrape(port)
        scans = [{"sensor": "lidar", "t": n / 10, "px": [5.0, 1e9], "py": [1.0, 0.0]} for n in range(20)]
        daemon.send([*scans, {"sensor": "sonar"}, {"sensor": "radar"}])
        wait_until(lambda: scrape(port)["fusiond_received_total",] == 22)
        after, status = scrape(port), daemon.status()
    assert {key[0] for key in after.keys() - before.keys()} <= {"fusiond_sensor_bias"}
    assert {value for (name, *_), value in before.items() if name.startswith("fus") and "_total" in name} == {
        0
    }
    assert after["fusiond_refused_total", "unknown_sensor"] == 1
    assert after["fusiond_sensor_bad_rows_total", "out_of_range", "lidar"] == 20

    with ExitStack() as cleanup:
        served = metrics.Metrics(MetricsConfig(port=(port := free_port())), cleanup)
        assert scrape(port)["fusiond_healthy",] == 0
        served.status, now = status | {"healthy": True}, time.monotonic()
        monkeypatch.setattr(metrics, "time", type("Clock", (), {"monotonic": lambda: now}))
        assert scrape(port)["fusiond_healthy",] == 1
        now += 6
        assert scrape(port)["fusiond_healthy",] == 0


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_the_alerts_fire_for_a_dead_daemon_and_for_an_unhealthy_one(tmp_path):
    def case(up, healthy, *firing):
        series = {'up{job="fusiond"}': up, 'fusiond_healthy{job="fusiond"}': healthy}
        labels = 'ALERTS{{alertname="{}", alertstate="firing", job="fusiond"}}'
        samples = [{"labels": labels.format(name), "value": 1} for name in firing]
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": "ALERTS", "eval_time": "3m", "exp_samples": samples}],
        }

    cases = [
        case("1 1 1 1", "1 1 1 1"),
        case("1 0 0 0", "1 stale", "FusiondDown"),
        case("1 stale", "1 stale", "FusiondDown"),
        case("1 1 1 1", "1 0 0 0", "FusiondUnhealthy"),
    ]
    (tmp_path / "cases").write_text(
        json.dumps({"rule_files": [str(ROOT / "deploy/alerts.yml")], "tests": cases})
    )
    subprocess.run(["promtool", "test", "rules", tmp_path / "cases"], check=True)
