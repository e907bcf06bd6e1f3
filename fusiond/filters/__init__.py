"""State estimators. `interface` says what the tracker asks of one."""

from fusiond.config.filter import FilterConfig
from fusiond.filters.interface import Estimator
from fusiond.filters.kalman import Kalman
from fusiond.models.motion import AccelerationNoise


def acceleration_noise(config: FilterConfig) -> AccelerationNoise:
    return AccelerationNoise(config.accel_density or 0.0, (config.accel_std or 0.0) ** 2)


def build_estimator(config: FilterConfig) -> Estimator:
    """The estimator that a `[filter]` table describes."""
    noise = acceleration_noise(config)
    return Estimator(Kalman(noise), noise)
