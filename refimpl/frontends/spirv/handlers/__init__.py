"""One handler for each instruction: it turns the instruction into operations on scalars."""

# Importing a module registers its handlers.
from refimpl.frontends.spirv.handlers import (  # noqa: F401
    composites,
    conversions,
    floats,
    geometry,
    images,
    integers,
    maths,
    memory,
)
