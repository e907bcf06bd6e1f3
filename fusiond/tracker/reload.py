"""Which changes of the configuration a running tracker can follow."""

from fusiond.config import Config
from fusiond.messages import MAX_SENSORS


def needs_restart(old: Config, new: Config, names: tuple[str, ...]) -> str | None:
    """The first key whose change the running tracks cannot follow."""
    for key in ("single_object", "max_tracks"):
        if getattr(old.tracker, key) != getattr(new.tracker, key):
            return f"tracker.{key}"
    for key in ("kind", "motion"):
        if getattr(old.filter, key, None) != getattr(new.filter, key, None):
            return f"filter.{key}"
    if old.filter.layout != new.filter.layout:
        return "filter.states, filter.particle.count or filter.particle.max_tracks"
    if bool(old.pose_source) != bool(new.pose_source):
        return f"sensors.{old.pose_source or new.pose_source}"
    for name in old.sensors.keys() & new.sensors.keys():
        if old.sensors[name].kind != new.sensors[name].kind:
            return f"sensors.{name}.kind"
    return "sensors" if len(names) > MAX_SENSORS else None
