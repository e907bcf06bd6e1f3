"""`fusiond eval`: tracks a file and scores the result."""

import argparse
from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from fusiond.cli import files, options
from fusiond.cli.screen import table
from fusiond.files.errors import InputError

if TYPE_CHECKING:
    from fusiond.analysis.evaluation import Evaluation

Result = Mapping[str, Any]

# Each line's label, format and path in the result.
_SCORES = (
    ("RMSE px (m)", ".4f", "rmse", 0),
    ("RMSE py (m)", ".4f", "rmse", 1),
    ("RMSE vx (m/s)", ".4f", "rmse", 2),
    ("RMSE vy (m/s)", ".4f", "rmse", 3),
    ("NEES", ".2f", "nees"),
    ("  if consistent", ".2f", "nees_expected"),
    ("GOSPA (m)", ".3f", "gospa"),
    ("  localisation", ".3f", "gospa_localisation"),
    ("  missed", ".3f", "gospa_missed"),
    ("  false", ".3f", "gospa_false"),
    ("GOSPA, RMS (m)", ".3f", "gospa_rms"),
    ("MOTA", ".4f", "mota"),
    ("  true positions", "d", "objects"),
    ("  missed", "d", "missed"),
    ("  false", "d", "false"),
    ("  ID switches", "d", "switches"),
    ("recall", ".4f", "recall"),
    ("RMSE of size (m)", ".3f", "size_rmse"),
    ("RMSE of yaw (rad)", ".3f", "yaw_rmse"),
    ("still tracks, mean", ".2f", "still"),
)
_STATISTICS = (
    ("tracks", "d", "tracks", "count"),
    ("  at once, mean", ".1f", "tracks", "mean_at_once"),
    ("  at once, most", "d", "tracks", "most_at_once"),
    ("  median lifetime (s)", ".1f", "tracks", "median_lifetime"),
    ("  shorter than 1 s", "d", "tracks", "short_lived"),
)
_SENSOR_COLUMNS = {"messages": "d", "fused": "d", "detections": "d", "associated": ".0%", "nis": ".2f"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files.add_input(parser)
    parser.add_argument("--truth", metavar="FILE", help="true positions; a Udacity file brings its own")
    parser.add_argument(
        "--cutoff",
        type=options.positive,
        metavar="M",
        help="metres beyond which a track does not match an object (default: 2, or scoring.json's)",
    )
    parser.add_argument("--compare", action="store_true", help="also score each sensor alone")
    files.add_smooth(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the result as .png, .svg or .pdf")


def run(arguments: argparse.Namespace) -> int:
    files.spare_the_collector()
    if arguments.cutoff and not 1e-6 <= arguments.cutoff <= 1e6:
        raise InputError("--cutoff is between 1e-6 and 1e6 metres")
    if arguments.plot:
        from fusiond.analysis import plotting

        plotting.check_format(arguments.plot)
    if arguments.compare and any(map(_is_pipe, (arguments.input, arguments.truth))):
        raise InputError("--compare reads its files once for each sensor, so they cannot be pipes")
    fused = _evaluate(arguments)
    result = fused.result()
    heard = [name for name, sensor in result["sensors"].items() if sensor["fused"]]
    alone = {name: _evaluate(arguments, name) for name in heard if arguments.compare}
    if alone:
        result["alone"] = {name: evaluation.result() for name, evaluation in alone.items()}
    print(orjson.dumps(result).decode() if arguments.json else "\n".join(_lines(result)))
    if arguments.plot:
        plotting.plot(arguments.plot, fused, alone)
    return 0


def _is_pipe(name: str | None) -> bool:
    return name is not None and (name == "-" or Path(name).is_fifo())


def _evaluate(arguments: argparse.Namespace, alone: str | None = None) -> "Evaluation":
    from fusiond.analysis.evaluation import Evaluation

    with files.playing(arguments, alone) as playback:
        return Evaluation(playback, arguments.truth, arguments.cutoff, arguments.smooth)


def _lines(result: Result) -> list[str]:
    runs = {"fused": result} | {f"{name} alone": run for name, run in result.get("alone", {}).items()}
    scored = "gospa" in result
    title = f"cut-off {result['cutoff']:g} m" if scored else "no truth"
    if result.get("moving"):
        title += f", over {result['moving']:g} m/s"
    absent = (
        {key for key in ("size_rmse", "yaw_rmse", "still") if not any(map(itemgetter(key), runs.values()))}
        if scored
        else set()
    )
    rows = [
        [label, *(_cell(run, style, *path) for run in runs.values())]
        for label, style, *path in (*(_SCORES if scored else ()), *_STATISTICS)
        if path[0] not in absent
    ]
    sensors = [
        [name, *(_cell(sensor, style, key) for key, style in _SENSOR_COLUMNS.items())]
        for name, sensor in result["sensors"].items()
    ]
    headings = ["sensor", *list(_SENSOR_COLUMNS)[:-1], "NIS (1 if consistent)"]
    return [*table([title, *runs], rows, left=[title]), "", *table(headings, sensors, left=["sensor"])]


def _cell(value: Any, style: str, *path: Any) -> str:
    for key in path:
        value = value[key]
    return "-" if value is None else format(value, style)
