"""The `[filter]` table."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from fusiond.config.plugins import is_plugin, plugin_or
from fusiond.config.section import Coordinate, NonNegative, Positive, Probability, Section
from fusiond.messages import MAX_TRACKS, TRACK_ROW

MOTIONS = ("constant_velocity", "coordinated_turn", "constant_acceleration")
PROPOSALS = ("bootstrap", "extended", "unscented")
RESAMPLERS = ("systematic", "stratified", "residual", "multinomial")
MAX_FURTHER_STATES = 2
MAX_PARTICLE_BYTES = 1 << 30

FieldName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,31}$")]
ParticleCount = Annotated[int, Field(ge=50, le=1_000_000, strict=True)]
Rate = Annotated[float, Field(ge=1e-6, le=1e3, strict=True)]  # per second


class Drift(Section):
    """A state beyond position and velocity."""

    std: Positive  # of its value when nothing is known of it
    density: NonNegative  # the variance it gains per second


class TurnRate(Drift):
    std: Positive = 0.35  # rad/s
    density: NonNegative = 0.01  # rad^2/s^3


class Acceleration(Drift):
    std: Positive = 1.5  # m/s^2
    density: NonNegative = 0.3  # m^2/s^5


class PluginState(Drift):
    initial: Coordinate = 0.0


class ModeNoise(Section):
    """Each mode's random acceleration, as a multiple of the variance that `[filter]` gives."""

    cruise: Positive = 0.01
    turn: Positive = 0.01
    accelerate: Positive = 0.02


class SwitchingRates(Section):
    cruise_to_turn: Rate = 0.08
    cruise_to_accelerate: Rate = 0.08
    turn_to_cruise: Rate = 0.3
    turn_to_accelerate: Rate = 0.04
    accelerate_to_cruise: Rate = 0.5
    accelerate_to_turn: Rate = 0.05


class ImmConfig(Section):
    noise: ModeNoise = ModeNoise()
    rates: SwitchingRates = SwitchingRates()
    sideways: Probability = 0.1  # a new acceleration's deviation across the track, over that along it


class KldConfig(Section):
    """Enough particles that, with this confidence, the binned cloud is within `error` of the posterior."""

    min_count: ParticleCount = 200
    error: Annotated[float, Field(ge=1e-4, le=1, strict=True)] = 0.05  # Kullback-Leibler divergence
    confidence: Annotated[float, Field(ge=0.5, lt=1, strict=True)] = 0.99
    position_bin: Positive = 0.2  # m
    velocity_bin: Positive = 0.5  # m/s


class ParticleConfig(Section):
    count: ParticleCount = 1000  # per track; with `kld`, the most
    kld: KldConfig | None = None
    proposal: Literal["bootstrap", "extended", "unscented"] = "bootstrap"
    resampler: Annotated[str, plugin_or(*RESAMPLERS)] = "systematic"
    resample: Literal["always", "below_ess"] = "below_ess"
    ess_threshold: Probability = 0.5  # as a share of the particles
    moves: Annotated[int, Field(ge=0, le=20, strict=True)] = 0
    regularise: Annotated[bool, Field(strict=True)] = True
    noise: Literal["gaussian", "student_t"] = "gaussian"
    dof: Annotated[float, Field(ge=1, le=1000, strict=True)] = 4.0
    seed: Annotated[int, Field(ge=0, lt=1 << 63, strict=True)] = 0
    max_tracks: Annotated[int, Field(ge=1, le=MAX_TRACKS, strict=True)] = 2000

    @model_validator(mode="after")
    def _counts_in_order(self) -> "ParticleConfig":
        if self.kld and self.kld.min_count > self.count:
            raise ValueError(f"kld.min_count ({self.kld.min_count}) is above count ({self.count})")
        return self


class FilterConfig(Section):
    kind: Literal["ekf", "ukf", "imm", "particle"] = "ekf"
    motion: Annotated[str, plugin_or(*MOTIONS)] = "constant_velocity"
    accel_density: Positive | None = None  # m^2/s^3; 1 unless `accel_std` is given
    accel_std: Positive | None = None  # m/s^2
    turn_rate: TurnRate = TurnRate()
    acceleration: Acceleration = Acceleration()
    states: Annotated[dict[FieldName, PluginState], Field(max_length=MAX_FURTHER_STATES)] | None = None
    imm: ImmConfig = ImmConfig()
    particle: ParticleConfig = ParticleConfig()

    def further_states(self, motion: str) -> dict[str, Drift]:
        """The states that a motion model has after px, py, vx and vy, by their published names."""
        if motion == "coordinated_turn":
            return {"turn_rate": self.turn_rate}
        if motion == "constant_acceleration":
            return {"ax": self.acceleration, "ay": self.acceleration}
        return dict(self.states or {})

    @property
    def layout(self) -> tuple[object, ...]:
        """What fixes the meaning of a track's stored state, and so cannot change while tracks exist."""
        cloud = (self.particle.count, self.particle.max_tracks) if self.kind == "particle" else ()
        return self.kind, self.motion, *self.further_states(self.motion), *cloud

    @model_validator(mode="after")
    def _one_process_noise(self) -> "FilterConfig":
        if self.accel_std is not None and self.accel_density is not None:
            raise ValueError("give accel_density or accel_std, not both")
        if self.accel_std is None and self.accel_density is None:
            self.__dict__["accel_density"] = 1.0
        return self

    @model_validator(mode="after")
    def _parts_fit(self) -> "FilterConfig":
        if self.kind == "imm" and self.motion != "constant_velocity":
            raise ValueError('kind "imm" has its own three motion models; leave motion out')
        if self.states and not is_plugin(self.motion):
            raise ValueError("states belongs to a motion model of your own, and motion names none")
        for name in self.states or ():
            if name in (*(TRACK_ROW.names or ()), "t", "epoch", "seq", "labels", "lat", "lon"):
                raise ValueError(f"states.{name}: tracks already have a field of that name")
        return self

    @model_validator(mode="after")
    def _particles_fit_in_memory(self) -> "FilterConfig":
        numbers = 4 + len(self.further_states(self.motion)) + 2  # the state, a weight and its logarithm
        size = 8 * numbers * self.particle.count * self.particle.max_tracks
        if self.kind == "particle" and size > MAX_PARTICLE_BYTES:
            raise ValueError(
                f"particle.count times particle.max_tracks would take {size >> 20} MiB, "
                f"above the limit of {MAX_PARTICLE_BYTES >> 20} MiB; lower one of them"
            )
        return self
