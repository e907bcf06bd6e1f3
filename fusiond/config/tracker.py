"""The `[tracker]` table."""

from typing import Annotated

from pydantic import Field

from fusiond.config.classes import UNKNOWN, ClassName
from fusiond.config.section import NonNegative, Positive, Probability, Section
from fusiond.messages import MAX_TRACKS


class TrackerConfig(Section):
    single_object: bool = False
    max_lateness: Annotated[NonNegative, Field(le=60)] = 0.5  # s
    max_pose_age: Positive = 1.5  # s
    max_coast: Positive = 3.0  # s
    mean_lifetime: Positive = 30.0  # s
    confirm_existence: Probability = 0.7
    publish_existence: Probability = 0.5
    default_class: ClassName = UNKNOWN  # for detections that name none
    least_pose_jump: Positive = 0.3  # m
    platform_acceleration: Positive = 10.0  # m/s^2; a change of pose that needs more is a jump
    max_tracks: Annotated[int, Field(ge=1, le=MAX_TRACKS, strict=True)] = MAX_TRACKS
