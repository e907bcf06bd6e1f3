"""Every form of message, through a real daemon: as the manual has it, and as stock libraries send it."""

import json
import re
import shutil
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq

from fusiond import wire
from fusiond.messages import DETECTION_COLUMNS, REFUSAL_CAUSES, ROW_FAULTS, TRACK_ROW
from tests.conftest import ROOT
from tests.processes import PATIENCE, Daemon

MANUAL = (ROOT / "docs/protocol.md").read_text()
pack = msgpack.packb


@contextmanager
def plain_sender(daemon):
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.connect(daemon.input)
        socket.recv()
        yield socket


def test_what_stock_libraries_send_is_fused():
    scan = {"sensor": "lidar", "px": [5.0], "py": [1.0]}
    frames = [
        pack({"sensor": "lidar", "t": 0, "px": None, "py": None, "score": None}),  # Go's empty slices
        pack({"sensor": "radar", "t": 0.1, "rho": [5.1], "phi": [0.2], "rho_dot": [], "score": []}),
        pack(scan | {"t": 0.2, "extra": {1: 2}}),
        pack(scan | {"t": 0.3, "extra": None})[:-1] + b"\xa2\xff\xfe",  # a std::string of bytes
        pack(scan | {"t": 0.4, "seq": 7.0}),
        pack(scan | {"t": 0.5, "seq": 10.0}, use_single_float=True),
    ]
    float32 = {"px": struct.pack("<2f", 3.1, 4.0), "py": struct.pack("<2f", 0.4, 1.0)}
    with Daemon() as daemon, plain_sender(daemon) as socket:
        for frame in [*frames, pack(scan | {"t": 0.6} | float32)]:
            socket.send(frame)
        status = daemon.status(lambda status: status["received"] == len(frames) + 1)
        assert (status["fused"], status["refused"]) == (len(frames), {"wrong_type": 1})
        assert status["sensors"]["lidar"]["lost"] == 2
        assert "float32" in daemon.wait_for_log("refused")["detail"]


def test_the_manuals_node_example_gets_plain_numbers_as_ids():
    folder = Path(sys.prefix, "node")
    if not (folder / "node_modules").exists() and shutil.which("npm"):
        options = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", folder]
        subprocess.run(["npm", "install", *options, "zeromq@6.8.0", "msgpackr@2.1.3"])
    if not (folder / "node_modules/zeromq").exists():
        pytest.skip("npm could not fetch zeromq")
    (code,) = re.findall(r"```js\n(.*?)```", MANUAL, re.DOTALL)
    with Daemon() as daemon:
        code = code.replace(wire.DEFAULT_INPUT, daemon.input).replace(wire.DEFAULT_OUTPUT, daemon.output)
        result = subprocess.run(
            ["node", "--input-type=module"],
            input=code,
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    assert result.returncode == 0, result.stderr
    assert sorted(json.loads(result.stdout.splitlines()[-1])) == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]  # a BigInt would show as 1n


def test_the_manuals_messages_are_fused_and_its_tables_are_whole():
    lines = re.findall(r'(?m)^\{"sensor".*\}', MANUAL)
    messages = [json.loads(line.replace("<bin>", '""')) for line in lines]
    assert len(messages) == 9
    next(message for message in messages if "points" in message)["points"] = np.ones((9, 4), "<f4").tobytes()
    sensors = {"lidar": {"kind": "lidar"}, "radar": {"kind": "radar"}, "ego": {"kind": "pose"}}
    sensors |= {name: {"kind": "lidar", "reports": "points"} for name in ("roof", "laser")}
    with Daemon({"sensors": sensors}) as daemon:
        daemon.send([messages[-2] | {"t": 12.0}, *messages])
        status = daemon.status()
        assert status["fused"] == status["received"] == 10
        assert not daemon.logs("unknown key", "bad rows")
    names = [*DETECTION_COLUMNS, *TRACK_ROW.names, *REFUSAL_CAUSES, *ROW_FAULTS, *wire.TOPICS]
    names += [*status, *status["sensors"]["lidar"]]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


def test_boxes_classes_labels_and_places_on_the_globe_reach_both_topics():
    sensors = {"lidar": {"kind": "lidar"}, "ego": {"kind": "pose"}}
    count = 20  # enough for the encoder's other way
    boxes = {
        "px": 15.0 * np.arange(1, count + 1),
        "py": np.zeros(count),
        "class": ["van", "bus"] * (count // 2),
    }
    boxes |= {"length": np.tile([5.5, 11.0], count // 2), "label": [f"box {n}" for n in range(count)]}
    pose = {"sensor": "ego", "lat": 63.44, "lon": 10.39, "heading_deg": 0.0}
    with (
        Daemon({"sensors": sensors}) as daemon,
        daemon.receiver() as maps,
        daemon.receiver("columns") as bins,
    ):
        daemon.send(each | {"t": n / 10} for n in range(20) for each in (pose, {"sensor": "lidar"} | boxes))
        picture, columns = (
            next(message for message in topic if message["t"] == 1.9) for topic in (maps, bins)
        )
    assert wire.tracks_in(columns) == picture["tracks"]
    tracks = sorted(picture["tracks"], key=lambda track: track["lat"])
    assert [track["class"] for track in tracks] == boxes["class"]
    assert [track["labels"] for track in tracks] == [{"lidar": label} for label in boxes["label"]]
    assert [track["length"] for track in tracks] == pytest.approx(boxes["length"], abs=0.3)
    assert [(track["lat"] - 63.44) * 111_460 for track in tracks] == pytest.approx(boxes["px"], abs=0.5)
