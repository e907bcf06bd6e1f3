"""Every form of bag gives the same messages, and a broken one gives what it can."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.writer import CompressionType, Writer

from fusiond.files.bags import is_bag
from fusiond.files.errors import InputError
from fusiond.files.readers import read_entries
from tests.processes import fusiond
from tests.ros.bags import T0, build, of, read, scan, types, write_bag

COUNT = 120
RANGES = np.random.default_rng(1).uniform(1, 9, (COUNT, 3000)).astype("f4")
RECORDS = [(T0 + n / 10, "/scan", scan(T0 + n / 10, ranges=row, step=0.001)) for n, row in enumerate(RANGES)]
FORMS = [
    *(("ros1", compression) for compression in (None, "BZ2", "LZ4")),
    *(("sqlite3", compression) for compression in (None, "FILE", "MESSAGE")),
    *(("mcap", compression) for compression in (None, "FILE", "MESSAGE", "STORAGE")),
]


def numbers(path):
    """Which of the scans are read, each checked, and the warnings."""
    _, messages, words = read(path)
    found = [round((message["t"] - T0) * 10) for message in messages]
    assert all(
        np.array_equal(RANGES[n], message["ranges"]) for n, message in zip(found, messages, strict=True)
    )
    return found, words


def storage(bag):
    return bag if bag.is_file() else next(file for file in bag.iterdir() if file.name != "metadata.yaml")


@pytest.mark.parametrize(("form", "compression"), FORMS)
def test_each_form_whole_and_cut_short(tmp_path, form, compression):
    bag = write_bag(tmp_path / "bag", RECORDS, form, compression)
    for path in {bag, storage(bag)}:
        found, words = numbers(path)
        assert found == [*range(COUNT)]
        assert "file" not in words.replace(str(path), "")
    content = storage(bag).read_bytes()
    storage(bag).write_bytes(content[: len(content) * 9 // 10])
    found, words = numbers(bag)
    assert found == [*range(len(found))]
    assert 0.6 * COUNT < len(found) < COUNT
    assert f"cut short or damaged; {len(found)} messages could be read" in words


def test_a_ros1_bag_whose_recorder_was_killed(tmp_path):
    bag = write_bag(tmp_path / "a.bag.active", RECORDS, "ros1")
    content = bag.read_bytes()
    at = content.index(b"index_pos=") + 10
    end = int.from_bytes(content[at : at + 8], "little")
    bag.write_bytes(content[:at] + bytes(8) + content[at + 8 : end])
    found, words = numbers(bag)
    assert found == [*range(COUNT)]
    assert "has no index" in words


def write_mcap(path, profile, version, **options):
    with path.open("wb") as file:
        writer, store, kind = Writer(file, chunk_size=50_000, **options), types(version), RECORDS[0][2][0]
        writer.start(profile)
        name = kind.replace("/msg", "") if version == 1 else kind
        text = store.generate_msgdef(kind, version)[0].encode()
        schema = writer.register_schema(name, f"ros{version}msg", text)
        channel = writer.register_channel("scan", "ros1" if version == 1 else "cdr", schema)
        foreign = writer.register_channel(
            "/camera", "protobuf", writer.register_schema("a.B", "protobuf", b"\xff")
        )
        pack = store.serialize_ros1 if version == 1 else store.serialize_cdr
        for t, _, (_, fields) in RECORDS:
            writer.add_message(channel, int(t * 1e9), bytes(pack(build(store, kind, fields), kind)), 0)
            writer.add_message(foreign, int(t * 1e9), b"\xff\xfe", 0)
        writer.finish()
    return path


@pytest.mark.parametrize(
    ("profile", "version", "options"),
    [("ros1", 1, {"compression": CompressionType.LZ4}), ("", 2, {}), ("ros2", 2, {"use_chunking": False})],
)
def test_mcap_as_other_tools_write_it(tmp_path, profile, version, options):
    assert numbers(write_mcap(tmp_path / "a.mcap", profile, version, **options))[0] == [*range(COUNT)]


def test_damage_in_the_middle_costs_that_part_alone(tmp_path):
    bag = write_mcap(tmp_path / "a.mcap", "ros2", 2)
    content = bytearray(bag.read_bytes())
    content[len(content) // 2] ^= 0xFF
    bag.write_bytes(content)
    found, words = numbers(bag)
    assert COUNT - 12 < len(found) < COUNT
    assert found[-1] == COUNT - 1
    assert words.count("is damaged") == 1


@pytest.mark.parametrize(("form", "suffix", "parts"), [("ros1", "bag", 3), ("sqlite3", "db3", 12)])
def test_a_split_bag_needs_no_metadata(tmp_path, form, suffix, parts):
    (tmp_path / "split").mkdir()
    for n in range(parts):
        part = write_bag(tmp_path / str(n), RECORDS[n * COUNT // parts : (n + 1) * COUNT // parts], form)
        storage(part).rename(tmp_path / "split" / f"drive_{n}.{suffix}")
    assert numbers(tmp_path / "split")[0] == [*range(COUNT)]
    shares = []
    list(read_entries(tmp_path / "split", progress=lambda done, total: shares.append(done / total)))
    assert shares == sorted(shares)
    assert shares[0] < 0.05 < 0.95 < shares[-1]


def test_sqlite_without_definitions_and_with_messages_in_its_log(tmp_path):
    bag = write_bag(tmp_path / "bag", RECORDS, "sqlite3")
    with closing(sqlite3.connect(storage(bag), isolation_level=None)) as database:
        database.execute("DROP TABLE message_definitions")
        last = database.execute("SELECT * FROM messages WHERE id > 100").fetchall()
        database.execute("DELETE FROM messages WHERE id > 100")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", last)
        shutil.copytree(bag, tmp_path / "as killed")
    assert numbers(tmp_path / "as killed")[0] == [*range(COUNT)]


def test_an_unreadable_message_or_an_unknown_type_costs_nothing_else(tmp_path):
    bad = [
        (T0 + 0.55, "/scan", (RECORDS[0][2][0], b"\0\1\0\0junk")),
        (T0 + 0.56, "/x", ("std_msgs/msg/String", b"?")),
    ]
    _, messages, _ = read(write_bag(tmp_path / "bag", [*RECORDS[:6], *bad, *RECORDS[6:9]]))
    assert len(of("laser", messages)) == 9
    (error,) = (message for message in messages if not isinstance(message, dict))
    assert "not a readable sensor_msgs/msg/LaserScan" in str(error)


@pytest.mark.parametrize(("form", "size"), [("ros1", 30), ("ros1", 4200), ("mcap", 40), ("sqlite3", 200)])
def test_a_bag_cut_before_its_first_message(tmp_path, form, size):
    file = storage(write_bag(tmp_path / "bag", RECORDS[:2], form))
    file.write_bytes(file.read_bytes()[:size])
    with pytest.raises(InputError, match=r"cut short.*holds no message"):
        read(file)


def test_other_files_are_no_bags_and_a_pipe_is_named(tmp_path, data):
    assert not any(map(is_bag, [tmp_path, tmp_path / "none", *(data / "released").rglob("*")]))
    bag = write_bag(tmp_path / "a.bag", RECORDS[:2], "ros1")
    assert is_bag(tmp_path)
    shutil.copy(next((data / "released").rglob("*.mcap")), tmp_path)
    assert not is_bag(tmp_path)
    with bag.open("rb") as file:
        assert "cannot be read from a pipe" in fusiond("replay", "-", stdin=file).stderr
