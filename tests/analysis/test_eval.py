"""`fusiond eval` against the reference scorer, motmetrics and sums worked out here."""

import runpy

import motmetrics
import numpy as np
import pytest
from matplotlib.image import imread
from scipy.spatial.distance import cdist

from fusiond.analysis.scoring import Scorer
from fusiond.files.batches import Batch
from fusiond.files.truth import STATE_KEYS, Rules, TruthFrame
from fusiond.messages import TRACK_ROW, TrackFrame
from fusiond.sim import Scene
from tests.conftest import ROOT
from tests.files.samples import read_lines, write_lines, write_udacity

COUNTS = ("errors", "objects", "missed", "false", "switches")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = Scene(seed=4, duration=20.0).write(tmp_path_factory.mktemp("scene"))
    return folder / "messages.jsonl", "--config", folder / "config.toml", "--truth", folder / "truth.jsonl"


def assert_agrees(ours, theirs):
    assert {key: ours[key] for key in COUNTS} == {key: theirs[key] for key in COUNTS}
    for key in ("gospa", "gospa_rms", "mota", "rmse"):
        assert ours[key] == pytest.approx(theirs[key], abs=5.1e-4 if "gospa" in key else 5.1e-5), key


def crowd(seed, width):
    """Truth and pictures in which many pairs compete, and tracks come, go and trade places."""
    random = np.random.default_rng(seed)
    states, ids = random.uniform(0, width, (25, 4)), np.arange(1, 26)
    truths, pictures = [], []
    for t in range(60):
        states = states + random.normal(0, 0.3, states.shape)
        ids = np.roll(ids, 1) if t % 20 == 19 else np.where(random.random(25) < 0.05, ids + 100, ids)
        there, seen = random.random((2, 25)) < [[0.85 * (t not in (7, 30))], [0.85 * (t not in (9, 30))]]
        table = np.zeros(seen.sum(), TRACK_ROW)
        table["id"], table["cov"] = ids[seen], np.eye(4).ravel()
        for key, column in zip(STATE_KEYS, random.normal(states[seen], 0.6).T, strict=True):
            table[key] = column
        truths.append(TruthFrame(t, np.flatnonzero(there).tolist(), states[there]))
        pictures.append(TrackFrame(1, t, t, table.tobytes(), (), {}))
    scorer = Scorer(Rules())
    for part in (slice(0, 1), slice(1, 30), slice(30, 31), slice(31, None)):
        scorer.add(truths[part], Batch.of(pictures[part]))
    return truths, pictures, scorer.result()


@pytest.mark.parametrize("seed", range(4))
def test_clear_mot_agrees_with_motmetrics(seed):
    # Not so dense that a chain of contests forms, in which motmetrics alone puts more pairs before near ones.
    truths, pictures, ours = crowd(seed, 50)
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for truth, picture in zip(truths, pictures, strict=True):
        distance = cdist(truth.states[:, :2], np.column_stack([picture.table["px"], picture.table["py"]]))
        accumulator.update(truth.ids, picture.table["id"], np.where(distance < 2, distance, np.nan))
    names = {"missed": "num_misses", "false": "num_false_positives", "switches": "num_switches"}
    theirs = motmetrics.metrics.create().compute(accumulator, metrics=[*names.values(), "mota"]).iloc[0]
    assert ours["switches"] > 50
    assert {key: ours[key] for key in names} == {key: theirs[name] for key, name in names.items()}
    assert ours["mota"] == pytest.approx(theirs["mota"])


@pytest.mark.parametrize("seed", range(4))
def test_a_crowd_scores_as_with_the_reference_scorer(data, seed):
    truths, pictures, ours = crowd(seed, 12)
    keys = ("id", *STATE_KEYS)
    truth = [
        {"t": t, "tracks": [dict(zip(keys, (id, *x), strict=True)) for id, x in zip(ids, rows, strict=True)]}
        for t, ids, rows, *_ in truths
    ]
    score = runpy.run_path(data / "score.py")["score"]
    assert_agrees(ours, score(truth, [picture.to_message() for picture in pictures]))


@pytest.mark.parametrize(("name", "cutoff"), [("clutter-20", 2), ("moving-20", 2), ("autoferry-2", 20)])
def test_eval_agrees_with_the_reference_scorer_on_what_track_prints(run, data, name, cutoff):
    folder = data / "scenes" / name
    given = folder / "messages.jsonl", "--config", folder / "config.toml"
    [ours] = run("eval", *given, "--truth", folder / "truth.jsonl", "--cutoff", cutoff, "--json").lines
    score = runpy.run_path(data / "score.py")["score"]
    theirs = score(read_lines(folder / "truth.jsonl"), run("track", *given).lines, cutoff)
    assert_agrees(ours, theirs)
    assert sum(ours[f"gospa_{part}"] for part in ("localisation", "missed", "false")) == ours["gospa"]


@pytest.mark.parametrize("cutoff", [2.0, 0.001])
def test_a_udacity_file_is_scored_over_every_line_against_its_own_truth(run, tmp_path, cutoff):
    given = write_udacity(tmp_path / "file"), "--config", ROOT / "config/udacity.toml"
    [result] = run("eval", *given, "--json", "--cutoff", cutoff).lines
    tracks = [line["tracks"][0] for line in run("track", *given).lines]
    truth = np.array([line.split()[-4:] for line in given[0].read_text().splitlines()], float)
    errors = np.array([[track[key] for key in STATE_KEYS] for track in tracks]) - truth
    nees = [e @ np.linalg.inv(np.reshape(t["cov"], (4, 4))) @ e for e, t in zip(errors, tracks, strict=True)]
    assert result["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2, axis=0)))
    assert (result["nees"], result["nees_expected"]) == (pytest.approx(np.mean(nees)), 4)


def test_without_truth_nis_shows_which_sensor_is_misconfigured(run, scene, tmp_path):
    (tmp_path / "config.toml").write_text(scene[2].read_text().replace("= 0.15", "= 0.45"))
    [right], [wrong] = (
        run("eval", scene[0], "--config", config, "--json").lines
        for config in (scene[2], tmp_path / "config.toml")
    )
    assert "gospa" not in right
    assert [sensor["nis"] for sensor in right["sensors"].values()] == pytest.approx([1, 1], abs=0.2)
    assert wrong["sensors"]["lidar"]["nis"] < 0.3
    ids = {track["id"] for line in run("track", *scene[:3]).lines for track in line["tracks"]}
    assert right["tracks"]["count"] == len(ids)
    assert right["tracks"]["mean_at_once"] == pytest.approx(20, abs=1.5)


def test_a_sensor_alone_scores_as_a_file_of_its_messages_and_worse_than_fused(run, scene, tmp_path):
    [result] = run("eval", *scene, "--compare", "--json").lines
    radar = write_lines(tmp_path / "radar", [m for m in read_lines(scene[0]) if m["sensor"] == "radar"])
    assert [result["alone"]["radar"]] == run("eval", radar, *scene[1:], "--json").lines
    assert result["gospa"] < min(alone["gospa"] for alone in result["alone"].values())
    table = run("eval", *scene, "--compare").out.splitlines()
    assert table[0].split()[-5:] == ["fused", "lidar", "alone", "radar", "alone"]
    assert any(line.startswith("GOSPA (m)") and f"{result['gospa']:.3f}" in line for line in table)


def test_smoothing_lowers_the_error(run, scene):
    [plain], [smoothed] = (run("eval", *scene, "--json", *option).lines for option in ([], ["--smooth"]))
    assert smoothed["rmse"][0] < 0.8 * plain["rmse"][0]


@pytest.mark.parametrize(("count", "options"), [(5, []), (3, ["--compare"])])
def test_a_plot_is_drawn_with_truth_and_without(run, scene, tmp_path, count, options):
    assert run("eval", *scene[:count], *options, "--plot", tmp_path / "plot.png").status == 0
    left = imread(tmp_path / "plot.png")[:, :700, :3]
    assert (np.ptp(left, axis=2) > 0.3).sum() > 2000  # the tracks' colours


def test_mistakes_are_refused_with_their_cause(run, scene, tmp_path):
    elsewhen = write_lines(tmp_path / "truth", [{"t": 5.0, "tracks": []}])
    for arguments, cause in (
        ([*scene[:4], elsewhen], "lie outside the input's"),
        ([*scene, "--plot", tmp_path / "plot.doc"], "ends in .png"),
        ([*scene, "--cutoff", "1e200"], "--cutoff is between"),
        (["-", "--compare"], "cannot be pipes"),
    ):
        status, out, err = run("eval", *arguments)
        assert (status, out) == (2, "")
        assert cause in err
