"""The daemon's sockets."""

from fusiond.config.section import Section


class InputConfig(Section):
    bind: tuple[str, ...] = ("tcp://127.0.0.1:5570",)
    connect: tuple[str, ...] = ()


class OutputConfig(Section):
    bind: tuple[str, ...] = ("tcp://127.0.0.1:5571",)


class ServiceConfig(Section):
    """The top-level tables that only the daemon reads."""

    input: InputConfig = InputConfig()
    output: OutputConfig = OutputConfig()
