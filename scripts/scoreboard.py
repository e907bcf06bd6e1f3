"""Prints fusiond's errors on the real recordings and the simulated cases, beside a plain tracker's.

python -m scripts.scoreboard [FAMILY or SCENE ...] [--scenes] [--set KEY=VALUE] [--unset KEY]

Tests use `score` and `hota`. docs/scoring.md explains the columns.
"""

import argparse
import hashlib
import json
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from fusiond import TrackFrame
from fusiond.analysis.playback import Playback
from fusiond.analysis.scoring import score_pictures
from fusiond.cli.screen import table
from fusiond.files.truth import read_rules, read_truth
from scripts.reference import DATA, program

Change = Mapping[str, Any]  # values by dotted key, such as "sensors.lidar.std.px"; None removes the key
Result = dict[str, Any]

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fusiond", "baseline")
COUNTS = ("objects", "errors", "missed", "false", "switches")


class Family(NamedTuple):
    pattern: str  # of its folders
    baseline: str | None = None  # the name of the plain tracker's settings for it
    only: tuple[str, ...] = ()  # the sensors that are used, if not all


FAMILIES = {
    "kitti": Family("real/kitti-[0-9]*", "kitti"),
    "nuscenes": Family("real/nuscenes-????", "nuscenes"),
    "nuscenes-lidar": Family("real/nuscenes-????", "nuscenes", ("lidar", "ego")),
    "nuscenes-radar": Family("real/nuscenes-*-radar", "radar"),
    "radarscenes": Family("real/radarscenes-*", "radarscenes"),
    "sweeps": Family("real/kitti-sweeps", "sweeps"),
    "laser": Family("real/laser-*", "laser"),
    "ferry": Family("real/ferry-*", "ferry"),
    "crowd": Family("real/crowd", "crowd"),
    "ti-walk": Family("real/ti-walk"),
    "cases": Family("cases/*"),
}


def scenes(family: str) -> list[str]:
    """A family's scenes in name order. Its halves are `[::2]` and `[1::2]`."""
    return sorted(path.name for path in DATA.glob(FAMILIES[family].pattern))


def folder(scene: str | Path) -> Path:
    """The folder of a scene, given its name or its path."""
    places = (DATA / kind / scene for kind in ("real", "cases", "scenes"))
    return next((place for place in places if place.is_dir()), Path(scene))


def settings(scene: str | Path, change: Change | None = None, without: Collection[str] = ()) -> Result:
    """The tables of the scene's config.toml, changed."""
    tables = tomli.loads((folder(scene) / "config.toml").read_text())
    for key, value in (change or {}).items():
        *path, last = key.split(".")
        holders = [tables]
        for part in path:
            holders = [
                inner
                for holder in holders
                for inner in (holder.values() if part == "*" else [holder.setdefault(part, {})])
                if inner.get("kind") != "pose" or part != "*"
            ]
        for holder in holders:
            holder.pop(last, None) if value is None else holder.update({last: value})
    for name in without:
        del tables["sensors"][name]
    return tables


def pictures(
    scene: str | Path, change: Change | None = None, without: Collection[str] = ()
) -> Iterator[TrackFrame]:
    """What `fusiond track` gives. The messages of the sensors in `without` are left out."""
    playback = Playback(folder(scene) / "messages.jsonl", settings(scene, change, without))
    return (tracker.picture() for tracker, scan in playback if scan)


def score(scene: str | Path, change: Change | None = None, without: Collection[str] = ()) -> Result:
    """The scores of `fusiond eval --json` for one scene."""
    return score_of(scene, pictures(scene, change, without))


def score_of(scene: str | Path, frames: Iterable[TrackFrame]) -> Result:
    truth = folder(scene) / "truth.jsonl"
    return score_pictures(read_truth(truth), frames, read_rules(truth))


def hota(runs: Mapping[str, Iterable[TrackFrame]]) -> dict[str, float]:
    """KITTI's HOTA for each class, over the pictures of some of its scenes together."""
    given = [(folder(scene), [frame.to_message() for frame in frames]) for scene, frames in runs.items()]
    return {name: program("kitti_hota").hota(given, name)["hota"] for name in ("car", "pedestrian")}


def baseline_errors(scene: str, tuning: str) -> int:
    """The plain tracker is slow, so its result is kept until it or the scene changes."""
    sources = [DATA / "baselines/plain.py", DATA / "judge.py", *sorted(folder(scene).glob("*.*"))]
    digest = hashlib.sha256(b"".join([tuning.encode(), *(path.read_bytes() for path in sources)]))
    kept = CACHE / f"{scene}-{digest.hexdigest()[:16]}.json"
    if not kept.exists():
        plain = program("baselines.plain")
        values = plain.DEFAULTS | plain.SETTINGS[tuning]
        frames = list(plain.follow(plain.scans_of(folder(scene), values), values))
        result = json.dumps(program("judge").judge_scene(folder(scene), frames), default=float)
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = kept.with_suffix(f".{os.getpid()}")
        draft.write_text(result)
        draft.replace(kept)
    return int(json.loads(kept.read_text())["errors"])


def velocity_rmse(results: Iterable[Result]) -> float:
    """Over several scenes; 0 if their truth has no velocities."""
    speeds = [(r["velocity_rmse"] ** 2, r["objects"] - r["missed"]) for r in results if r["velocity_rmse"]]
    return math.sqrt(sum(square * n for square, n in speeds) / sum(n for _, n in speeds)) if speeds else 0.0


def _row(label: str, results: Sequence[Result]) -> list[str]:
    objects, errors, *parts = (sum(result[key] for result in results) for key in COUNTS)
    baseline = [result["baseline"] for result in results if "baseline" in result]
    halves = (sum(result["errors"] for result in results[start::2]) for start in (0, 1))
    still = sum(result["still"] for result in results) / len(results)
    velocity = velocity_rmse(results)
    return [
        label,
        *map(str, (objects, errors, sum(baseline) if baseline else "-")),
        " + ".join(map(str, halves)) if len(results) > 1 else "",
        *map(str, parts),
        f"{1 - errors / objects:.3f}" if objects else "-",
        f"{still:.1f}" if still else "-",
        f"{velocity:.2f}" if velocity else "-",
    ]


def _hota_lines(runs: Mapping[str, list[TrackFrame]]) -> list[str]:
    names = list(runs)
    parts = {"all": names} | ({"even": names[::2], "odd": names[1::2]} if len(names) > 1 else {})
    scores = {part: hota({name: runs[name] for name in chosen}) for part, chosen in parts.items()}
    rows = [[kind, *(f"{part[kind]:.2f}" for part in scores.values())] for kind in scores["all"]]
    return ["", *table(["KITTI HOTA", *parts], rows, left=["KITTI HOTA"])]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"{', '.join(FAMILIES)}, or scenes (default: all)")
    parser.add_argument("--scenes", action="store_true", help="also print a row for each scene")
    parser.add_argument("--half", choices=("even", "odd"), help="only that half of each family")
    parser.add_argument("--no-hota", action="store_true", help="leave out KITTI's HOTA, which is slow")
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a value in TOML")
    parser.add_argument("--unset", action="append", default=[], metavar="KEY", help="* is every detector")
    arguments = parser.parse_args()
    known = [*FAMILIES, *(scene for family in FAMILIES for scene in scenes(family))]
    if len(known) == len(FAMILIES):
        parser.error(f"no reference data in {DATA}; set FUSIOND_DATA")
    for name in arguments.names:
        if not any(fnmatchcase(other, name) for other in known):
            parser.error(f"{name} is neither a family nor a scene")
    return arguments


def _chosen(family: str, names: Sequence[str], half: str | None) -> list[str]:
    members = scenes(family)[half == "odd" :: 2] if half else scenes(family)
    if not names or family in names:
        return members
    named = [scene for scene in members if any(fnmatchcase(scene, name) for name in names)]
    return [] if FAMILIES[family].only else named


def main() -> None:
    arguments = _arguments()
    pairs = (setting.split("=", 1) for setting in arguments.set)
    change = {key: tomli.loads(f"v = {text}")["v"] for key, text in pairs} | dict.fromkeys(arguments.unset)
    rows, kitti = [], {}
    for name, family in FAMILIES.items():
        results = {}
        for scene in _chosen(name, arguments.names, arguments.half):
            without = settings(scene)["sensors"].keys() - family.only if family.only else ()
            frames: Iterable[TrackFrame] = pictures(scene, change, without)
            if name == "kitti" and not arguments.no_hota:
                frames = kitti[scene] = list(frames)
            results[scene] = score_of(scene, frames)
            if family.baseline and not arguments.no_baseline:
                results[scene]["baseline"] = baseline_errors(scene, family.baseline)
        if results and name != "cases":
            rows.append(_row(name, list(results.values())))
        if name == "cases" or (arguments.scenes and len(results) > 1):
            indent = "" if name == "cases" else "  "
            rows += [_row(indent + scene, [result]) for scene, result in results.items()]
    headings = ["", "objects", "errors", "baseline", "even + odd", *COUNTS[2:], "MOTA", "still", "velocity"]
    print("\n".join(table(headings, rows, left=[""])), flush=True)
    if kitti:
        print("\n".join(_hota_lines(kitti)))


if __name__ == "__main__":
    main()
