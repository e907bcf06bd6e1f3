"""Commented configurations to start from."""

from importlib.resources import files


def names() -> list[str]:
    found = (file.name for file in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in found if name.endswith(".toml"))


def text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.toml").read_text("utf-8")
