"""Loops over tuples that build tuples, which numba lacks. Each is written out for the length at hand."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from fusiond.jit import KERNEL_OPTIONS


def each(function: Callable[[Any, Any, Any], Any], a: Any, b: Any, shared: Any) -> Any:
    """The tuple of function(a[n], b[n], shared). `function` is a kernel."""
    return tuple(function(x, y, shared) for x, y in zip(a, b, strict=True))


def transpose(m: Any) -> Any:
    return tuple(zip(*m, strict=True))


def replaced(a: Any, index: int, value: Any) -> Any:
    return tuple(value if n == index else old for n, old in enumerate(a))


def _listed(item: str, length: int) -> str:
    return "(" + "".join(f"{item.format(n=n)}, " for n in range(length)) + ")"


def _write_out(function: Callable[..., Any], source: Callable[..., str]) -> None:
    options = KERNEL_OPTIONS | {"forceinline": True}
    overload(function, jit_options=options, strict=False)(
        lambda *types: eval(source(*types), {"__name__": __name__})
    )


_write_out(each, lambda f, a, b, shared: "lambda f, a, b, c: " + _listed("f(a[{n}], b[{n}], c)", len(a)))
_write_out(transpose, lambda m: "lambda m: " + _listed(_listed("m[{n}][{{n}}]", len(m)), len(m[0])))
_write_out(replaced, lambda a, i, value: "lambda a, i, v: " + _listed("v if i == {n} else a[{n}]", len(a)))
