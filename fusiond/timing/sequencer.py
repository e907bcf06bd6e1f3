"""Takes checked messages as they arrive, and passes those whose time is believed to the timeline."""

import math
from collections.abc import Callable
from operator import itemgetter

from fusiond.config import Config
from fusiond.engine import Engine
from fusiond.messages import Event, MessageError, Pose, Scan
from fusiond.timing.clock import LEAST_REACH, MAX_DELAY, STRAYS_TO_NAME, Clock, Held, Vote
from fusiond.timing.frozen import describe_frozen, is_frozen
from fusiond.timing.poses import PoseHistory
from fusiond.timing.sources import Source
from fusiond.timing.timeline import Timeline

LEAST_DISSENT = 1.0  # s for which sensors that were believed must lag before their tracks are given up


class Sequencer:
    def __init__(self, engine: Engine, config: Config, epoch: int, notify: Callable[[Event], None]) -> None:
        self.epoch = epoch
        self.epoch_start = -math.inf  # known only after a jump
        self.clock = Clock(config.tracker.max_lateness)
        self.observer: Callable[[str, Scan | Pose], None] | None = None
        self._engine, self._config, self._notify = engine, config, notify
        self.timeline = self._new_timeline()

    def source(self, name: str) -> Source:
        return self.clock.sources.setdefault(name, Source(name, name == self._config.pose_source))

    def configure(self, config: Config) -> None:
        self._config = config
        self.clock.max_lateness = self.timeline.max_lateness = config.tracker.max_lateness
        if self.timeline.poses:
            self.timeline.poses.settings = config.tracker

    def take(self, source: Source, message: Scan | Pose, sent_t: float) -> None:
        """Fuses a message or holds it back, or raises MessageError. `sent_t` lacks the `time_offset`."""
        clock, t, report = self.clock, message[0] - source.lead, source.report
        if sent_t != report.last_t:
            report.last_t, report.frozen, source.repeats = sent_t, False, 0
        else:
            source.repeats = repeats = source.repeats + 1
            if not repeats & repeats - 1:  # at powers of two only, as a sweep of single detections comes here
                self._check_frozen(source, message)
        newest = clock.pace.newest
        if not clock.believes(source, t):
            self._doubt(Held(t, source, message))
            return
        if clock.held and t > newest:
            self._drop_held()
        self._fuse(source, message)

    def rivals(self) -> dict[str, str]:
        """For each sensor in a dispute over the time that no majority settles, one on the other side."""
        rivals: dict[str, str] = {}
        for source in self.clock.sources.values():
            vote = self.clock.vote(source) if source.strays >= STRAYS_TO_NAME else None
            if vote and vote.rivals and len(vote.allies) == len(vote.rivals):
                rivals |= {rival.name: source.name for rival in vote.rivals}
                rivals[source.name] = vote.rivals[0].name
        return rivals

    def _new_timeline(self) -> Timeline:
        settings = self._config.tracker
        poses = PoseHistory(settings) if self._config.pose_source else None
        return Timeline(self._engine, poses, settings.max_lateness)

    def _fuse(self, source: Source, message: Scan | Pose) -> None:
        if self.observer:
            self.observer(source.name, message)
        if isinstance(message, Scan):
            if not self.timeline.add(message, source.report):
                self._report_missing_pose(source, message.t)
        else:
            if expected := self.timeline.add_pose(message, source.lead):
                self._report_pose_jump(source, message, expected)
            source.report.fused += 1

    def _doubt(self, held: Held) -> None:
        """Deals with a message whose time the clock does not believe."""
        clock, (t, source, _) = self.clock, held
        behind = clock.pace.newest - t
        if (vote := clock.vote(source)) and self._follow_vote(held, vote):
            return
        source.report.lateness_sum += min(max(behind, 0.0), 60.0)
        if clock.is_hopeless(source, t):
            side = "behind" if behind > 0 else "ahead of"
            raise MessageError(
                self._disbelieve(source, t), f"t is {abs(behind):.6g} s {side} the newest message"
            )
        if clock.held and not clock.fits_held(t):
            self._drop_held()
        if clock.hold(held):
            self._follow_jump()

    def _follow_vote(self, held: Held, vote: Vote) -> bool:
        """Takes the message if the vote speaks for it. Returns whether it did."""
        clock, (t, source, message) = self.clock, held
        offset, wins = t - clock.pace.newest, len(vote.allies) > len(vote.rivals)
        near = abs(offset) + source.lead <= MAX_DELAY
        if offset > 0.0 and wins:
            self._jump_to(held, vote.allies)
        elif offset > 0.0 and near and source.gives_poses:
            # Poses that come early harm nothing, and without them no scan can be placed.
            self._grant_lead(source, offset)
            self._fuse(source, message)
        elif offset < 0.0 and (wins or (near and all(rival.gives_poses for rival in vote.rivals))):
            return self._go_back(held, vote)
        else:
            return False
        return True

    def _go_back(self, held: Held, vote: Vote) -> bool:
        clock, (t, source, message) = self.clock, held
        lag, fused_ahead = clock.pace.newest - t, self.timeline.fused_until - t
        believed_once = any(math.isfinite(ally.pace.newest) for ally in vote.allies)
        # Sensors that have tracks to lose wait for their time to reach the picture's, if that is soon.
        patience = max(2.0 * clock.max_lateness, LEAST_REACH) if believed_once else clock.max_lateness
        restarts = fused_ahead > patience or lag > MAX_DELAY
        assert source.dissent
        if restarts and believed_once and clock.pace.newest - source.dissent.since < LEAST_DISSENT:
            return False
        ahead = [*vote.rivals, *(other for other in clock.sources.values() if other.lead)]
        if restarts:
            self._jump_to(held, vote.allies)
        else:
            self._drop_held()
            clock.step_back(t)
        for other in ahead:
            if other.gives_poses and other.lead + lag <= MAX_DELAY:
                self._grant_lead(other, lag)
            else:
                clock.outvote(other, lag)
                self._report_clock(other)
        if not restarts:
            clock.acquit(source)
            clock.believes(source, t, proven=True)
            self._fuse(source, message)
        return True

    def _jump_to(self, held: Held, allies: list[Source]) -> None:
        if self.clock.held and not self.clock.fits_held(held.t):
            self._drop_held()
        self.clock.hold(held)
        for ally in allies:
            self.clock.add_lead(ally, -ally.lead)
        self._follow_jump()

    def _grant_lead(self, source: Source, lead: float) -> None:
        self.clock.add_lead(source, lead)
        if source.lead:
            detail = (
                f"its times are {source.lead:+.3g} s from the scans', which it still places; set its "
                "time_offset or its clock, or raise tracker.max_lateness if the scans are only slow"
            )
            self._notify(Event("wrong_clock", source.name, detail))

    def _follow_jump(self) -> None:
        held = sorted(self.clock.release(), key=itemgetter(0))
        before, t = self.clock.pace.newest, held[0].t
        if self.clock.jump(t):
            self.timeline.close()
            self._engine.clear()
            self.timeline, self.epoch_start = self._new_timeline(), t
            self.epoch += 1
            self._notify(Event("clock_reset", None, f"time jumped by {t - before:+.6g} s; tracking restarts"))
        for t, source, message in held:
            self.clock.acquit(source)
            self.clock.believes(source, t, proven=True)
            try:
                self._fuse(source, message)
            except MessageError as error:
                source.report.refuse(error.cause)

    def _drop_held(self) -> None:
        for t, source, _ in self.clock.release():
            source.report.refuse(self._disbelieve(source, t))
            detail = f"dropped a message {t - self.clock.pace.newest:+.6g} s from the others' time"
            self._notify(Event("wild_time", source.name, detail))

    def _disbelieve(self, source: Source, t: float) -> str:
        named = source.strays >= STRAYS_TO_NAME
        cause = self.clock.disbelieve(source, t)
        if not named and source.strays >= STRAYS_TO_NAME:
            self._report_clock(source)
        return cause

    def _report_clock(self, source: Source) -> None:
        detail = f"its times are {source.report.clock_offset:+.6g} s from "
        if rival := self.rivals().get(source.name):
            detail += f"those of {rival!r}, so it is not fused; either clock may be the wrong one"
        else:
            detail += "the other sensors'; set its time_offset or its clock"
        self._notify(Event("wrong_clock", source.name, detail))

    def _check_frozen(self, source: Source, message: Scan | Pose) -> None:
        report, single = source.report, isinstance(message, Scan) and not message.whole
        if (
            not report.frozen
            and report.last_t is not None
            and is_frozen(report.last_t, source.repeats, single)
        ):
            report.frozen = True
            self._notify(Event("frozen_time", source.name, describe_frozen(report.last_t)))

    def _report_missing_pose(self, source: Source, t: float) -> None:
        pose, name = self.timeline.poses and self.timeline.poses.newest, self._config.pose_source
        if pose and abs(t - pose.t) <= self._config.tracker.max_pose_age:
            return  # only its velocity is wanting, which the next pose brings
        state = f"its last is {t - pose.t:.3g} s old" if pose else "it has sent none"
        self._notify(Event("no_pose", source.name, f"a scan waits for a pose from {name!r}: {state}"))

    def _report_pose_jump(self, source: Source, pose: Pose, expected: Pose) -> None:
        distance = math.hypot(pose.x - expected.x, pose.y - expected.y)
        turn = math.degrees(math.remainder(pose.yaw - expected.yaw, math.tau))
        detail = f"the pose jumped by {distance:.3g} m and {turn:.2g}°; the tracks moved with it"
        self._notify(Event("pose_jump", source.name, detail))
