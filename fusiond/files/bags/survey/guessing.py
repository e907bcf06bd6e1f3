"""A whole configuration for a bag, as commented TOML."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import tomli_w

from fusiond.config import Config, parse_config
from fusiond.files.bags import detections, poses
from fusiond.files.bags.survey import sensors, topics
from fusiond.files.bags.survey.motion import Motion
from fusiond.files.bags.survey.rig import Rig
from fusiond.files.bags.survey.sample import Sample, Stream
from fusiond.files.bags.survey.topics import MAX_LISTED, LeftOut
from fusiond.files.errors import InputError

POSE_SENSOR = "ego"


class Guess(NamedTuple):
    config: Config
    text: str
    summary: str
    warnings: list[str]


def guess(sample: Sample) -> Guess:
    streams, left_out = topics.choose(sample)
    if not streams:
        reasons = "; ".join(f"{topic}: {reason}" for topic, reason, _ in left_out[:MAX_LISTED])
        raise InputError(f"nothing in it can be tracked: {reasons}")
    rig = Rig(sample, streams)
    left_out += [*filter(None, map(rig.unplaced, streams)), *rig.left_out]
    streams = [stream for stream in streams if not rig.unplaced(stream)]
    read = {stream.topic for stream in sample.streams.values()}
    left_out += [LeftOut(topic, fault) for topic, fault in sample.faults.items() if topic not in read]
    del left_out[MAX_LISTED:]

    parts = [
        _comment("Guessed from the start of the bag. Check it, and give it to any command with --config")
    ]
    warnings: list[str] = []
    for name, stream in zip(sensors.names_for(streams, {POSE_SENSOR}), streams, strict=True):
        settings, doubts = rig.detector(stream)
        parts.append(
            _comment(*_remarks(stream, settings), *doubts.values()) + _table(f"sensors.{name}", settings)
        )
        warnings += doubts.values()
    if rig.motion and (table := rig.pose_source()):
        remarks = _comment(_describe(rig.motion), *table.doubts.values())
        parts.append(remarks + _table(f"sensors.{POSE_SENSOR}", table.settings))
        warnings += table.doubts.values()
    else:
        parts.append(_comment("No source of poses was found, so the sensors are taken to stand still"))
    parts.append(_table("ros", rig.frames()))
    parts.append(_comment(*(f"left out {topic}: {reason}" for topic, reason, _ in left_out)))
    warnings += [f"left out {topic}: {reason}" for topic, reason, missed in left_out if missed]

    used = ", ".join(f"{stream.topic} ({sensors.describe(stream)})" for stream in streams)
    source = f"poses from {rig.motion.stream.topic}" if rig.motion else "no poses"
    summary = f"using {used} and {source}; `fusiond init` prints this as a configuration"
    text = "\n".join(filter(None, parts))
    return Guess(parse_config(text), text, summary, warnings)


def _remarks(stream: Stream, settings: dict[str, Any]) -> Iterator[str]:
    yield sensors.describe(stream)
    if settings.get("frame", stream.frame) != stream.frame:
        yield f"its data come in {stream.frame}, and are moved to {settings['frame']}"
    if "fov" in settings and stream.kind not in detections.SCANS:
        yield "the field of view is where returns were seen"
    if settings.keys() & {"rho_dot_reversed", "rho_dot_compensated"}:
        yield "the Doppler's convention is the one that fits the change of range"


def _describe(motion: Motion) -> str:
    if motion.stream.kind in poses.TRANSFORMS:
        return f"poses of {motion.platform} in {motion.world}, from tf"
    what = f"{motion.stream.kind.rpartition('/')[2]} at {motion.stream.rate:.3g} Hz"
    if motion.heading and motion.heading.kind != poses.COMPASS:
        return f"{what}; the heading's yaw is taken to be anticlockwise from true east"
    return what


def _comment(*sentences: str) -> str:
    plain = (re.sub(r"[^ -~]", "?", f"{x[0].upper()}{x[1:].removesuffix('.')}.") for x in sentences)
    return "".join(f"# {line}\n" for x in plain for line in textwrap.wrap(x, 108, break_on_hyphens=False))


def _table(name: str, settings: dict[str, Any]) -> str:
    return f"[{name}]\n" + "".join(f"{_setting(*item)}\n" for item in settings.items()) if settings else ""


def _setting(key: str, value: Any) -> str:
    """tomli_w would give a mount a table of its own."""
    if value and isinstance(value, dict):
        return f"{key} = {{ {', '.join(_setting(*item) for item in value.items())} }}"
    return f"{key} = {{}}" if value == {} else tomli_w.dumps({key: value}).strip()
