"""That results do not hang on units, and that existence means what it says."""

import numpy as np
import pytest

from fusiond import load_config
from tests.tracking.world import Sensor, clear_mot, follow, line, observe


def traffic(seed, count=25, duration=20, clutter=15, detection_probability=0.85):
    random = np.random.default_rng(seed)
    objects = []
    for start in random.uniform(-5, duration, count):
        place, velocity, end = (
            random.uniform(-35, 35, 2),
            random.normal(0, 2, 2),
            start + random.uniform(3, 12),
        )
        objects.append(line(*place - velocity * start, *velocity, lambda t, a=start, b=end: a < t < b))
    settings = {"clutter": clutter, "detection_probability": detection_probability}
    sensors = Sensor("lidar", **settings), Sensor("radar", period=0.075, phase=0.036, **settings)
    return objects, observe(objects, duration, sensors, seed)


def settings_scaled(metre, second):
    """The defaults, where each metre has become `metre` and each second `second`."""
    speed = metre / second
    units = {
        **dict.fromkeys(("px", "py", "rho", "length", "width", "height", "least_pose_jump"), metre),
        **dict.fromkeys(("max_lateness", "max_pose_age", "max_coast", "mean_lifetime", "dwell_time"), second),
        **dict.fromkeys(("rho_dot", "speed", "velocity_std"), speed),
        "platform_acceleration": speed / second,
        "accel_density": speed**2 / second,
    }

    def scaled(table):
        return {
            key: scaled(value) if isinstance(value, dict) else value * units[key] if key in units else value
            for key, value in table.items()
        }

    tables = load_config().model_dump(include={"tracker", "sensors", "classes"}, exclude_none=True)
    return scaled(tables | {"filter": {"accel_density": 1.0}})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("metre", "second"), [(0.1, 1.0), (1.0, 25.0), (30.0, 25.0)])
def test_a_scene_in_other_units_gives_the_same_errors(seed, metre, second):
    objects, messages = traffic(seed)
    units = {"px": metre, "py": metre, "rho": metre, "rho_dot": metre / second, "t": second}
    scaled = [
        m | {key: np.multiply(m[key], unit) for key, unit in units.items() if key in m} for m in messages
    ]

    def scale(each):
        def state(t):
            original = each(t / second)
            return None if original is None else original * [metre, metre, metre / second, metre / second]

        return state

    plain = clear_mot(follow(messages), objects)
    other = clear_mot(follow(scaled, settings_scaled(metre, second)), [*map(scale, objects)], 2 * metre)
    assert plain["mota"] > 0.85
    assert other["errors"] == pytest.approx(plain["errors"], rel=0.05)


@pytest.mark.parametrize(("clutter", "detection_probability"), [(15, 0.9), (60, 0.7)])
def test_of_tracks_with_existence_near_p_a_share_near_p_is_real(clutter, detection_probability):
    config, published = {"tracker": {"confirm_existence": 0.2, "publish_existence": 0.2}}, []
    for seed in range(4):
        objects, messages = traffic(seed, 60, 20, clutter, detection_probability)
        for frame in follow(messages, config)[30:]:
            real = [complex(*state[:2]) for each in objects if (state := each(frame.t)) is not None]
            places = frame.table["px"] + 1j * frame.table["py"]
            is_real = abs(places[:, None] - real).min(axis=1, initial=np.inf) < 2
            published += zip(frame.table["existence"], is_real, strict=True)
    existence, is_real = np.transpose(published)
    bands = np.digitize(existence, [0.45, 0.7, 0.9, 0.99])
    claimed, found = (np.bincount(bands, column) / np.bincount(bands) for column in (existence, is_real))
    assert np.bincount(bands).min() > 50
    assert found[-1] > 0.97
    assert abs(found - claimed).max() <= 0.15
