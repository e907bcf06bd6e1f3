"""How a configuration names a user's function."""

import re
from pathlib import Path
from typing import Any

from pydantic import AfterValidator, ValidationInfo

_REFERENCE = re.compile(r"(?P<source>.+\.py|\w+(\.\w+)*):(?P<function>\w+)")


def is_plugin(value: str) -> bool:
    return ":" in value


def plugin_or(*built_in: str) -> AfterValidator:
    """Accepts these names, "file.py:function" and "package.module:function"."""

    def check(value: str, info: ValidationInfo) -> str:
        if value in built_in:
            return value
        match = _REFERENCE.fullmatch(value)
        if not match:
            choices = ", ".join(f'"{name}"' for name in (*built_in, "file.py:function"))
            raise ValueError(f'should be {choices} or "package.module:function"')
        if not match["source"].endswith(".py"):
            return value
        folder = Path((info.context or {}).get("folder", "."))
        return f"{folder.joinpath(match['source']).absolute()}:{match['function']}"

    return AfterValidator(check)


def named_in(config: Any) -> list[str]:
    """The keys through which a Config names code to import."""
    values = {
        "filter.motion": config.filter.motion,
        "filter.particle.resampler": config.filter.particle.resampler,
    }
    values |= {
        f"sensors.{name}.model": getattr(sensor, "model", "") for name, sensor in config.sensors.items()
    }
    return [key for key, value in values.items() if is_plugin(value)]
