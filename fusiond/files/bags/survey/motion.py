"""What in a bag tells the platform's pose best."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

import numpy as np
from numpy.typing import NDArray

from fusiond.files.bags import poses
from fusiond.files.bags.frames import BASE_FRAME, IDENTITY, History, Transform, is_world
from fusiond.files.bags.survey.mounts import base_of, place, rigid_root
from fusiond.files.bags.survey.sample import Sample, Stream
from fusiond.files.bags.translator import child_frame_of

LEAST_POSE_RATE = 0.7  # Hz; the tracker bridges 1.5 s
MAX_MOVERS = 8  # frames of tf that are tried as the platform
CLEARLY_STILLER = 0.1  # in the share of returns that stay put
_NOT_A_POSE = re.compile(r"goal|initial|setpoint|target|waypoint|desired|command|cmd", re.IGNORECASE)
_FUSED = re.compile(r"filtered|fused|ekf|ukf|kinematic_state", re.IGNORECASE)
_OWN = re.compile(r"ego|current|local|robot|vehicle|base", re.IGNORECASE)


@dataclass
class Motion:
    """A source of the platform's poses."""

    stream: Stream
    world: str
    platform: str
    history: History = field(default_factory=lambda: History(math.inf))  # of the platform in the world
    tied: bool = True  # whether tf says where the first sensor sits on the thing that it describes
    heading: Stream | None = None
    yaw: float = 0.0  # of the first sensor, as the scans suggest where it is not tied
    stillness: float = 0.0


def motions(sample: Sample, frame: str, scans: Stream | None) -> list[Motion]:
    """Every source of poses for a platform that carries `frame`, the best first."""
    base = base_of(sample.tree, frame)
    by_tf = [*_by_tf(sample, base)]
    found = [*_by_messages(sample, base), *by_tf, *_by_fixes(sample, base)]
    for motion in found:
        if scans and not (motion.tied and motion.stream.kind in (poses.ODOMETRY, *poses.TRANSFORMS)):
            _judge(motion, scans, place(sample.tree, base, frame) or IDENTITY)

    def merit(motion: Motion) -> tuple[float, ...]:
        kind, topic = motion.stream.kind, motion.stream.topic
        odometry, is_tf = kind == poses.ODOMETRY, kind in poses.TRANSFORMS
        return (
            motion.stillness > -CLEARLY_STILLER,
            motion.tied and (odometry or (is_tf and is_world(motion.world))),
            not (by_tf and _contradicts(motion, by_tf[0])),
            "map" not in motion.world or not (is_tf or odometry),  # a map's poses jump (REP 105)
            odometry,
            kind != poses.FIX,
            round(motion.stillness / CLEARLY_STILLER),
            bool(_FUSED.search(topic)),
            not is_tf,
            bool(_OWN.search(motion.platform if is_tf else topic)),
            round(motion.stream.rate),
        )

    return sorted(found, key=merit, reverse=True)


def objection(motion: Motion) -> str | None:
    """Why it should not be used unless the configuration asks for it."""
    stream = motion.stream
    if stream.kind in poses.TRANSFORMS:
        own = motion.tied or (BASE_FRAME.fullmatch(motion.platform) and motion.stillness > -CLEARLY_STILLER)
        return None if own or motion.stillness > CLEARLY_STILLER else "it places something else"
    if stream.kind == poses.FIX and not motion.heading:
        return "it has no fix" if not any(map(poses.has_fix, stream.messages)) else "no heading goes with it"
    if _NOT_A_POSE.search(stream.topic):
        return "its name says that it is a command"
    if stream.rate < LEAST_POSE_RATE:
        return "its poses are too far apart"
    return "the scene stands stiller without it" if motion.stillness <= -CLEARLY_STILLER else None


def _by_tf(sample: Sample, base: str) -> Iterator[Motion]:
    """The base's own chain to the world. If it has none, that of each thing that moves in the world."""
    tree = sample.tree
    streams = [x for x in sample.of(*poses.TRANSFORMS) if not x.topic.endswith("tf_static")]
    tied = rigid_root(tree, base) in tree.links
    movers = [x for x, link in tree.links.items() if is_world(link.parent) and not is_world(x)]
    for platform in [base] if tied else [base_of(tree, x) for x in movers[:MAX_MOVERS]]:
        moving, *above = tree.ancestry(rigid_root(tree, platform))
        if streams and above:
            world = next(filter(is_world, above), above[-1])
            motion = Motion(min(streams, key=lambda x: x.topic != "/tf"), world, platform, tied=tied)
            for t in tree.links[moving].history.times:
                if pose := tree.find(world, platform, t):
                    motion.history.add(t, pose)
            yield motion


def _by_messages(sample: Sample, base: str) -> Iterator[Motion]:
    tree = sample.tree
    for stream in sample.of(*poses.POSES):
        child = child_frame_of(stream.messages[0])
        fixed = bool(child and place(tree, child, base))
        tied = fixed or bool(BASE_FRAME.fullmatch(child) and child in tree.ancestry(base))
        from_the_platform = stream.frame and not child and place(tree, base, stream.frame)
        if (from_the_platform and not is_world(stream.frame)) or (
            child and not tied and tree.path(child, base)
        ):
            continue  # of something else
        to_base = tied and BASE_FRAME.fullmatch(base) and not (fixed and BASE_FRAME.fullmatch(child))
        motion = Motion(stream, stream.frame, base if to_base or not child else child, tied=tied)
        for t, message in zip(stream.times, stream.messages, strict=True):
            if offset := tree.find(child, base, t) if to_base else IDENTITY:
                motion.history.add(t, poses.pose_of(message) @ offset)
        yield motion


def _by_fixes(sample: Sample, base: str) -> Iterator[Motion]:
    headings = [x for kind in poses.HEADINGS for x in sample.of(kind) if _orientations(x).times]
    for stream in sample.of(poses.FIX):
        fixes = [pair for pair in zip(stream.times, stream.messages, strict=True) if poses.has_fix(pair[1])]
        heading = headings[0] if headings and fixes else None
        motion = Motion(stream, "", base, tied=bool(place(sample.tree, base, stream.frame)), heading=heading)
        if heading:
            mount = place(sample.tree, base, heading.frame) if heading.kind == poses.IMU else None
            orientations, origin = _orientations(heading), fixes[0][1]
            for t, fix in fixes:
                if turn := orientations.at(t if heading.stamped else t + stream.lag):
                    east = math.remainder(fix.longitude - origin.longitude, 360) * math.cos(
                        math.radians(fix.latitude)
                    )
                    north = fix.latitude - origin.latitude
                    shift = Transform(east * poses.METRES_PER_DEGREE, north * poses.METRES_PER_DEGREE)
                    motion.history.add(t, shift @ turn @ (mount or IDENTITY).inverse())
        yield motion


def heading_error(motion: Motion) -> float:
    """The usual angle between a source's heading, or its reverse, and its course over a second."""
    history, errors = motion.history, []
    for t, pose in zip(history.times, history.samples, strict=True):
        if later := history.at(t + 1.0, 0.0):
            step = pose.towards(later, 0.5).inverse() @ later
            if math.hypot(step.x, step.y) > 0.5:
                errors.append(math.atan2(abs(step.y), abs(step.x)))
    return median(errors) if len(errors) >= 5 else 0.0


def _orientations(stream: Stream) -> History:
    history = History(math.inf)
    for t, message in zip(stream.times, stream.messages, strict=True):
        if orientation := poses.orientation_of(stream.kind, message):
            history.add(t, orientation)
    return history


def _contradicts(motion: Motion, by_tf: Motion) -> bool:
    """Whether tf has the platform elsewhere in the same frame, as when a filter improves on the wheels."""
    if (motion.world, motion.platform) != (by_tf.world, by_tf.platform):
        return False
    pairs = zip(motion.history.samples, map(by_tf.history.at, motion.history.times), strict=True)
    return median([0.0, *(not a.is_near(b, 0.1, 0.02) for a, b in pairs if b)]) > 0.5


def _judge(motion: Motion, scans: Stream, mount: Transform) -> None:
    """Sets by how much the poses make the scene stiller, turning an untied sensor if that clearly helps."""
    lag = scans.lag - motion.stream.lag
    shift = lag if abs(lag) > 1.0 else 0.0
    placed = [(motion.history.at(t + shift), _upright(found.points)) for t, found in scans.scans]
    clouds = [(pose, points) for pose, points in placed if pose and len(points) >= 20]
    pairs = list(zip(clouds, clouds[3:], strict=False))[::3]
    if not (pairs and motion.history.moves):
        return
    unmoved = np.mean([_overlap(a, b) for (_, a), (_, b) in pairs])
    best = -math.inf
    for yaw in (0.0,) if motion.tied else (0.0, math.pi, math.pi / 2, -math.pi / 2):
        turned = Transform.from_angles(0, 0, 0, 0, 0, yaw) @ mount
        steps = [(start @ turned).inverse() @ end @ turned for (start, _), (end, _) in pairs]
        shares = [_overlap(a, step.apply(b)) for step, ((_, a), (_, b)) in zip(steps, pairs, strict=True)]
        if (gain := float(np.mean(shares) - unmoved)) > best + CLEARLY_STILLER and (
            not yaw or gain > CLEARLY_STILLER
        ):
            best, motion.yaw = gain, yaw
    motion.stillness = best


def _upright(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """The highest quarter of a sweep, as the rings on the ground move with the sensor. All of a flat scan."""
    return points[points[:, 2] >= np.quantile(points[:, 2], 0.75)] if len(points) else points


def _overlap(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    """The share of b's returns that fall where a has some."""
    cell = max(0.04 * float(np.median(np.hypot(a[:, 0], a[:, 1]))), 0.05)
    here, there = (np.floor(points[:, 0] / cell) + 1j * np.floor(points[:, 1] / cell) for points in (a, b))
    return float(np.isin(there, here).mean())
