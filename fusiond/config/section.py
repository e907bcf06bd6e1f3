"""What every table of the configuration shares."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# Bounded so that squares and products of settings stay far from overflow.
Positive = Annotated[float, Field(ge=1e-6, le=1e6, strict=True)]
NonNegative = Annotated[float, Field(ge=0, le=1e6, strict=True)]
Coordinate = Annotated[float, Field(ge=-1e9, le=1e9, strict=True)]
Probability = Annotated[float, Field(gt=0, le=1, strict=True)]


class Section(BaseModel):
    """An immutable table in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
