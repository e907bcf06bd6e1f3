"""Watches the memory of a daemon that records, over a long run of objects that come and go.

Run from the checkout: .venv/bin/python -m scripts.soak
"""

import argparse
import math
import secrets
import sys
from collections.abc import Iterator
from itertools import islice

from fusiond import wire
from fusiond.sim import Scene
from fusiond.sim.scenario import Message, Scenario
from fusiond.sim.street import Laser, Lidar, Radar, Street
from tests.processes import Daemon, free_port

MOST_GROWTH = 0.02
MOST_MB, MOST_MB_WITH_CLOUDS = 300, 500
SAMPLES, WARM_UP = 50, 5  # of those samples


def with_boxes(messages: Iterator[Message]) -> Iterator[Message]:
    """Gives a lidar's scans boxes, classes, scores and labels that never recur."""
    for n, message in enumerate(messages):
        if "px" in message:
            rows = len(message["px"]) // 8
            box = {"pz": 0.8, "length": 4.4, "width": 1.8, "height": 1.5, "score": 5.0, "class": "car"}
            message |= {key: [value] * rows for key, value in box.items()}
            message["label"] = [f"{n}/{row}" for row in range(rows)]
        yield message


def soak(
    name: str, scene: Scenario, messages: Iterator[Message], count: int, batch: int, most_mb: int
) -> bool:
    """Sends `count` messages, waiting for the daemon after each `batch`. Returns whether the bounds held."""
    tables = {
        "metrics": {"enabled": True, "port": free_port()},
        "record": {"directory": "record", "quota_mb": 100, "overwrite_oldest": True},
        "output": {"rate": 20.0},
    }
    resident, ids = [], set()
    with (
        Daemon(scene.config() | tables) as daemon,
        daemon.sender() as sender,
        daemon.receiver(wire.TOPICS if batch < 100 else ["tracks", "columns", "predicted"]) as receiver,
    ):
        for _ in range(SAMPLES):
            for _ in range(math.ceil(count / SAMPLES / batch)):
                for message in islice(messages, batch):
                    sender.send(message)
                sender.flush()
                while received := receiver.receive_raw(0):
                    if received[0] == "columns":
                        ids.update(wire.decode_output(*received)["id"].tolist())
            resident.append(daemon.megabytes("VmRSS"))
            print(f"{resident[-1]:.1f}", end=" ", file=sys.stderr, flush=True)
        status, peak = daemon.status(), daemon.megabytes("VmHWM")
    growth = max(resident[WARM_UP:]) / resident[WARM_UP - 1] - 1
    print(
        f"\n{name}: {status['fused']} of {status['received']} fused, "
        f"{len(ids)} ids, {status['tracks']} tracks at the end\n"
        f"resident memory {resident[WARM_UP - 1]:.1f} MB after warm-up, then at most {growth:+.2%}; "
        f"peak {peak:.1f} MB"
    )
    return growth < MOST_GROWTH and peak < most_mb and status["fused"] >= count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000_000, help="of single detections")
    parser.add_argument("--scans", type=int, default=20_000, help="in a second run, of boxes and late radar")
    parser.add_argument(
        "--raw", type=int, default=20_000, help="messages in a third, of raw returns and poses"
    )
    parser.add_argument("--objects", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    arguments = parser.parse_args()
    shared = {"seed": arguments.seed, "objects": arguments.objects, "duration": math.inf}
    singles, scans = Scene(**shared, form="single"), Scene(**shared, form="bins", radar_delay=0.1)
    rig = {"roof": Lidar(beams=64), "laser": Laser(x=2.4), "radar": Radar(x=2.3)}
    street = Street(seed=arguments.seed, duration=math.inf, moving=True, sensors=rig)
    held = [
        soak("single detections", singles, singles.messages(), arguments.messages, 2000, MOST_MB),
        soak("boxes", scans, with_boxes(scans.messages()), arguments.scans, 2, MOST_MB),
        soak("raw returns", street, street.messages(), arguments.raw, 4, MOST_MB_WITH_CLOUDS),
    ]
    print("The bounds held" if all(held) else "A bound was broken")
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
