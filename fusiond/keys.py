"""CURVE keys, kept in ZeroMQ's certificate files: NAME.key is public and NAME.key_secret is not."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import zmq

_Z85_KEY = re.compile(rb"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")


class BadKey(ValueError):
    """A key or its file cannot be used."""


@dataclass(frozen=True)
class Credentials:
    """What a client needs to reach a daemon that uses CURVE. Each key is 40 characters of Z85."""

    public: bytes
    secret: bytes = field(repr=False)
    server: bytes

    @classmethod
    def load(cls, key: str | os.PathLike[str], server_key: str | os.PathLike[str]) -> "Credentials":
        """From the client's .key_secret file, and the daemon's public key or its .key file."""
        return cls(*read_pair(Path(key)), read_public(os.fspath(server_key)))


def generate(stem: Path) -> tuple[Path, Path]:
    """Writes a new pair and returns its public and secret files. Replaces nothing."""
    from zmq.auth import create_certificates

    public, secret = Path(f"{stem}.key"), Path(f"{stem}.key_secret")
    if os.path.lexists(public):
        raise BadKey(f"{public}: already exists")
    try:
        secret.touch(mode=0o600, exist_ok=False)  # private before it holds anything
        create_certificates(public.parent, public.name.removesuffix(".key"))
    except OSError as error:
        raise BadKey(f"{error.filename}: {error.strerror}") from None
    return public, secret


def read_pair(path: Path) -> tuple[bytes, bytes]:
    """The public and the secret key of a .key_secret file."""
    public, secret = _read_certificate(path)
    if secret is None:
        raise BadKey(f"{path}: holds no secret key; name the .key_secret file")
    if not _Z85_KEY.fullmatch(secret) or _public_half(secret) != public:
        raise BadKey(f"{path}: its secret key is damaged or does not belong to its public key")
    return public, secret


def read_public(key: str, folder: Path = Path()) -> bytes:
    """A public key given as its 40 characters, or as the path of its file from `folder`."""
    if _Z85_KEY.fullmatch(os.fsencode(key)) and not key.endswith((".key", ".key_secret")):
        return key.encode()
    return _read_certificate(folder / key)[0]


def _public_half(secret: bytes) -> bytes | None:
    try:
        return zmq.curve_public(secret)
    except zmq.ZMQError:
        return None


def _read_certificate(path: Path) -> tuple[bytes, bytes | None]:
    from zmq.auth import load_certificate  # brings asyncio with it

    try:
        public, secret = load_certificate(path)
    except OSError as error:
        raise BadKey(f"{path}: {error.strerror or 'no such key file'}") from None
    except (ValueError, IndexError):
        public, secret = b"", None
    if not _Z85_KEY.fullmatch(public):
        raise BadKey(f"{path}: holds no public key; make a pair with `fusiond keygen`")
    return public, secret
