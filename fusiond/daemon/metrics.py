"""The latest status as Prometheus metrics."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fusiond.config.service import MetricsConfig
from fusiond.daemon.health import VERDICTS

Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
_COUNTER, _GAUGE = CounterMetricFamily, GaugeMetricFamily

# The status message's key: the metric's kind, its name, the label of a table's keys, and its help.
_DAEMON: dict[str, tuple[Family, str, str | None, str]] = {
    "healthy": (_GAUGE, "healthy", None, "1 if the daemon and all its sensors are fine"),
    "tracks": (_GAUGE, "tracks", None, "Tracks in the last picture"),
    "backlog": (_GAUGE, "backlog_messages", None, "Messages waiting for the engine"),
    "latency": (_GAUGE, "latency_seconds", "statistic", "From input to picture, over recent pictures"),
    "received": (_COUNTER, "received", None, "Messages that reached the daemon"),
    "fused": (_COUNTER, "fused", None, "Messages fused"),
    "shed": (_COUNTER, "shed", None, "Messages shed under overload"),
    "refused": (_COUNTER, "refused", "cause", "Messages refused"),
    "faults": (_COUNTER, "faults", None, "Messages on which the engine failed"),
    "turned_away": (_COUNTER, "turned_away", None, "Connections with a key that is not allowed"),
    "unrecorded": (_COUNTER, "unrecorded", None, "Messages missing from the recording"),
}
_SENSOR: dict[str, tuple[Family, str, str | None, str]] = {
    "verdict": (_GAUGE, "verdict", "verdict", "1 for the current verdict"),
    "rate": (_GAUGE, "rate_hertz", None, "Recent messages a second"),
    "lateness": (_GAUGE, "lateness_seconds", None, "Recent mean time behind the newest message"),
    "associated": (_GAUGE, "associated_ratio", None, "Recent share of detections that a track accounts for"),
    "nis": (_GAUGE, "nis", None, "Recent normalised innovation squared for each dimension"),
    "bias": (_GAUGE, "bias", "column", "Recent mean innovation in standard deviations"),
    "lost": (_GAUGE, "lost_messages", None, "Gaps in seq; falls when a message was only overtaken"),
    "received": (_COUNTER, "received", None, "Messages that reached the daemon"),
    "fused": (_COUNTER, "fused", None, "Messages fused"),
    "shed": (_COUNTER, "shed", None, "Messages shed under overload"),
    "repeated": (_COUNTER, "repeated", None, "Messages that came twice"),
    "refused": (_COUNTER, "refused", "cause", "Messages refused"),
    "bad_rows": (_COUNTER, "bad_rows", "cause", "Rows cut from scans"),
}


class Metrics(Collector):
    """Serves `status`, which the loop replaces each second, from a thread."""

    def __init__(self, settings: MetricsConfig, cleanup: ExitStack) -> None:
        self.status: Mapping[str, Any] | None = None
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            server, _ = start_http_server(settings.port, settings.host, registry)
        except OSError as error:
            raise OSError(
                f"cannot serve metrics on {settings.host}:{settings.port}: {error.strerror}"
            ) from None
        cleanup.callback(server.server_close)
        cleanup.callback(server.shutdown)

    def collect(self) -> Iterator[Metric]:
        if status := self.status:
            daemon = {**status, "unrecorded": status["recording"] and status["recording"]["lost"]}
            yield from _families("fusiond", _DAEMON, [], {(): daemon})
            sensors: dict[tuple[str, ...], Mapping[str, Any]] = {
                (name,): sensor | {"verdict": {verdict: verdict == sensor["verdict"] for verdict in VERDICTS}}
                for name, sensor in status["sensors"].items()
            }
            yield from _families("fusiond_sensor", _SENSOR, ["sensor"], sensors)


def _families(
    prefix: str,
    metrics: Mapping[str, tuple[Family, str, str | None, str]],
    labels: list[str],
    subjects: Mapping[tuple[str, ...], Mapping[str, Any]],
) -> Iterator[Metric]:
    for key, (kind, name, label, help_text) in metrics.items():
        family = kind(f"{prefix}_{name}", help_text, labels=[*labels, label] if label else labels)
        for subject, figures in subjects.items():
            for part, value in (figures[key] or {}).items() if label else [(None, figures[key])]:
                if value is not None:
                    family.add_metric([*subject, part] if part else subject, value)
        yield family
