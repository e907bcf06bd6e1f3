"""That the benchmark runs and judges rightly. Its figures are no concern of a test."""

import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT


def test_a_target_is_judged_on_the_median_of_the_rounds(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from benchmarks.bench import Bench

    bench = Bench(seed=7, rounds=None, smoke=False, folder=tmp_path)
    times = bench.interleave(3, {"slow": {7: 2e-3, 8: 90e-3, 9: 3e-3}.get, "quick": lambda seed: 1e-3})
    bench.ratio("floor", times["slow"], times["quick"], at_least=4)
    bench.ratio("ceiling", times["slow"], times["quick"], at_most=4)
    assert bench.missed == ["floor: 3 ms / 1 ms = 3 [2, 90] >= 4"]
    assert bench.met == ["ceiling: 3 ms / 1 ms = 3 [2, 90] <= 4"]
    assert "MISSED" in capsys.readouterr().out.splitlines()[0]


@pytest.mark.parametrize(("section", "verdicts"), [("late", 3), ("client", 0)])
def test_a_section_runs_alone(section, verdicts):
    command = [sys.executable, "-m", "benchmarks", "--smoke", "--seed", "1", section]
    result = subprocess.run(command, cwd=ROOT / "scripts", capture_output=True, text=True)
    assert "did not run" not in result.stdout, result.stderr
    met, missed = map(int, re.search(r"(\d+) met, (\d+) missed", result.stdout).groups())
    assert (met + missed, result.returncode) == (verdicts, int(missed > 0))
