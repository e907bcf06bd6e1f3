"""Decoding, and the encoders against plain msgpack."""

import tracemalloc

import msgpack
import numpy as np
import pytest

from fusiond import wire
from fusiond.messages import TRACK_ROW, MessageError, Pose, TrackFrame

NAMES = tuple(f"sensör {n}" for n in range(64))


def frame_of(count, extras):
    random = np.random.default_rng(count)
    table = random.normal(size=(count, TRACK_ROW.itemsize // 8)).view(TRACK_ROW)[:, 0]
    table["id"], table["sensors"] = random.integers(-(2**63), 2**63 - 1, (2, count))
    table["id"] >>= random.integers(0, 64, count)
    table["class"] = random.integers(0, 3, count)
    frame = TrackFrame(7, 8, 9.5, table.tobytes(), NAMES, {}, ("unknown", "car", "Gabelstäpler" * 3))
    if not extras:
        return frame
    more = {"lat": random.normal(size=count), "modes": random.random((count, 3))}
    labels = tuple({NAMES[1]: n, NAMES[5]: f"#{n}"} if n % 3 else {} for n in range(count))
    return frame._replace(extras=more, labels=labels, platform=Pose(*map(float, range(10))), stale=True)


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("count", [0, 1, 2, 12, 13, 300])
def test_both_topics_decode_to_the_frames_own_tracks(count, extras):
    frame, encoder = frame_of(count, extras), wire.Encoder()
    assert msgpack.unpackb(encoder.tracks(frame)) == frame.to_message()
    columns = wire.decode_output("columns", encoder.columns(frame))
    assert {key: columns[key] for key in frame.header} == frame.header
    assert columns["cov"].shape == (count, 16)
    assert columns["class"].tolist() == frame.table["class"].tolist()
    assert wire.tracks_in(columns) == frame.tracks
    assert wire.tracks_in(columns, slice(1, None, 2)) == frame.tracks[1::2]


@pytest.mark.parametrize("count", [1, 5, 300])
def test_an_id_has_its_shortest_form_among_any_number_of_tracks(count):
    frame = frame_of(count, False)
    data = wire.Encoder().tracks(frame)
    assert all(b"\xa2id" + msgpack.packb(track["id"]) in data for track in frame.tracks)


def test_numpy_values_are_packed_as_the_protocol_wants():
    message = {
        "t": np.float32(1.5),
        "seq": np.int64(3),
        "px": np.arange(6, dtype=">i2")[::2],
        "py": np.array(2.0),
    }
    expected = {"t": 1.5, "seq": 3, "px": np.array([0.0, 2.0, 4.0], "<f8").tobytes(), "py": 2.0}
    assert wire.decode(wire.Encoder().pack(message)) == expected


@pytest.mark.parametrize("padding", [0, 2000, 100_000])
@pytest.mark.parametrize(
    "odd",
    [b"\x81\x01\x02", b"\xa2\xff\xfe", b"\x81\x80\x01", b"\x81\x91\x80\x01", b"\x81\xa1\xff\xc0"],
    ids=["integer key", "not UTF-8", "map as key", "list as key", "key not UTF-8"],
)
def test_an_odd_value_leaves_the_other_keys_whole(odd, padding):
    message = {"sensor": "lidar", "px": [1.5], "py": bytes(padding), "extra": None}
    data = msgpack.packb(message)[:-1] + odd
    assert wire.decode(data) | {"extra": None} == message
    assert wire.sensor_of(data) == "lidar"


CLOUD = np.random.default_rng(0).normal(size=(12_000, 5)).astype("<f4")


@pytest.mark.parametrize(
    "points",
    [
        CLOUD,
        CLOUD[:, :3],
        CLOUD.astype(">f8"),
        np.asfortranarray(CLOUD),
        CLOUD.reshape(4, -1, 5),
        np.rec.fromarrays(CLOUD.T[::-1], names="ring,intensity,z,y,x"),
        CLOUD[:, :3].ravel(),
    ],
    ids=["whole", "sliced", "float64", "by column", "organised", "named", "flat"],
)
def test_a_cloud_in_any_array_arrives_as_float32_without_a_copy(points):
    data = wire.Encoder().message({"points": points, "sensor": "roof", "t": np.float32(1)})
    message = wire.decode(data)
    arrived = np.frombuffer(message["points"], "<f4").reshape(-1, message.get("point_step", 12) // 4)
    assert np.array_equal(arrived[:, :3], CLOUD[:, :3])
    assert np.shares_memory(arrived, np.frombuffer(data, np.uint8))
    assert arrived.flags.aligned
    assert message == msgpack.unpackb(data)


def test_an_empty_cloud_is_sent_and_a_misshapen_one_is_not():
    pack = wire.Encoder().message
    for empty in (np.empty((0, 4), "f4"), np.array([])):
        assert wire.decode(pack({"points": empty}))["points"] == b""
    for points in (np.zeros((5, 2)), np.zeros(9)):
        with pytest.raises(TypeError, match="shape"):
            pack({"points": points})


@pytest.mark.parametrize("keys", [1, 15, 16, 70_000])
def test_a_repeated_key_is_noticed_in_a_map_of_any_size(keys):
    pairs = [(f"k{n}", n) for n in range(keys)]
    assert wire.decode(msgpack.Packer().pack_map_pairs(pairs)) == dict(pairs)
    with pytest.raises(MessageError, match="twice"):
        wire.decode(msgpack.Packer().pack_map_pairs([*pairs, pairs[0]]))


@pytest.mark.parametrize(
    ("data", "cause", "words"),
    [
        (b"", "not_msgpack", "truncated"),
        (b'{"sensor": "lidar"}', "not_msgpack", "JSON"),
        (b"\x80\x80", "not_msgpack", "more follows"),
        (b"\x81\xa1a\xc1", "not_msgpack", "opcode"),
        (b"\x91" * 5000 + b"\x01", "not_msgpack", ""),
        (b"\xdd\x00\x0f\x00\x00" * 500 + bytes(1 << 20), "not_msgpack", ""),
        (msgpack.packb([[]] * 1_000_000), "too_large", "limit of 200000"),
        (msgpack.packb({"px": [0] * (4 << 20)}), "too_large", "limit of 4 MiB"),
        (b"\xdf\x00\x50\x00\x00" + bytes(10 << 20), "too_large", "limit of 4 MiB"),
        (b"\x81\xa6points\xc6\x04\x00\x00\x00" + bytes(64 << 20), "too_large", "limit of 64 MiB"),
    ],
    ids=lambda value: str(value[:12]),
)
def test_bad_bytes_are_refused_with_their_cause_and_in_little_memory(data, cause, words):
    tracemalloc.start()
    try:
        with pytest.raises(MessageError, match=words or None) as refusal:
            wire.decode(data)
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()
    assert refusal.value.cause == cause
