"""Floods a daemon from two radars at a multiple of its capacity, while a lidar sends at its usual pace.

Run from the checkout: .venv/bin/python -m scripts.overload
"""

import argparse
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np

from tests.processes import Daemon

FLOODS = ("front", "rear")
LIDAR_PERIOD = 0.05  # s


def scans(objects: int) -> Iterator[dict[str, Any]]:
    """Noisy scans of objects that stand still, each stamped with the moment at which it is taken."""
    random = np.random.default_rng()
    places = np.array(
        [15 * np.sqrt(objects * random.random(objects)), random.uniform(-np.pi, np.pi, objects)]
    )
    sweeps = [[column.tobytes() for column in random.normal(places, [[0.3], [0.03]])] for _ in range(101)]
    for sensor, (rho, phi) in zip(cycle(FLOODS), cycle(sweeps)):
        yield {"sensor": sensor, "t": time.monotonic(), "rho": rho, "phi": phi}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--factor", type=float, default=10.0, help="times the capacity")
    parser.add_argument("--objects", type=int, default=1000)
    arguments = parser.parse_args()
    sensors = {name: {"kind": "radar"} for name in FLOODS} | {"lidar": {"kind": "lidar"}}
    flood = scans(arguments.objects)
    with (
        Daemon({"sensors": sensors}) as daemon,
        daemon.sender() as radars,
        daemon.sender() as lidar,
        daemon.receiver("columns") as receiver,
    ):
        sent, began = 0, time.monotonic()
        while time.monotonic() < began + 2:
            sent += sum(map(radars.send, islice(flood, 50)))
            radars.flush()
            receiver.newest(0)
        capacity, before = sent / (time.monotonic() - began), sent

        ages: list[float] = []
        lidar_due = began = time.monotonic()
        while (now := time.monotonic()) < began + arguments.seconds:
            due = int((now - began) * capacity * arguments.factor) - (sent - before)
            sent += sum(map(radars.send, islice(flood, min(max(due, 0), 50))))
            if now >= lidar_due:
                lidar_due += LIDAR_PERIOD
                sent += lidar.send({"sensor": "lidar", "t": time.monotonic(), "px": 5.0, "py": 0.0})
            if picture := receiver.newest(0 if due > 50 else 0.001):
                ages.append(time.monotonic() - picture["t"])

        last = next(flood)  # behind all the rest of the flood
        sent += radars.send(last)
        while receiver.receive(10)["t"] < last["t"]:
            pass
        recovery = time.monotonic() - last["t"]
        lidar.flush()
        status, peak = daemon.status(), daemon.megabytes("VmHWM")

    factor, refused = (sent - before) / arguments.seconds / capacity, sum(status["refused"].values())
    spared = status["sensors"]["lidar"]
    checks = {
        f"offered {factor:.1f} times the capacity of {capacity:.0f} scans a second": factor
        > 0.95 * arguments.factor,
        f"current again {recovery * 1e3:.0f} ms after the flood": recovery < 1.0,
        f"sent {sent}, received {status['received']} = {status['fused']} fused + {refused} refused + "
        f"{status['shed']} shed": sent == status["received"] == status["fused"] + refused + status["shed"],
        f"lidar: {spared['fused']} of {spared['received']} fused": spared["fused"] == spared["received"],
    }
    typical, worst = np.percentile(ages, [50, 100]) * 1e3
    print(f"pictures' age {typical:.0f} ms, at worst {worst:.0f}; peak memory {peak:.0f} MB")
    for line, held in checks.items():
        print(f"{line}: {'met' if held else 'MISSED'}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
