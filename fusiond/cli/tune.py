"""`fusiond tune`: fits a configuration to a recording, and prints it."""

import argparse
import math
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusiond.cli import files, printable
from fusiond.cli.screen import table
from fusiond.files.errors import InputError

if TYPE_CHECKING:
    from fusiond.analysis.tuning import Tuning
    from fusiond.analysis.tuning.findings import Finding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files.add_input(parser, run="newest")
    parser.add_argument("--truth", metavar="FILE", help="true positions, to judge changes by and to fit more")
    parser.add_argument("--write", action="store_true", help="change the file of --config, and print nothing")


def run(arguments: argparse.Namespace) -> int:
    files.spare_the_collector()
    from fusiond.analysis.tuning import tune
    from fusiond.analysis.tuning.checking import Truth
    from fusiond.analysis.tuning.editing import edited, without_defaults
    from fusiond.analysis.tuning.reading import read_sample
    from fusiond.config import load_config
    from fusiond.files.readers import guessed_config_text
    from fusiond.files.truth import read_rules, read_truth

    if arguments.write and not (arguments.config and arguments.config.is_file()):
        raise InputError("--write changes the file that --config names")
    config = arguments.config and load_config(arguments.config)
    # A pipe cannot be read again, and has no comments worth keeping.
    text = config and arguments.config.is_file() and arguments.config.read_bytes().decode("utf-8-sig")
    sample = read_sample(arguments.input, config, files.warn, arguments.run_choice)
    truth = arguments.truth and Truth(list(read_truth(arguments.truth)), read_rules(arguments.truth))
    with files.progress_bar("tuning") as progress:
        try:
            tuning = tune(sample, truth, progress)
        except InputError as error:
            raise InputError(f"{arguments.input}: {error}") from None
    text = text or (not config and guessed_config_text(arguments.input)) or without_defaults(sample.config)
    text = edited(text, sample.config, tuning.findings)
    if arguments.write:
        _replace(arguments.config, text)
    else:
        print(text, end="", flush=True)
    print("\n".join(_report(tuning)), file=sys.stderr)
    return 0


def _replace(path: Path, text: str) -> None:
    """A full disk must not leave half a configuration."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.tuned")
    try:
        shutil.copy2(path, draft)
        draft.write_bytes(text.encode())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"{path}: {error.strerror}") from None


def _report(tuning: "Tuning") -> list[str]:
    lines = ["Fitted to the first two thirds of the data, and checked on the last third."]
    if tuning.reference:
        lines.append(
            f"{tuning.detections} detections were of tracked objects."
            f" Mounts and clocks are relative to {printable(tuning.reference)}, whose own stay."
        )
    estimated = [found for found in tuning.findings if found.new is not None]
    for kept, headings in ((True, ("changed", "was", "now")), (False, ("not changed", "stays", "estimate"))):
        rows = [
            [".".join(it.key), _shown(it.old), _shown(it.new), _shown(it.error, ".2g", ""), _note(it)]
            for it in estimated
            if it.kept == kept
        ]
        if rows:
            lines += ["", *table([*headings, "standard error", ""], rows, left=[headings[0], ""])]
        elif kept:
            lines += ["", "Nothing was changed."]
    if rows := [[".".join(it.key), _shown(it.old), it.note] for it in tuning.findings if it.new is None]:
        lines += ["", *table(["not determined", "stays", ""], rows, left=["not determined", ""])]
    return lines


def _note(finding: "Finding") -> str:
    if finding.key[-1] in ("roll", "pitch", "yaw", "phi") and not finding.note:
        return f"{math.degrees(finding.new):.2f} degrees"
    return finding.note


def _shown(value: Any, style: str = ".12g", nothing: str = "-") -> str:
    return (
        nothing if value is None else format(value, style) if isinstance(value, float) else str(value).lower()
    )
