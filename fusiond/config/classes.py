"""The `[classes.NAME]` tables: what is known of a kind of object before it is measured."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from fusiond.config.section import NonNegative, Positive, Section

MAX_CLASSES = 64
UNKNOWN = "unknown"

ClassName = Annotated[str, Field(min_length=1, max_length=64)]


class ObjectClass(Section):
    """The defaults are those of `unknown`, which spans people to lorries."""

    length: Positive = 2.0  # m
    width: Positive = 1.0
    height: Positive = 1.5
    size_spread: Annotated[float, Field(ge=0.01, le=2, strict=True)] = 0.8  # deviation of log(size)
    speed: Positive = 8.0  # m/s: the deviation, on each axis, of the velocity of one that moves
    agility: Positive = 1.0  # its random acceleration, as a multiple of the variance that `[filter]` gives
    prevalence: Positive = 1.0  # how common it is beside the others, where size and speed decide the class
    persistence: Positive = 1.0  # multiplies the tracker's `max_coast` and `mean_lifetime`
    pieces: NonNegative = 0.0  # m along its course, within which a lidar may report one object twice


# Sizes and prevalences are near those of the KITTI and nuScenes labels.
# The order is that of the `class` column.
_BUILT_IN = {
    UNKNOWN: (),
    "car": (4.3, 1.8, 1.55, 0.12, 10.0, 1.5, 5.0),
    "van": (5.3, 2.0, 2.2, 0.12, 10.0, 1.5, 0.7),
    "truck": (9.0, 2.5, 3.2, 0.3, 10.0, 1.0, 1.0),
    "trailer": (11.0, 2.6, 3.7, 0.3, 10.0, 1.0, 0.1),
    "bus": (11.5, 2.7, 3.3, 0.15, 8.0, 1.0, 0.2),
    "motorcycle": (2.1, 0.8, 1.5, 0.15, 10.0, 2.0, 0.2),
    "cyclist": (1.75, 0.6, 1.7, 0.15, 3.5, 0.7, 0.5),
    "pedestrian": (0.7, 0.6, 1.72, 0.2, 1.1, 0.3, 2.5),
    "boat": (12.0, 4.0, 3.0, 0.7, 2.5, 0.08, 0.001, 14.0, 35.0),
}


def with_built_in(given: Mapping[Any, Any]) -> dict[Any, Any]:
    """The built-in classes, changed and added to by the tables `given`."""
    classes = {
        name: dict(zip(ObjectClass.model_fields, row, strict=False)) for name, row in _BUILT_IN.items()
    }
    for name, table in given.items():
        classes[name] = classes.get(name, {}) | dict(table) if isinstance(table, Mapping) else table
    return classes
