"""Raw returns, from the bytes of a message to tracks."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.bench import DATA, Bench
from benchmarks.engine import Messages, step_times
from fusiond import Tracker
from fusiond.config.sensors import Lidar as LidarSettings
from fusiond.detection import Segmenter
from fusiond.files.pcd import read_pcd
from fusiond.messages import MAX_POINTS
from fusiond.sim.street import Laser, Lidar, Street

CONFIG = {"sensors": {"roof": {"kind": "lidar", "reports": "points"}}}
SETTLING = 20  # sweeps, after which the tracks and the earlier views are all there


def _kitti_to_tracks(clouds: list[tuple[bytes, int]], count: int, moving: bool) -> float:
    """Mean seconds a sweep. Three are played to and fro, so that each follows its neighbour."""
    tracker = Tracker({"sensors": CONFIG["sensors"] | ({"ego": {"kind": "pose"}} if moving else {})})
    times = []
    for n in range(SETTLING + count):
        which = (0, 1, 2, 1)[n % 4]
        if moving:  # the car's step, from matching each sweep to the one before
            pose = {"x": 0.59 * which, "y": -0.02 * which, "yaw": -0.018 * which}
            tracker.feed({"sensor": "ego", "t": n / 10} | pose)
        message = {"sensor": "roof", "t": n / 10, "points": clouds[which][0], "point_step": clouds[which][1]}
        times += [*step_times(tracker, [message])]
    return float(np.mean(times[SETTLING:]))


def patchwork(bench: Bench) -> None:
    """Whole KITTI sweeps to tracks, beside Patchwork++ for the ground alone."""
    import pypatchworkpp

    clouds = [read_pcd(DATA / f"clouds/kitti-{n}.pcd") for n in (118, 119, 120)]
    arrays = [np.frombuffer(raw, "<f4").reshape(-1, step // 4) for raw, step in clouds]
    settings = pypatchworkpp.Parameters()
    settings.enable_RNR = arrays[0].shape[1] > 3  # it needs intensities
    peer = pypatchworkpp.patchworkpp(settings)

    def theirs(seed: int) -> float:
        started = time.perf_counter()
        for points in arrays * 3:
            peer.estimateGround(points)
        return (time.perf_counter() - started) / (3 * len(arrays))

    measures = {
        "fixed": lambda seed: _kitti_to_tracks(clouds, bench.sized(40), False),
        "moving": lambda seed: _kitti_to_tracks(clouds, bench.sized(40), True),
        "theirs": theirs,
    }
    times = bench.interleave(9, measures)
    bench.ratio("Patchwork++ / fusiond, without poses", times["theirs"], times["fixed"], at_least=6)
    bench.ratio("Patchwork++ / fusiond, with poses", times["theirs"], times["moving"], at_least=6)

    segmenter, shares = Segmenter(LidarSettings()), []
    for points in arrays:
        peer.estimateGround(points)
        segmenter.cloud(points, 0.0, np.eye(3, 4), np.zeros((0, 8)))
        ground = np.isin(np.arange(len(points)), peer.getGroundIndices())
        shares.append(np.mean(segmenter.is_ground(points) == ground))
    bench.judge("points on which the two agree", f"{min(shares):.3f} >= 0.9", min(shares) >= 0.9)


def _street(sensor: Lidar | Laser, seed: int, share: int) -> tuple[dict[str, Any], Messages]:
    sensor = type(sensor)(**sensor.model_dump() | {"columns": sensor.columns * share})
    street = Street(seed=seed, duration=1.0, moving=True, sensors={"roof": sensor})
    return street.config(), list(street.messages())


def _made_up(kind: str, most: int, seed: int, share: int) -> tuple[dict[str, Any], Messages]:
    random, messages = np.random.default_rng(seed), []
    for n in range(4):
        x, y, z = random.uniform(-1, 1, (3, most // 10 * share)).astype("<f4")
        columns = {
            "rain": (60 * x, 60 * y, 2 * z),
            "one spot": (5 + x / 1000, y / 1000, z / 1000 - 1),
            "all wall": (10 * np.cos(np.pi * x), 10 * np.sin(np.pi * x), 2 * z),
        }
        messages.append({"sensor": "roof", "t": n / 10, "points": np.column_stack(columns[kind]).tobytes()})
    return CONFIG, messages


def _cost(work: Callable[[int, int], tuple[dict[str, Any], Messages]], share: int, seed: int) -> list[float]:
    """Seconds a sweep, and the most bytes held."""
    config, messages = work(seed, share)
    sweeps = [message["sensor"] == "roof" for message in messages]
    seconds = float(np.median(step_times(Tracker(config), messages)[sweeps]))
    tracemalloc.start()
    step_times(Tracker(config), messages)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [seconds, peak]


def scaling(bench: Bench) -> None:
    """Ten times the points, in a street and in the worst cases, up to the limit of a message."""
    works = {
        "128 beams": partial(_street, Lidar(beams=128, columns=bench.sized(200))),
        "laser scan": partial(_street, Laser(x=2.3, columns=bench.sized(800))),
    }
    works |= {
        kind: partial(_made_up, kind, bench.sized(MAX_POINTS)) for kind in ("rain", "one spot", "all wall")
    }
    for name, work in works.items():
        costs = bench.interleave(3, {share: partial(_cost, work, share) for share in (1, 10)})
        bench.ratio(f"{name}: time", costs[10][:, 0], costs[1][:, 0], at_most=12)
        bench.ratio(f"{name}: memory", costs[10][:, 1], costs[1][:, 1], "B", at_most=12)
