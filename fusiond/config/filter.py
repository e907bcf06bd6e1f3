"""The `[filter]` table."""

from typing import Literal

from pydantic import model_validator

from fusiond.config.section import Positive, Section


class FilterConfig(Section):
    kind: Literal["ekf"] = "ekf"
    accel_density: Positive | None = None  # m^2/s^3; 1 unless `accel_std` is given
    accel_std: Positive | None = None  # m/s^2

    @model_validator(mode="after")
    def _one_process_noise(self) -> "FilterConfig":
        if self.accel_std is not None and self.accel_density is not None:
            raise ValueError("give accel_density or accel_std, not both")
        if self.accel_std is None and self.accel_density is None:
            self.__dict__["accel_density"] = 1.0
        return self
