import copy
import re

import pytest
import tomli

from fusiond import ConfigError, Tracker, load_config
from fusiond.config import parse_config
from fusiond.config.classes import ObjectClass
from fusiond.config.sensors import Lidar, PoseSource, Radar
from fusiond.config.tracker import TrackerConfig
from tests.conftest import ROOT
from tests.processes import fusiond
from tests.tracking import world


def flattened(tables, prefix=""):
    for key, value in tables.items():
        yield from flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.toml")), ids=lambda path: path.name)
def test_a_preset_loads_and_survives_being_printed(path):
    config = load_config(path)
    assert parse_config(config.to_toml()) == config


def test_the_commented_defaults_are_the_defaults():
    text = (ROOT / "config/fusiond.toml").read_text()
    uncommented, settings = re.subn(r"(?m)^# (?=\w+ = )", "", text)
    assert settings > 30
    assert parse_config(uncommented) == parse_config(text) == load_config()


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[tracker]\nmax_latenes = 1", "tracker.max_latenes: unknown key"),
        ("[tracker]\nmax_lateness = -1", "tracker.max_lateness"),
        ("[filter]\naccel_density = nan", "filter.accel_density"),
        ("[filter]\naccel_density = 1\naccel_std = 1", "not both"),
        ("[sensors.front]\nstd = { px = 1 }", "sensors.front.kind: missing"),
        ('[sensors.front]\nkind = "sonar"', "sensors.front.kind: should be one of"),
        ('[sensors.front]\nkind = "radar"\nstd = { px = 1 }', "sensors.front.std.px: unknown key"),
        ('[sensors.front]\nkind = "radar"\nmount = { yaw = 90 }', "sensors.front.mount.yaw"),
        ('[sensors.ego]\nkind = "pose"', "no sensor can start a track"),
        ("".join(f'[sensors.s{n}]\nkind = "lidar"\n' for n in range(65)), "limit of 64"),
        ('[tracker]\ndefault_class = "giraffe"', "tracker.default_class: should be one of unknown, car"),
        ("[classes.car]\nlength = -1", "classes.car.length"),
        ("".join(f"[classes.c{n}]\n" for n in range(64)), "classes: .* at most 64"),
        (f"[classes.{'x' * 65}]", "at most 64 characters"),
        ('[sensors.a]\nkind = "radar"\nrotation = { end = 0 }', "sensors.a.rotation.period"),
        ('[sensors.a]\nkind = "lidar"\nrho_dot_limit = 8', "sensors.a.rho_dot_limit: unknown key"),
        ("[tracker]\n\nmax_lateness 1", "line 3"),
    ],
    ids=lambda value: value[-25:],
)
def test_an_error_names_its_key_or_line(text, named):
    with pytest.raises(ConfigError, match=named):
        parse_config(text)


def test_a_file_with_a_bom_and_crlf(tmp_path):
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbf[tracker]\r\nmax_lateness = 2\r\n")
    assert load_config(tmp_path / "c.toml").tracker.max_lateness == 2


def test_check_prints_the_defaults_or_one_message(tmp_path):
    assert parse_config(fusiond("check").stdout) == load_config()
    (tmp_path / "c.toml").write_text("[tracker]\nmax_latenes = 1")
    result = fusiond("check", "--config", tmp_path / "c.toml")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "tracker.max_latenes" in result.stderr


@pytest.mark.parametrize(
    ("name", "moved"),
    [
        ("automotive", ["tracker.initial_speed_std", "tracker.extent"]),
        ("roadside", ["tracker.initial_speed_std", "tracker.extent"]),
        ("marine", ["tracker.initial_speed_std", "tracker.extent", "sensors.radar.trusted_range"]),
        ("tuned", ["tracker.initial_speed_std", "tracker.extent", "sensors.radar.trusted_range"]),
    ],
)
def test_a_released_configuration_keeps_every_setting_or_says_what_became_of_it(data, name, moved):
    path = data / f"released/a62817d/{name}.toml"
    config, given = load_config(path), tomli.loads(path.read_text())
    assert [note.split()[0] for note in config.migration_notes] == moved
    now = dict(flattened(config.model_dump(mode="json")))
    for key, value in flattened(given):
        assert key.startswith(tuple(moved)) or now[key] == value, key
    assert config.classes["unknown"].speed == given["tracker"]["initial_speed_std"]
    printed = parse_config(config.to_toml())
    assert (printed.model_dump(), printed.migration_notes) == (config.model_dump(), [])


@pytest.mark.parametrize("name", ["automotive", "roadside", "marine", "tuned"])
def test_a_released_configuration_still_tracks(data, name):
    tracker, moving = Tracker(data / f"released/a62817d/{name}.toml"), world.line(20, 5, 1.5, 0)
    assert [event.detail for event in tracker.events] == tracker.config.migration_notes
    frames = world.follow(world.observe([moving], 6, world.LIDAR, pose_period=0.1), tracker)
    followed = world.judge(frames, moving, after=3, within=3)
    assert (len(followed.ids), followed.coverage) == (1, 1)


def test_a_class_that_is_set_outweighs_an_old_setting():
    tables = {
        "tracker": {"initial_speed_std": 2.0, "extent": {"along": 6.0}},
        "classes": {"unknown": {"speed": 3.0}},
    }
    before, unknown = copy.deepcopy(tables), load_config(tables).classes["unknown"]
    assert (unknown.speed, unknown.length) == (3.0, 4.0)
    assert tables == before


def test_classes_are_added_and_changed():
    classes = parse_config("[classes.forklift]\nlength = 2.5\n[classes.car]\nspeed = 30.0").classes
    built_in = load_config().classes
    assert list(classes) == [*built_in, "forklift"]
    assert classes["forklift"] == built_in["unknown"].model_copy(update={"length": 2.5})
    assert classes["car"] == built_in["car"].model_copy(update={"speed": 30.0})


@pytest.mark.parametrize("model", [TrackerConfig, ObjectClass, Lidar, Radar, PoseSource])
def test_the_manual_names_every_key(model):
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in model.model_fields if f"`{key}`" not in manual] == []


def test_the_manual_has_the_built_in_classes():
    manual = (ROOT / "docs/configuration.md").read_text()
    for name, values in load_config().classes.items():
        assert f"| `{name}` | {' | '.join(f'{value:g}' for _, value in values)} |" in manual
