import re

import pytest

from fusiond import ConfigError, load_config
from fusiond.config import parse_config
from tests.conftest import ROOT
from tests.processes import fusiond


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
