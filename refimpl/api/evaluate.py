"""A model's outputs."""

from typing import Any, Unpack

from refimpl.api.operands import read_operands, require_arity
from refimpl.api.options import ModelOptions, parse
from refimpl.bits import Array
from refimpl.models import MODELS, run_model


def evaluate(op: str | int, /, *inputs: Any, **options: Unpack[ModelOptions]) -> Array:
    """A model's outputs, in the type and shape of the inputs. The model defaults to "exact"."""
    choices = parse(options, ModelOptions)
    chosen = choices.model
    function, fmt = chosen.resolve(op)
    require_arity(function, len(inputs))
    given = read_operands(function, fmt, inputs if inputs[1:] else inputs[0], choices.reading)
    model = chosen.model or MODELS["exact"]
    call = chosen.call(function, given.storage)
    return run_model(model, call, given.arrays, chosen.setting())
