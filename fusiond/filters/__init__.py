"""State estimators. `interface` says what the tracker asks of one."""

from fusiond.config.filter import FilterConfig
from fusiond.filters.interface import Estimator
from fusiond.filters.kalman import Kalman
from fusiond.models.motion import AccelerationNoise


def acceleration_noise(config: FilterConfig) -> AccelerationNoise:
    return AccelerationNoise(config.accel_density or 0.0, (config.accel_std or 0.0) ** 2)


def build_estimator(config: FilterConfig) -> Estimator:
    """The estimator that a `[filter]` table describes. Only that one is imported."""
    noise = acceleration_noise(config)
    if (config.kind, config.motion) == ("ekf", "constant_velocity"):
        return Estimator(Kalman(noise), noise)
    if config.kind == "imm":
        from fusiond.filters.imm import build
    elif config.kind == "particle":
        from fusiond.filters.particle.filter import build
    else:
        from fusiond.filters.gaussian import build
    return build(config, noise)
