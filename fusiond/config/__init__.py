"""The configuration: one TOML file in which every key has a default."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import tomli
from pydantic import Field, PrivateAttr, ValidationError, field_validator, model_validator

from fusiond.config.classes import MAX_CLASSES, ClassName, ObjectClass, with_built_in
from fusiond.config.filter import FilterConfig
from fusiond.config.migration import migrate
from fusiond.config.ros import RosConfig
from fusiond.config.sensors import Detector, Lidar, PoseSource, Radar, Sensor
from fusiond.config.service import ServiceConfig
from fusiond.config.tracker import TrackerConfig
from fusiond.messages import MAX_SENSORS

MAX_FILE_BYTES = 4 << 20

SensorName = Annotated[str, Field(min_length=1, max_length=128)]


class ConfigError(ValueError):
    """A configuration cannot be used. The text names the key or line."""


class Config(ServiceConfig):
    filter: FilterConfig = FilterConfig()
    tracker: TrackerConfig = TrackerConfig()
    ros: RosConfig = RosConfig()
    sensors: dict[SensorName, Sensor] = Field(default_factory=dict, validate_default=True)
    classes: dict[ClassName, ObjectClass] = Field(
        default_factory=dict, validate_default=True, max_length=MAX_CLASSES
    )
    _migration_notes: list[str] = PrivateAttr(default_factory=list)

    @field_validator("classes", mode="before")
    @classmethod
    def _with_built_in(cls, classes: Any) -> Any:
        return with_built_in(classes) if isinstance(classes, Mapping) else classes

    @model_validator(mode="after")
    def _default_class_exists(self) -> "Config":
        if self.tracker.default_class not in self.classes:
            raise ValueError(f"tracker.default_class: should be one of {', '.join(self.classes)}")
        return self

    @field_validator("sensors")
    @classmethod
    def _usable_together(cls, sensors: dict[str, Sensor]) -> dict[str, Sensor]:
        if not sensors:
            return {"lidar": Lidar(), "radar": Radar()}
        detectors = [sensor for sensor in sensors.values() if isinstance(sensor, Detector)]
        if len(detectors) > MAX_SENSORS:
            raise ValueError(f"{len(detectors)} sensors are more than the limit of {MAX_SENSORS}")
        if len(sensors) - len(detectors) > 1:
            raise ValueError('only one sensor may be of kind "pose"')
        if not any(detector.starts_tracks for detector in detectors):
            raise ValueError("no sensor can start a track; name a lidar or radar with starts_tracks = true")
        return sensors

    @property
    def detectors(self) -> dict[str, Detector]:
        """The sensors that report objects."""
        return {name: sensor for name, sensor in self.sensors.items() if isinstance(sensor, Detector)}

    @property
    def pose_source(self) -> str | None:
        """The name of the sensor that reports the platform's pose."""
        return next((name for name, sensor in self.sensors.items() if isinstance(sensor, PoseSource)), None)

    @property
    def migration_notes(self) -> list[str]:
        """What became of each setting of an earlier release."""
        return self._migration_notes

    def to_toml(self) -> str:
        """The configuration with its defaults filled in."""
        import tomli_w

        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))


ConfigSource = Config | Mapping[str, Any] | str | PathLike[str] | None


def load_config(source: ConfigSource = None) -> Config:
    """A configuration from a TOML file's path, from its tables as a mapping, or the defaults."""
    if isinstance(source, Config):
        return source
    if source is None or isinstance(source, Mapping):
        return _validate(source or {})
    try:
        with Path(source).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ConfigError(f"larger than the limit of {MAX_FILE_BYTES} bytes")
        if not content.strip():
            raise ConfigError(
                "the file is empty; if a command was redirected into the file that it reads, the shell has "
                "emptied it; leave out --config for the defaults"
            )
        return parse_config(content.decode("utf-8-sig"), Path(source).parent)
    except OSError as error:
        raise ConfigError(f"{source}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{source}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None


def parse_config(text: str, folder: Path = Path()) -> Config:
    """A configuration from TOML text, in which plugins' paths are relative to `folder`."""
    try:
        return _validate(tomli.loads(text), folder)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}") from None


def _validate(tables: Mapping[str, Any], folder: Path = Path()) -> Config:
    tables, notes = migrate(tables)
    try:
        config = Config.model_validate(tables, context={"folder": folder})
    except ValidationError as error:
        raise ConfigError("; ".join(_describe(problem) for problem in error.errors()[:10])) from None
    config.migration_notes.extend(notes)
    return config


def _describe(problem: Mapping[str, Any]) -> str:
    path = [str(part) for part in problem["loc"]]
    reason = problem["msg"].removeprefix("Value error, ")
    if path[:1] == ["sensors"]:
        del path[2:3]  # pydantic puts the sensor's kind here, which is no key of the file
    if problem["type"] == "extra_forbidden":
        reason = "unknown key"
    elif problem["type"].startswith("union_tag"):
        path.append("kind")
        kinds = problem["ctx"].get("expected_tags")
        reason = f"should be one of {kinds}" if kinds else "missing"
    key = ".".join(part if part.isprintable() else repr(part) for part in path)
    return f"{key}: {reason}" if key else reason
