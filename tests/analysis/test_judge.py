"""Scoring under a scoring.json against the reference judge, and the scoreboard."""

import json

import numpy as np
import pytest

from fusiond.analysis.scoring import score_pictures
from fusiond.files.errors import InputError
from fusiond.files.truth import BOX_KEYS, STATE_KEYS, Rules, read_rules, read_truth
from fusiond.messages import TRACK_ROW, TrackFrame
from scripts import scoreboard
from scripts.reference import program
from tests.files.samples import write_lines


def assert_agrees(ours, theirs):
    for key in ("errors", "objects", "missed", "false", "switches"):
        assert ours[key] == theirs[key], key
    assert ours["still"] == pytest.approx(theirs["still"], abs=0.0051)
    for key, value in theirs["rmse"].items():
        assert ours[f"{key}_rmse"] == pytest.approx(value, abs=5.1e-4), key


def partly_labelled_street(seed):
    """Overlapping boxes, some ignored or without id, velocity or box, seen through a turning sector."""
    random, keys = np.random.default_rng(seed), (*STATE_KEYS, *BOX_KEYS)
    values = random.uniform([-12, -12, -2, -2, 0.5, 0.5, -4], [12, 12, 2, 2, 6, 2, 4], (30, 7))
    ids, truth, pictures = np.arange(30), [], []
    for t in range(40):
        values[:, :4] += random.normal(0, 0.2, (30, 4))
        ids = np.where(random.random(30) < 0.05, ids + 100, ids)
        rows = [dict(zip(keys, row, strict=True), id=n) for n, row in enumerate(values.tolist())]
        for row in rows:
            for gone in [("id",), ("vx", "vy"), BOX_KEYS]:
                for key in gone if random.random() < 0.15 else ():
                    del row[key]
            row.update({"ignore": True} if random.random() < 0.1 else {})
        truth.append({"t": t + 0.05, "tracks": rows[: 30 * (t != 9)]})
        truth[-1].update({"view": [1, -2, t / 5, 13, 2.0]} if t % 4 else {})
        seen = random.random(30) < 0.85 * (t != 20)
        table = np.zeros(seen.sum(), TRACK_ROW)
        table["id"], table["cov"] = ids[seen], np.eye(4).ravel()
        for key, column in zip(keys, random.normal(values[seen], 0.9).T, strict=True):
            table[key] = column
        pictures.append(TrackFrame(1, t, t, table.tobytes(), (), {}))
    return truth, pictures[1:]


@pytest.mark.parametrize("moving", [0.0, 1.5])
@pytest.mark.parametrize("seed", range(4))
def test_a_partly_labelled_street_scores_as_with_the_judge(data, tmp_path, seed, moving):
    truth, pictures = partly_labelled_street(seed)
    ours = score_pictures(
        read_truth(write_lines(tmp_path / "truth", truth)), pictures, Rules(1.0, moving, True)
    )
    keys = ("id", *STATE_KEYS, *BOX_KEYS)
    plain = [{"t": p.t, "tracks": [{key: row[key] for key in keys} for row in p.table]} for p in pictures]
    assert min(ours["missed"], ours["false"], ours["switches"]) > 10
    assert_agrees(ours, program("judge").judge(truth, plain, 1.0, moving))


@pytest.mark.parametrize("name", ["ferry-13", "pose-jump", "empty-room"])
def test_eval_and_the_scoreboard_agree_with_the_judge_on_what_track_prints(run, data, name):
    folder = scoreboard.folder(name)
    given = folder / "messages.jsonl", "--config", folder / "config.toml"
    [ours] = run("eval", *given, "--truth", folder / "truth.jsonl", "--json").lines
    assert_agrees(ours, program("judge").judge_scene(folder, run("track", *given).lines))
    assert scoreboard.score(name).items() <= ours.items()


def test_a_scene_is_scored_with_other_settings_or_fewer_sensors(data):
    whole, lidar = scoreboard.score("radar-ghost"), scoreboard.score("radar-ghost", without=["radar"])
    assert lidar["objects"] == whole["objects"]
    assert lidar["gospa"] != whole["gospa"]
    assert scoreboard.score("radar-ghost", {"sensors.*.mount.yaw": 1.0})["recall"] < 0.1
    assert "std" not in scoreboard.settings("radar-ghost", {"sensors.radar.std": None})["sensors"]["radar"]


def test_csv_truth_has_boxes_and_ignored_objects(tmp_path):
    (tmp_path / "truth").write_text("t;id;px;py;Length;width;yaw;ignore\n1;a;2;3;4,5;2;0,1;\n1;b;9;9;;;;1\n")
    [frame] = read_truth(tmp_path / "truth")
    assert (frame.boxes[0].tolist(), frame.ignored) == ([4.5, 2, 0.1], [False, True])


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ({"view": [1, 2]}, "view is"),
        ({"view": [0, 0, 0, -1, 1]}, "view is"),
        ({"tracks": [{"px": 0, "py": 0, "length": -1}]}, "length and width"),
        ({"tracks": [{"px": 0, "py": 0, "ignore": "no"}]}, "true or false"),
    ],
)
def test_bad_truth_is_refused_with_its_cause(tmp_path, frame, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        list(read_truth(write_lines(tmp_path / "truth", [{"t": 1, "tracks": []} | frame])))


@pytest.mark.parametrize("rules", [[], {"cutof": 1}, {"cutoff": 0}, {"moving": "1"}])
def test_bad_rules_are_refused_with_the_name_of_their_file(tmp_path, rules):
    (tmp_path / "scoring.json").write_text(json.dumps(rules))
    with pytest.raises(InputError, match=r"scoring\.json"):
        read_rules(tmp_path / "truth.jsonl")
