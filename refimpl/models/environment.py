"""A setting, as an evaluator takes it."""

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.ir.environment import Environment
from refimpl.ir.undefined import Trial
from refimpl.models.base import Setting
from refimpl.models.library import supply


def environment(setting: Setting, trial: Trial | None = None) -> Environment:
    def library(name: str, arithmetic: Arithmetic, *operands: Array) -> Array:
        return supply(name, Setting(arithmetic, setting.builtins), *operands)

    return Environment(setting.arithmetic, library, trial)
