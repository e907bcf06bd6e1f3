"""Reads the beginning of a file for tuning. Clocks are not checked against each other: one may be wrong."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from fusiond import intake
from fusiond.analysis.tuning.sample import LEAST_SECONDS, Message, Sample, Taken
from fusiond.config import Config, load_config
from fusiond.config.sensors import Lidar
from fusiond.files.complaints import Complaints, Warn
from fusiond.files.readers import config_from, read_entries
from fusiond.files.recording import Reload, RunChoice, Start
from fusiond.files.text import Location
from fusiond.intake.clouds import LaserScan, read_returns
from fusiond.messages import MessageError, Pose

ENOUGH_DETECTIONS = 150_000  # of objects; reading stops here, once LEAST_SECONDS have been read too
ENOUGH_RETURNS = 15_000_000  # of sensors that report points
RADAR_RETURN_COST = 30  # lidar returns that take as much memory and time as one of a radar's
MAX_UNSCANNED = 60_000  # messages of detections, each of which costs every pass a call of the engine
MAX_EXCESS = 4  # times enough, at which reading stops however short the time
MAX_MESSAGES = 300_000
WILD_TIME = 30.0  # s from its neighbours' times
CLOCK_RESET = 2.0  # s backwards, beyond `max_lateness`


def read_sample(
    path: Location, config: Config | None, warn: Warn | None = None, run: RunChoice = "newest"
) -> Sample:
    """Without `config`, a recording or a bag brings its own."""
    complaints, started = Complaints(path, warn), False
    reader = _Reader(config or load_config(), complaints)
    for line, message, _ in read_entries(path, reader.sensors, warn=warn, run=run, config=config):
        if isinstance(message, Start) and not started:
            reader, started = _Reader(config_from(path, message, config), complaints), True
        if isinstance(message, Start | Reload):
            continue
        reader.take(line, message)
        if reader.has_enough():
            complaints.say(f"using its first {reader.seconds:.0f} s")
            break
    return reader.sample()


class _Reader:
    def __init__(self, config: Config, complaints: Complaints) -> None:
        self.sensors, self.seconds = config.sensors, 0.0
        self._config, self._complaints, self._poses = config, complaints, intake.PoseReader()
        self._readers = {
            name: intake.ScanReader(slot, sensor, self._count_bad_rows, config.classes)
            for slot, (name, sensor) in enumerate(config.detectors.items())
        }
        self._taken: dict[str, list[Taken]] = {name: [] for name in config.sensors}
        self._refused: Counter[str] = Counter()
        self._count = self._scans = self._detections = self._returns = 0
        self._line: int | str = 0

    def take(self, line: int | str, message: Any) -> None:
        self._line, name = line, None
        try:
            if isinstance(message, MessageError):
                raise message
            if not isinstance(message, dict) or not isinstance(message.get("sensor"), str):
                raise MessageError("missing_field", "sensor is missing")
            if message["sensor"] not in self._taken:
                raise MessageError(
                    "unknown_sensor", f"{message['sensor'][:200]!r} is not one of {[*self._taken]}"
                )
            name = message["sensor"]
            taken = self._checked(name, message, intake.read_number(message, "t", intake.MAX_TIME))
        except MessageError as error:
            self._refused[error.cause] += 1
            self._complaints.add(error.cause, line, name or error.sensor, error)
            return
        self._count += 1
        earlier = self._taken[name]
        if earlier and name in self._readers:
            self._scans += taken.t != earlier[-1].t
            self.seconds = taken.t - earlier[0].t
        earlier.append(taken)

    def has_enough(self) -> bool:
        share = max(
            self._detections / ENOUGH_DETECTIONS, self._returns / ENOUGH_RETURNS, self._scans / MAX_UNSCANNED
        )
        return self._count >= MAX_MESSAGES or share >= (1 if self.seconds >= LEAST_SECONDS else MAX_EXCESS)

    def sample(self) -> Sample:
        taken = {name: self._on_one_clock(name) for name in self.sensors}
        if not self._detections + self._returns:
            raise self._complaints.useless()
        if (source := self._config.pose_source) and not taken[source]:
            self._complaints.add("no_pose", self._line, None, f"there is no pose from {source!r}")
            raise self._complaints.useless()
        self._complaints.release()
        self._complaints.summarise("messages not used", self._refused)
        return Sample.of(self._config, taken)

    def _checked(self, name: str, message: Message, t: float) -> Taken:
        sensor = self._config.detectors.get(name)
        if sensor is None:  # passed on in the plane, whose origin must not depend on the part that is played
            pose: Pose = self._poses.read(message, t)
            given = {key: value for key, value in pose._asdict().items() if value == value}
            return Taken(t, self._count, {"sensor": name, **given}, pose)
        if sensor.reports == "points" and (isinstance(sensor, Lidar) or "points" in message):
            returns = read_returns(message)
            self._returns += len(returns.ranges if isinstance(returns, LaserScan) else returns)
            return Taken(t, self._count, message, None)
        scan = self._readers[name].read(message, t)
        if sensor.reports == "points":
            self._returns += RADAR_RETURN_COST * scan.rows
        else:
            self._detections += scan.rows
        return Taken(t, self._count, message, scan)

    def _on_one_clock(self, name: str) -> list[Taken]:
        """A sensor's messages without wild times and repeats; if its clock was set back, the longest run."""
        taken = self._taken[name]
        if not taken:
            return taken
        t = np.array([entry.t for entry in taken])
        usual = median_filter(t, 5, mode="mirror")
        sane = np.flatnonzero(abs(t - usual) < WILD_TIME)
        resets = np.flatnonzero(np.diff(t[sane]) < -CLOCK_RESET - self._config.tracker.max_lateness)
        run = max(np.split(sane, resets + 1), key=len)
        kept = {(taken[n].t, getattr(taken[n].checked, "columns", None)): taken[n] for n in run.tolist()}
        self._refused += Counter(wrong_clock=len(taken) - len(run), repeated=len(run) - len(kept))
        return sorted(kept.values(), key=lambda entry: entry.t)

    def _count_bad_rows(self, causes: Mapping[str, int]) -> None:
        self._complaints.add("bad_rows", self._line, None, f"left out: {intake.describe_faults(causes)}")
