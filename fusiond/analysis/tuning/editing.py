"""Writes findings into the text of a configuration, and leaves all else in it as it is."""

from collections.abc import Iterable
from typing import Any

import tomli_w
import tomlkit

from fusiond.analysis.tuning.findings import Finding
from fusiond.config import Config, load_config


def without_defaults(config: Config) -> str:
    """The text to start from where the user has none."""
    tables = _changes(*(it.model_dump(mode="json", exclude_none=True) for it in (config, load_config())))
    tables["sensors"] = {
        name: {"kind": sensor.kind} | sensor.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
        for name, sensor in config.sensors.items()
    }
    return tomli_w.dumps(tables)


def edited(text: str, config: Config, findings: Iterable[Finding]) -> str:
    """`text` is that of `config`."""
    document = tomlkit.parse(text)
    for finding in findings:
        if not finding.is_change:
            continue
        *path, last = finding.key
        if path[0] == "sensors" and not document.get("sensors"):  # naming one sensor ends the default pair
            document["sensors"] = {name: {"kind": sensor.kind} for name, sensor in config.sensors.items()}
        table: Any = document
        for depth, name in enumerate(path):
            if name not in table:
                table[name] = tomlkit.inline_table() if depth else tomlkit.table()
            table = table[name]
        table[last] = finding.new
    return tomlkit.dumps(document)


def _changes(table: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _changes(value, defaults[key]) if isinstance(value, dict) and key in defaults else value
        for key, value in table.items()
        if value != defaults.get(key)
    }
