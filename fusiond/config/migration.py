"""Opens configurations of format 1, whose tracker had one size and speed for all objects."""

from collections.abc import Mapping
from typing import Any

from fusiond.config.classes import UNKNOWN

# Format 1's `extent` reached from a track's centre to its furthest return: 1.5 of the usual length or width.
_EXTENT_PER_SIZE = 1.5
_SIZES = {"along": "length", "across": "width"}


def migrate(tables: Mapping[str, Any]) -> tuple[Mapping[str, Any], list[str]]:
    """The tables in today's form, and a sentence on each setting that was moved or dropped."""
    tracker, sensors, classes = (_table(tables, key) for key in ("tracker", "sensors", "classes"))
    moved, notes = {}, []
    if "initial_speed_std" in tracker:
        moved["speed"] = tracker.pop("initial_speed_std")
        notes.append("tracker.initial_speed_std is now classes.unknown.speed, and was moved there")
    if "extent" in tracker:
        for side, reach in _table(tracker, "extent").items():
            if side in _SIZES and isinstance(reach, int | float) and reach > 0:
                moved[_SIZES[side]] = reach / _EXTENT_PER_SIZE
        del tracker["extent"]
        notes.append("tracker.extent was dropped; it now only sets the length and width of classes.unknown")
    for name in sensors:
        if "trusted_range" in (sensor := _table(sensors, name)):
            del sensor["trusted_range"]
            sensors[name] = sensor
            notes.append(f"sensors.{name}.trusted_range was dropped, as it hid objects that stand still")
    if not notes:
        return tables, notes
    classes[UNKNOWN] = moved | _table(classes, UNKNOWN)
    return {**tables, "tracker": tracker, "sensors": sensors, "classes": classes}, notes


def _table(tables: Mapping[str, Any], key: str) -> dict[str, Any]:
    table = tables.get(key)
    return dict(table) if isinstance(table, Mapping) else {}
