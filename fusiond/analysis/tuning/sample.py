"""The messages that tuning works on, and each sensor's detections as arrays."""

import heapq
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fusiond.analysis.diagnosis.evidence import Detections, still_segments
from fusiond.analysis.placement import (
    Flags,
    Floats,
    Indices,
    Platform,
    measurements,
    pose_table,
    sweep_delays,
)
from fusiond.config import Config
from fusiond.config.sensors import Detector, Lidar, Radar
from fusiond.messages import MessageError, Pose, Scan, TrackFrame
from fusiond.tracker import Tracker

Message = dict[str, Any]

LEAST_SECONDS = 4.0  # that a stream keeps when it is cut short
SAME_SWEEP = 0.015  # s within which single detections belong together
PICTURE_INTERVAL = 0.02  # s, at least


class Taken(NamedTuple):
    """One sound message."""

    t: float  # on its sensor's own clock
    number: int  # its place in the file
    message: Message
    checked: Scan | Pose | None  # None for a lidar's raw returns, until they have been cut into segments


@dataclass
class Stream:
    """One sensor's detections in order of time, as it sent them."""

    taken: list[Taken]
    sent: Floats  # the `t` of each one's message
    t: Floats  # when it was made, which differs for a spinning sensor
    z: Floats  # see `measurements`
    score: Floats  # NaN where there is none
    length: Floats  # likewise
    still: Flags  # see Detections
    scan_times: Floats | None  # empty scans included; None for detections that come one by one
    lead: float  # s by which its times were ahead of the first sensor's on arrival

    @classmethod
    def of(cls, taken: list[Taken], sensor: Detector, lead: float) -> "Stream":
        scans = [entry.checked for entry in taken if isinstance(entry.checked, Scan)]
        times = np.array([entry.t for entry in taken if entry.checked])
        t, times = times.repeat([scan.rows for scan in scans]), np.unique(times)
        z = np.concatenate([measurements(scan, sensor) for scan in scans])
        score, length = (
            np.concatenate([_column(scan, key) for scan in scans]) for key in ("score", "length")
        )
        whole = 2 * sum(scan.whole for scan in scans) > len(scans)
        # Single detections that share their sweep's time are scans in all but form.
        shared = len(t) > 2 * len(times) > 2 and np.quantile(np.diff(times), 0.1) > SAME_SWEEP
        still, made = np.concatenate([*map(still_segments, scans)]), t - sweep_delays(z, sensor)
        return cls(taken, t, made, z, score, length, still, times if whole or shared else None, lead)

    @cached_property
    def sweeps(self) -> Indices:
        """For each detection, a number that it shares with those of the same look at the scene."""
        if self.scan_times is not None:
            return np.searchsorted(self.scan_times, self.sent)
        return np.asarray((self.sent - self.sent[0]) // SAME_SWEEP, np.intp)

    @property
    def has_range_rate(self) -> bool:
        return bool(np.isfinite(self.z[:, 2]).any())

    def detections(self, sensor: Detector) -> Detections:
        """Those that are likelier real than false."""
        order = np.argsort(self.t, kind="stable")
        if sensor.neutral_score is not None:
            order = order[~(self.score[order] < sensor.neutral_score)]
        return Detections(sensor, self.t, self.z, np.nan_to_num(self.length), self.still).some(order)

    def first(self, count: int) -> "Stream":
        """Its beginning, up to about this many detections."""
        if count >= len(self.t):
            return self
        end = max(self.sent[count], self.sent[0] + LEAST_SECONDS)
        kept, times = self.sent <= end, self.scan_times
        columns = {key: getattr(self, key)[kept] for key in ("sent", "t", "z", "score", "length", "still")}
        taken = [entry for entry in self.taken if entry.t <= end]
        return replace(
            self, taken=taken, scan_times=None if times is None else times[times <= end], **columns
        )

    def without_range_rate(self) -> "Stream":
        if not self.has_range_rate:
            return self
        taken = [
            it._replace(message={k: v for k, v in it.message.items() if k != "rho_dot"}) for it in self.taken
        ]
        return replace(self, taken=taken, z=self.z * (1.0, 1.0, math.nan))


def _column(scan: Scan, key: str) -> Floats:
    column = scan.column(key)
    return np.full(scan.rows, math.nan) if column is None else column


class Sample(NamedTuple):
    config: Config
    streams: dict[str, Stream]  # of the lidars and radars that detected anything, in the configured order
    platform: Platform
    taken: dict[str, list[Taken]]  # by sensor, in order of time

    @classmethod
    def of(cls, config: Config, taken: dict[str, list[Taken]]) -> "Sample":
        streams, first = {}, None
        for name, sensor in config.detectors.items():
            if isinstance(sensor, Lidar | Radar) and any(
                getattr(it.checked, "rows", 0) for it in taken[name]
            ):
                numbers, t = np.transpose(sorted((entry.number, entry.t) for entry in taken[name]))
                first = first or (numbers, t)
                streams[name] = Stream.of(
                    taken[name], sensor, float(np.median(t - np.interp(numbers, *first)))
                )
        poses = pose_table([])
        if source := config.pose_source:
            poses = pose_table(entry.checked for entry in taken[source] if isinstance(entry.checked, Pose))
            poses[:, 0] += config.sensors[source].time_offset
        return cls(config, streams, Platform(poses), taken)

    def only(self, streams: dict[str, Stream]) -> "Sample":
        return self._replace(streams=streams)

    def part(self, start: float, end: float) -> "Sample":
        """Between these shares of its time. Poses are kept whole."""
        spans = {
            name: (it[0].t, it[-1].t)
            for name, it in self.taken.items()
            if it and name in self.config.detectors
        }
        reference = max(spans, key=lambda name: spans[name][1] - spans[name][0])
        begin, finish = (t + self.config.sensors[reference].time_offset for t in spans[reference])
        taken = dict(self.taken)
        for name, (first, last) in spans.items():
            offset = self.config.sensors[name].time_offset
            if last + offset < begin or first + offset > finish:  # it is on another clock
                offset = begin - first
            low, high = (begin + share * (finish - begin) - offset for share in (start, end))
            taken[name] = [
                it for it in taken[name] if (it.t > low or not start) and (it.t <= high or end == 1)
            ]
        return Sample.of(self.config, taken)

    def span(self, config: Config) -> tuple[float, float]:
        """The times of its first and last scans, on the common clock."""
        ends = [
            it.t + sensor.time_offset
            for name, sensor in config.detectors.items()
            for it in self.taken[name][:1] + self.taken[name][-1:]
        ]
        return min(ends), max(ends)

    def lateness(self, config: Config) -> float:
        """By how many seconds a message may follow a newer one under these clock offsets, strays apart."""
        offsets = {name: config.sensors[name].time_offset for name in self.taken}
        t = np.array(
            sorted((it.number, it.t + offsets[name]) for name in offsets for it in self.taken[name])
        )[:, 1]
        return float(np.quantile(np.maximum.accumulate(t) - t, 0.999))

    def messages(self, config: Config, names: Collection[str]) -> Iterator[tuple[float, Message]]:
        """Those of some sensors and the poses that they need, each with its time on the common clock."""
        sources = [
            _timed(
                self.streams[name].taken if name in self.streams else self.taken[name],
                config.sensors[name].time_offset,
            )
            for name in names
        ]
        ends = [source[n][0] for source in sources if source for n in (0, -1)]
        if config.pose_source and ends:
            poses = _timed(self.taken[config.pose_source], config.sensors[config.pose_source].time_offset)
            first, last = np.searchsorted([t for t, _ in poses], (min(ends), max(ends)))
            sources.insert(0, poses[max(first - 2, 0) : last + 2])
        return heapq.merge(*sources, key=itemgetter(0))

    def pictures(self, config: Config) -> Iterator[TrackFrame]:
        """What the engine makes of the configured sensors' messages when nothing arrives late."""
        tracker, detectors = Tracker(config), config.detectors
        drawn = fed = -math.inf
        for t, message in self.messages(config, detectors):
            if message["sensor"] in detectors:
                if t > fed > drawn + PICTURE_INTERVAL and tracker.started:
                    yield tracker.picture()
                    drawn = fed
                fed = t
            with suppress(MessageError):
                tracker.feed(message)
        yield tracker.picture()


def _timed(taken: list[Taken], offset: float) -> list[tuple[float, Message]]:
    return [(entry.t + offset, entry.message) for entry in taken]
