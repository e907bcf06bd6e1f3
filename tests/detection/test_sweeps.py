"""Sweeps of the simulated street, whose every return is labelled, and real ones."""

import numpy as np
import pytest

from fusiond.files.pcd import read_pcd
from fusiond.sim.street import Lidar, Street
from tests.detection.scenes import NO_TRACKS, placement, segmenter

RIGS = {
    "16 beams on a car": (True, Lidar(beams=16, columns=1800, elevations=(-0.26, 0.26))),
    "16 beams on a bumper": (True, Lidar(beams=16, x=2.3, z=0.6, columns=900, elevations=(-0.26, 0.26))),
    "32 beams on a car": (True, Lidar(beams=32)),
    "128 beams on a car": (True, Lidar(beams=128, columns=512, elevations=(-0.39, 0.39))),
    "16 beams tilted on a pole": (
        False,
        Lidar(beams=16, z=5.0, pitch=0.3, yaw=0.6, elevations=(-0.26, 0.26)),
    ),
    "64 beams tilted on a pole": (False, Lidar(beams=64, columns=512, z=6.0, pitch=0.45, yaw=1.0)),
}
ROAD_USERS = ("car", "van", "truck", "cyclist", "pedestrian")


def sweeps(rig, times, seed=11, grade=0.06):
    moving, lidar = RIGS[rig]
    street, random = (
        Street(seed=seed, moving=moving, sensors={"a": lidar}, grade=grade),
        np.random.default_rng(0),
    )
    for t in times:
        now = street.snapshot(t)
        view = lidar.viewpoint(now.platform)
        yield t, now, np.column_stack([view.axes, view.origin]), *lidar.sweep(now, random)


@pytest.mark.parametrize("rig", RIGS)
def test_the_ground_goes_and_road_users_stay(rig):
    finder, ground, users = segmenter(), [], []
    for t, now, where, points, bodies in sweeps(rig, [2.0, 6.0, 10.0, 14.0]):
        finder.cloud(points, t, where, NO_TRACKS)
        taken, z = finder.is_ground(points), points @ where[2, :3] + where[2, 3]
        above_knee = z > (now.centres[:, 2] - now.sizes[:, 2] / 2)[bodies] + 0.5
        ground += [*taken[bodies == -1]]
        users += [*taken[(bodies > 0) & np.isin(now.kinds[bodies], ROAD_USERS) & above_knee]]
    assert np.mean(ground) > 0.98
    assert np.mean(users) < 0.03


@pytest.mark.parametrize("rig", RIGS)
def test_road_users_are_found_and_free_space_says_which_move(rig):
    finder, seen, movers, parked = segmenter(), [], [], []
    for t, now, where, points, bodies in sweeps(rig, np.arange(5, 9, 0.2)):
        found = finder.cloud(points, t, where, NO_TRACKS)
        x, y, _ = where @ [found["px"], found["py"], found["pz"], np.ones(len(found["px"]))]
        for body in np.flatnonzero(np.bincount(bodies[bodies > 0]) >= 20) if t > 6.7 else ():
            if now.kinds[body] in ROAD_USERS:
                local = (x + 1j * y - complex(*now.centres[body, :2])) * np.exp(-1j * now.yaws[body])
                on = (abs(local.real) < now.sizes[body, 0] / 2 + 0.3) & (
                    abs(local.imag) < now.sizes[body, 1] / 2 + 0.3
                )
                seen.append(on.any())
                if on.any():
                    motion = found["motion"][on][found["score"][on].argmax()]
                    (movers if abs(now.velocities[body]) > 0.8 else parked).append(motion > 0.5)
    assert np.mean(seen) > 0.9
    assert np.mean(movers) > 0.65
    assert np.mean(parked) < 0.1


@pytest.mark.parametrize(("pitch", "roll"), [(0.0, 0.0), (0.15, 0.0), (-0.1, 0.1)])
def test_neither_the_height_nor_a_small_tilt_need_be_configured(pitch, roll):
    road = np.column_stack([np.random.default_rng(0).uniform(-30, 30, (40_000, 2)), np.full(40_000, -2.0)])
    roof = np.random.default_rng(1).uniform([3, 2, -0.5], [8, 4, -0.45], (20_000, 3))
    tilt = placement(pitch=pitch, roll=roll)[:, :3]
    finder = segmenter()
    finder.cloud(np.vstack([road, roof]) @ tilt, 0.0, placement(), NO_TRACKS)
    assert finder.is_ground(road @ tilt).mean() > 0.995
    assert not finder.is_ground(roof @ tilt).any()
    up = tilt[2]
    # The plane goes through each cell's lowest return, which lies at its downhill edge.
    assert finder.ground_plane[0] == pytest.approx(-2.0 / up[2], abs=0.01 + np.hypot(pitch, roll))
    assert list(finder.ground_plane[1:]) == pytest.approx(list(-up[:2] / up[2]), abs=0.01)


def test_reflections_under_the_road_make_no_obstacles_of_it():
    random = np.random.default_rng(0)
    road = np.column_stack([random.uniform(-20, 20, (60_000, 2)), random.normal(-1.7, 0.02, 60_000)])
    mirrored = random.normal([8, 3, -3.5], 0.4, (200, 3))
    assert not len(segmenter().cloud(np.vstack([road, mirrored]), 0.0, placement(), NO_TRACKS)["px"])


def test_rain_gives_few_segments_and_hides_little_motion():
    random, results = np.random.default_rng(0), []
    for share in (0.0, 0.01):
        finder, counts = segmenter(), np.zeros(2)
        for t, _, where, points, _ in sweeps("32 beams on a car", np.arange(5, 8, 0.2)):
            ranges = np.linalg.norm(points, axis=1)
            drops = np.where(
                random.random(len(points)) < share, 1 + random.exponential(5, len(points)), np.inf
            )
            found = finder.cloud(points * np.minimum(drops / ranges, 1)[:, None], t, where, NO_TRACKS)
            counts += len(found["px"]), (found["motion"] > 1).sum()
        results.append(counts)
    assert results[1] == pytest.approx(results[0], rel=0.1)


def test_the_cars_own_roof_is_left_out():
    finder, counts = segmenter(), []
    for t, _, where, points, bodies in sweeps("32 beams on a car", np.arange(4, 7, 0.1)):
        found = finder.cloud(points, t, where, NO_TRACKS)
        counts.append(((abs(found["px"]) < 2.4) & (abs(found["py"]) < 1.0)).sum())
        assert (~finder.is_ground(points[bodies == 0])).sum() > 50
    assert np.mean(counts[10:]) <= 0.1


@pytest.mark.parametrize("name", ["kitti-118", "kitti-119", "kitti-120"])
def test_the_ground_of_a_real_sweep_agrees_with_patchwork(data, name):
    import pypatchworkpp

    raw, step = read_pcd(data / f"clouds/{name}.pcd")
    points = np.frombuffer(raw, "<f4").reshape(-1, step // 4)[:, :3]
    settings = pypatchworkpp.Parameters()
    settings.enable_RNR = False  # it needs intensities
    peer, finder = pypatchworkpp.patchworkpp(settings), segmenter()
    peer.estimateGround(points)
    finder.cloud(points, 0.0, placement(), NO_TRACKS)
    theirs = np.isin(np.arange(len(points)), peer.getGroundIndices())
    assert np.mean(finder.is_ground(points) == theirs) > 0.93
