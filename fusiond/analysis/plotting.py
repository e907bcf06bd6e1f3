"""An evaluation as a picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fusiond.analysis.evaluation import Evaluation
from fusiond.files.errors import InputError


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
    start = min(filter(None, fused.census[::2]), default=0.0)  # a picture before the first pose has t = 0
    for n, (name, run) in enumerate([("fused", fused), *((f"{k} alone", run) for k, run in alone.items())]):
        t, count = np.reshape(run.census, (-1, 2)).T
        style: dict[str, Any] = {
            "label": name.replace("$", r"\$").lstrip("_"),
            "color": f"C{n + 2}" if n else "black",
            "lw": 1,
        }
        axes["count"].step((t - start).clip(0), count, where="post", **style)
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
    if truth := run.true_trails.lines():
        axes.add_collection(LineCollection(truth, colors="0.8", linewidths=4))
    axes.add_collection(LineCollection(run.track_trails.lines(), colors=[f"C{n}" for n in range(10)], lw=1))
    axes.autoscale()
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel="x (m)", ylabel="y (m)", title="tracks, over the truth in grey" if truth else "tracks")
