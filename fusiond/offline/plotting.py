"""An evaluation as a picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fusiond.offline.errors import InputError
from fusiond.offline.evaluation import Evaluation, Trails
from fusiond.offline.scoring import Floats


def check_format(path: Path) -> None:
    formats = Figure().canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise InputError(f"{path}: a picture's name ends in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder")


def plot(path: Path, fused: Evaluation, alone: Mapping[str, Evaluation]) -> None:
    """The tracks from above, their number over time and, given truth, GOSPA over time."""
    figure = Figure(figsize=(13, 7), layout="constrained")
    scored = bool(fused.scorer.times)
    axes = figure.subplot_mosaic([["map", "count"], ["map", "gospa" if scored else "count"]])
    _draw_map(axes["map"], fused)
    start = min((t for t, _ in fused.census if t), default=0.0)
    for n, (name, run) in enumerate([("fused", fused), *((f"{k} alone", run) for k, run in alone.items())]):
        t, count = np.transpose([row for row in run.census if row[0] >= start] or [(start, 0)])
        style: dict[str, Any] = {
            "label": name.replace("$", r"\$").lstrip("_"),
            "color": f"C{n + 2}" if n else "black",
            "lw": 1,
        }
        axes["count"].step(t - start, count, where="post", **style)
        if scored:
            t, parts = np.array(run.scorer.times) - start, np.reshape(run.scorer.parts, (-1, 3))
            if alone:
                axes["gospa"].plot(t, parts.sum(axis=1), **style)
            else:
                axes["gospa"].stackplot(t, parts.T, labels=("localisation", "missed", "false"))
    for key, label in (("count", "tracks"), ("gospa", "GOSPA (m)"))[: 1 + scored]:
        axes[key].set(xlabel="time (s)", ylabel=label, ylim=(0, None))
        axes[key].legend()
    figure.savefig(path, dpi=120)


def _draw_map(axes: Any, run: Evaluation) -> None:
    if truth := _lines(run.true_trails):
        axes.add_collection(LineCollection(truth, colors="0.8", linewidths=4))
    axes.add_collection(LineCollection(_lines(run.track_trails), colors=[f"C{n}" for n in range(10)], lw=1))
    axes.autoscale()
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel="x (m)", ylabel="y (m)", title="tracks, over the truth in grey" if truth else "tracks")


def _lines(trails: Trails) -> list[Floats]:
    if not trails.frames:
        return []
    points = np.concatenate(trails.frames)
    points = points[np.argsort(points[:, 0], kind="stable")]
    return np.split(points[:, 1:], np.flatnonzero(np.diff(points[:, 0])) + 1)
