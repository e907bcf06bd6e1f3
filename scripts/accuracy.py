"""Prints fusiond's accuracy on the simulated traffic and on a car's radar. scoreboard.py has the rest.

python -m scripts.accuracy
"""

import contextlib
import json
from collections import Counter, defaultdict

import numpy as np
import tomli

from fusiond import MessageError, Tracker
from scripts.reference import DATA, program
from tests.tracking.world import singles

SCENES = ("traffic-20", "clutter-20", "traffic-100", "moving-20")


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


def score(scene, frames):
    last_at = {frame.t: frame for frame in frames}  # the scorer reads no other
    estimates = [frame.to_message() for frame in last_at.values()]
    return program("score").score(read(scene, "truth"), estimates, 2.0)


def simulated(scene, learn_clutter=False, form=list):
    return score(scene, pictures(form(read(scene)), settings(scene, learn_clutter)))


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
    doubles, covered = car_radar()
    print(f"comma-radar: {doubles:.2%} doubled; {len(covered)} slots, least covered {min(covered):.1%}")


if __name__ == "__main__":
    main()
