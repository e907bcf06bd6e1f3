"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest

from fusiond import wire
from fusiond.config import parse_config
from tests.conftest import ROOT
from tests.processes import PATIENCE, Daemon

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("page", "number", "shown"),
    [
        ("README.md", 0, "track 1 at 6.8 m, 2.0 m/s"),
        ("docs/protocol.md", 0, "'id': 1"),
        ("docs/protocol.md", 1, "'id': 1"),
    ],
)
def test_senders_and_consumers(page, number, shown):
    with Daemon() as daemon:
        code = examples(page, "python")[number]
        code = code.replace("Sender()", f"Sender({wire.DEFAULT_INPUT!r})")
        code = code.replace("Receiver()", f"Receiver({wire.DEFAULT_OUTPUT!r})")
        code = code.replace(wire.DEFAULT_INPUT, daemon.input).replace(wire.DEFAULT_OUTPUT, daemon.output)
        assert shown in output_of(sys.executable, "-c", code)


@pytest.mark.parametrize(
    ("page", "shown"), [("docs/python.md", r"\(2, "), ("docs/viewer.md", r"\d\d+ tracks")]
)
def test_the_engine_in_python(page, shown):
    (code,) = examples(page, "python")
    assert re.search(shown, output_of(sys.executable, "-c", code))


@pytest.mark.parametrize("page", ["docs/files.md", "docs/scoring.md", "docs/tuning.md"])
def test_commands_on_files(page, tmp_path):
    (commands,) = examples(page, "sh")
    script = f'PATH="{Path(sys.executable).parent}:$PATH"\n{commands}'
    assert "MOTA" in output_of("sh", "-ec", script, cwd=tmp_path)


def test_commands_on_a_bag(data, tmp_path):
    (tmp_path / "my_bag").symlink_to(data / "bags/sick.bag")
    (commands,), (text,) = examples("docs/ros.md", "sh"), examples("docs/ros.md", "toml")
    output_of("sh", "-ec", f'PATH="{Path(sys.executable).parent}:$PATH"\n{commands}', cwd=tmp_path)
    assert (tmp_path / "tracks.mcap").read_bytes().endswith(b"MCAP0\r\n")
    assert parse_config(text).sensors["roof"].frame == "velodyne"


def test_the_recipe_for_ones_own_sensors(tmp_path):
    """Word for word, on the default ports of a network of its own, as far as the lines that need root."""
    (recipe,) = (text for text in examples("README.md", "sh") if "--record" in text)
    script = f'ip link set lo up; PATH="{Path(sys.executable).parent}:$PATH"\n{recipe.partition("sudo")[0]}'
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
    with subprocess.Popen(
        [*isolated, "bash", "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as shell:
        try:
            shown = "".join(takewhile(lambda line: not line.startswith("Viewer: "), shell.stdout))
            assert shell.poll() is None
        finally:
            shell.kill()
    assert "received 350   fused 350" in shown
    assert parse_config((tmp_path / "tuned.toml").read_text()).sensors["radar"].std.phi == pytest.approx(
        0.01, rel=0.2
    )
    assert "tuned.toml /etc/fusiond/fusiond.toml" in recipe


def test_the_configuration_example():
    (text,) = examples("docs/configuration.md", "toml")
    assert list(parse_config(text).sensors) == ["roof", "rear", "ego"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
