"""A model's outputs."""

from typing import Any, Unpack

import numpy as np

from refimpl.api.layouts import result_shape
from refimpl.api.operands import read_operands, require_arity
from refimpl.api.options import ModelOptions, parse
from refimpl.bits import Array
from refimpl.float_mode import in_default_mode
from refimpl.models import MODELS, run_model


@in_default_mode
def evaluate(op: str | int, /, *inputs: Any, **options: Unpack[ModelOptions]) -> Array:
    """A model's outputs, in the inputs' broadcast shape. The model defaults to "exact"."""
    choices = parse(options, ModelOptions)
    chosen = choices.model
    function, fmt = chosen.resolve(op)
    require_arity(function, len(inputs))
    given = read_operands(function, fmt, inputs if inputs[1:] else inputs[0], choices.reading)
    chosen.require_its_builtins()
    model = chosen.model or MODELS["exact"]
    call = chosen.call(function, given.storage)
    shape = result_shape(given.arrays)
    arrays = [np.broadcast_to(x, shape) for x in given.arrays]
    return run_model(model, call, arrays, chosen.setting())
