"""Watches the memory of a daemon that records, over a long run of objects that come and go.

Run from the checkout: .venv/bin/python -m scripts.soak
"""

import argparse
import math
import secrets
import sys
from itertools import islice

from fusiond import wire
from fusiond.sim import Scene
from tests.processes import Daemon, free_port

MOST_GROWTH, MOST_MB = 0.02, 300
SAMPLES, WARM_UP = 50, 5  # of those samples


def soak(scene: Scene, count: int, batch: int) -> bool:
    """Sends `count` messages, waiting for the daemon after each `batch`. Returns whether the bounds held."""
    tables = {
        "metrics": {"enabled": True, "port": free_port()},
        "record": {"directory": "record", "quota_mb": 100},
    }
    messages, resident, ids = scene.messages(), [], set()
    with (
        Daemon(scene.config() | tables) as daemon,
        daemon.sender() as sender,
        daemon.receiver(["tracks", "columns", "status"]) as receiver,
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
        f"\n{scene.objects} objects as {scene.form}: {status['fused']} of {status['received']} fused, "
        f"{len(ids)} ids, {status['tracks']} tracks at the end\n"
        f"resident memory {resident[WARM_UP - 1]:.1f} MB after warm-up, then at most {growth:+.2%}; "
        f"peak {peak:.1f} MB"
    )
    return growth < MOST_GROWTH and peak < MOST_MB and status["fused"] >= count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000_000, help="of single detections")
    parser.add_argument("--scans", type=int, default=20_000, help="in a second run, with radar 100 ms late")
    parser.add_argument("--objects", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    arguments = parser.parse_args()
    shared = {"seed": arguments.seed, "objects": arguments.objects, "duration": math.inf}
    held = [
        soak(Scene(**shared, form="single"), arguments.messages, 2000),
        soak(Scene(**shared, form="bins", radar_delay=0.1), arguments.scans, 2),
    ]
    print("The bounds held" if all(held) else "A bound was broken")
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
