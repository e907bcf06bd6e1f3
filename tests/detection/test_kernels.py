"""Each kernel against a slow, obvious version."""

from collections import defaultdict

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from fusiond.detection import background, clusters, free_space, hits, projection
from fusiond.detection.tables import CLOUD_COLUMNS, LEVEL, NO_RETURN, RINGS_PER_ROOT_METRE, ROWS, UNSEEN, VIEW
from fusiond.jit import compiled
from tests.detection.scenes import BEARINGS, NO_TRACKS, driving, placement, segmenter


def run(stage, *arguments):
    return compiled(stage, arguments)(*arguments)


def project(points, rotation):
    values = np.array(points, np.float32).ravel()
    values.flags.writeable = False
    work = np.zeros(3 * projection.BLOCK, np.float32), np.zeros(2 * projection.BLOCK, np.uint32)
    returns = np.zeros(len(points), np.int64)
    return returns[: run(projection.project_cloud, values, 3, np.ascontiguousarray(rotation), *work, returns)]


def unpack(returns):
    """Metres of range, shares of a turn, metres of height, rings and rows."""
    place, z, bearing, distance = returns.view("<u2").reshape(-1, 4).T.astype(int)
    return distance / 100, (bearing + 0.5) / 65536, (z - LEVEL) / 100, place >> 7, place & 127


def test_returns_are_filed_by_their_level_bearing_range_and_elevation():
    points = np.random.default_rng(0).normal(0, [20, 20, 3], (3000, 3))
    rotation = placement(roll=0.2, pitch=-0.4, yaw=2.0)[:, :3]
    ranges, turns, zs, rings, rows = unpack(project(points, rotation))
    x, y, z = rotation @ points.T
    distance = np.hypot(x, y)
    turn = np.exp(2j * np.pi * turns)
    assert abs(np.angle(turn / (x + 1j * y))).max() < 7e-5
    assert abs(ranges - distance).max() < 0.0051
    assert abs(zs - z).max() < 0.0051
    assert abs(rings + 0.5 - np.sqrt(distance) * RINGS_PER_ROOT_METRE).max() < 0.501
    row = ((z / (distance + abs(z)) - projection.LOWEST_SLANT) * ROWS).clip(0, ROWS - 1)
    assert abs(rows + 0.5 - row).max() < 0.501


def test_the_range_image_holds_the_nearest_return_of_each_pixel():
    returns = project(np.random.default_rng(1).normal(0, [20, 20, 1], (50_000, 3)), np.eye(3))
    image, expected = np.zeros((ROWS, CLOUD_COLUMNS), np.uint16), np.full((ROWS, CLOUD_COLUMNS), UNSEEN)
    run(projection.draw_cloud, returns, image, np.zeros(1, VIEW))
    ranges, turns, _, _, rows = unpack(returns)
    np.minimum.at(expected, (rows, (turns * CLOUD_COLUMNS).astype(int)), np.round(ranges * 100).astype(int))
    assert (image == expected).all()


@pytest.mark.parametrize(("columns", "step"), [(2000, 2.0), (512, 1.0), (360, 1.4)])
def test_the_spacing_of_the_beams_is_read_from_a_sweep(columns, step):
    phi, up = np.meshgrid(np.arange(columns) * 2 * np.pi / columns, np.radians(np.arange(-10, 8, step)))
    points = 10 * np.column_stack([np.cos(phi).ravel(), np.sin(phi).ravel(), np.tan(up).ravel()])
    returns = project(points, np.eye(3))
    view = np.zeros(1, VIEW)
    run(projection.draw_cloud, returns, np.zeros((ROWS, CLOUD_COLUMNS), np.uint16), view)
    assert view["column_step"] == pytest.approx(2 * np.pi / min(columns, CLOUD_COLUMNS), rel=0.02)
    assert view["row_step"] == pytest.approx(np.radians(step), rel=0.2)


def test_a_hit_sums_up_the_returns_of_its_column_and_ring():
    random = np.random.default_rng(2)
    floor = np.column_stack([random.uniform(-12, 12, (40_000, 2)), np.full(40_000, -2.0)])
    things = random.uniform([4, -1, -1.6], [6, 1, 2.0], (5000, 3))
    finder = segmenter()
    finder.cloud(np.vstack([floor, things]), 0.0, placement(), NO_TRACKS)
    bins = defaultdict(list)
    for distance, turn, z, ring, _ in zip(*unpack(project(things, np.eye(3))), strict=True):
        bins[int(turn * CLOUD_COLUMNS), ring].append((distance, z))
    expected = []
    for (column, _), returns in sorted(bins.items()):
        if below := [(distance, z) for distance, z in returns if z <= hits.HEAD_HEIGHT - 2.0]:
            distances, heights = zip(*below, strict=True)
            top = max(z for _, z in returns)
            expected.append((column, len(below), min(distances), min(heights), max(heights), top))
    found = finder.hits[["column", "count", "range", "low", "high", "top"]].tolist()
    assert np.array(found) == pytest.approx(np.array(expected), abs=1e-5)
    assert np.hypot(finder.hits["x"], finder.hits["y"]) == pytest.approx(finder.hits["range"], rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_clusters_lie_between_single_linkage_at_the_gap_and_at_the_longest_step(seed):
    random = np.random.default_rng(seed)
    ranges = np.repeat(random.uniform(2, 25, len(BEARINGS) // 12), 12) + random.normal(0, 0.03, len(BEARINGS))
    finder = driving()
    finder.scan(ranges, BEARINGS, 0.0, placement(), NO_TRACKS)
    places = np.column_stack([finder.hits["x"], finder.hits["y"]])
    apart, together = cdist(places, places), finder.hits["parent"][:, None] == finder.hits["parent"]
    assert together[apart < clusters.SCAN_GAP].all()
    _, loose = connected_components(apart < clusters.LONGEST_STEP)
    assert not together[loose[:, None] != loose].any()
    assert len(set(finder.hits["parent"])) > 100


def test_a_hit_belongs_to_the_box_that_it_lies_deepest_in():
    random = np.random.default_rng(3)
    boxes = random.uniform([-8, -8, 0.3, 0.3, -3, 0, 0, 0.6], [8, 8, 6, 2, 3, 0, 0, 0.8], (30, 8))
    finder = driving()
    finder.scan(random.uniform(0.5, 10, len(BEARINGS)), BEARINGS, 0.0, placement(1.0, -2.0), boxes)
    places = finder.hits["x"] + 1.0 + 1j * (finder.hits["y"] - 2.0)
    local = (places[:, None] - boxes[:, 0] - 1j * boxes[:, 1]) * np.exp(-1j * boxes[:, 4])
    depths = np.minimum(boxes[:, 2] / 2 - abs(local.real), boxes[:, 3] / 2 - abs(local.imag))
    expected = np.where(depths.max(1) > -clusters.BOX_MARGIN, depths.argmax(1), -1)
    assert (finder.hits["box"] == expected).all()
    assert 0.2 < np.mean(expected >= 0) < 0.9


def test_a_place_counts_as_free_only_if_every_beam_round_it_passed():
    random = np.random.default_rng(4)
    image = np.where(random.random((1, 2048)) < 0.04, 300, 2000).astype(np.uint16)
    bearings, answers = (np.arange(2048) + 0.5) * 2 * np.pi / 2048, set()
    for phi, slack in random.uniform([0, 0], [2 * np.pi, 0.8], (200, 2)):
        x, y, step = 10 * np.cos(phi), 10 * np.sin(phi), 2 * np.pi / 2048
        free = free_space.nearest_return(image, x, y, 0.0, slack, step) > 1000
        off = abs(np.angle(np.exp(1j * (bearings - phi))))[image[0] == 300].min()
        assert free if off > slack / 10 + 1.01 * step else not free or off > slack / 10
        answers.add(free)
    assert answers == {True, False}


@pytest.mark.parametrize(
    ("seen", "seconds", "expected"),
    [
        (500, 290, 1000),
        (500, 310, 500),
        (2000, 0.2, 1000),
        (2000, 0.6, 2000),
        (NO_RETURN, 2.5, 1000),
        (NO_RETURN, 3.5, NO_RETURN),
    ],
)
def test_the_background_gives_way_only_to_what_lasts(seen, seconds, expected):
    known, timers = np.array([1000], np.uint16), np.zeros(1, np.float32)
    for _ in range(round(seconds * 10)):
        run(background.learn_background, np.array([seen], np.uint16), known, timers, 0.1, 100.0)
    assert known[0] == expected
