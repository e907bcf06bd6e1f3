"""Properties of the decoder and the engine. test_fuzz.py runs these with numba's bounds checks on."""

from random import Random

import msgpack
import numba
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fusiond.intake.screening import screen
from fusiond.jit import compiled
from tests.daemon.hostile import CONFIGS, EDGES, KEYS, ODDITIES, Probe, mutated, sound, stream

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
configs, seeds = st.sampled_from(CONFIGS), st.integers(0, 2**32)
numbers = st.sampled_from(EDGES) | st.floats(-50, 50) | st.floats()
values = st.recursive(
    numbers | st.sampled_from(ODDITIES) | st.binary(max_size=24) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=4,
)


@st.composite
def shaped(draw):
    """A message of the right form, with any numbers in it."""
    sensor, *keys = draw(
        st.sampled_from(
            [
                "lidar px py",
                "lidar px py pz length width height yaw score",
                "lidar px py vx vy std_px std_py",
                "radar rho phi rho_dot",
                "radar px py elevation rcs",
                "ego x y yaw z roll pitch",
                "ego lat lon heading_deg",
            ]
        )
    ).split()
    rows = None if sensor == "ego" else draw(st.none() | st.integers(0, 3))
    column = numbers if rows is None else st.lists(numbers, min_size=rows, max_size=rows)
    message = {"sensor": sensor, "t": draw(st.floats(0.5, 1.5) | numbers)} | {
        key: draw(column) for key in keys
    }
    return message | draw(st.dictionaries(st.sampled_from(KEYS), values, max_size=1))


def test_the_bounds_checks_are_on():
    assert numba.config.BOUNDSCHECK
    faults = np.zeros(1, np.uint8)
    with pytest.raises(IndexError):
        compiled(screen, (b"", 0, 0, False, 0, 0, faults))(bytes(16), 2, 1, False, 0, 0, faults)


@settings(seeded, max_examples=200)
@given(configs, st.lists((shaped() | values).map(msgpack.packb) | st.binary(), max_size=20))
def test_any_message_is_fused_or_counted_and_leaves_the_output_finite(config, messages):
    probe, random = Probe(config), Random(0)
    for data in [*(msgpack.packb(sound(random, n / 40)) for n in range(40)), *messages]:
        probe.take(data)
        probe.check_picture()
    probe.check_counts()


@settings(seeded, max_examples=40)
@given(configs, seeds)
def test_so_is_each_of_a_long_stream_of_mutated_ones(config, seed):
    probe = Probe(config)
    for n, data in enumerate(stream(Random(seed), 1000)):
        probe.take(data)
        if n % 5 == 0:
            probe.check_picture()
    assert probe.check_counts() > 50


@settings(seeded, max_examples=40)
@given(configs, seeds)
def test_refused_messages_change_no_track(config, seed):
    clean, soiled, judge, random, refused = Probe(config), Probe(config), Probe(config), Random(seed), 0
    for n in range(300):
        message = sound(random, n / 40)
        bad = mutated(random, message)
        if judge.take(bad) not in (None, "late", "repeated", "wild_time", "wrong_clock"):  # whenever it comes
            assert soiled.take(bad)
            refused += 1
        for probe in (clean, soiled):
            probe.take(msgpack.packb(message))
        assert soiled.tracker.picture() == clean.tracker.picture()
    assert refused > 50
    assert clean.tracker.picture().tracks
