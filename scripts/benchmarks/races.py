"""`fusiond.Tracker` beside other trackers, on the same scans."""

import json
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from benchmarks.bench import DATA, Bench
from benchmarks.engine import Messages, messages_of
from benchmarks.peers.passes import time_fusiond
from benchmarks.rivals import baseline, peer
from fusiond import load_config
from fusiond.config import ConfigSource
from fusiond.sim import Scene

Work = Callable[[int], tuple[ConfigSource, Messages]]  # from a seed
CLASSES = ("car", "van", "truck")


def _race(
    bench: Bench,
    name: str,
    rounds: int,
    work: Work,
    theirs: Callable[[ConfigSource, Messages], Any],
    target: float | None,
) -> None:
    measures = {
        "ours": lambda seed: time_fusiond(*work(seed)),
        "maps": lambda seed: time_fusiond(*work(seed), "tracks"),
        "theirs": lambda seed: theirs(*work(seed)),
    }
    results = bench.interleave(rounds, measures)
    bench.ratio(f"{name} / fusiond", results["theirs"][:, 0], results["ours"][:, 0], at_least=target)
    bench.ratio("  with a map for each track, not one array", results["theirs"][:, 0], results["maps"][:, 0])
    bench.ratio("  tracks held at the end", results["theirs"][:, 1], results["ours"][:, 1], "")


def _points(seed: int, **settings: Any) -> tuple[dict[str, Any], Messages]:
    scene = Scene(seed=seed, objects=100, **settings)
    return scene.config(), messages_of(scene)


@lru_cache(maxsize=1)
def _boxes(seed: int, **settings: Any) -> tuple[ConfigSource, Messages]:
    """A lidar's scans as a detector's boxes, in arrays. False ones have any heading and score lower."""
    scene, random, messages = Scene(seed=seed, sensors="lidar", **settings), np.random.default_rng(seed), []
    classes = load_config().classes
    sizes = np.array([[classes[name].length, classes[name].width, classes[name].height] for name in CLASSES])
    for scan, truth in zip(messages_of(scene), scene.truth(), strict=False):
        objects = np.array([[row[key] for key in ("px", "py", "vx", "vy", "id")] for row in truth["tracks"]])
        places = np.array([scan["px"], scan["py"]])
        distance, nearest = KDTree(objects[:, :2]).query(places.T)
        real, (_, _, vx, vy, ids) = distance < 5 * scene.lidar_std, objects[nearest].T
        kinds = np.maximum(ids.astype(int) % 10 - 7, 0)  # eight in ten are cars
        columns = dict(
            zip(
                ("length", "width", "height"),
                sizes[kinds].T * random.lognormal(0, 0.03, (3, len(real))),
                strict=True,
            )
        )
        columns |= {
            "px": places[0],
            "py": places[1],
            "pz": columns["height"] / 2,
            "yaw": random.normal(np.arctan2(vy, vx), np.where(real, 0.05, 2.0)),
            "score": random.normal(np.where(real, 0.8, 0.35), 0.1).clip(0.01, 0.99),
            "class": [CLASSES[kind] for kind in kinds],
        }
        messages.append(scan | columns)
    return scene.config(), messages


def _as_image_boxes(message: dict[str, Any]) -> dict[str, Any]:
    """The upright rectangle around each box, which is what trackers of images take."""
    c, s = abs(np.cos(message["yaw"])), abs(np.sin(message["yaw"]))
    length, width, centre = message["length"], message["width"], np.array([message["px"], message["py"]])
    half = np.array([c * length + s * width, s * length + c * width]) / 2
    return {
        "corners": np.r_[centre - half, centre + half].T.tolist(),
        "scores": message["score"].tolist(),
        "classes": [*map(CLASSES.index, message["class"])],
    }


def compiled(bench: Bench) -> None:
    """a lidar scan with boxes, classes and scores, beside trackers in C++ and Rust"""
    for name, label, targets in (
        ("visiontrack", "visiontrack-cpp", (3, 50)),
        ("trackforge", "trackforge", (1, 1)),
    ):
        with peer(name) as measure:
            for (objects, seconds, rounds), target in zip(((100, 10, 5), (1000, 2, 3)), targets, strict=True):
                work = partial(_boxes, objects=objects, duration=max(bench.sized(seconds), 1))

                def theirs(_: ConfigSource, messages: Messages, measure: Any = measure) -> Any:
                    passes = 3 if len(messages[0]["px"]) < 500 else 1  # a pass of large scans takes seconds
                    return measure(scans=[*map(_as_image_boxes, messages)], passes=passes)

                _race(bench, f"{objects} objects: {label}", rounds, work, theirs, target)


def released(bench: Bench) -> None:
    """a scan of 100 point objects, given as lists, beside fusiond's first release"""
    with peer("released") as measure:
        for sensors in ("both", "lidar"):
            work = partial(_points, duration=bench.sized(10), sensors=sensors)
            measures = {
                "now": lambda seed, work=work: time_fusiond(*work(seed)),
                "then": lambda seed, work=work: measure(config=work(seed)[0], messages=work(seed)[1]),
            }
            times = bench.interleave(5, measures)
            bench.ratio(f"{sensors}: now / then", times["now"][:, 0], times["then"][:, 0], at_most=1.5)


def maps(bench: Bench) -> None:
    """a scan of 100 objects, with the tracks as maps and as one array"""
    work = partial(_points, duration=bench.sized(10))
    measures = {form: lambda seed, form=form: time_fusiond(*work(seed), form) for form in ("tracks", "table")}
    times = bench.interleave(5, measures)
    bench.ratio("frame.tracks / frame.table", times["tracks"][:, 0], times["table"][:, 0], at_most=2)


def _race_stonesoup(bench: Bench, rounds: int, work: Work, name: str, target: float) -> None:
    script = str(baseline("stonesoup_gnn.py"))
    with peer("stonesoup") as measure:

        def theirs(config: ConfigSource, messages: Messages) -> Any:
            sensors = load_config(config).model_dump(mode="json")["sensors"]
            return measure(script=script, messages=messages, sensors=sensors)

        _race(bench, f"{name}: Stone Soup", rounds, work, theirs, target)


def stonesoup(bench: Bench) -> None:
    """a scan of 100 objects, given as lists, beside Stone Soup"""
    _race_stonesoup(bench, 3, partial(_points, duration=0.4 if bench.smoke else 5), "100 objects", 2000)


def reference_scene(bench: Bench) -> None:
    """the whole of the reference scene beside Stone Soup"""
    folder = DATA / "scenes/traffic-100"
    messages = [json.loads(line) for line in (folder / "messages.jsonl").read_text().splitlines()]
    work = folder / "config.toml", messages[: 10 if bench.smoke else None]
    _race_stonesoup(bench, 1, lambda seed: work, "traffic-100", 500)


def norfair(bench: Bench) -> None:
    """a lidar scan of 100 objects, given as lists, beside Norfair"""
    work = partial(_points, duration=bench.sized(10), sensors="lidar")
    with peer("norfair") as measure:
        _race(bench, "100 objects: Norfair", 5, work, lambda _, messages: measure(messages=messages), 100)
