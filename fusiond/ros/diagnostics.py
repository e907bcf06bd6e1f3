"""The daemon's status, and the bridge's own, as a DiagnosticArray."""

from collections.abc import Mapping
from typing import Any

from fusiond.files.bags.display import make, serialised

TOPIC, TYPE = "/diagnostics", "diagnostic_msgs/msg/DiagnosticArray"
OK, WARN, ERROR = 0, 1, 2


def diagnostics(
    head: Any, status: Mapping[str, Any] | None, troubles: list[str], values: Mapping[str, Any]
) -> bytes:
    """`status` is None while the daemon is away. `troubles` and `values` are the bridge's."""
    entries = [_entry("bridge", WARN if troubles else OK, "; ".join(troubles) or "fine", values)]
    if status is None:
        entries.append(_entry("daemon", ERROR, "no word from the daemon", {}))
    else:
        level = OK if status["healthy"] else WARN
        entries.append(_entry("daemon", level, "; ".join(status["problems"]) or "fine", status))
        for name, sensor in status["sensors"].items():
            verdict, advice = sensor["verdict"], sensor["advice"]
            text = f"{verdict}: {advice}" if advice else verdict
            entries.append(_entry(f"sensor {name}", WARN if advice else OK, text, sensor))
    return serialised(make(TYPE, head, entries))


def _entry(name: str, level: int, text: str, values: Mapping[str, Any]) -> Any:
    plain = ((key, value) for key, value in values.items() if isinstance(value, int | float | str))
    pairs = [make("diagnostic_msgs/KeyValue", key, str(value)) for key, value in plain]
    return make("diagnostic_msgs/DiagnosticStatus", level, f"fusiond: {name}", text, "fusiond", pairs)
