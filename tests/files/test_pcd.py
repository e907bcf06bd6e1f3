"""Messages whose `points` name a PCD file."""

import json
import os
import shutil

import numpy as np
import pytest

from fusiond.files.readers import read_messages

HEADER = (
    "VERSION 0.7\nFIELDS {fields}\nSIZE {size} {size} {size}\nTYPE F F F\nCOUNT 1 1 {count}\n"
    "WIDTH {n}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {n}\nDATA {data}\n"
)


def pcd(body=b"1 2 3\n", n=1, data="ascii", fields="x y z", size=4, count=1):
    return HEADER.format(n=n, data=data, fields=fields, size=size, count=count).encode() + body


def read(folder, *names):
    lines = [json.dumps({"sensor": "lidar", "t": t, "points": str(name)}) for t, name in enumerate(names)]
    (folder / "messages.jsonl").write_text("\n".join(lines))
    warnings = []
    messages = read_messages(folder / "messages.jsonl", warnings.append)
    clouds = [np.frombuffer(m["points"], "<f4").reshape(-1, m["point_step"] // 4)[:, :3] for m in messages]
    return clouds, warnings


def test_every_variant_of_the_format_is_read(data, tmp_path):
    names = sorted(path.name for path in (data / "clouds").iterdir())
    for name in names:
        shutil.copy(data / "clouds" / name, tmp_path)
    clouds, warnings = read(tmp_path, *names)
    assert not warnings
    found = dict(zip(names, clouds, strict=True))
    for name, cloud in found.items():
        header, _, rest = (tmp_path / name).read_bytes().partition(b"\nDATA ")
        kind, _, body = rest.partition(b"\n")
        assert len(cloud) == int(header.split()[-1])
        if kind == b"ascii":
            assert cloud.tolist() == np.float32([row.split()[:3] for row in body.splitlines()]).tolist()
        elif kind == b"binary":
            step = 32 if name == "vlp16.pcd" else 16
            assert (cloud == np.ndarray((len(cloud), 3), "<f4", body, strides=(step, 4))).all()
    assert np.allclose(found["binary_compressed.pcd"], found["ascii.pcd"])
    assert np.allclose(found["binary_compressed_organized.pcd"], found["ascii_organized.pcd"])


def test_doubles_another_order_and_windows_habits_give_the_same_point(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").write_bytes(pcd(np.float64([3, 2, 1]).tobytes(), 1, "binary", "z y x", 8))
    (tmp_path / "b").write_bytes(pcd().replace(b"\n", b"\r\n"))
    clouds, _ = read(tmp_path, "in\\a", "in/../b", tmp_path / "b")
    assert [cloud.tolist() for cloud in clouds] == [[[1, 2, 3]]] * 3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.pcd", None, "No such file"),
        ("../outside.pcd", None, "leaves the folder"),
        ("link.pcd", None, "leaves the folder"),
        ("pipe.pcd", None, "not a regular file"),
        ("nul\0.pcd", None, "null"),
        ("bad.pcd", b"", "not a PCD file"),
        ("bad.pcd", bytes(range(256)), "not a PCD file"),
        ("bad.pcd", pcd(fields="a b c"), "lack x, y or z"),
        ("bad.pcd", pcd(n=2_000_001), "above the limit"),
        ("bad.pcd", pcd(count=10**9), "too large"),
        ("bad.pcd", pcd(b"1 two 3\n"), "damaged"),
        ("bad.pcd", pcd(bytes(24), 3, "binary"), "promises 3 points, but 2"),
        ("bad.pcd", pcd(b"\1\0\0\0\xff\xff\xff\xff\0", 1, "binary_compressed"), "do not have the size"),
    ],
    ids=lambda value: value.replace("\0", "") if isinstance(value, str) else "",
)
def test_a_cloud_of_no_use_is_refused_with_its_cause_and_costs_no_other(tmp_path, name, content, cause):
    (folder := tmp_path / "drive").mkdir()
    for path in (tmp_path / "outside.pcd", folder / "good.pcd"):
        path.write_bytes(pcd())
    (folder / "link.pcd").symlink_to(tmp_path / "outside.pcd")
    os.mkfifo(folder / "pipe.pcd")
    if content is not None:
        (folder / name).write_bytes(content)
    clouds, [warning] = read(folder, "good.pcd", name, "good.pcd")
    assert len(clouds) == 2
    assert f"line 2: points {name!r}" in warning
    assert cause in warning
