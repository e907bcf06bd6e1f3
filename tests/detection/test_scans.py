"""Flat scans of scenes whose truth is known."""

import numpy as np
import pytest

from tests.detection.scenes import (
    BEARINGS,
    NO_TRACKS,
    box,
    cast,
    driving,
    look,
    near,
    placement,
    post,
    segmenter,
    track,
)

ROOM = box(0j, 60, 40)
FRONT, BACK, LEFT, RIGHT = 1, 2, 4, 8  # the bits of open_ends


@pytest.mark.parametrize("bearing", np.radians([0, 50, 170, 180, 260]))
@pytest.mark.parametrize("aspect", np.radians([25, 45, 120]))
def test_a_car_that_shows_two_sides_gets_its_own_box(bearing, aspect):
    centre, yaw = 10 * np.exp(1j * bearing), bearing + aspect
    found = look(driving(), box(centre, 4.5, 1.8, yaw))
    assert found["at"] == pytest.approx([centre], abs=0.12)
    assert (*found["length"], *found["width"]) == pytest.approx((4.5, 1.8), abs=0.2)
    assert abs(np.sin(found["yaw"] - yaw)) < np.radians(1)
    assert found["open_ends"] == 0


def test_the_side_behind_a_face_is_open_and_so_is_an_end_in_shadow():
    lorry = box(15 + 0j, 2.5, 10)
    found = look(driving(), lorry)
    assert found["length"] == pytest.approx([10], abs=0.2)
    assert found["open_ends"] == (RIGHT if np.sin(found["yaw"]) > 0 else LEFT)
    found = near(look(driving(), lorry + box(6 + 2.5j, 0.3, 3)), 14, 3)
    assert found["open_ends"] == (RIGHT | FRONT if np.sin(found["yaw"]) > 0 else LEFT | BACK)


def test_an_end_cut_by_the_field_of_view_is_open():
    found = look(driving(), box(15 + 0j, 2.5, 10), bearings=BEARINGS[BEARINGS < 0.1])
    assert found["open_ends"] == (RIGHT | FRONT if np.sin(found["yaw"]) > 0 else LEFT | BACK)


def test_a_lorry_stays_whole_behind_a_walker_and_at_a_glancing_angle():
    assert near(look(driving(), box(15 + 0j, 2.5, 12) + post(7 + 0.5j, 0.25)), 14, 6)["length"] > 11.5
    assert look(driving(), box(22 + 4j, 12, 2.5))["length"] > 10.5


def test_two_legs_are_one_walker_and_two_walkers_abreast_are_two():
    legs = [post(place, 0.06) for place in (3 + 0j, 3.1 + 0.5j, 3 + 1.3j, 3.3 + 1.6j)]
    assert look(driving(), [edge for leg in legs for edge in leg])["at"] == pytest.approx(
        [3.05 + 0.25j, 3.15 + 1.45j], abs=0.1
    )
    assert len(look(driving(), post(5 + 0j, 0.22) + post(5 + 0.75j, 0.22))["at"]) == 2


def test_tracks_keep_people_who_touch_apart_and_a_broken_outline_together():
    pair = post(5 + 0j, 0.25) + post(5 + 0.52j, 0.25)
    people = np.array([track(5 + 0j, 0.5, 0.5, 1 + 0j), track(5 + 0.52j, 0.5, 0.5, 1 + 0j)])
    assert [len(look(driving(), pair, tracks=tracks)["at"]) for tracks in (NO_TRACKS, people)] == [1, 2]
    wheels = box(10 - 1.5j, 0.3, 0.7) + box(10 + 1.5j, 0.3, 0.7)
    car = np.array([track(10.7 + 0j, 4.5, 1.8, 5j, np.pi / 2)])
    assert [len(look(driving(), wheels, tracks=tracks)["at"]) for tracks in (NO_TRACKS, car)] == [2, 1]


@pytest.mark.parametrize("size", [(4, 3), (9, 7), (40, 25)])
def test_no_box_of_a_room_covers_its_floor(size):
    found = look(driving(), box(0.3 + 0.2j, *size, 0.5))
    assert found["width"].max() < 1.0
    assert found["length"].sum() > 1.7 * sum(size)


@pytest.mark.parametrize("velocity", [1.2j, 1.2 + 0j, -1.2 + 0j, 8j, 8 + 0j])
@pytest.mark.parametrize("speed", [0.0, 3.0])
def test_free_space_tells_what_moves_from_what_is_passed(velocity, speed):
    finder = segmenter()
    for t in np.arange(18) / 10:
        mover = 10 + 1j + velocity * t
        things = ROOM + post(mover, 0.25) + box(8 - 5j, 4.5, 1.8) + post(3 + 7j, 0.1)
        found = look(finder, things, t, complex(speed * t), 0.1 * speed * t)
    assert near(found, mover, 0.5)["motion"].max() > 2
    assert near(found, 8 - 5j, 2.0)["motion"] < -1
    assert (found["motion"][abs(found["at"] - mover) > 0.5] < 1).all()


def test_walls_and_their_shadows_give_nothing_while_a_car_waits_for_two_minutes():
    finder = segmenter()
    for t in np.arange(0, 125, 0.5):
        car, walker = 12 + 1j * min(4 * t - 18, 0.0), 5 + 6j * np.sin(t / 4)
        found = look(finder, ROOM + box(car, 1.8, 4.5) + post(walker, 0.25) + post(-6 + 3j, 0.15), t)
        counts = [len(near(found, *thing)["at"]) for thing in ((car, 2.6), (walker, 0.5), (-6 + 3j, 0.3))]
        assert sum(counts) == len(found["at"])
        assert t < 5 or min(counts) >= 1


def test_a_walker_along_a_learnt_wall_is_apart_from_it():
    finder = segmenter()
    for t in np.arange(30) / 10:
        walker = 29.55 + 1.4j * t
        found = look(finder, ROOM + post(walker, 0.2), t)
    assert found["at"] == pytest.approx([walker - 0.1], abs=0.2)


def test_the_platforms_own_parts_go_but_not_a_wall_alongside_or_someone_who_follows():
    finder = segmenter()
    for t in np.arange(60) / 10:
        robot = complex(t)
        follower = robot - 1.5 + 0.3 * np.sin(t) + 0.2j * np.cos(2 * t)
        things = post(robot + 0.3 + 0.2j, 0.04) + post(follower, 0.2) + box(-1.5j, 100, 0.2)
        found = look(finder, things, t, robot)
        assert len(near(found, follower, 0.3)["at"]) == 1
        assert found["length"][abs(found["at"].imag + 1.4) < 0.2].sum() > 10 or t == 0
        assert t < 3.5 or not len(near(found, robot, 0.6)["at"])


def test_a_mirrored_or_upside_down_scanner_gives_the_same_world():
    ranges = cast(box(8 + 5j, 4.5, 1.8, 1.3))
    plain = driving().scan(ranges, BEARINGS, 0.0, placement(), NO_TRACKS)
    mirrored = driving(mirrored=True).scan(ranges, -BEARINGS, 0.0, placement(), NO_TRACKS)
    hanging = driving().scan(ranges, -BEARINGS, 0.0, placement(roll=np.pi), NO_TRACKS)
    for name, sign in {"px": 1, "py": -1, "yaw": -1, "length": 1}.items():
        assert mirrored[name] == pytest.approx(plain[name], abs=0.01)
        assert hanging[name] == pytest.approx(sign * plain[name], abs=0.01)


@pytest.mark.parametrize("z", [0.0, 0.4])
def test_a_flat_cloud_is_a_scan(z):
    ranges = cast(box(8 + 5j, 4.5, 1.8, 1.3) + post(3 - 2j, 0.2))
    points = np.column_stack([ranges * np.cos(BEARINGS), ranges * np.sin(BEARINGS), z + 0 * ranges])
    found = driving().cloud(points[ranges > 0], 0.0, placement(), NO_TRACKS)
    expected = driving().scan(ranges, BEARINGS, 0.0, placement(), NO_TRACKS)
    for name in ("px", "py", "length", "width"):
        assert found[name] == pytest.approx(expected[name], abs=0.02)


def test_returns_outside_the_configured_ranges_are_left_out():
    things = post(0.4 + 0j, 0.05) + post(5j, 0.2) + post(-12 + 0j, 0.3)
    found = look(driving(fov={"min_range": 0.5, "max_range": 10.0}), things)
    assert found["at"] == pytest.approx([4.9j], abs=0.1)
