"""The `[tracker]` table."""

from typing import Annotated

from pydantic import Field

from fusiond.config.section import NonNegative, Positive, Probability, Section
from fusiond.messages import MAX_TRACKS


class Extent(Section):
    """How far from a track, in metres, a further return still belongs to the same object."""

    along: NonNegative = 3.0  # its direction of travel
    across: NonNegative = 1.5


class TrackerConfig(Section):
    single_object: bool = False
    max_lateness: Annotated[NonNegative, Field(le=60)] = 0.5  # s
    max_pose_age: Positive = 1.5  # s
    max_coast: Positive = 3.0  # s
    mean_lifetime: Positive = 30.0  # s
    confirm_existence: Probability = 0.7
    publish_existence: Probability = 0.5
    initial_speed_std: Positive = 8.0  # m/s
    extent: Extent = Extent()
    max_tracks: Annotated[int, Field(ge=1, le=MAX_TRACKS, strict=True)] = MAX_TRACKS
