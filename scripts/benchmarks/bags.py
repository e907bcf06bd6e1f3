"""`fusiond track` on a bag of whole 64-beam sweeps, start-up included."""

import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from benchmarks.bench import DATA, Bench
from benchmarks.processes import FUSIOND, new_folder
from fusiond.files.bags.decoding import ros2_types
from fusiond.files.bags.detections import POINT_CLOUD2
from fusiond.files.bags.display import header, make, serialised

RATE = 10  # Hz
SWEEPS = 600
FORMS = {
    "sqlite3": (StoragePlugin.SQLITE3, CompressionMode.NONE),
    "MCAP": (StoragePlugin.MCAP, CompressionMode.NONE),
    "MCAP with zstd": (StoragePlugin.MCAP, CompressionMode.STORAGE),
}


def _write(path: Path, count: int, storage: StoragePlugin, compression: CompressionMode) -> Path:
    """KITTI's three sweeps, to and fro, as x, y, z and intensity."""
    from pypcd4 import PointCloud

    clouds = [PointCloud.from_path(file).numpy() for file in sorted(DATA.glob("clouds/kitti-*.pcd"))]
    fields = [
        make("sensor_msgs/PointField", name, 4 * n, 7, 1) for n, name in enumerate([*"xyz", "intensity"])
    ]
    writer = Writer(path, version=9, storage_plugin=storage)
    writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer:
        link = writer.add_connection("/velodyne_points", POINT_CLOUD2, typestore=ros2_types())
        for n in range(count):
            t, points = 1.7e9 + n / RATE, np.ascontiguousarray(clouds[(0, 1, 2, 1)[n % 4]], "<f4")
            layout = 1, len(points), fields, False, 16, points.nbytes
            cloud = make(POINT_CLOUD2, header(t, "velodyne"), *layout, points.view(np.uint8).ravel(), True)
            writer.write(link, round(t * 1e9), serialised(cloud))
    return path


def _seconds(bag: Path, count: int, seed: int = 0) -> float:
    started = time.perf_counter()
    pictures = subprocess.run([*FUSIOND, "track", bag], capture_output=True, check=True).stdout.count(b"\n")
    if pictures != count:
        raise RuntimeError(f"{pictures} pictures came of {count} sweeps")
    return time.perf_counter() - started


def sweeps(bench: Bench) -> None:
    """fusiond track on a bag of 64-beam sweeps, with no configuration, beside the time that they took"""
    folder, count = new_folder(bench), bench.sized(SWEEPS)
    _seconds(_write(folder / "to-compile", 3, *FORMS["MCAP"]), 3)
    for label, form in FORMS.items():  # one at a time, as each takes a gigabyte
        bag = _write(folder / label, count, *form)
        times = bench.interleave(3, {label: partial(_seconds, bag, count)})[label]
        bench.ratio(f"{label}: length / time", count / RATE, times, at_least=10)
        for file in bag.iterdir():
            file.unlink()
