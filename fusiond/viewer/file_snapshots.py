"""Runs a file through the engine, and takes the snapshots that a live viewer would have had."""

import math
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fusiond import wire
from fusiond.analysis.playback import Playback
from fusiond.daemon.health import FINE, NEVER_HEARD, Health
from fusiond.daemon.status import TROUBLE_LASTS
from fusiond.files.truth import TruthFrame
from fusiond.messages import Scan, TrackFrame
from fusiond.timing.staleness import Staleness
from fusiond.tracker import Tracker
from fusiond.viewer.snapshots import Collector, Snapshot
from fusiond.viewer.truth import REACH, Truth, packed_truth

MIN_STEP = 0.01  # s between snapshots
STATUS_STEP = 1.0  # s, as in the daemon
STATUS_SLACK = 0.25  # s by which one may be late
LONGEST_SILENCE = 40.0  # s without a message, after which no verdict changes any more
GRACE = 3.0  # s in which a sensor may be heard for the first time without marking the strip
REFUSED_RUN, REFUSED_STEP = (
    3,
    3.0,
)  # from so many in a row, refused messages move the time, by up to so many s


class Condition(IntEnum):
    FINE = 0
    PROBLEM = 1  # with a sensor or the tracker
    OUTAGE = 2  # nothing is being fused


class Moment(NamedTuple):
    position: float  # s since `start`, running on over clock resets
    snapshot: Snapshot
    condition: Condition


class FileSnapshots:
    """Iterates once. The messages' own times stand in for the daemon's clock.

    `playback` must give every message.
    """

    def __init__(self, playback: Playback, truth: Truth | None = None, start: float = 0.0) -> None:
        self._playback, self._truth, self._start = playback, truth, start
        self._collector, self._encoder = Collector(), wire.Encoder()
        self._staleness = Staleness()
        self._epoch, self._t = 0, -math.inf  # on the sensors' clock
        self._elapsed = self._status_due = 0.0
        self._taken_at = self._scan_time = self._full_at = -math.inf
        self._picture: TrackFrame | None = None
        self._encoded: TrackFrame | None = None
        self._own_truth: TruthFrame | None = None  # a Udacity file brings it
        self._heard: set[int | None] = set()
        self._full = ""
        self._changed = self._troubled = False
        self._untaken = 0

    def __iter__(self) -> Iterator[Moment]:
        current: Tracker | None = None
        for tracker, scan in self._playback:
            if tracker is not current:
                self._tracker = current = tracker
                # It has had its first message already, which must not count towards a rate.
                self._health, self._heard = Health(tracker, self._elapsed - MIN_STEP), set()
            t = self._time(scan)
            if self._t > -math.inf and t > -math.inf and (tracker.epoch, t) != (self._epoch, self._t):
                yield from self._advance(t - self._t if tracker.epoch == self._epoch else MIN_STEP)
            if t > -math.inf:
                self._epoch, self._t = tracker.epoch, t
            self._take(scan)
        if self._t == -math.inf:
            return
        if self._truth:
            self._truth.compare(self._picture, self._t + MIN_STEP, self._zero)
            self._truth.flush()
        if self._elapsed >= self._start:
            yield self._moment()

    @property
    def _zero(self) -> float:
        return self._t - self._elapsed + self._start

    def _time(self, scan: Scan | None) -> float:
        tracker, message = self._tracker, self._playback.entry.message
        if tracker.epoch != self._epoch or tracker.newest > self._t:
            self._untaken = 0
            return tracker.newest
        self._untaken = 0 if scan else self._untaken + 1
        t = message.get("t") if type(message) is dict else None
        if self._untaken >= REFUSED_RUN and isinstance(t, int | float) and 0 < t - self._t <= REFUSED_STEP:
            return t
        return self._t

    def _advance(self, step: float) -> Iterator[Moment]:
        """Lets time pass up to the next message, with what a daemon would publish meanwhile."""
        began, t = self._elapsed, self._t
        while True:
            if self._changed and self._elapsed >= max(self._start, self._taken_at + MIN_STEP - 1e-5):
                yield self._moment()
            picture = self._picture
            stale_at = self._staleness.due if picture and not picture.stale else math.inf
            # The next message has been fed already. If it is near, the status waits for its time.
            status_at = self._status_due if began + step - self._status_due > STATUS_SLACK else math.inf
            due = min(status_at, max(stale_at, self._elapsed))
            if due >= began + min(step, LONGEST_SILENCE):
                break
            self._elapsed, self._t = due, t + due - began
            if picture and due >= stale_at:
                self._picture, self._changed = picture._replace(stale=True), True
            elif self._tracker.epoch == self._epoch:
                self._assess()
            else:
                self._status_due = began + step  # it would speak of the next epoch
        self._elapsed = began + step

    def _take(self, scan: Scan | None) -> None:
        tracker, entry = self._tracker, self._playback.entry
        if scan:
            self._scan_time = scan.t
            self._take_scan(scan)
        # A pose may be the one that a scan was waiting for.
        if tracker.started and (scan or not self._picture or self._scan_time > self._picture.t):
            self._take_picture(tracker.picture())
        if entry.truth and scan:
            self._own_truth = TruthFrame(scan.t, [1], np.array([entry.truth]))
        if (slot := scan and scan.slot) not in self._heard or self._elapsed >= self._status_due:
            self._heard.add(slot)
            self._assess()

    def _take_scan(self, scan: Scan) -> None:
        tracker = self._tracker
        name = tracker.sensor_names[scan.slot]
        if self._elapsed < self._start - STATUS_STEP:
            return
        if len(places := tracker.place(scan)) or not scan.rows:  # there are none while it lacks a pose
            message = wire.detections_message(tracker.epoch, scan.t, name, places, None)
            self._collector.take_detections(message, self._encoder.pack(message))
        if tracker.config.detectors[name].reports == "points":
            points = tracker.returns(self._playback.entry.message, scan, wire.MOST_RETURNS)
            self._collector.take_returns(tracker.epoch, scan.t, name, points)

    def _take_picture(self, picture: TrackFrame) -> None:
        last = self._picture
        if not last or (picture.epoch, picture.t) != (last.epoch, last.t):
            self._staleness.move(self._elapsed)
            if self._truth:
                self._truth.compare(last, picture.t, self._zero)
        elif last.stale:
            return
        self._picture, self._changed = picture, True

    def _assess(self) -> None:
        tracker, now = self._tracker, self._elapsed
        sensors = self._health.assess(now)
        if now < STATUS_STEP:  # assessed early to say who is heard, but too early for a rate
            sensors = {name: sensor | {"rate": None} for name, sensor in sensors.items()}
        for event in tracker.events:
            if event.kind == "tracks_full":
                self._full, self._full_at = event.detail, now
        refused = sum(
            (Counter(sensor["refused"]) for sensor in sensors.values()), Counter(tracker.unattributed)
        )
        self._collector.take_status(
            {
                "epoch": tracker.epoch,
                "platform": tracker.platform and tracker.platform.to_message(),
                "sensors": sensors,
                "problems": [self._full] if now - self._full_at < TROUBLE_LASTS else [],
                "refused": refused + self._playback.refused,
            }
        )
        harmless = (FINE, NEVER_HEARD) if now < GRACE else (FINE,)
        self._troubled = any(sensor["verdict"] not in harmless for sensor in sensors.values())
        self._status_due, self._changed = now + STATUS_STEP, True

    def _moment(self) -> Moment:
        picture, own = self._picture, self._own_truth
        if picture and picture is not self._encoded:
            self._collector.columns, self._encoded = self._encoder.columns(picture), picture
        stale = picture.stale if picture else self._elapsed >= GRACE
        t = picture.t if picture and not stale else self._t
        truth = (
            self._truth.at(t) if self._truth else packed_truth(own, t) if own and t - own.t <= REACH else None
        )
        troubled = self._troubled or self._collector.problems
        condition = Condition.OUTAGE if stale else Condition.PROBLEM if troubled else Condition.FINE
        self._taken_at, self._changed = self._elapsed, False
        return Moment(self._elapsed - self._start, self._collector.snapshot(truth), condition)
