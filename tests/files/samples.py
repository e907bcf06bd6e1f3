"""Files for the tests, written without fusiond's help."""

import csv
import json
import math

import numpy as np

KEYS = ("sensor", "t", "px", "py", "rho", "phi", "rho_dot", "x", "y", "yaw", "vx", "vy", "yaw_rate")


def write_lines(path, messages):
    path.write_text("".join(json.dumps(message) + "\n" for message in messages))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_csv(path, rows, keys=KEYS):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, keys, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def rows_of(messages):
    """A row for each detection or pose, and one without values for an empty scan."""
    for message in messages:
        lists = {key: value for key, value in message.items() if isinstance(value, list)}
        for values in list(zip(*lists.values(), strict=True)) or [[None] * len(lists)]:
            yield message | dict(zip(lists, values, strict=True))


def truth_rows(frames):
    return ({"t": frame["t"], **track} for frame in frames for track in frame["tracks"] or [{}])


def write_udacity(path, count=40):
    """One object on a circle, with its truth."""
    random, lines = np.random.default_rng(0), []
    for n in range(count):
        turn = np.exp(0.01j * n)
        place, speed = 30 + 20 * turn, 4j * turn
        rho_dot = (speed / place).real * abs(place)
        seen = (
            (abs(place), math.atan2(place.imag, place.real), rho_dot) if n % 2 else (place.real, place.imag)
        )
        cells = [f"{value + random.normal(0, 0.02):e}" for value in seen] + [
            f"{1477010443000000 + 50000 * n}"
        ]
        cells += [f"{value:e}" for value in (place.real, place.imag, speed.real, speed.imag)]
        lines.append("\t".join(["LR"[n % 2], *cells]) + "\n")
    path.write_text("".join(lines))
    return path
