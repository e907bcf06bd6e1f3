"""Input that is empty, broken or as large as a message can be."""

import tracemalloc

import numpy as np
import pytest

from fusiond.detection.tables import MAX_SEGMENTS, SEGMENT_COLUMNS
from fusiond.messages import MAX_POINTS
from tests.detection.scenes import BEARINGS, NO_TRACKS, box, cast, driving, look, placement, segmenter
from tests.detection.test_sweeps import sweeps

ODD = [np.nan, np.inf, -np.inf, 0.0, 1e30, -1e30, 1e-30, 249.99, -249.99, 1.0, -0.0]


def assert_well_formed(found):
    assert tuple(found) == SEGMENT_COLUMNS
    assert len({len(column) for column in found.values()}) == 1
    assert len(found["px"]) <= MAX_SEGMENTS
    assert all(np.isfinite(found[name]).all() for name in found if name not in ("yaw", "height"))


def test_points_that_are_no_returns_and_further_columns_change_nothing():
    _, _, where, points, _ = next(sweeps("16 beams on a car", [3.0]))
    junk = [[0, 0, 0], [np.nan] * 3, [1, np.nan, 1], [np.inf, 0, 0], [1, 1, -np.inf], [1e30, 1e30, 0]]
    padded = np.column_stack([np.vstack([junk, points, junk]), np.full(len(points) + 12, np.nan)])
    clean, found = (segmenter().cloud(cloud, 0.0, where, NO_TRACKS) for cloud in (points, padded))
    assert len(clean["px"]) > 10
    np.testing.assert_equal(found, clean)


@pytest.mark.parametrize("seed", range(4))
def test_odd_values_times_and_tracks_give_well_formed_segments(seed):
    random, clouds, scans = np.random.default_rng(seed), segmenter(), segmenter()
    for count in random.choice([0, 1, 2, 3, 50, 2000], 40):
        values = random.normal(0, 10 ** random.uniform(-2, 2), (count, 3))
        values = np.where(random.random(values.shape) < 0.2, random.choice(ODD, values.shape), values)
        t = random.choice([0.0, 0.1, 0.3, 0.5, 1.0, -5.0, 1e9])
        where = placement(*random.choice([0.0, 0.0, 1.0, np.pi / 2, 1e9], 6))
        tracks = random.choice(ODD, (random.integers(5), 8))
        assert_well_formed(clouds.cloud(values, t, where, tracks))
        assert_well_formed(scans.scan(values[:, 0], values[:, 1], t, where, tracks))


def test_a_scan_needs_a_bearing_for_each_range():
    with pytest.raises(ValueError, match="3 ranges and 2 bearings"):
        segmenter().scan(np.ones(3), np.ones(2), 0.0, placement(), NO_TRACKS)


def test_the_order_of_a_scans_beams_is_of_no_account():
    ranges = cast(box(8 + 5j, 4.5, 1.8, 1.3))
    backwards = driving().scan(ranges[::-1], BEARINGS[::-1] + 2 * np.pi, 0.0, placement(), NO_TRACKS)
    assert backwards["px"] == pytest.approx(look(driving(), box(8 + 5j, 4.5, 1.8, 1.3))["px"], abs=0.01)


@pytest.mark.parametrize("kind", ["rain", "spot", "wall"])
def test_the_largest_cloud_takes_bounded_memory(kind):
    x, y, z = np.random.default_rng(0).uniform(-1, 1, (3, MAX_POINTS)).astype(np.float32)
    columns = {
        "rain": (100 * x, 100 * y, z - 1),
        "spot": (5 + x / 1000, y / 1000, z / 1000 - 1),
        "wall": (10 * np.cos(np.pi * x), 10 * np.sin(np.pi * x), 2 * z),
    }
    points, finder = np.column_stack(columns[kind]), segmenter()
    tracemalloc.start()
    try:
        assert_well_formed(finder.cloud(points, 0.0, placement(), NO_TRACKS))
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_past_the_limit_the_smallest_segments_are_left_out_and_counted():
    x, y = np.mgrid[-40:40:2.0, -40:40:2.0].reshape(2, -1) + 1
    stakes = [np.column_stack([x, y, 0 * x + z]) for z in (-2.0, -1.5, -1.0, -0.5)]
    pillar = np.column_stack([np.full(40, 6.0), np.zeros(40), np.linspace(-1.6, -0.2, 40)])
    finder = segmenter()
    finder.cloud(pillar, -9.0, placement(yaw=1.0), NO_TRACKS)
    found = finder.cloud(np.vstack([*stakes, pillar]), 0.0, placement(), NO_TRACKS)
    assert_well_formed(found)
    assert len(found["px"]) > 0.9 * MAX_SEGMENTS
    assert finder.left_out > 200
    assert np.hypot(found["px"] - 6, found["py"]).min() < 0.1
