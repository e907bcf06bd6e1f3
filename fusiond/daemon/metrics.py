"""The latest status as Prometheus metrics."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fusiond.config.service import MetricsConfig
from fusiond.daemon.health import VERDICTS
from fusiond.messages import REFUSAL_CAUSES, ROW_FAULTS

MAX_STATUS_AGE = 5.0  # s; an older status means that the fusing loop hangs

Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
_COUNTER, _GAUGE = CounterMetricFamily, GaugeMetricFamily

# The status message's key: the metric's kind, its name, the label of a table's keys, and its help.
_DAEMON: dict[str, tuple[Family, str, str | None, str]] = {
    "healthy": (_GAUGE, "healthy", None, "1 if the daemon and all its sensors are fine"),
    "status_age": (_GAUGE, "status_age_seconds", None, "Time since the fusing loop last gave these figures"),
    "stale": (_GAUGE, "stale", None, "1 while nothing is being fused"),
    "tracks": (_GAUGE, "tracks", None, "Tracks in the last picture"),
    "backlog": (_GAUGE, "backlog_messages", None, "Messages waiting for the engine"),
    "latency": (_GAUGE, "latency_seconds", "statistic", "From input to picture, over recent pictures"),
    "received": (_COUNTER, "received", None, "Messages that reached the daemon"),
    "fused": (_COUNTER, "fused", None, "Messages fused"),
    "shed": (_COUNTER, "shed", None, "Messages shed under overload"),
    "refused": (_COUNTER, "refused", "cause", "Messages refused"),
    "faults": (_COUNTER, "faults", None, "Messages on which the engine failed"),
    "turned_away": (_COUNTER, "turned_away", None, "Connections with a key that is not allowed"),
    "consumers_cut_off": (_COUNTER, "consumers_cut_off", None, "Consumers hung up on for falling behind"),
    "unrecorded": (_COUNTER, "unrecorded", None, "Messages missing from the recording"),
    "deleted_files": (_COUNTER, "recordings_deleted", None, "Files deleted by record.overwrite_oldest"),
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

# Prometheus sees no increase in a series that begins at its first event, so each begins at zero.
_CAUSES = {"refused": dict.fromkeys(REFUSAL_CAUSES, 0), "bad_rows": dict.fromkeys(ROW_FAULTS, 0)}


class Metrics(Collector):
    """Serves `status`, which the loop replaces each second, from a thread."""

    def __init__(self, settings: MetricsConfig, cleanup: ExitStack) -> None:
        self._latest: tuple[Mapping[str, Any] | None, float] = None, time.monotonic()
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

    @property
    def status(self) -> Mapping[str, Any] | None:
        return self._latest[0]

    @status.setter
    def status(self, status: Mapping[str, Any]) -> None:
        self._latest = status, time.monotonic()

    def collect(self) -> Iterator[Metric]:
        status, given_at = self._latest
        if status is None:
            yield from _families("fusiond", {"healthy": _DAEMON["healthy"]}, [], {(): {"healthy": False}})
            return
        age, recording = time.monotonic() - given_at, status["recording"] or {}
        daemon = {
            **status,
            "healthy": status["healthy"] and age < MAX_STATUS_AGE,
            "status_age": age,
            "unrecorded": recording.get("lost"),
            "deleted_files": recording.get("deleted_files"),
        }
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
        unknown = 0 if kind is _COUNTER else math.nan
        for subject, figures in subjects.items():
            parts = _CAUSES.get(key, {}) | (figures[key] or {}) if label else {None: figures[key]}
            for part, value in parts.items():
                family.add_metric([*subject, part] if part else subject, unknown if value is None else value)
        yield family
