"""Prints the table of docs/tracking.md: fusiond on the reference recordings, by their own scorer.

python -m scripts.accuracy
"""

import contextlib
import json
import os
import runpy
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import tomli

from fusiond import MessageError, Tracker
from tests.tracking.world import singles

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("FUSIOND_DATA", ROOT.parent / "shared"))
SCENES = ("traffic-20", "clutter-20", "traffic-100", "moving-20")
FERRIES = tuple(f"autoferry-{number}" for number in (2, 3, 5, 13, 16))


def read(scene, name="messages"):
    return [json.loads(line) for line in (DATA / "scenes" / scene / f"{name}.jsonl").read_text().splitlines()]


def settings(scene, learn_clutter=False):
    tables = tomli.loads((DATA / "scenes" / scene / "config.toml").read_text())
    for sensor in tables["sensors"].values() if learn_clutter else ():
        sensor.pop("clutter_per_scan", None)
    return tables


def pictures(messages, config):
    """A picture after each message."""
    tracker = Tracker(config)
    for message in messages:
        with contextlib.suppress(MessageError):  # the real recordings hold a few repeats
            tracker.feed(message)
        yield tracker.picture()


def score(scene, frames, cutoff=2.0):
    last_at = {frame.t: frame for frame in frames}  # the scorer reads no other
    estimates = [frame.to_message() for frame in last_at.values()]
    result = runpy.run_path(DATA / "score.py")["score"](read(scene, "truth"), estimates, cutoff)
    return result | {"recall": 1 - result["missed"] / result["objects"]}


def simulated(scene, learn_clutter=False, form=list):
    return score(scene, pictures(form(read(scene)), settings(scene, learn_clutter)))


def ferries():
    """`gospa_rms` and recall, a row for each recording."""
    results = (score(name, pictures(read(name), ROOT / "config/marine.toml"), 20.0) for name in FERRIES)
    return np.array([[result["gospa_rms"], result["recall"]] for result in results])


def car_radar():
    """The share of tracks with a double, and each lasting slot's share under its commonest id."""
    messages = read("comma-radar")
    doubles, published, runs = 0, 0, defaultdict(list)
    for message, frame in zip(messages, pictures(messages, settings("comma-radar")), strict=True):
        table = frame.table
        where, velocity = table["px"] + 1j * table["py"], table["vx"] + 1j * table["vy"]
        close = (abs(where[:, None] - where) < 1) & (abs(velocity[:, None] - velocity) < 1)
        doubles, published = doubles + np.sum(close.sum(axis=1) > 1), published + len(table)
        t, seen, slot = message["t"], message["rho"] * np.exp(1j * message["phi"]), runs[message["slot"]]
        if not slot or t - slot[-1][-1][0] > 0.25 or abs(seen - slot[-1][-1][1]) > 2.5:  # another car
            slot.append([])
        slot[-1].append((t, seen, table["id"][abs(where - seen) < 2.5].tolist()))
    lasting = [run for slot in runs.values() for run in slot if run[-1][0] - run[0][0] >= 5]
    counts = (Counter(id for _, _, near in run for id in near) for run in lasting)
    return doubles / published, [
        max(count.values(), default=0) / len(run) for count, run in zip(counts, lasting, strict=True)
    ]


def main():
    print("| scene | errors | GOSPA | MOTA | errors with clutter learnt |")
    for scene in SCENES:
        given, learnt = simulated(scene), simulated(scene, learn_clutter=True)
        print(f"| {scene} | {given['errors']} | {given['gospa']} | {given['mota']} | {learnt['errors']} |")
    print("traffic-20 as single detections: MOTA", simulated("traffic-20", form=singles)["mota"])
    results = ferries()
    print("Autoferry gospa_rms, recall:", results.round(2).tolist(), "mean", results.mean(axis=0).round(3))
    doubles, covered = car_radar()
    print(f"comma-radar: {doubles:.2%} doubled; {len(covered)} slots, least covered {min(covered):.1%}")


if __name__ == "__main__":
    main()
