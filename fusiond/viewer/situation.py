"""What is on show at one moment, gathered from the messages that a daemon publishes."""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fusiond import wire
from fusiond.messages import MAX_DETECTIONS

Message = Mapping[str, Any]

SWEEP = 0.045  # s; detections sent one at a time are shown together while this close to the newest
ORIGIN = {"x": 0.0, "y": 0.0, "yaw": 0.0}
_NO_TRACKS = {name: np.empty(0) for name in ("id", "px", "py", "vx", "vy", "existence")}


class Snapshot(NamedTuple):
    """Plain values only, so that it can be stored."""

    columns: bytes | None  # the packed `columns` message
    sensors: list[dict[str, Any]]
    platform: Message
    truth: Message | None = None

    def picture(self, selected: int | None = None) -> dict[str, Any]:
        """The tracks as the page draws them, and the selected one in full."""
        if self.columns is None:
            return {"epoch": None, "t": None, "tracks": _NO_TRACKS, "selected": None}
        message = wire.decode_output("columns", self.columns)
        tracks = {name: message[name] for name in _NO_TRACKS}
        for name, index in (("xx", 0), ("xy", 1), ("yy", 5)):
            tracks[name] = message["cov"][:, index].astype(np.float32)
        details = None
        if selected in (ids := message["id"].tolist()):
            row = ids.index(selected)
            details = {
                key: value[row].tolist() for key, value in message.items() if type(value) is np.ndarray
            }
            details["sensors"] = wire.sensors_in(details["sensors"], message["sensor_names"])
        return {"epoch": message["epoch"], "t": message["t"], "tracks": tracks, "selected": details}


class _Sweep:
    """One sensor's latest detections."""

    def __init__(self) -> None:
        self.messages: deque[Message] = deque()
        self._size = 0

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self._size += len(message["px"]) + 1
        # Two whole scans are never shown together, however fast they follow each other.
        window = SWEEP if len(message["px"]) == 1 else 0.0
        while self._size > MAX_DETECTIONS + 1 or abs(message["t"] - self.messages[0]["t"]) > window:
            self._size -= len(self.messages.popleft()["px"]) + 1


class Situation:
    def __init__(self) -> None:
        self.columns: bytes | None = None
        self._epoch: int | None = None
        self._sensors: Mapping[str, Message] = {}
        self._sweeps: dict[str, _Sweep] = {}
        self._platform: Message = ORIGIN

    def take_status(self, status: Message) -> None:
        self._take_header(status)
        self._sensors = status["sensors"]

    def take_detections(self, message: Message) -> None:
        self._take_header(message)
        self._sweeps.setdefault(message["sensor"], _Sweep()).add(message)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.columns, [self._describe(*item) for item in self._sensors.items()], self._platform
        )

    def _take_header(self, message: Message) -> None:
        if message["epoch"] != self._epoch:
            if self.columns and wire.decode_output("columns", self.columns)["epoch"] != message["epoch"]:
                self.columns = None
            self._epoch, self._sweeps = message["epoch"], {}
        self._platform = message["platform"] or ORIGIN

    def _describe(self, name: str, sensor: Message) -> dict[str, Any]:
        sweep = self._sweeps[name].messages if name in self._sweeps and sensor["verdict"] != "silent" else ()
        return {
            "name": name,
            **{key: sensor.get(key) for key in ("kind", "verdict", "advice", "mount", "fov")},
            "t": sweep[-1]["t"] if sweep else None,
            "summary": _summary(sensor),
            "detections": {
                key: [value for message in sweep for value in message[key]] for key in ("px", "py")
            },
        }


def _summary(sensor: Message) -> str:
    parts = [] if sensor["rate"] is None else [f"{sensor['rate']:.1f} Hz"]
    if sensor["associated"] is not None:
        parts.append(f"{sensor['associated']:.0%} on tracks")
    if sensor["nis"] is not None:
        parts.append(f"NIS {sensor['nis']:.2f}")
    if (sensor["lateness"] or 0) >= 0.001:
        parts.append(f"{sensor['lateness'] * 1e3:.0f} ms late")
    faults = {"lost": sensor["lost"], "shed": sensor["shed"], "refused": sum(sensor["refused"].values())}
    return " · ".join([*parts, *(f"{count} {word}" for word, count in faults.items() if count)])
