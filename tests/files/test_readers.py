"""Files as people save them give the clean file's messages, or a complaint with its line and cause."""

import re
import tracemalloc
from itertools import zip_longest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypcd4 import PointCloud

from fusiond.files.errors import InputError
from fusiond.files.readers import read_entries, read_messages
from fusiond.files.truth import read_truth
from fusiond.messages import DETECTION_COLUMNS, MessageError
from fusiond.sim import Scene
from tests.conftest import ROOT
from tests.files.samples import rows_of, truth_rows, write_csv, write_lines, write_udacity

SCENE = Scene(seed=2, objects=3, duration=2.0, moving=True)
MESSAGES, TRUTH = list(SCENE.messages()), list(SCENE.truth())
SENSORS = ("lidar", "radar", "ego")
CLEAN = {
    "jsonl": lambda path: write_lines(path, MESSAGES),
    "csv": lambda path: write_csv(path, rows_of(MESSAGES)),
    "udacity": write_udacity,
    "truth-jsonl": lambda path: write_lines(path, TRUTH),
    "truth-csv": lambda path: write_csv(path, truth_rows(TRUTH), ("t", "id", "px", "py", "vx", "vy")),
    "truth-udacity": write_udacity,
}
ANY_FILE = {
    "upper case": lambda text: text.upper(),
    "lower case": lambda text: text.lower(),
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "empty lines": lambda text: "\n \n" + text.replace("\n", "\n\t\n\n"),
    "title": lambda text: "Left lane, run 3\n\n" + text,
    "comments": lambda text: "# sensor and t are required\n" + text.replace("\n", "\n# checked\n", 3),
    "no last newline": lambda text: text.rstrip("\n"),
}
TABLES = {
    "semicolons and decimal commas": lambda text: re.sub("[,\t]", ";", text).replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(
        r"[^,\t\n]+", lambda cell: f'"{cell[0].replace(".", ",")}"', text.replace("\t", ",")
    ),
    "tabs": lambda text: text.replace(",", "\t"),
    "padding": lambda text: re.sub("[,\t]", " , ", text),
    "spaces for tabs": lambda text: text.replace("\t", "   "),
    "rows of separators": lambda text: text.replace("\t", ",").replace("\n", "\n,,,\n"),
    "a last empty column": lambda text: text.replace("\t", ",").replace("\n", ",\n"),
    "typographic minus": lambda text: text.replace("-", "\u2212"),
}
CASES = [(kind, name) for kind in CLEAN for name in (ANY_FILE if "jsonl" in kind else ANY_FILE | TABLES)]


def content(kind, path):
    if kind.startswith("truth"):
        return [(t, ids, states.tolist()) for t, ids, states, *_ in read_truth(path)]
    return [entry[1:] for entry in read_entries(path, SENSORS)]


@pytest.fixture
def read(tmp_path):
    """The lines and messages of a text, with the words of a complaint in place of a message."""

    def read(text):
        (tmp_path / "file").write_text(text)
        entries = read_entries(tmp_path / "file", SENSORS)
        return [(line, str(it) if isinstance(it, MessageError) else it) for line, it, _ in entries]

    return read


@pytest.mark.parametrize(("kind", "habit"), CASES)
def test_a_file_saved_another_way_reads_the_same(kind, habit, tmp_path):
    clean, other = CLEAN[kind](tmp_path / "clean"), tmp_path / "other"
    other.write_bytes((ANY_FILE | TABLES)[habit](clean.read_text()).encode())
    assert len(content(kind, clean)) >= 20
    assert content(kind, other) == content(kind, clean)


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_messages_come_back_as_they_were_written(kind, tmp_path):
    assert list(read_messages(CLEAN[kind](tmp_path / "file"))) == MESSAGES


def test_truth_is_the_same_in_both_formats(tmp_path):
    table, lines = (content(kind, CLEAN[kind](tmp_path / kind)) for kind in ("truth-csv", "truth-jsonl"))
    assert table == [(t, list(map(str, ids)), states) for t, ids, states in lines]
    assert lines[5][2] == [[row[key] for key in ("px", "py", "vx", "vy")] for row in TRUTH[5]["tracks"]]


def test_udacity_times_are_microseconds_and_truth_is_kept_apart(tmp_path):
    (tmp_path / "file").write_text("L\t1\t2\t1500000\t3\t4\t5\t6\nR\t7\t0.5\t-1\t1550000\n")
    assert list(read_entries(tmp_path / "file")) == [
        (1, {"sensor": "lidar", "t": 1.5, "px": 1, "py": 2}, [3, 4, 5, 6]),
        (2, {"sensor": "radar", "t": 1.55, "rho": 7, "phi": 0.5, "rho_dot": -1}, None),
    ]


def test_rows_of_one_sensor_and_time_form_a_scan_though_other_rows_lie_between(tmp_path):
    scans = [message for message in MESSAGES if message["sensor"] != "ego"][:2]
    mixed = [row for pair in zip_longest(*(rows_of([scan]) for scan in scans)) for row in pair if row]
    assert list(read_messages(write_csv(tmp_path / "file", mixed))) == scans


def test_a_row_without_values_is_an_empty_scan_and_lone_rows_are_single_detections(read):
    rows = "".join(f"radar,{n},,,5,0.1\n" for n in range(3))
    messages = [message for _, message in read(f"sensor,t,px,py,rho,phi\nlidar,0,,,,\nlidar,1,2,3,,\n{rows}")]
    assert messages[:3] == [
        {"sensor": "lidar", "t": 0, "px": [], "py": []},
        {"sensor": "lidar", "t": 1, "px": [2], "py": [3]},
        {"sensor": "radar", "t": 0, "rho": 5, "phi": 0.1},
    ]


def test_a_round_time_among_exact_ones_with_exponents_is_believed(read):
    times = ["1.79907e+09", "1.7990700001e+09", "1.799070000200000048e+09"]
    messages = read("sensor,t,px,py\n" + "".join(f"lidar,{t},2,3\n" for t in times))
    assert [message["t"] for _, message in messages] == list(map(float, times))


def test_every_form_of_message_can_be_rows_of_one_table(tmp_path):
    boxes = {key: [1.5, 2.5] for key, column in DETECTION_COLUMNS.items() if "lidar" in column.kinds}
    returns = {key: [1.5, 2.5] for key in ("rho", "phi", "elevation", "rcs")}
    messages = [
        {"sensor": "ego", "t": 0, "x": 1, "y": 2, "z": 3, "roll": 0.1, "pitch": 0.2, "yaw": 0.3},
        {"sensor": "ego", "t": 1, "lat": 63.44, "lon": 10.39, "heading_deg": 271},
        {"sensor": "lidar", "t": 1, **boxes, "class": ["car", None], "label": [7, '007, "b"']},
        {"sensor": "radar", "t": 1, **returns},
        {"sensor": "laser", "t": 1, "ranges": [2.1, None, 2.2], "phi_start": -1.5, "phi_step": 0.004},
        {"sensor": "roof", "t": 1, "points": "sweep.pcd"},
    ]
    PointCloud.from_xyz_points(np.float32([[1, 2, 3]])).save(tmp_path / "sweep.pcd")
    keys = list({key: None for message in messages for key in message})
    found = list(read_messages(write_csv(tmp_path / "file", rows_of(messages), keys)))
    messages[-1] |= {"points": np.float32([1, 2, 3]).tobytes(), "point_step": 12}
    assert found == messages


@pytest.mark.parametrize("header", ["# t,sensor,px,py", "sep=,\nT, Sensor ,PX,PY", "t,sensor,px,py\n" * 2])
def test_headers_of_numpy_of_spreadsheets_and_of_joined_files(read, header):
    [(_, message)] = read(f"{header}\n1,Lidar,2,3\n")
    assert message == {"sensor": "lidar", "t": 1, "px": 2, "py": 3}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,lidar,oops,3", "px should be a number, not 'oops'"),
        ("#DIV/0!,lidar,2,3", "t should be a number, not '#DIV/0!'"),
        (",lidar,2,3", "t is missing"),
        ("NaN,lidar,2,3", "t is missing"),
        ("1,lidar,2,5,3,5", "6 cells under 4 headers; is a decimal comma unquoted?"),
    ],
)
def test_a_bad_row_costs_a_scan_that_row_alone(read, row, cause):
    assert read(f"t,sensor,px,py\n1,lidar,4,5\n{row}\n1,lidar,6,7\n") == [
        (3, cause),
        ("lines 2-4", {"sensor": "lidar", "t": 1, "px": [4, 6], "py": [5, 7]}),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("hello\n", "line 1: 'hello' is not a JSON object"),
        ("sensor,time,px,py\nlidar,1,2,3\n", "line 1: the header has no column t$"),
        ("sensor,t,px,px\nlidar,1,2,3\n", "the header names 'px' twice"),
        ("sensor;t;px;py\nlidar;1;2.5;3\nlidar;2;1,234;3\n", "'2.5' at line 2 and '1,234' at line 3"),
        ("sensor,t,px,py\nlidar,1.8E+09,2,3\n", "line 2: the time has been rounded to 1.8E"),
        ("sensor,t,px,py\nlidar,1.79907e+09,2,3\n", "line 2: the time has been rounded to 1.79907e"),
        (
            "sensor,t,px,py\nlidar,1799070000.1,2,3\nlidar,1.799070e9,2,3\n",
            "line 3: the time has been rounded",
        ),
        ("sensor;t;px;py\nlidar;1,79907001e+009;2;3\n", "line 2: the time has been rounded"),
        ("L\t1\t2\t1.47701E+15\n", "line 1: the time has been rounded"),
        ("L\t1\t2\t1.47701e+15\n", "line 1: the time has been rounded"),
        ('[{"sensor": "lidar"}]', "line 1: this is JSON as one array"),
        ('{\n"sensor": "lidar"\n}', "line 1: this is JSON as one array or spread over lines"),
        ("s\0e\0n\0", "save the file as UTF-8"),
    ],
)
def test_an_ambiguous_or_foreign_file_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"t": 2, "tracks": []}\n{"t": 1, "tracks": []}', "line 2: t is before"),
        ('{"t": 2, "tracks": [{"id": 1, "px": 0}]}', "line 1: py is missing"),
        ("t,id,px,py\n1,a,0,0\n1,a,5,5\n", "lines 2-3: two objects have the same id"),
        ("t,id,px,py\n1,,0,0\n", "line 2: id is missing"),
        ("t,id,px,py\n1,a,0,0\n#N/A,a,0,0\n", "line 3: t is missing"),
        ("L\t1\t2\t5\t1\t2\t0\t0\nL\t1\n", "line 2: 1 values are not"),
        ("L\t1\t2\t5\n", "there is no truth in it"),
    ],
)
def test_any_fault_in_the_truth_is_an_error(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=cause):
        list(read_truth(tmp_path / "file"))


PIECES = st.sampled_from([*'\n\n\n,,,;\t "{}[]#LR-.\0', "1", "2.5", "1e999", "nan", "lidar", "t", "\u00e9"])
STARTS = ["", "sensor,t,px,py,seq\n", "t id px py\n", "L\t1\t2\t3\n", '{"t": 1, "tracks": []}\n']


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(STARTS), st.lists(PIECES, max_size=40))
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, start, pieces):
    path = tmp_path_factory.getbasetemp() / "any-text"
    path.write_text(start + "".join(pieces))
    for reader in (read_entries, read_truth):
        try:
            list(reader(path))
        except InputError as error:
            assert str(error).startswith(f"{path}: ")  # noqa: PT017


@pytest.mark.parametrize(
    ("header", "row"),
    [("sensor,t,px,py\n", "lidar,%d,1.5,2\n"), ("", '{"sensor":"lidar","t":%d}\n'), ("", "L\t1\t2\t%d\n")],
)
def test_memory_does_not_grow_with_the_file(tmp_path, header, row):
    peaks = []
    for count in (8000, 24000):
        (tmp_path / "file").write_text(header + "".join(row % n for n in range(count)))
        tracemalloc.start()
        assert sum(1 for _ in read_entries(tmp_path / "file")) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0] + 100_000


def test_the_table_in_the_manual(read):
    table = re.search(r"```text\n(.*?)```", (ROOT / "docs/files.md").read_text(), re.DOTALL)[1]
    boxes, _, empty = (message for _, message in read(table))
    assert (boxes["class"], boxes["length"], empty["px"]) == (["car", "pedestrian"], [4.4, None], [])
