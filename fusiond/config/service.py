"""The tables that only the daemon reads: sockets, access, recording and metrics."""

import ipaddress
import os
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from fusiond.config.section import Section

_TCP = re.compile(r"tcp://(?P<host>[\w.*-]+|\[[\w:.%]+\]):(?P<port>[0-9]{1,5})", re.ASCII)
MAX_IPC_PATH = 107  # bytes that a Unix socket's address holds
_IPC = re.compile(r"ipc://[^*\0][^\0]*")


def _checked_endpoint(endpoint: str) -> str:
    tcp = _TCP.fullmatch(endpoint)
    if not (_IPC.fullmatch(endpoint) or (tcp and 0 < int(tcp["port"]) < 65536)):
        raise ValueError(f"{endpoint!r} is neither tcp://HOST:PORT nor ipc://PATH")
    if not tcp and (size := len(os.fsencode(endpoint.removeprefix("ipc://")))) > MAX_IPC_PATH:
        raise ValueError(f"{endpoint!r} has a path of {size} bytes, above the limit of {MAX_IPC_PATH}")
    return endpoint


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host in ("localhost", "lo")


def _is_private(endpoint: str) -> bool:
    tcp = _TCP.fullmatch(endpoint)
    # An abstract socket has no file, and so no permissions.
    return _is_loopback(tcp["host"]) if tcp else not endpoint.startswith("ipc://@")


Endpoints = Annotated[tuple[Annotated[str, AfterValidator(_checked_endpoint)], ...], Field(max_length=256)]
PathText = Annotated[str, Field(pattern=r"^[^\x00]+$")]  # relative to the configuration file


class InputConfig(Section):
    bind: Endpoints = ("tcp://127.0.0.1:5570",)
    connect: Endpoints = ()
    max_wait: Annotated[float, Field(ge=0.01, le=60, strict=True)] = 0.5  # s of backlog before shedding

    @model_validator(mode="after")
    def _has_an_endpoint(self) -> "InputConfig":
        if not self.bind and not self.connect:
            raise ValueError("bind and connect are both empty, so no sensor could be heard")
        return self


class OutputConfig(Section):
    bind: Annotated[Endpoints, Field(min_length=1)] = ("tcp://127.0.0.1:5571",)
    queue: Annotated[int, Field(ge=2, le=100_000, strict=True)] = 256  # messages kept for a slow consumer
    rate: Annotated[float, Field(ge=0.1, le=1000, strict=True)] | None = None  # of `predicted`, a second


class SecurityConfig(Section):
    secret_key: PathText | None = None  # the daemon's .key_secret file; turns CURVE on
    allowed_clients: tuple[PathText, ...] = ()  # public keys, or their .key files
    trusted_network: bool = False
    ipc_access: Literal["user", "group"] = "user"

    @model_validator(mode="after")
    def _list_is_enforced(self) -> "SecurityConfig":
        if self.allowed_clients and self.secret_key is None:
            raise ValueError("allowed_clients keeps nobody out without secret_key; see `fusiond keygen`")
        return self


class RecordConfig(Section):
    directory: PathText | None = None  # turns recording on
    quota_mb: Annotated[float, Field(ge=0.1, le=1e9, strict=True)] | None = None  # MiB, all files together
    overwrite_oldest: Annotated[bool, Field(strict=True)] = False  # nothing is deleted unless this is set
    file_mb: Annotated[float, Field(ge=0.01, le=1e6, strict=True)] = 64.0  # at most a quarter of the quota


class MetricsConfig(Section):
    enabled: bool = False
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535, strict=True)] = 5572


class ServiceConfig(Section):
    input: InputConfig = InputConfig()
    output: OutputConfig = OutputConfig()
    security: SecurityConfig = SecurityConfig()
    record: RecordConfig = RecordConfig()
    metrics: MetricsConfig = MetricsConfig()

    @model_validator(mode="after")
    def _no_open_door(self) -> "ServiceConfig":
        bound = [("input.bind", endpoint) for endpoint in self.input.bind]
        bound += [("output.bind", endpoint) for endpoint in self.output.bind]
        seen = set()
        for key, endpoint in bound:
            if endpoint in seen:
                raise ValueError(f"{key}: {endpoint!r} is bound twice")
            seen.add(endpoint)
            if not (_is_private(endpoint) or self.security.secret_key or self.security.trusted_network):
                raise ValueError(
                    f"{key}: {endpoint!r} is open to anyone who can reach it; set security.secret_key "
                    "to use CURVE, or security.trusted_network = true"
                )
        if self.metrics.enabled and not (_is_loopback(self.metrics.host) or self.security.trusted_network):
            raise ValueError(
                f"metrics.host: {self.metrics.host!r} is beyond loopback and CURVE does not cover HTTP; "
                "set security.trusted_network = true to serve it there"
            )
        return self
