"""Recent scans in order of time, with snapshots between them, so that late data can be put in its place."""

import math
from bisect import insort
from collections import deque
from dataclasses import dataclass
from operator import attrgetter

from fusiond.engine import Engine, Snapshot
from fusiond.messages import MAX_SENSORS, MessageError, Pose, Scan, SensorReport
from fusiond.models.frames import AT_ORIGIN, Placement
from fusiond.timing.poses import PoseHistory

SNAPSHOT_BYTES = 16 << 20  # snapshots are spaced so that `max_lateness` of them fit in this
HISTORY_BYTES = 256 << 20  # past this the oldest history goes early
SEGMENT_BYTES = 8 << 20  # of messages between two snapshots
ENTRY_BYTES = 500  # Python's own cost of keeping a message
SCAN_WORK = 32  # single detections that are as dear to replay as one scan, and worth a snapshot
# While nothing is late, snapshots are seldom needed, and each costs a tenth of a scan.
PUNCTUAL_WORK, PUNCTUAL_AFTER = 8 * SCAN_WORK, 32  # the second in snapshots since the last rewind
PROMPT_REPLAY = 32  # longer replays wait until a picture is needed, so that a run of late messages shares one

Key = tuple[float, int]


@dataclass(slots=True)
class Entry:
    key: Key
    scan: Scan
    pose: Placement | None  # None while there is none to place it by
    report: SensorReport


@dataclass(slots=True)
class Segment:
    """The engine's state, and the entries fused from there on."""

    snapshot: Snapshot
    snapshot_size: int
    entries: list[Entry]
    due: float  # when the next snapshot may be taken
    size: int = 0  # bytes of its entries
    work: int = 0


_by_key, _scan_of = attrgetter("key"), attrgetter("scan")


def _too_late() -> MessageError:
    return MessageError("late", "the history that it belongs in is gone")


class Timeline:
    def __init__(self, engine: Engine, poses: PoseHistory | None, max_lateness: float) -> None:
        self.poses, self.max_lateness = poses, max_lateness
        self.scans: set[Scan] = set()  # all that are kept, by which a repeat is known
        self.floor = -math.inf  # history before this time is gone
        self.fused_until = -math.inf
        self._engine = engine
        self._segments: deque[Segment] = deque()
        self._size = 0
        self._newest: Key = (-math.inf, 0)
        self._redo: list[Entry] = []  # to be fused again, from `_resume`
        self._resume: Snapshot | None = None
        self._close_snapshots = 0  # still to be taken after each scan

    def add(self, scan: Scan, report: SensorReport) -> bool:
        """Fuses a scan at its place in time. Returns False if it has to wait for a pose."""
        t, scans = scan[0], self.scans
        if t < self.floor:
            raise _too_late()
        known = len(scans)
        scans.add(scan)
        if len(scans) == known:
            raise MessageError("repeated", "the same message has been fused already")
        pose = self.poses.at(t, scan.size > 2) if self.poses else AT_ORIGIN
        # Scans that share a time go in the order of their sensors, whichever came first.
        entry = Entry((t, scan[1] if scan[5] else MAX_SENSORS), scan, pose, report)
        if pose:
            report.fused += 1
            if t > self.fused_until:
                self.fused_until = t
        if entry.key >= self._newest and not self._redo:
            self._append(entry, True)
        else:
            self._reopen(entry.key)
            insort(self._redo, entry, key=_by_key)
            self._settle_if_quick()
        return pose is not None

    def add_pose(self, pose: Pose, lead: float = 0.0) -> Pose | None:
        """Notes a pose, and fuses again the scans that it places better. A jump returns the pose expected.

        `lead` is how far the poses run ahead of the scans.
        """
        assert self.poses
        since = self.poses.time_before(pose.t)
        if pose.t < self.floor:
            raise _too_late()
        if since == pose.t:
            raise MessageError("repeated", "there is a pose for this time already")
        if expected := self.poses.add(pose):
            self._engine.shift(self.poses.shift)
        first_changed = None
        for entries in (self._redo, *(segment.entries for segment in reversed(self._segments))):
            for entry in reversed(entries):
                if entry.key[0] < since:
                    break
                placed = self.poses.at(entry.key[0], entry.scan.size > 2)
                if placed and placed != entry.pose:
                    entry.report.fused += entry.pose is None
                    entry.pose, first_changed = placed, entry.key[0]
                    self.fused_until = max(self.fused_until, first_changed)
            if entries and entries[0].key[0] < since:
                break
        if first_changed is not None:
            self._reopen((first_changed, -1))
            self._settle_if_quick()
        self.poses.forget(pose.t - lead - self.max_lateness)
        self._expire(pose.t - lead)
        return expected

    def settle(self) -> None:
        """Brings the engine up to date."""
        if self._resume:
            self._engine.rewind(self._resume, self._replay)

    def close(self) -> None:
        """Gives up the whole history."""
        self.settle()
        while self._segments:
            self._drop_oldest()

    def _settle_if_quick(self) -> None:
        redo = self._redo
        overgrown = (
            len(redo) * ENTRY_BYTES > SEGMENT_BYTES or redo[-1].key[0] > self._newest[0] + self.max_lateness
        )
        if len(redo) <= PROMPT_REPLAY or overgrown:
            self.settle()

    def _replay(self) -> float:
        redo, self._redo = self._redo, []
        for entry in redo:
            self._append(entry, False)
        return self.fused_until

    def _reopen(self, key: Key) -> None:
        """Takes back the segments that hold entries after `key`."""
        segments, self._close_snapshots = self._segments, PUNCTUAL_AFTER
        while segments and segments[-1].entries[-1].key > key:
            segment = segments.pop()
            self._size -= segment.size + segment.snapshot_size
            self._redo[:0], self._resume = segment.entries, segment.snapshot
        if not self._resume:  # nothing later is left to take back
            self._resume = self._engine.save()

    def _append(self, entry: Entry, live: bool) -> None:
        scan, segments = entry.scan, self._segments
        segment = segments[-1] if segments and not self._resume else None
        if not segment or (
            segment.work >= (SCAN_WORK if self._close_snapshots else PUNCTUAL_WORK)
            and (scan[0] >= segment.due or segment.size > SEGMENT_BYTES)
        ):
            segment = self._open_segment(scan[0])
        size = len(scan[6]) + ENTRY_BYTES
        segment.entries.append(entry)
        segment.work += SCAN_WORK if scan[5] else 1
        segment.size += size
        self._size += size
        self._newest = entry.key
        if entry.pose:
            self._engine.fuse(scan, entry.pose, live)
        else:  # its pose will bring a rewind
            self._close_snapshots = PUNCTUAL_AFTER

    def _open_segment(self, t: float) -> Segment:
        self._expire(t)
        self._close_snapshots -= self._close_snapshots > 0
        snapshot, self._resume = self._resume or self._engine.save(), None
        size = len(snapshot[0]) + len(snapshot[1]) + len(snapshot[2])
        spacing = self.max_lateness * (size / SNAPSHOT_BYTES if size < SNAPSHOT_BYTES else 1.0)
        segment = Segment(snapshot, size, [], t + spacing)
        self._segments.append(segment)
        self._size += size
        return segment

    def _expire(self, now: float) -> None:
        horizon = now - self.max_lateness
        if self.poses:  # a pose still to come may refine every scan since the last one
            horizon = max(self.poses.time_before(horizon), horizon - self.poses.max_age)
        segments = self._segments
        while segments and (segments[0].entries[-1].key[0] < horizon or self._size > HISTORY_BYTES):
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        segment = self._segments.popleft()
        self._size -= segment.size + segment.snapshot_size
        self.floor = segment.entries[-1].key[0]
        self.scans.difference_update(map(_scan_of, segment.entries))
        for entry in segment.entries if self.poses else ():
            if entry.pose is None:
                entry.report.refuse("no_pose")
