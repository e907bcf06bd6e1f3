"""Fills in what a user's configuration leaves to the bag."""

import re
from collections.abc import Iterable

from fusiond.config import Config
from fusiond.config.sensors import Detector, Lidar, Radar
from fusiond.files.bags import poses
from fusiond.files.bags.frames import frame_name
from fusiond.files.bags.storage import absolute
from fusiond.files.bags.survey import sensors, topics
from fusiond.files.bags.survey.guessing import guess
from fusiond.files.bags.survey.rig import Rig
from fusiond.files.bags.survey.sample import Sample, Stream
from fusiond.files.errors import InputError

WHERE_TO_READ = ("topic", "heading_topic", "frame")
FROM_THE_BAG = (*WHERE_TO_READ, "reports", "mount", "time_offset")


def complete(sample: Sample, given: Config, keys: Iterable[str]) -> tuple[Config, list[str]]:
    """Takes from the bag those of `keys` that a sensor's table leaves out. Also returns the warnings."""
    frames = given.ros.model_dump(exclude_none=True)
    if "sensors" not in given.model_fields_set:
        found, _, summary, warnings = guess(sample)
        update = {"sensors": found.sensors, "ros": found.ros.model_copy(update=frames)}
        return given.model_copy(update=update), [summary, *warnings]
    streams = topics.detector_streams(sample)
    matched = _match(sample, streams, given.detectors)
    warnings = [_unmatched(name, sensor) for name, sensor in given.detectors.items() if name not in matched]
    if not matched:
        raise InputError(f"{warnings[0]}; {topics.contents(sample)}")
    pose = given.sensors.get(given.pose_source or "")
    pose_topic = absolute(pose.topic) if pose and pose.topic else ""
    used = [stream for stream in streams if stream in matched.values()]
    rig = Rig(sample, used, pose_topic, frame_name(given.ros.platform_frame or ""))
    tables = {name: rig.detector(stream) for name, stream in matched.items()}
    if given.pose_source and (table := rig.pose_source()):
        tables[given.pose_source] = table
    elif pose and all(x.topic != pose_topic for x in sample.of(*poses.POSES, *poses.TRANSFORMS, poses.FIX)):
        lack = f"none on {pose_topic}" if pose_topic else "no usable ones"
        raise InputError(
            f"the sensor {given.pose_source} needs poses, and it has {lack}; {topics.contents(sample)}"
        )
    filled = dict(given.sensors)
    for name, (settings, doubts) in tables.items():
        sensor = filled[name]
        added = {key: settings[key] for key in keys if key in settings.keys() - sensor.model_fields_set}
        filled[name] = type(sensor).model_validate(sensor.model_dump(exclude_unset=True) | added)
        warnings += [doubt for key, doubt in doubts.items() if key in added]
    ros = given.ros.model_copy(update=rig.frames(with_poses=bool(pose)) | frames)
    return given.model_copy(update={"sensors": filled, "ros": ros}), warnings


def _match(sample: Sample, streams: list[Stream], detectors: dict[str, Detector]) -> dict[str, Stream]:
    """Each detector's stream: by its topic, or else by its name, or else as the only one of its kind."""
    matched = {}
    for name, sensor in detectors.items():
        if on_topic := [x for x in streams if sensor.topic and x.topic == absolute(sensor.topic)]:
            matched[name] = max(on_topic, key=lambda x: x.frame == frame_name(sensor.frame or ""))
    # The longest first, so that "left" does not take the topic of "rear_left".
    unnamed = sorted((name for name in detectors if not detectors[name].topic), key=len, reverse=True)
    chosen = topics.choose(sample)[0] if unnamed else []
    for by_name in (True, False):
        for name in [name for name in unnamed if name not in matched]:
            options = [x for x in streams if _suits(detectors[name], x) and x not in matched.values()]
            if by_name:
                word = re.compile(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", re.IGNORECASE)
                options = [x for x in options if word.search(f"{x.topic} {x.frame}")]
            elif sum(type(detectors[x]) is type(detectors[name]) for x in unnamed if x not in matched) > 1:
                continue
            options = [x for x in options if x in chosen] or options
            if len(options) == 1:
                matched[name] = options[0]
    return matched


def _suits(sensor: Detector, stream: Stream) -> bool:
    if "reports" in sensor.model_fields_set and (sensor.reports == "objects") != sensors.has_objects(stream):
        return False
    return isinstance(sensor, Radar if sensors.is_radar(stream) else Lidar)


def _unmatched(name: str, sensor: Detector) -> str:
    why = f"no scans on {sensor.topic}" if sensor.topic else "set its topic"
    return f"the sensor {name} gets nothing: {why}"
