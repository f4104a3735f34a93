"""A setting, as an evaluator takes it."""

from dataclasses import replace

from refimpl.ir.environment import Environment
from refimpl.ir.undefined import Trial
from refimpl.models.base import Setting


def environment(setting: Setting, trial: Trial | None = None) -> Environment:
    return replace(setting.environment, trial=trial)
