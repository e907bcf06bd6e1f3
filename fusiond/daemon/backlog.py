"""Input that waits for the engine, and the choice of what to shed when there is too much.

Messages are served in the order they came. One that has waited too long is shed if its sensor is among the
heaviest users of the engine of late, and has a newer message waiting. So floods get about equal shares of
the time that the other sensors leave.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic

from fusiond import wire

MAX_BYTES = 64 << 20  # of small messages
MAX_LARGE_BYTES = 64 << 20  # of large ones; each sensor's newest stays even past this
ENTRY_BYTES = 120  # Python's own cost of a waiting message
OVERLOAD_WAIT = 0.05  # s; replaces `max_wait` once a backlog has proved to be no passing burst
OVERLOAD_ENDS = 1.0  # s after the last message was shed
HALF_LIFE = 0.25  # s, of the memory of who used the engine
HEAVY = 0.8  # share of the heaviest sensor's use from which another counts as heavy too
POSE_COST = 50e-6  # s; a pose that takes longer is having scans fused, which their sensor pays for
MAX_PACED, MAX_PACED_BYTES = 16 * wire.PACED_WINDOW, 512 << 10


@dataclass(slots=True, eq=False)
class Lane:
    """The messages of one sensor."""

    name: str | None
    waiting: int = 0
    large: int = 0  # of those
    used: float = 0.0  # s of the engine's time, fading
    shed: int = 0


class Backlog:
    def __init__(
        self, handle: Callable[[bytes, wire.Body], None], on_shed: Callable[[wire.Body], None] | None = None
    ) -> None:
        """`handle` takes a topic and a body, and `on_shed` a body."""
        self.queue: deque[tuple[float, Lane, bytes, wire.Body]] = deque()
        self.overloaded_until = 0.0
        self._handle, self._on_shed = handle, on_shed
        self._bytes = self._large_bytes = self._paced_bytes = 0
        self._unknown, self._paced = Lane(None), Lane(None)
        self._heaviest = self._last_scanner = self._unknown
        self._lanes: dict[str | None, Lane] = {}
        self._faded_at = 0.0
        self.configure([], None, OVERLOAD_WAIT)

    def configure(self, sensors: Iterable[str], pose_source: str | None, max_wait: float) -> None:
        self._max_wait = max_wait
        for name in sensors:
            self._lanes.setdefault(name, Lane(name))
        self._poses = self._lanes.get(pose_source)

    @property
    def shed(self) -> dict[str | None, int]:
        """Totals by sensor; under None, those of messages that named none."""
        return {lane.name: lane.shed for lane in (self._unknown, *self._lanes.values())}

    @property
    def full(self) -> bool:
        return self._bytes >= MAX_BYTES

    def add(self, topic: bytes, body: wire.Body, now: float) -> None:
        size, is_receipt = len(body), topic == wire.RECEIPT
        if topic and self._paced.waiting < MAX_PACED and (is_receipt or self._paced_bytes < MAX_PACED_BYTES):
            lane = self._paced  # its senders wait for the engine, so it is short and is never shed
            self._paced_bytes += size
        elif is_receipt:
            return  # will be asked for again
        else:
            lane = self._lanes.get(wire.sensor_of(body), self._unknown)
        lane.waiting += 1
        self.queue.append((now, lane, topic, body))
        if size < wire.LARGE_BYTES:
            self._bytes += size + ENTRY_BYTES
            return
        lane.large += 1
        self._large_bytes += size
        # Shed at once, since what is not taken from ZeroMQ piles up there without a bound in bytes.
        while self._large_bytes > MAX_LARGE_BYTES and self._shed_oldest_large(now):
            pass

    def serve(self, now: float, duration: float) -> float:
        """Handles or sheds messages until the engine has worked for `duration`. Returns the time."""
        self._fade(now)
        queue, handle, paced = self.queue, self._handle, self._paced
        max_wait = min(OVERLOAD_WAIT, self._max_wait) if now < self.overloaded_until else self._max_wait
        while queue and duration > 0.0:
            arrived, lane, topic, body = queue.popleft()
            lane.waiting -= 1
            too_long = now - arrived > max_wait or self._bytes >= MAX_BYTES
            if (size := len(body)) < wire.LARGE_BYTES:
                self._bytes -= size + ENTRY_BYTES
            else:
                lane.large -= 1
                self._large_bytes -= size
            if too_long and lane.waiting and lane.used >= HEAVY * self._heaviest.used and lane is not paced:
                self._shed(lane, body, now)
                continue
            began = monotonic()
            handle(topic, body)
            now = monotonic()
            cost = now - began
            duration -= cost
            if lane is paced:
                self._paced_bytes -= size
                continue
            if lane is not self._poses:
                self._last_scanner = lane
            elif cost > POSE_COST:
                self._last_scanner.used += cost - POSE_COST
                cost = POSE_COST
            lane.used += cost
            if lane.used > self._heaviest.used:
                self._heaviest = lane
        return now

    def _shed_oldest_large(self, now: float) -> bool:
        """Sheds from the sensor with most large messages waiting. Returns False if none has two."""
        fullest = max((self._unknown, *self._lanes.values()), key=lambda lane: lane.large)
        if fullest.large < 2:
            return False
        for index, (_, lane, _, body) in enumerate(self.queue):
            if lane is fullest and len(body) >= wire.LARGE_BYTES:
                del self.queue[index]
                lane.waiting, lane.large = lane.waiting - 1, lane.large - 1
                self._large_bytes -= len(body)
                self._shed(lane, body, now)
                break
        return True

    def _shed(self, lane: Lane, body: wire.Body, now: float) -> None:
        self.overloaded_until = now + OVERLOAD_ENDS
        lane.shed += 1
        if self._on_shed:
            self._on_shed(body)

    def _fade(self, now: float) -> None:
        if now - self._faded_at > HALF_LIFE / 4:
            kept, self._faded_at = 0.5 ** ((now - self._faded_at) / HALF_LIFE), now
            for lane in (self._unknown, *self._lanes.values()):
                lane.used *= kept
