import numpy as np
import pytest

from fusiond import load_config
from fusiond.analysis import smoothing
from fusiond.analysis.evaluation import Evaluation
from fusiond.analysis.playback import Playback
from fusiond.sim import Scene
from tests.filters import textbook
from tests.tracking import world


def gaussians(frames):
    """Each track's times, means and covariances."""
    tracks = {}
    for frame in frames:
        for track in frame.tracks:
            x = np.array([track[key] for key in ("px", "py", "vx", "vy")])
            tracks.setdefault((frame.epoch, track["id"]), []).append(
                (frame.t, x, np.reshape(track["cov"], (4, 4)))
            )
    return tracks


def all_moving(frame):
    """The textbook knows no tracks that stand still."""
    table = frame.table.copy()
    table["moving"] = 1.0
    return frame._replace(rows=table.tobytes())


def rauch_tung_striebel(estimates, density):
    smoothed = [estimates[-1]]
    for t, x, P in estimates[-2::-1]:
        later_t, later_x, later_P = smoothed[-1]
        F, Q = textbook.integrators(2, later_t - t, density)
        ahead = F @ P @ F.T + Q
        C = P @ F.T @ np.linalg.inv(ahead)
        smoothed.append((t, x + C @ (later_x - F @ x), P + C @ (later_P - ahead) @ C.T))
    return smoothed[::-1]


@pytest.mark.parametrize("batch_bytes", [1, 20_000, smoothing.BATCH_BYTES])
def test_equals_the_textbook_smoother_however_the_frames_are_batched(monkeypatch, batch_bytes):
    monkeypatch.setattr(smoothing, "BATCH_BYTES", batch_bytes)
    scene = Scene(objects=8, duration=4.0, spacing=8.0, radar_delay=0.05, start=0.0)
    config = load_config(scene.config() | {"filter": {"accel_density": 2.0}})
    frames = [*map(all_moving, world.follow(scene.messages(), config))]
    frames += [frame._replace(epoch=2) for frame in frames[:30]]  # the same ids, for other objects
    smoothed = list(smoothing.smooth(frames, config))
    assert [frame[:3] for frame in smoothed] == [frame[:3] for frame in frames]
    tracks = gaussians(smoothed)
    assert len(tracks) > 16
    for key, estimates in gaussians(frames).items():
        expected = rauch_tung_striebel(estimates, 2.0)
        for part in (1, 2):
            np.testing.assert_allclose([e[part] for e in tracks[key]], [e[part] for e in expected], atol=1e-8)


@pytest.mark.parametrize(
    "settings",
    [{}, {"kind": "imm"}, {"motion": "constant_acceleration", "accel_density": 0.02}],
    ids=["default", "imm", "little noise"],
)
def test_helps_each_model_and_claims_no_more_than_it_has(tmp_path, settings):
    scene = Scene(duration=10.0, moving=True, radar_delay=0.1)
    folder, config = scene.write(tmp_path), scene.config() | {"filter": settings}
    filtered, smoothed = (
        Evaluation(Playback(folder / "messages.jsonl", config), folder / "truth.jsonl", smooth=flag).result()
        for flag in (False, True)
    )
    np.testing.assert_array_less(smoothed["rmse"], 0.8 * np.array(filtered["rmse"]))
    assert smoothed["nees"] < 4.5


@pytest.mark.parametrize("speed", [0.0, 0.12])
def test_helps_an_object_that_creeps_too_slowly_to_count_as_moving(speed):
    creeping = world.line(18.0, 50.0, 0.0, -speed)
    frames = world.follow(world.observe([creeping], 30.0))
    smoothed = list(smoothing.smooth(frames, load_config()))
    assert world.judge(smoothed, creeping).position_rmse < world.judge(frames, creeping).position_rmse
