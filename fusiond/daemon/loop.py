"""The fusing loop: receive all that is waiting, fuse, publish."""

import math
from collections import Counter, deque
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

import zmq

from fusiond import wire
from fusiond.daemon.backlog import Backlog
from fusiond.daemon.inlet import SURPLUS, Inlet, Message
from fusiond.daemon.logs import Throttle
from fusiond.daemon.outlet import Outlet
from fusiond.daemon.prediction import Predictor
from fusiond.daemon.recorder import Recorder
from fusiond.messages import MessageError, Scan, TrackFrame
from fusiond.timing.staleness import Staleness

if TYPE_CHECKING:
    from fusiond.tracker import Tracker

TICK = 0.01  # s between looks at the time, while a picture may turn stale
CHORE_INTERVAL = 0.04  # s
PUBLISH_INTERVAL = 0.05  # s between pictures while a backlog lasts
BURST = 0.01  # s of fusing after which the rest of a burst is a backlog
RECEIVE_SLICE, FUSE_SLICE = 0.006, 0.003  # s of each in turn; receiving must outpace fusing, to shed in time
OVERTAKING_LATENESS = 0.25  # s; more than a lidar's period


def _is_cloud(message: Message) -> bool:
    return type(message[1]) is memoryview  # which the inlet gives for large messages only


class Loop:
    def __init__(self, tracker: "Tracker", inlet: Inlet, outlet: Outlet, recorder: Recorder | None) -> None:
        self.backlog = Backlog(self._handle, recorder.add_shed if recorder else None)
        self.picture: TrackFrame | None = None  # the last one published
        self.latencies: deque[float] = deque(maxlen=1024)  # s from a picture's oldest input to its sending
        self.undecodable: Counter[str] = Counter()  # refused before the tracker saw them, by cause
        self.faults = 0  # messages on which the engine failed
        self._tracker, self._inlet, self._outlet, self._recorder = tracker, inlet, outlet, recorder
        self._throttle = Throttle()
        self._unpublished = False
        self._scan_time = -math.inf
        self._waiting_since = self._publish_due = 0.0
        self._staleness, self._moved_by_input_at = Staleness(), 0.0
        self._overdue_since = -math.inf
        rate = tracker.config.output.rate
        self._predictor = Predictor(tracker, rate) if rate else None

    def run(self, chores: Callable[[float], bool]) -> None:
        """Calls `chores` with the time at short intervals, busy or not, until it returns False."""
        receive, has_more, queue = self._inlet.receive, self._inlet.has_more, self.backlog.queue
        chores_due = due = now = 0.0
        predicts = self._predictor is not None
        self._inlet.wait_at_most(TICK)
        while True:
            if queue:
                now = self._work_off(self._fill_backlog())
            else:
                if predicts:
                    self._inlet.wait_at_most(due - monotonic())
                asked_at = monotonic()
                try:
                    message = receive()
                except zmq.Again:
                    now = monotonic()
                else:
                    worked, now = asked_at - now, monotonic()
                    self._waiting_since = now
                    # Nothing is queued behind a message that had to be waited for, and asking costs 2 µs.
                    if (now - asked_at < 0.5 * worked or now >= due) and has_more():
                        self._take_burst([message], now)
                    else:
                        self._handle(*message)
                    if self._unpublished and not queue:
                        self._publish()
            if now >= due:
                due = self._keep_time(monotonic())
                if now >= chores_due:
                    chores_due = now + CHORE_INTERVAL
                    if not chores(now):
                        return

    def _take_burst(self, messages: list[Message], now: float) -> None:
        """Fuses what is waiting without the backlog's bookkeeping, as far as that is quickly done."""
        rest, handle, deadline = iter(messages), self._handle, now + BURST
        if self._inlet.receive_waiting(messages):
            if self._inlet.takes_clouds:
                self._put_clouds_last(messages)
            for topic, body in rest:
                handle(topic, body)
                if monotonic() > deadline:
                    break
        self._publish_due = now + PUBLISH_INTERVAL
        for topic, body in rest:
            self.backlog.add(topic, body, now)

    def _put_clouds_last(self, messages: list[Message]) -> None:
        """Lets small messages overtake one sweep from each lidar, unless that might make the sweeps late."""
        config, clouds = self._tracker.config, sum(map(_is_cloud, messages))
        if 0 < clouds < len(messages) and config.tracker.max_lateness >= OVERTAKING_LATENESS:
            senders = {wire.sensor_of(message[1]) for message in messages if _is_cloud(message)}
            if len(senders) == clouds and not any(topic for topic, _ in messages):
                messages.sort(key=_is_cloud)

    def _fill_backlog(self) -> float:
        backlog, now = self.backlog, monotonic()
        deadline, drained = now + RECEIVE_SLICE, False
        while not (drained or backlog.full) and now < deadline:
            messages: list[Message] = []
            drained = self._inlet.receive_waiting(messages)
            for topic, body in messages:
                backlog.add(topic, body, now)
            now = monotonic()
        return now

    def _work_off(self, now: float) -> float:
        queue = self.backlog.queue
        if not self._unpublished:
            self._waiting_since, self._publish_due = queue[0][0], now + PUBLISH_INTERVAL
        now = self.backlog.serve(now, FUSE_SLICE)
        if self._unpublished and (not queue or now >= self._publish_due):
            self._publish()
        return now

    def _handle(self, topic: bytes, body: wire.Body) -> None:
        if topic and topic == wire.RECEIPT:
            self._inlet.confirm(bytes(body))
            return
        if self._unpublished and type(body) is memoryview and not self.backlog.queue:
            self._publish()  # rather than keep it waiting for a cloud
        try:
            if topic and topic == SURPLUS:
                raise MessageError("too_many_frames", "a message is one frame, or a topic and one frame")
            message = wire.decode(body)
        except MessageError as error:
            self.undecodable[error.cause] += 1
            self._log_refusal(error)
            if self._recorder:
                self._recorder.add_undecodable(body)
            return
        if self._recorder:
            self._recorder.add_input(body)
        try:
            scan = self._tracker.feed(message)
        except MessageError as error:
            self._log_refusal(error)
            return
        except Exception:
            self.faults += 1
            self._throttle.warn("fault", "engine fault", exc_info=True)
            return
        if scan:
            self._unpublished, self._scan_time = True, scan[0]
            outlet = self._outlet
            if self._waiting_since >= outlet.next_look:
                outlet.look(self._waiting_since)
            if outlet.wants_scans:
                self._publish_scan(message, scan)
        elif self._scan_time > (self.picture.t if self.picture else -math.inf):
            self._unpublished = True  # this may be the pose that a scan was waiting for
        if topic and self._unpublished:  # stored data is no backlog, however fast it comes
            self._publish()

    def _publish(self) -> None:
        self._unpublished, last = False, self.picture
        if last or self._tracker.started:
            picture = self._tracker.picture()
            moved = not last or picture.t != last.t or picture.epoch != last.epoch
            # Scans may come while none is fused, as when poses have stopped. A new epoch then waits too.
            if last and (
                last.stale if not moved else picture.epoch != last.epoch and not self._tracker.has_fused
            ):
                picture, moved = last._replace(seq=picture.seq, stale=True), False
            self.picture = picture
            self._outlet.publish_picture(picture)
            now = monotonic()
            self.latencies.append(now - self._waiting_since)
            if moved:
                self._staleness.move(now)
                self._moved_by_input_at = self._waiting_since

    def _publish_scan(self, message: dict[str, Any], scan: Scan) -> None:
        tracker, wanted, sensor = self._tracker, self._outlet.wanted, message["sensor"]
        if b"detections" in wanted:
            places = tracker.place(scan)
            if len(places) or not scan.rows:  # there are none while it lacks a pose
                placed = wire.detections_message(tracker.epoch, scan.t, sensor, places, tracker.platform)
                self._outlet.publish(b"detections", placed)
        if b"returns" in wanted and tracker.config.detectors[sensor].reports == "points":
            returns = tracker.returns(message, scan, wire.MOST_RETURNS)
            self._outlet.publish(b"returns", wire.returns_message(tracker.epoch, scan.t, sensor, returns))

    def _keep_time(self, now: float) -> float:
        """Publishes what is due without input. Returns when more may be."""
        self._outlet.look(now)
        if self.picture and not self.picture.stale and self._is_overdue(now):
            self.picture = self.picture._replace(seq=self._tracker.picture().seq, stale=True)
            self._outlet.publish_picture(self.picture)
        picture, predictor = self.picture, self._predictor
        self._inlet.wait_at_most(TICK if picture and not picture.stale else CHORE_INTERVAL)
        if not (picture and predictor and b"predicted" in self._outlet.wanted):
            return now + TICK
        if now >= predictor.due:
            self._outlet.publish_predicted(predictor.predict(picture, now - self._moved_by_input_at, now))
        return min(now + TICK, predictor.due)

    def _is_overdue(self, now: float) -> bool:
        if now < self._staleness.due:
            return False
        # After a pause of the daemon's own, what has arrived meanwhile gets a moment to move the picture.
        if self._overdue_since < self._staleness.due:
            self._overdue_since = now
        return now - self._overdue_since >= TICK or not (self.backlog.queue or self._inlet.has_more())

    def _log_refusal(self, error: MessageError) -> None:
        sensor, cause = error.sensor, error.cause
        self._throttle.warn((sensor, cause), "refused", sensor=sensor, cause=cause, detail=str(error))
