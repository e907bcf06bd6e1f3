"""The street's returns, checked against its truth and against geometry worked out here."""

import json
import math
from itertools import combinations, pairwise

import numpy as np
import pytest
from pypcd4 import PointCloud
from scipy.spatial.transform import Rotation

from fusiond.sim.street import Laser, Lidar, Radar, Street
from fusiond.sim.street.geometry import GROUND, NOTHING, cast, ground_height

EXACT = {"range_std": 0.0, "dropout": 0.0}


def transform(pose):
    turn = Rotation.from_euler("ZYX", [pose.get(key, 0) for key in ("yaw", "pitch", "roll")])
    return lambda points: turn.apply(points) + [pose.get(key, 0) for key in "xyz"]


def placed(street, name, points, pose):
    return transform(pose)(transform(street.config()["sensors"][name]["mount"])(np.array(points, float)))


def scans(street):
    """Each scan that has truth of its time, with the pose and that truth."""
    truth, pose = {round(frame["t"], 3): frame["tracks"] for frame in street.truth()}, {}
    for message in street.messages():
        if message["sensor"] == "ego":
            pose = message
        else:
            yield message, pose, truth[round(message["t"], 3)]


def inside(box, points, margin):
    local = (points[:, 0] - box["px"] + 1j * (points[:, 1] - box["py"])) * np.exp(-1j * box["yaw"])
    return (abs(local.real) < box["length"] / 2 + margin) & (abs(local.imag) < box["width"] / 2 + margin)


def is_matter(snapshot, points):
    """Whether each point is in a solid or under the ground."""
    solids = snapshot.solids
    offset = points[:, None] - solids["centre"]
    local = (offset[..., 0] + 1j * offset[..., 1]) * (solids["cos"] - 1j * solids["sin"])
    height = offset[..., 2] - solids["grade"] * local.real
    unit = np.stack([local.real, local.imag, height], axis=-1) / solids["half"]
    within = (abs(unit) <= 1).all(axis=-1) & (np.hypot(unit[..., 0], unit[..., 1]) <= solids["squareness"])
    return within.any(axis=1) | (points[:, 2] < ground_height(snapshot.terrain, *points[:, :2].T))


def test_rays_end_where_small_steps_first_meet_matter():
    snapshot, random = Street(seed=2, grade=0.1).snapshot(3.0), np.random.default_rng(0)
    origin = snapshot.platform.position + np.array([0, 0, 2.5])
    rays = random.normal(size=(120, 3)) * (1, 0.5, 0.1) + (0, 0.2, -0.1)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    solids = snapshot.solids[np.linalg.norm(snapshot.solids["centre"] - origin, axis=1) < 40]
    solids["opacity"] = 1
    hits = cast(snapshot.terrain, solids, origin, rays, random.random(len(rays)), 25.0)
    near = type(snapshot)(**vars(snapshot) | {"solids": solids})
    steps = np.arange(0.05, 25, 0.05)
    marched = [np.append(steps[is_matter(near, origin + steps[:, None] * ray)], 25)[0] for ray in rays]
    # Either can step over the very corner of something.
    assert np.mean(abs(marched - hits.distance) < 0.06) > 0.97
    assert min((hits.solid >= 0).sum(), (hits.solid == GROUND).sum(), (hits.solid == NOTHING).sum()) > 5


@pytest.mark.parametrize("moving", [False, True])
def test_a_tilted_lidars_points_lie_in_the_true_boxes(moving):
    lidar = Lidar(x=0.4, z=3.0, roll=0.05, pitch=0.2, yaw=0.7, beams=64, organised=True, **EXACT)
    street = Street(moving=moving, heading=0.5, grade=0.1, duration=0.35, start=0.0, sensors={"top": lidar})
    *_, (message, pose, truth) = scans(street)
    snapshot = street.snapshot(message["t"])
    sweep, bodies = lidar.sweep(snapshot, np.random.default_rng(0))
    # The two differ only where rays pass through glass, spokes or leaves.
    assert np.mean(np.frombuffer(message["points"], "<f4").reshape(64 * 1024, 3) == sweep) > 0.95
    points, checked = placed(street, "top", sweep, pose), set()
    for box in truth:
        (body,) = np.flatnonzero(snapshot.ids == box["id"])
        if len(own := points[bodies == body]):
            assert inside(box, own, 0.05).all()
            assert abs(own[:, 2] - box["pz"]).max() < box["height"] / 2 + 0.06 * box["length"]
            checked.add(box["class"])
    assert checked >= {"car", "pedestrian"}


def test_a_laser_finds_what_is_not_ignored_and_shadows_hide_the_rest():
    street = Street(seed=1, duration=5, grade=0, sensors={"laser": Laser(z=0.7, half_angle=1.5, **EXACT)})
    shown, hidden = [], []
    for message, pose, truth in scans(street):
        ranges = np.array(message["ranges"])
        ends = (ranges * np.exp(1j * (message["phi_start"] + message["phi_step"] * np.arange(1080))))[
            ranges > 0
        ]
        points = placed(street, "laser", np.column_stack([ends.real, ends.imag, 0 * ends.real]), pose)
        for box in truth:
            if box["px"] > 5:
                (hidden if box.get("ignore") else shown).append(inside(box, points, 0.02).any())
    assert np.mean(shown) > 0.85
    assert len(hidden) > 100
    assert np.mean(hidden) < 0.5


def test_radar_gives_the_still_world_bodies_wheels_and_mirror_images():
    radar = Radar(x=2.3, y=0.5, yaw=0.2, rate=10, clutter=0, range_std=0.01, phi_std=1e-4, rho_dot_std=0.01)
    street = Street(moving=True, heading=-1, duration=6, sensors={"radar": radar})
    still, ratios, ghosts = 0, [], 0
    for message, pose, truth in scans(street):
        rho, phi, up = (np.array(message[key]) for key in ("rho", "phi", "elevation"))
        local = rho[:, None] * np.column_stack(
            [np.cos(up) * np.cos(phi), np.cos(up) * np.sin(phi), np.sin(up)]
        )
        points, (origin,) = placed(street, "radar", local, pose), placed(street, "radar", [[0, 0, 0]], pose)
        sight = (points - origin)[:, :2] / rho[:, None]
        swing = pose["yaw_rate"] * np.array([pose["y"] - origin[1], origin[0] - pose["x"]])
        radial = message["rho_dot"] + sight @ (swing + np.array([pose["vx"], pose["vy"]]))
        unexplained = abs(radial) > 0.06
        still += (~unexplained).sum()
        for box in truth:
            unexplained &= ~inside(box, points, 1.3)
            expected = sight @ [box["vx"], box["vy"]]
            ratios += list(
                np.divide(*np.array([radial, expected])[:, inside(box, points, 0.1) & (abs(expected) > 1)])
            )
        ghosts += unexplained.sum()
    ratios = np.array(ratios)
    assert still > len(ratios) > 500
    assert 0.5 < np.mean(abs(ratios - 1) < 0.03) < 0.95
    assert (ratios.min(), ratios.max()) == pytest.approx((0, 2), abs=0.1)
    assert 0.01 < ghosts / len(ratios) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_road_users_move_as_their_velocity_says_stop_and_never_collide(seed):
    street, kinds, speeds = Street(seed=seed, moving=True, traffic=3), set(), []
    for t in np.arange(0.25, 80, 2.0):
        now, later = street.snapshot(t), street.snapshot(t + 0.01)
        same = now.ids == later.ids
        moved = (later.centres - now.centres)[same, :2] @ [1, 1j]
        assert abs(moved / 0.01 - now.velocities[same]).max() < 0.03
        assert len(set(now.ids)) == len(now.ids)
        road = np.flatnonzero(abs(now.centres[:, 1]) < 7)
        a, b = np.array(list(combinations(road, 2))).T
        overlap = abs(now.centres[a] - now.centres[b]) < (now.sizes[a] + now.sizes[b]) / 2
        assert not overlap[:, :2].all(axis=1).any()
        kinds |= set(now.kinds[road])
        speeds.append(abs(now.platform.velocity))
    assert kinds == {"car", "van", "truck", "cyclist", "pedestrian"}
    assert min(speeds) == 0
    assert max(speeds) > 10


def test_it_is_seeded_in_order_and_one_sensor_leaves_another_alone():
    street = Street(duration=0.3, moving=True)
    messages = list(street.messages())
    assert messages == list(street.messages()) != list(Street(seed=1, duration=0.3, moving=True).messages())
    assert all(a["t"] <= b["t"] for a, b in pairwise(messages))
    alone = Street(duration=0.3, moving=True, sensors={"lidar": street.rig["lidar"]})
    assert list(alone.messages()) == [message for message in messages if message["sensor"] != "radar"]
    assert next(Street(duration=math.inf).messages())["sensor"] == "lidar"


def test_command_writes_sweeps_as_pcd_files(run, tmp_path):
    options = "--street", "--duration", 0.2, "--beams", 16, "--height", 5, "--tilt", 0.3, "--sensors", "lidar"
    assert run("simulate", tmp_path, *options).status == 0
    lidar = Lidar(
        **Street().rig["lidar"].model_dump() | {"beams": 16, "z": 5.0, "pitch": 0.3, "max_range": 50.0}
    )
    lines = (tmp_path / "messages.jsonl").read_text().splitlines()
    for line, message in zip(lines, Street(duration=0.2, sensors={"lidar": lidar}).messages(), strict=True):
        cloud = PointCloud.from_path(tmp_path / json.loads(line)["points"])
        assert cloud.numpy().astype("<f4").tobytes() == message["points"]
    assert run("simulate", tmp_path, "--force", "--street", "--duration", 0.1, "--beams", 1).status == 0
    assert '"ranges"' in (tmp_path / "messages.jsonl").read_text()


@pytest.mark.parametrize("options", ["--street --objects 5", "--beams 16", "--street --height -1"])
def test_command_names_an_option_that_does_not_fit(run, tmp_path, options):
    result = run("simulate", tmp_path, *options.split())
    assert result.status == 2
    assert options.split()[-2] in result.err
