"""The mistakes in a set-up that can be recognised, and their cures."""

import math
from typing import NamedTuple

from fusiond.config.sensors import Detector, Radar

YAW, POSITION, CLOCK, MIRRORED = "yaw", "position", "clock", "mirrored"
BEARING_UNIT, RANGE_UNIT, DOPPLER_UNIT = "bearing unit", "range unit", "doppler unit"
DOPPLER_SIGN, DOPPLER_COMPENSATION, DOPPLER_FOLD = "doppler sign", "doppler compensation", "doppler fold"
LATITUDE, YAW_UNIT = "latitude", "yaw unit"

RANGE_UNITS = {0.001: "millimetres", 0.01: "centimetres", 0.3048: "feet"}  # by their length in metres
KILOMETRE_AN_HOUR = 1 / 3.6  # m/s


class Blunder(NamedTuple):
    cause: str
    advice: str
    size: float | None = None  # rad, m, s or m/s; for a unit, its size in the right one
    cure: Detector | None = None  # the sensor's settings put right, where settings can do that
    against: str | None = None  # the sensor that it disagrees with, unless its own data shows the mistake


def variants(sensor: Detector) -> list[tuple[str, Detector]]:
    """The sensor under each other convention of bearings."""
    found = [(MIRRORED, sensor.model_copy(update={"mirrored": not sensor.mirrored}))]
    if isinstance(sensor, Radar):
        unit = "deg" if sensor.phi_unit == "rad" else "rad"
        found.append((BEARING_UNIT, sensor.model_copy(update={"phi_unit": unit})))
    return found


def cured(cause: str, sensor: Detector, cure: Detector) -> Blunder:
    """The blunder for which `cure` has the right settings."""
    old, new, size = sensor.mount, cure.mount, None
    turn, shift = math.remainder(new.yaw - old.yaw, math.tau), math.hypot(new.x - old.x, new.y - old.y)
    mount = f"mount.yaw = {new.yaw:.3f}" if turn else ""
    if shift:
        mount = ", ".join(filter(None, [f"mount.x = {new.x:.1f}, mount.y = {new.y:.1f}", mount]))
    if cause == YAW:
        side = "left" if turn > 0 else "right"
        size, what = turn, f"it points about {abs(math.degrees(turn)):.1f}° further {side} than configured"
        setting = mount
    elif cause == POSITION:
        size, what, setting = shift, f"it sits about {shift:.1f} m from where it is configured", mount
    elif cause == CLOCK:
        size = sensor.time_offset - cure.time_offset
        what = f"its times are about {abs(size):.2f} s {'ahead' if size > 0 else 'behind'}"
        setting = f"time_offset = {cure.time_offset:.2f}"
    else:
        key, matters = _CONVENTIONS[cause]
        value = getattr(cure, key)
        size = value if cause == DOPPLER_FOLD else None
        what = matters[value == "rad" or value is False]
        text = f'"{value}"' if isinstance(value, str) else str(value).lower()
        setting = ", ".join(filter(None, [f"{key} = {text}", mount]))
    return Blunder(cause, f"{what}; set {setting}, or run `fusiond tune` on a recording", size, cure)


# The key, and what is the matter if it has to be set, or to be put back to its default.
_CONVENTIONS = {
    MIRRORED: ("mirrored", ("its left and right are swapped",) * 2),
    BEARING_UNIT: ("phi_unit", ("its bearings are in degrees", "its bearings are in radians")),
    DOPPLER_SIGN: ("rho_dot_reversed", ("its Doppler has the other sign",) * 2),
    DOPPLER_COMPENSATION: (
        "rho_dot_compensated",
        ("the platform's motion is already taken out of its Doppler", "its Doppler is not compensated"),
    ),
    DOPPLER_FOLD: ("rho_dot_limit", ("its Doppler folds",) * 2),
}
