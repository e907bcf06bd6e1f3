"""Floods a daemon at a multiple of its capacity, while another sensor sends boxes at its usual pace.

The flood is two radars' scans, and then two lidars' raw sweeps.

Run from the checkout: .venv/bin/python -m scripts.overload
"""

import argparse
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np

from fusiond.sim.street import Lidar, Street
from tests.processes import Daemon

FLOODS = ("front", "rear")
LIDAR_PERIOD = 0.05  # s
BOX = {
    "px": 5.0,
    "py": 0.0,
    "length": 4.4,
    "width": 1.8,
    "height": 1.5,
    "yaw": 0.0,
    "class": "car",
    "label": 1,
}


def scans(objects: int) -> Iterator[dict[str, Any]]:
    """Noisy scans of objects that stand still, each stamped with the moment at which it is taken."""
    random = np.random.default_rng()
    places = np.array(
        [15 * np.sqrt(objects * random.random(objects)), random.uniform(-np.pi, np.pi, objects)]
    )
    sweeps = [[column.tobytes() for column in random.normal(places, [[0.3], [0.03]])] for _ in range(101)]
    for sensor, (rho, phi) in zip(cycle(FLOODS), cycle(sweeps)):
        yield {"sensor": sensor, "t": time.monotonic(), "rho": rho, "phi": phi}


def sweeps(street: Street) -> Iterator[dict[str, Any]]:
    """The same for a street's first sweep, over and over."""
    sweep = next(street.messages())
    for sensor in cycle(FLOODS):
        yield sweep | {"sensor": sensor, "t": time.monotonic()}


def overload(
    sensor: dict[str, Any], flood: Iterator[dict[str, Any]], batch: int, times: float, seconds: float
) -> bool:
    """Sends `batch` messages of the flood at a time. Returns whether all was as it should be."""
    sensors = dict.fromkeys(FLOODS, sensor) | {"lidar": {"kind": "lidar"}}
    with (
        Daemon({"sensors": sensors}) as daemon,
        daemon.sender() as flooder,
        daemon.sender() as lidar,
        daemon.receiver("columns") as receiver,
    ):
        sent, began = 0, time.monotonic()
        while time.monotonic() < began + 2:
            sent += sum(map(flooder.send, islice(flood, batch)))
            flooder.flush()
            receiver.newest(0)
        capacity, before = sent / (time.monotonic() - began), sent

        ages: list[float] = []
        lidar_due = began = time.monotonic()
        while (now := time.monotonic()) < began + seconds:
            due = int((now - began) * capacity * times) - (sent - before)
            sent += sum(map(flooder.send, islice(flood, min(max(due, 0), batch))))
            if now >= lidar_due:
                lidar_due += LIDAR_PERIOD
                sent += lidar.send({"sensor": "lidar", "t": time.monotonic()} | BOX)
            if picture := receiver.newest(0 if due > batch else 0.001):
                ages.append(time.monotonic() - picture["t"])

        last = next(flood)  # behind all the rest of the flood
        sent += flooder.send(last)
        while receiver.receive(10)["t"] < last["t"]:
            pass
        recovery = time.monotonic() - last["t"]
        lidar.flush()
        status, peak = daemon.status(), daemon.megabytes("VmHWM")

    factor, refused = (sent - before) / seconds / capacity, sum(status["refused"].values())
    spared = status["sensors"]["lidar"]
    checks = {
        f"offered {factor:.1f} times the capacity of {capacity:.0f} scans a second": factor > 0.95 * times,
        f"current again {recovery * 1e3:.0f} ms after the flood": recovery < 1.0,
        f"sent {sent}, received {status['received']} = {status['fused']} fused + {refused} refused + "
        f"{status['shed']} shed": sent == status["received"] == status["fused"] + refused + status["shed"],
        "the flood outran the engine": status["shed"] > 0,
        f"lidar: {spared['fused']} of {spared['received']} fused": spared["fused"] == spared["received"],
    }
    typical, worst = np.percentile(ages, [50, 100]) * 1e3
    print(f"pictures' age {typical:.0f} ms, at worst {worst:.0f}; peak memory {peak:.0f} MB")
    for line, held in checks.items():
        print(f"{line}: {'met' if held else 'MISSED'}")
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--factor", type=float, default=10.0, help="times the capacity, for scans")
    parser.add_argument("--sweep-factor", type=float, default=2.0, help="for sweeps, which are dear to send")
    parser.add_argument("--objects", type=int, default=1000)
    arguments = parser.parse_args()
    street = Street(sensors={"roof": Lidar(beams=64, columns=2048)})
    held = [
        overload({"kind": "radar"}, scans(arguments.objects), 50, arguments.factor, arguments.seconds),
        overload(
            street.config()["sensors"]["roof"], sweeps(street), 4, arguments.sweep_factor, arguments.seconds
        ),
    ]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
