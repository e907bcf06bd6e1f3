"""Single settings of a configuration, addressed by the path of their key."""

from functools import reduce
from typing import Any, TypeVar, cast

from fusiond.config import Config

Key = tuple[str, ...]
Table = TypeVar("Table")


def value_of(config: Config, key: Key) -> Any:
    return reduce(_entry, key, config)


def replaced(table: Table, key: Key, value: Any) -> Table:
    """A copy with one setting changed. It is not validated."""
    update = {key[0]: replaced(_entry(table, key[0]), key[1:], value) if key[1:] else value}
    old: Any = table
    new: Any = old | update if isinstance(old, dict) else old.model_copy(update=update)
    return cast(Table, new)


def noise_keys(config: Config, name: str) -> list[Key]:
    return [("sensors", name, "std", column) for column in config.detectors[name].columns]


def placement_keys(name: str) -> list[Key]:
    return [
        *(("sensors", name, "mount", axis) for axis in ("x", "y", "yaw")),
        ("sensors", name, "time_offset"),
    ]


def process_noise_key(config: Config) -> Key:
    return "filter", "accel_std" if config.filter.accel_std else "accel_density"


def _entry(table: Any, name: str) -> Any:
    return table[name] if isinstance(table, dict) else getattr(table, name)
