"""What is on show at one moment, gathered from the messages that a daemon publishes."""

from collections import Counter, deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from fusiond import wire
from fusiond.messages import MAX_DETECTIONS

Message = Mapping[str, Any]

SWEEP = 0.045  # s; detections sent one at a time are shown together while this close to the newest
REFUSALS_LAST = 5  # status messages, a second apart, for which a refusal is reported
RETURNS_REACH = 2000.0  # m from the middle of a scan, beyond which its returns are not shown
_INT16_MAX = 32767


class Snapshot(NamedTuple):
    """Packed messages, so that it costs little until it is looked at, and can be stored."""

    columns: bytes | None
    status: bytes | None  # of `sensors`, `problems` and `platform`
    truth: bytes | None
    scans: tuple[bytes, ...]  # each of a `sensor`, a `t` and either `px` and `py` or `returns`


class _Sweep:
    """One sensor's latest detections."""

    def __init__(self) -> None:
        self.messages: deque[tuple[float, int, bytes]] = deque()
        self._size = 0

    def add(self, t: float, count: int, packed: bytes) -> None:
        self.messages.append((t, count + 1, packed))
        self._size += count + 1
        # Two whole scans are never shown together, however fast they follow each other.
        window = SWEEP if count == 1 else 0.0
        while self._size > MAX_DETECTIONS + 1 or abs(t - self.messages[0][0]) > window:
            self._size -= self.messages.popleft()[1]


class Collector:
    """Keeps the newest message of each kind."""

    def __init__(self) -> None:
        self.columns: bytes | None = None
        self.problems: list[str] = []  # the daemon's own, without the sensors'
        self._status: bytes | None = None
        self._epoch: int | None = None
        self._sweeps: dict[str, _Sweep] = {}
        self._returns: dict[str, bytes] = {}
        self._refused: deque[Counter[str]] = deque(maxlen=REFUSALS_LAST + 1)

    def take_status(self, status: Message) -> None:
        self._take_epoch(status["epoch"])
        sensors = status["sensors"]
        # The sensors' advice is shown with each sensor.
        advice = tuple(f"{name}: {sensor['verdict']}: " for name, sensor in sensors.items())
        self.problems = [text for text in status["problems"] if not text.startswith(advice)]
        self.problems += self._recent_refusals(Counter(status["refused"]))
        described = [_describe(*item) for item in sensors.items()]
        self._status = msgpack.packb(
            {"sensors": described, "problems": self.problems, "platform": status["platform"]}
        )

    def take_detections(self, message: Message, packed: bytes) -> None:
        self._take_epoch(message["epoch"])
        self._sweeps.setdefault(message["sensor"], _Sweep()).add(message["t"], len(message["px"]), packed)

    def take_returns(self, epoch: int, t: float, sensor: str, points: NDArray[np.float64]) -> None:
        """`points` has x, y and z in each row."""
        self._take_epoch(epoch)
        self._returns[sensor] = msgpack.packb({"sensor": sensor, "t": t, "returns": _quantised(points)})

    def forget_returns(self) -> None:
        self._returns = {}

    def snapshot(self, truth: bytes | None = None) -> Snapshot:
        detections = (packed for sweep in self._sweeps.values() for _, _, packed in sweep.messages)
        return Snapshot(self.columns, self._status, truth, (*detections, *self._returns.values()))

    def _take_epoch(self, epoch: int) -> None:
        if epoch != self._epoch:
            if self.columns and wire.decode_output("columns", self.columns)["epoch"] != epoch:
                self.columns = None
            self._epoch, self._sweeps, self._returns = epoch, {}, {}

    def _recent_refusals(self, totals: Counter[str]) -> list[str]:
        del totals["repeated"]  # repeats do no harm
        self._refused.append(totals)
        if not (recent := totals - self._refused[0]):
            return []
        causes = ", ".join(f"{count} as `{cause}`" for cause, count in sorted(recent.items()))
        return [f"messages were refused in the last few seconds: {causes}"]


def _quantised(points: NDArray[np.float64]) -> dict[str, Any]:
    """Six bytes a point: int16 multiples of a step, from an origin."""
    origin = np.median(points[:: len(points) // 64 + 1], axis=0) if len(points) else np.zeros(3)
    offsets = points - origin
    if not (reach := abs(offsets).max(initial=1.0)) < RETURNS_REACH:
        offsets, reach = offsets[(abs(offsets) < RETURNS_REACH).all(axis=1)], RETURNS_REACH
    step = float(reach) / _INT16_MAX
    return {
        "origin": origin.tolist(),
        "step": step,
        "points": (offsets / step).round().astype("<i2").tobytes(),
    }


def _describe(name: str, sensor: Message) -> dict[str, Any]:
    shown = {key: sensor.get(key) for key in ("kind", "verdict", "advice", "mount", "fov")}
    return {"name": name, **shown, "summary": _summary(sensor)}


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
