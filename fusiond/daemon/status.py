"""The `status` message, and the log lines for what changes in it."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from fusiond import wire
from fusiond.daemon.health import FINE, NEVER_HEARD, Health
from fusiond.daemon.logs import Throttle, log
from fusiond.daemon.loop import Loop
from fusiond.daemon.recorder import Recorder
from fusiond.messages import TRACK_ROW

if TYPE_CHECKING:
    from fusiond.tracker import Tracker

TROUBLE_LASTS = 5.0  # s for which a passing trouble still counts against health


class Reporter:
    def __init__(self, tracker: "Tracker", loop: Loop, recorder: Recorder | None, now: float) -> None:
        self._tracker, self._loop, self._recorder, self._started_at = tracker, loop, recorder, now
        self._health, self._throttle = Health(tracker, now), Throttle()
        self._sensors: dict[
            str, dict[str, Any]
        ] = {}  # with those that a reload removed, so totals never fall
        self._troubles: dict[str, tuple[float, str]] = {}
        self._faults = self._pose_jumps = 0

    def log_events(self, now: float) -> None:
        """Logs what the tracker has noted, and lets the diagnosis take a step. Call it often."""
        try:
            self._health.advance(now)
        except Exception:  # tracking must outlive it; the next round starts afresh
            self._throttle.warn("diagnosis", "diagnosis fault", exc_info=True)
        events = self._tracker.events
        while events:
            kind, sensor, detail = events.popleft()
            if kind == "unknown_key":  # noted once for each key
                log.warning("unknown key", sensor=sensor, detail=detail)
            else:
                self._throttle.warn((kind, sensor), kind.replace("_", " "), sensor=sensor, detail=detail)
            self._pose_jumps += kind == "pose_jump"
            if kind == "tracks_full":
                self._troubles[kind] = now, detail

    def status(self, now: float) -> dict[str, Any]:
        tracker, loop = self._tracker, self._loop
        shed = loop.backlog.shed
        sensors = self._health.assess(now, shed)
        self._log_verdicts(sensors)
        self._sensors |= sensors
        self.log_events(now)
        unattributed = loop.undecodable + Counter(tracker.unattributed)
        refused = sum((Counter(sensor["refused"]) for sensor in self._sensors.values()), unattributed)
        problems = [f"{name}: {s['verdict']}: {s['advice']}" for name, s in sensors.items() if s["advice"]]
        problems += self._own_problems(now)
        latencies, picture = sorted(loop.latencies), loop.picture
        return {
            "v": wire.VERSION,
            "epoch": tracker.epoch,
            "t": picture.t if picture else None,
            "uptime": now - self._started_at,
            "healthy": not problems,
            "problems": problems,
            "platform": wire.platform_message(tracker.platform),
            "tracks": len(picture.rows) // TRACK_ROW.itemsize if picture else 0,
            "backlog": len(loop.backlog.queue),
            "latency": {
                name: latencies[round(share * (len(latencies) - 1))] if latencies else None
                for name, share in (("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("max", 1.0))
            },
            "received": self._total("received") + unattributed.total() + shed[None],
            "fused": self._total("fused"),
            "pending": self._total("pending"),
            "shed": self._total("shed") + shed[None],
            "refused": dict(refused),
            "unattributed": dict(unattributed),
            "pose_jumps": self._pose_jumps,
            "faults": loop.faults,
            "recording": self._recorder.status() if self._recorder else None,
            "sensors": sensors,
        }

    def _total(self, key: str) -> int:
        return sum(sensor[key] for sensor in self._sensors.values())

    def _own_problems(self, now: float) -> list[str]:
        if now < self._loop.backlog.overloaded_until:
            if "overload" not in self._troubles:
                log.warning("overloaded", shed={name: n for name, n in self._loop.backlog.shed.items() if n})
            self._troubles["overload"] = now, "overloaded: input outruns the engine and the stalest is shed"
        elif self._troubles.pop("overload", None):
            log.info("overload over", shed=sum(self._loop.backlog.shed.values()))
        if self._loop.faults > self._faults:
            self._faults, self._troubles["fault"] = self._loop.faults, (now, "the engine failed on a message")
        if self._recorder and self._recorder.problem:
            self._troubles["recording"] = now, f"recording: {self._recorder.problem}"
        return [text for seen_at, text in self._troubles.values() if now - seen_at < TROUBLE_LASTS]

    def _log_verdicts(self, sensors: dict[str, dict[str, Any]]) -> None:
        for name, sensor in sensors.items():
            was, verdict = self._sensors.get(name, {}).get("verdict", NEVER_HEARD), sensor["verdict"]
            if verdict == FINE != was:
                log.info("verdict", sensor=name, verdict=verdict, was=was)
            elif verdict != was:
                log.warning("verdict", sensor=name, verdict=verdict, was=was, advice=sensor["advice"])
