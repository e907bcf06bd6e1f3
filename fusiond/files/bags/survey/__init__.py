"""Guesses a bag's configuration, or fills in what a given one leaves to the bag."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import tomli_w

from fusiond.config import Config, parse_config
from fusiond.config.sensors import Detector, Lidar, Radar
from fusiond.files.bags import detections, poses
from fusiond.files.bags.frames import frame_name
from fusiond.files.bags.storage import absolute
from fusiond.files.bags.survey import sensors
from fusiond.files.bags.survey.platform import Motion, heading_error
from fusiond.files.bags.survey.rig import Rig, Settings
from fusiond.files.bags.survey.sample import Sample, Stream, is_sensor
from fusiond.files.errors import InputError

__all__ = ["Guess", "Sample", "complete", "guess"]

MAX_HEADING_ERROR = 20  # degrees
MAX_LISTED = 40  # topics in a message
FROM_THE_BAG = ("topic", "frame", "reports", "mount", "time_offset")  # where a configuration leaves them out
_POSE_KINDS = (*poses.POSES, *poses.TRANSFORMS, poses.FIX)


class Guess(NamedTuple):
    config: Config
    text: str  # as commented TOML; empty where a configuration was given
    words: list[str]  # what a user must hear of it


def guess(sample: Sample) -> Guess:
    rig = Rig(sample, _detectors(sample), choose=True)
    if not rig.streams:
        reasons = "; ".join(f"{stream.topic}: {reason}" for stream, reason in rig.left_out)
        raise InputError(f"nothing in it can be tracked: {reasons}")
    lines = _comment("Guessed from the start of the bag. Check it, and give it to any command with --config.")
    used, words = [], []
    for name, stream in zip(sensors.names_for(rig.streams, {"ego"}), rig.streams, strict=True):
        settings, doubts = rig.detector(stream)
        remarks = [sensors.describe(stream), *_remarks(settings, stream), *doubts]
        lines += ["", *_comment(*remarks), *_table(f"sensors.{name}", settings)]
        used.append(f"{stream.topic} ({sensors.describe(stream)})")
        words += doubts
    if rig.motion:
        doubts = _doubts(rig.motion)
        lines += [
            "",
            *_comment(_describe(rig.motion), *doubts),
            *_table("sensors.ego", _pose_settings(rig.motion)),
        ]
        words += doubts
    else:
        lines += ["", *_comment("No source of poses was found, so the sensors are taken to stand still")]
    if frames := _frames(rig):
        lines += ["", *_table("ros", frames)]
    left_out = [(stream.topic, reason) for stream, reason in rig.left_out] + [*sample.faults.items()]
    unused = [
        (topic, why)
        for topic, why in left_out
        if all(x.topic != topic for x in rig.streams) or "transform" in why
    ]
    if unused:
        lines += ["", *_comment(*(f"Left out {topic}: {reason}" for topic, reason in unused[:MAX_LISTED]))]
    words += [
        f"left out {topic}: {reason}"
        for topic, reason in unused[:MAX_LISTED]
        if not re.search("same sensor|be a map|gives the poses|is a command", reason)
    ]
    source = f"poses from {rig.motion.stream.topic}" if rig.motion else "no poses"
    summary = f"using {', '.join(used)} and {source}; `fusiond init` prints this as a configuration"
    text = "\n".join(lines) + "\n"
    return Guess(parse_config(text), text, [summary, *dict.fromkeys(words)])


def complete(sample: Sample, given: Config, keys: Iterable[str] = FROM_THE_BAG) -> Guess:
    """Takes those of `keys` from the bag that a sensor's table leaves out."""
    if "sensors" not in given.model_fields_set:
        found = guess(sample)
        frames = found.config.ros.model_copy(update=given.ros.model_dump(exclude_none=True))
        return found._replace(
            config=given.model_copy(update={"sensors": found.config.sensors, "ros": frames}), text=""
        )
    streams, words = _match(sample, given)
    pose = given.sensors.get(given.pose_source or "")
    pose_topic = absolute(pose.topic) if pose and pose.topic else ""
    every = list({id(stream): stream for stream in streams.values()}.values())
    rig = Rig(sample, every, False, pose_topic, frame_name(given.ros.platform_frame or ""))
    if pose and not rig.motion and not any(x.topic == pose_topic for x in sample.of(*_POSE_KINDS)):
        lack = f"no poses on {pose_topic}" if pose_topic else "no usable poses"
        raise InputError(
            f"the sensor {given.pose_source} needs poses, and it has {lack}; {_contents(sample)}"
        )
    found_tables = {name: rig.detector(stream) for name, stream in streams.items()}
    if given.pose_source and rig.motion:
        found_tables[given.pose_source] = _pose_settings(rig.motion), []
        words += _doubts(rig.motion)
    filled = dict(given.sensors)
    for name, (settings, doubts) in found_tables.items():
        sensor = given.sensors[name]
        open_keys = {*keys, "heading_topic"} - sensor.model_fields_set
        added = {key: settings[key] for key in open_keys & settings.keys()}
        filled[name] = type(sensor).model_validate(sensor.model_dump(exclude_unset=True) | added)
        words += [x for x in doubts if ("time_offset" if "time_offset" in x else "mount") in added]
    frames = given.ros.model_copy(update=_frames(rig, bool(pose)) | given.ros.model_dump(exclude_none=True))
    return Guess(given.model_copy(update={"sensors": filled, "ros": frames}), "", [*dict.fromkeys(words)])


def _detectors(sample: Sample) -> list[Stream]:
    if streams := sample.of(*detections.READERS):
        return streams
    for topic, count in sample.counts.items():
        if is_sensor(topic) and topic.name in sample.faults:
            raise InputError(f"no message of {topic.name} can be read: {sample.faults[topic.name]}")
        if re.search("packet|velodynescan|pandarscan", topic.type, re.IGNORECASE) and count:
            cure = "play it through the sensor's driver and record the PointCloud2"
            raise InputError(f"{topic.name} holds undecoded packets, so {cure}; {_contents(sample)}")
    if not sample.counts.total():
        raise InputError("the bag holds no message")
    lack = "no PointCloud2, LaserScan, radar_msgs/RadarScan or Detection3DArray to track"
    raise InputError(f"the bag has {lack}; {_contents(sample)}")


def _contents(sample: Sample) -> str:
    counts: Counter[tuple[str, str]] = Counter()
    for topic, count in sample.counts.items():
        counts[topic.name, topic.type.replace("/msg/", "/")] += count
    listed = [f"{name} ({count} {kind})" for (name, kind), count in sorted(counts.items())]
    more = f" and {len(listed) - MAX_LISTED} more" if len(listed) > MAX_LISTED else ""
    return f"its topics are {', '.join(listed[:MAX_LISTED])}{more}"


def _match(sample: Sample, given: Config) -> tuple[dict[str, Stream], list[str]]:
    """Each detector's stream: by its topic, or else by its name, or else as the only one of its kind."""
    streams, matched = _detectors(sample), {}
    for name, sensor in given.detectors.items():
        on_topic = [x for x in streams if sensor.topic and x.topic == absolute(sensor.topic)]
        if on_topic:
            matched[name] = max(on_topic, key=lambda x: x.frame == frame_name(sensor.frame or ""))
    unnamed = {name: sensor for name, sensor in given.detectors.items() if not sensor.topic}
    chosen = Rig(sample, streams, choose=True).streams if unnamed else []
    for name in sorted(unnamed, key=len, reverse=True):  # rear_left before left
        free = [x for x in streams if _suits(unnamed[name], x) and all(x is not y for y in matched.values())]
        word = re.compile(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", re.IGNORECASE)
        named = [x for x in free if word.search(f"{x.topic} {x.frame}")]
        alone = (
            sum(type(other) is type(unnamed[name]) for key, other in unnamed.items() if key not in matched)
            == 1
        )
        options = named or (free if alone else [])
        if len(options) > 1:
            options = [x for x in options if any(x is y for y in chosen)]
        if len(options) == 1:
            matched[name] = options[0]
    words = [
        f"the sensor {name} gets nothing: "
        + (f"no scans on {sensor.topic}" if sensor.topic else "set its topic")
        for name, sensor in given.detectors.items()
        if name not in matched
    ]
    if not matched:
        raise InputError(f"{words[0]}; {_contents(sample)}")
    return matched, words


def _suits(sensor: Detector, stream: Stream) -> bool:
    if "reports" in sensor.model_fields_set and (sensor.reports == "objects") != sensors.has_objects(stream):
        return False
    return isinstance(sensor, Radar if sensors.is_radar(stream) else Lidar)


def _remarks(settings: Settings, stream: Stream) -> Iterator[str]:
    if settings.get("frame", stream.frame) != stream.frame:
        yield f"its data come in {stream.frame}, and are moved to {settings['frame']}"
    if settings.get("fov") and stream.kind not in detections.SCANS:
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


def _doubts(motion: Motion) -> list[str]:
    if motion.heading and (degrees := math.degrees(heading_error(motion))) > MAX_HEADING_ERROR:
        return [f"the heading of {motion.heading.topic} is {degrees:.0f} degrees off the course over ground"]
    return []


def _pose_settings(motion: Motion) -> Settings:
    heading = {"heading_topic": motion.heading.topic} if motion.heading else {}
    return {"kind": "pose", "topic": motion.stream.topic, **heading}


def _frames(rig: Rig, with_poses: bool = True) -> dict[str, str]:
    world = rig.motion.world if rig.motion and with_poses else ""
    return {key: name for key, name in (("world_frame", world), ("platform_frame", rig.platform)) if name}


def _comment(*sentences: str) -> list[str]:
    plain = (re.sub(r"[^ -~]", "?", x[0].upper() + x[1:]).removesuffix(".") + "." for x in sentences)
    return [
        f"# {line}" for sentence in plain for line in textwrap.wrap(sentence, 108, break_on_hyphens=False)
    ]


def _table(name: str, settings: Settings) -> list[str]:
    return [
        f"[{name}]",
        *(_setting(key, value) for key, value in settings.items() if value != {} or key == "mount"),
    ]


def _setting(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return f"{key} = {{ {', '.join(_setting(*item) for item in value.items())} }}".replace("{  }", "{}")
    return tomli_w.dumps({key: value}).strip()
