"""`fusiond tune`: prints a configuration fitted to a recording."""

import argparse
import math
import sys
from typing import TYPE_CHECKING, Any

from fusiond.cli import files, printable
from fusiond.cli.screen import table
from fusiond.files.errors import InputError

if TYPE_CHECKING:
    from fusiond.analysis.tuning import Tuning
    from fusiond.analysis.tuning.findings import Finding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files.add_input(parser)


def run(arguments: argparse.Namespace) -> int:
    files.spare_the_collector()
    from fusiond.analysis.tuning import tune
    from fusiond.analysis.tuning.sample import read_sample
    from fusiond.config import load_config

    sample = read_sample(arguments.input, arguments.config and load_config(arguments.config), files.warn)
    with files.progress_bar("tuning") as progress:
        try:
            tuning = tune(sample, progress)
        except InputError as error:
            raise InputError(f"{arguments.input}: {error}") from None
    print(tuning.config.to_toml(), end="", flush=True)
    print("\n".join(_report(tuning)), file=sys.stderr)
    return 0


def _report(tuning: "Tuning") -> list[str]:
    changed = [
        [
            ".".join(found.key),
            _shown(found.old),
            _shown(found.new),
            _shown(found.error, ".2g", ""),
            _note(found),
        ]
        for found in tuning.findings
        if found.new is not None
    ]
    kept = [
        [".".join(found.key), _shown(found.old), found.note] for found in tuning.findings if found.new is None
    ]
    lines = [
        f"Fitted to {tuning.detections} detections of tracked objects."
        f" Mounts and clocks are relative to {printable(tuning.reference)}, whose own stay."
    ]
    if changed:
        lines += ["", *table(["changed", "was", "now", "standard error", ""], changed, left=["changed", ""])]
    if kept:
        lines += ["", *table(["not determined", "stays", ""], kept, left=["not determined", ""])]
    return lines


def _note(finding: "Finding") -> str:
    if finding.key[-1] in ("yaw", "phi") and not finding.note:
        return f"{math.degrees(finding.new):.2f} degrees"
    return finding.note


def _shown(value: Any, style: str = ".12g", nothing: str = "-") -> str:
    return (
        nothing if value is None else format(value, style) if isinstance(value, float) else str(value).lower()
    )
