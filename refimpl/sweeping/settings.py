"""All that a sweep's report depends on, and nothing else: what checkpoints and shards go by."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import as_uint
from refimpl.errors import InputError
from refimpl.formats import get_format
from refimpl.input_ranges import InputRange
from refimpl.judge import Conditions, Reference, Terms, get_rules
from refimpl.judge.waivers import Waiver
from refimpl.models import MODELS, Setting, run_model
from refimpl.ops import Call, get_op, rounded
from refimpl.records import arithmetic_record, device_record, read_device
from refimpl.sweeping.coverage import Coverage

_WITNESSES = 1 << 12
# As checkpoint format 1 has them.
_SAMPLING_1 = ("samples", "seed", "digests")
_CONDITIONS_1 = ("allow_flush", "strict_nan", "composed")
_WAIVER_1 = ("op", "device", "range", "reason", "rule", "dtype")
# What format 3 adds. Each is written only when it is set.
_SETTINGS_3 = ("formula", "params", "out_dtype", "operands")
_WAIVER_3 = ("kind", "range_b", "range_c", "out_dtype", "params")


@dataclass(frozen=True, kw_only=True)
class SweepSettings:
    """With no device, the terms' model is itself under test."""

    coverage: Coverage
    terms: Terms
    function_sha256: str | None
    kernel_sha256: str | None = None
    entry: str | None = None
    spec: list[tuple[int, str]] | None = None

    def to_json(self) -> dict[str, Any]:
        terms, inputs, reference = self.terms, self.coverage.inputs, self.terms.reference
        conditions, model, setting = terms.conditions, reference.model, reference.setting
        call = conditions.call
        data = {
            "op": conditions.op.name,
            "dtype": conditions.storage.name,
            "compute": conditions.compute.name,
            "range": inputs and [repr(inputs.low), repr(inputs.high), inputs.by_pattern],
            **_fields(self.coverage, _SAMPLING_1),
            "model": model.name if model else reference.name,
            "arithmetic": arithmetic_record(setting.arithmetic),
            "builtins": setting.builtins,
            "function_sha256": self.function_sha256,
            "device": conditions.device and device_record(conditions.device),
            **_fields(self, ("kernel_sha256", "entry", "spec")),
            "rules": [rule.name for rule in terms.rules],
            "rules_named": terms.rules_named,
            **_fields(conditions, _CONDITIONS_1),
            "waivers": [
                _fields(waiver, _WAIVER_1) | _those_set(_fields(waiver, _WAIVER_3))
                for waiver in terms.waivers
            ],
            **_those_set(
                {
                    "formula": call.op.formula,
                    "params": call.spelt_params(),
                    "out_dtype": call.has_own_output and call.output.name,
                    "operands": self.coverage.has_cells and list(call.op.operands),
                    "no_shortcuts": self.coverage.no_shortcuts,  # format 4 adds it
                }
            ),
        }
        return dict(json.loads(json.dumps(data)))

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "SweepSettings":
        """Enough to report on, but not to run: a user's own model is known only by its name."""

        def picked(*names: str) -> dict[str, Any]:
            return {name: data[name] for name in names}

        try:
            call = _call(data)
            inputs = None
            if data["range"] is not None:
                low, high, by_pattern = data["range"]
                number = int if by_pattern else float
                inputs = InputRange(number(low), number(high), by_pattern)
            device = data["device"] and read_device(data["device"])
            conditions = Conditions(call=call, device=device, **picked(*_CONDITIONS_1))
            setting = Setting(Arithmetic(**data["arithmetic"]), data["builtins"])
            # A model under test is compared with the exact one, so it is no reference.
            model = MODELS.get(data["model"]) if device else None
            terms = Terms(
                conditions,
                get_rules(data["rules"], conditions),
                [Waiver(**waiver) for waiver in data["waivers"]],
                Reference(model, setting, data["model"]),
                data["rules_named"],
            )
            sampling = picked(*_SAMPLING_1) | {"no_shortcuts": "no_shortcuts" in data}
            return SweepSettings(
                coverage=Coverage(call=call, inputs=inputs, **sampling),
                terms=terms,
                **picked("function_sha256", "kernel_sha256", "entry", "spec"),
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"the checkpoint's settings are damaged: {error}") from None


def needs_format_3(data: Mapping[str, Any]) -> bool:
    in_waivers = any(name in waiver for waiver in data["waivers"] for name in _WAIVER_3)
    return in_waivers or any(name in data for name in _SETTINGS_3)


def _call(data: Mapping[str, Any]) -> Call:
    op = get_op(data["op"], data.get("formula", ""))
    if data["function_sha256"] and data["model"] in (None, *MODELS) and not op.is_users:
        raise InputError(f"the sweep was of your own {op.name}; call register_op for it first")
    storage, compute = get_format(data["dtype"]), get_format(data["compute"])
    output = get_format(data["out_dtype"]) if "out_dtype" in data else None
    return Call(op, storage, compute, output, data.get("params", {}))


def function_digest(coverage: Coverage, reference: Reference) -> str | None:
    """A user's Python function has no file to go by, so it is known by some of its results."""
    op, fmt, model = coverage.op, coverage.output, reference.model
    users_model = model if model and model.name not in MODELS else None
    is_function = op.is_users and not op.formula
    if not (users_model or is_function):
        return None
    inputs, results = coverage.sample(_WITNESSES), []
    if users_model:
        results.append(run_model(users_model, coverage.call, inputs, reference.setting))
    if is_function:
        results.append(rounded(op, inputs, fmt))
    joined = np.concatenate(results)
    bits = np.where(fmt.is_nan(joined), 0, as_uint(joined)).astype(f"<u{fmt.size}")
    return hashlib.sha256(bits.tobytes()).hexdigest()


def _fields(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _those_set(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}
