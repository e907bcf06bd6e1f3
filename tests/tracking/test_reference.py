"""Accuracy on the reference recordings, by their own scorer."""

import numpy as np
import pytest

from fusiond.analysis.playback import Playback
from scripts import accuracy
from tests import targets
from tests.tracking.world import delayed, follow, ids, singles, states

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize(
    ("scene", "most_errors", "peers_gospa"),
    [("traffic-20", 95, 2.447), ("clutter-20", 110, 2.759), ("traffic-100", 200, 13.14)],
)
def test_far_fewer_errors_than_stone_soup(scene, most_errors, peers_gospa):
    """It makes 138, 185 and 285."""
    given, learnt = (accuracy.simulated(scene, learn_clutter) for learn_clutter in (False, True))
    assert given["errors"] <= most_errors
    assert given["gospa"] < peers_gospa
    assert learnt["errors"] <= 1.2 * given["errors"]


def test_a_moving_platform():
    targets.at_least(accuracy.simulated("moving-20")["mota"], 0.98, reached=0.978)


def test_single_detections():
    assert accuracy.simulated("traffic-20", form=singles)["mota"] >= 0.95


@pytest.mark.parametrize("kind", ["radar", "random"])
def test_late_data_gives_the_ordered_states(kind):
    messages, config = accuracy.read("traffic-20"), accuracy.settings("traffic-20")
    random = np.random.default_rng(0)
    delays = {"radar": lambda m: 0.2 * (m["sensor"] == "radar"), "random": lambda m: random.uniform(0, 0.4)}
    ordered, late = (follow(order, config)[-1] for order in (messages, delayed(messages, delays[kind])))
    assert len(ordered.table) > 15
    np.testing.assert_allclose(states(late), states(ordered), rtol=0, atol=1e-6)


def test_a_car_radar_gives_one_lasting_track_for_each_car():
    doubled, covered = accuracy.car_radar()
    assert doubled < 0.02
    assert len(covered) > 10
    assert min(covered) >= 0.9


def test_a_jump_in_velocity_keeps_the_id(data):
    (path,) = (data / "udacity").glob("sample*1.txt")
    frames = [tracker.picture() for tracker, _ in Playback(path)]
    assert ids(frames) == {1}
    assert all(len(frame.table) == 1 for frame in frames[5:])
