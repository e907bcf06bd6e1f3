"""`fusiond track`: its output, and what it says of bad files."""

import csv
import fcntl
import io
import json
import os
import pty
import re
import struct
import subprocess
import termios

import numpy as np
import pytest
import tomli_w

from fusiond import Tracker
from fusiond.files import writers
from fusiond.messages import TRACK_ROW, TrackFrame
from fusiond.sim import Scene
from tests.files.samples import rows_of, write_csv, write_lines
from tests.processes import FUSIOND, fusiond

SCENE = Scene(seed=5, duration=8.0, moving=True, radar_delay=0.1)
MESSAGES = list(SCENE.messages())
GOOD = [{"sensor": "lidar", "t": n / 10, "px": [5 + n / 10], "py": [1.0]} for n in range(20)]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return SCENE.write(tmp_path_factory.mktemp("scene"))


@pytest.fixture(scope="module")
def expected():
    tracker = Tracker(SCENE.config())
    return [tracker.picture().to_message() for message in MESSAGES if tracker.feed(message)]


def test_a_line_is_the_engines_picture_for_each_scan_of_either_format(run, scene, expected):
    assert len(expected[-1]["tracks"]) > 15
    for path in (scene / "messages.jsonl", write_csv(scene / "messages.csv", rows_of(MESSAGES))):
        outcome = run("track", path, "--config", scene / "config.toml")
        assert outcome.lines == expected
        assert not outcome.err


def test_csv_output_holds_the_same_numbers(run, scene, expected):
    outcome = run("track", scene / "messages.jsonl", "--config", scene / "config.toml", "--format", "csv")
    tracks = [(message, track) for message in expected for track in message["tracks"] or [None]]
    for row, (message, track) in zip(csv.DictReader(io.StringIO(outcome.out)), tracks, strict=True):
        assert (int(row["seq"]), float(row["t"])) == (message["seq"], message["t"])
        if track is None:
            assert row["id"] == row["sensors"] == ""
            continue
        assert (row["class"], row["labels"]) == (track["class"], "")
        for key in track.keys() - {"cov", "sensors", "class", "labels"}:
            assert float(row[key]) == track[key]
        assert (float(row["cov_py_vx"]), row["sensors"].split()) == (track["cov"][6], track["sensors"])


def test_a_filters_own_fields_and_awkward_names_are_written_whole():
    table = np.zeros(2, TRACK_ROW)
    table["id"], table["sensors"] = (7, 9), (1, 2)
    extras = {"turn_rate": np.array([0.5, 1e-7]), "modes": np.array([[0.25, 0.75], [1.0, 0.0]])}
    table["class"] = 1, 0
    labels = {"a": 'x,"y"', "b": 3}, {}
    frame = TrackFrame(1, 1, 1e-5, table.tobytes(), ('=a,"%b"', "b\nc"), extras, ("unknown", "car"), labels)
    writers.write_json_lines([frame], lines := io.BytesIO())
    assert json.loads(lines.getvalue()) == frame.to_message()
    before_any_pose = frame._replace(rows=b"", extras={}, labels=())
    writers.write_csv([before_any_pose, frame], text := io.BytesIO())
    _, *rows = csv.DictReader(io.StringIO(text.getvalue().decode()))
    assert [(row["class"], json.loads(row["labels"] or "{}")) for row in rows] == [
        ("car", labels[0]),
        ("unknown", {}),
    ]
    assert [(row["turn_rate"], row["modes_1"], row["sensors"]) for row in rows] == [
        ("0.5", "0.75", '\'=a,"%b"'),
        ("1e-7", "0.0", r"b\nc"),
    ]


@pytest.mark.parametrize("name", [" =2", "a;=1+1", "a\t@b", 'a;"-1', "\x1b]0;title\a", "\x9b2J", "\uff1d1"])
def test_no_name_in_csv_output_acts_on_a_terminal_or_a_spreadsheet(run, tmp_path, name):
    (tmp_path / "config").write_text(tomli_w.dumps({"sensors": {name: {"kind": "lidar"}}}))
    path = write_lines(tmp_path / "file", [message | {"sensor": name, "label": [name]} for message in GOOD])
    last = run("track", path, "--config", tmp_path / "config", "--format", "csv").out.splitlines()[-1]
    assert last.isprintable()
    assert name.strip()[-1] in last or "title" in last
    for separator in ",;\t ":
        for cell in next(csv.reader([last], delimiter=separator)):
            assert re.fullmatch(r"-[\d.e-]+", cell) or not cell.strip(' "').startswith(tuple("=+-@\uff1d"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"sensor": "lidar", "t": 0.95, "px', "not one JSON object"),
        ('{"sensor": "lidar", "t": 0.95, "px": 1}', "py is missing"),
        ('{"sensor": "lidar", "t": 0.95, "px": NaN, "py": 1}', "NaN"),
        ('{"sensor": "lidar", "t": 0.95, "px": [1, 2], "py": [1]}', "px has 2, py has 1"),
        ('{"sensor": "radar", "t": 0.95, "rho": -1, "phi": 0}', "negative range"),
        ('{"sensor": "lidar", "t": 1477010443000, "px": 1, "py": 1}', "send seconds"),
        ('{"sensor": "\\u001b[2J", "t": 0.95}', r"'\x1b[2J' is not one of"),
        ("[1, 2]", "a message is a map"),
    ],
)
def test_a_bad_line_is_named_counted_and_changes_nothing(run, tmp_path, line, cause):
    path = write_lines(tmp_path / "file", GOOD)
    clean, lines = run("track", path).lines, path.read_text().splitlines()
    path.write_text("\n".join([*lines[:10], line, *lines[10:]]))
    outcome = run("track", path)
    complaint, total = outcome.err.splitlines()
    assert f"{path}: line 11: " in complaint
    assert cause in complaint
    assert "messages not fused: 1 (" in total
    assert outcome.lines == clean


def test_many_bad_lines_are_counted_and_not_all_told(run, tmp_path):
    outcome = run("track", write_lines(tmp_path / "file", GOOD + [{"sensor": "sonar"}] * 500))
    assert len(outcome.err.splitlines()) == 11
    assert "500 unknown_sensor" in outcome.err


@pytest.mark.parametrize("command", ["track", "eval", "tune"])
def test_a_useless_file_gets_one_message_and_no_output(run, tmp_path, command):
    in_milliseconds = write_lines(tmp_path / "ms", [message | {"t": 1.5e12} for message in GOOD])
    (tmp_path / "pose.toml").write_text(tomli_w.dumps(SCENE.config()))
    for arguments, cause in (
        ([tmp_path / "absent"], "No such file"),
        ([tmp_path], "Is a directory"),
        ([in_milliseconds], "line 1: lidar: t is above 1e+11"),
        ([write_lines(tmp_path / "no-poses", GOOD), "--config", tmp_path / "pose.toml"], "pose from 'ego'"),
    ):
        status, out, err = run(command, *arguments)
        assert (status, len(err.splitlines())) == (2, 1)
        assert cause in err
        assert '"id"' not in out


def test_a_file_that_goes_sensor_by_sensor_is_pointed_out(run, tmp_path):
    messages = sorted(Scene(duration=5.0, objects=2).messages(), key=lambda message: message["sensor"])
    assert "sort it by t" in run("track", write_lines(tmp_path / "file", messages)).err


def test_standard_input_is_read(run, tmp_path):
    path = write_lines(tmp_path / "file", GOOD)
    assert fusiond("track", "-", input=path.read_text()).stdout == run("track", path).out


def test_progress_is_shown_on_a_terminal(scene):
    at_once = "import sys; from fusiond.cli import files, main; files.PATIENCE = 1e-9; sys.exit(main())"
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command = [
        FUSIOND[0],
        "-c",
        at_once,
        "track",
        scene / "messages.jsonl",
        "--config",
        scene / "config.toml",
    ]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"%|" in shown.read(65536)
