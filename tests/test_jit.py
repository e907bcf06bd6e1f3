"""The cache of machine code, on copies of the package and in fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import fusiond.jit
from fusiond.jit.tuples import each, replaced, transpose
from fusiond.models.algebra import add_scaled

CALLEE = "from fusiond.jit import kernel\n\n@kernel\ndef factor():\n    return {}\n"
ENTRY = """
from fusiond.sample import (
    callee as renamed,  # a module, not a name in the package
)

def scale(x):
    return x * renamed.factor()
"""
PROGRAM = """
import pathlib, sys
from fusiond.jit import compiled
from fusiond.sample.entry import scale
if sys.argv[1:]:
    pathlib.Path("fusiond/sample/callee.py").write_text(sys.argv[1])
print(compiled(scale, [1], lambda: print("compiling", end=" "))(1))
"""


@pytest.fixture
def checkout(tmp_path):
    package = tmp_path / "first" / "fusiond"
    shutil.copytree(Path(fusiond.jit.__file__).parent, package / "jit")
    (package / "sample").mkdir()
    for name, text in {"__init__": "", "sample/callee": CALLEE.format(2), "sample/entry": ENTRY}.items():
        (package / f"{name}.py").write_text(text)
    return package.parent


def run_in(checkout, *arguments, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(checkout.parent / "cache")} | environment
    command = [sys.executable, "-B", "-c", PROGRAM, *arguments]
    return subprocess.check_output(command, cwd=checkout, env=environment, text=True).strip()


def test_the_cache_follows_the_reachable_source_and_the_processor_but_not_the_path(checkout):
    assert run_in(checkout) == "compiling 2"
    second = shutil.copytree(checkout, checkout.with_name("second"), copy_function=shutil.copy)
    (second / "fusiond/sample/unrelated.py").write_text("x = 1")
    assert run_in(second) == "2"
    assert run_in(second, NUMBA_CPU_NAME="generic") == "compiling 2"
    # The edit comes after the import, so the old code must not be kept under the new source's name.
    assert run_in(second, CALLEE.format(3)) == "compiling 2"
    assert run_in(second) == "compiling 3"


@fusiond.jit.allocating
def doubled(values):
    return values * 2


def doubled_twice(values):
    return doubled(doubled(values))


def test_a_kernel_may_allocate_if_it_says_so():
    values = np.arange(3.0)
    assert fusiond.jit.compiled(doubled_twice, [values], allocates=True)(values).tolist() == [0, 4, 8]


def _rearrange(m, scale):
    return transpose(replaced(each(add_scaled, m, m, scale), 1, m[0]))


def test_loops_over_tuples_give_in_machine_code_what_they_do_in_python():
    for m in (((1.0, 2.0), (3.0, 4.0)), ((1.0, 2.0), (3.0, 4.0), (5.0, 6.0))):
        expected = np.array([3 * np.array(m[0]), m[0], *(3 * np.array(m[2:]))]).T.tolist()
        for run in (_rearrange, fusiond.jit.compiled(_rearrange, (m, 2.0))):
            assert [*map(list, run(m, 2.0))] == expected


def test_a_function_that_numba_compiles_in_its_usual_way_can_call_a_kernel():
    assert numba.njit(lambda a: add_scaled(a, a, 2.0))((1.0, 2.0)) == (3.0, 6.0)
