"""The `[ros]` table."""

from typing import Annotated

from pydantic import Field

from fusiond.config.section import Section

RosName = Annotated[str, Field(min_length=1, max_length=256)]


class RosConfig(Section):
    """The names of two tf frames. Where one is left out, the messages' own is used."""

    world_frame: RosName | None = None  # what poses, and so tracks, are given in
    platform_frame: RosName | None = None  # what mounts are given in
