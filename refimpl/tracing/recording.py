"""Running one input, and writing down each step with the line that it came from."""

import inspect
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic, Observed, Step
from refimpl.bits import Array
from refimpl.decoding import decode_text
from refimpl.errors import InputError
from refimpl.frontends.spirv.controls import controls_note
from refimpl.harness.kernel_model import Kernel
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.launch import Watcher
from refimpl.ir.evaluators.numpy.table import TABLE
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation, Site
from refimpl.models.base import Model, Setting, run_model
from refimpl.models.environment import environment
from refimpl.ops import Call
from refimpl.tracing.events import event_of
from refimpl.tracing.steps import Trace, TraceStep

_PLUMBING = ("refimpl.tracing", "refimpl.arithmetic", "refimpl.models.builtins", "numpy")


def trace_kernel(kernel: Kernel, call: Call, inputs: Sequence[Array], setting: Setting) -> Trace:
    """`inputs` are 0-D."""
    kernel.require(call)
    recorder = _KernelRecorder(environment(setting), kernel.step(call) > 1)
    result, faults = kernel.run(call, [x.reshape(1) for x in inputs], setting, recorder)
    # A file that a binary module names is not ours to open.
    steps = _with_source(recorder.steps) if kernel.has_source_text else recorder.steps
    trace = _trace(kernel.name.removeprefix("kernel:"), inputs, setting, result, steps)
    notes = controls_note(kernel.program(call, setting).float_controls)
    return replace(trace, faults=tuple(faults), notes=tuple(notes))


def trace_model(model: Model, call: Call, inputs: Sequence[Array], setting: Setting) -> Trace:
    """The lines are those of the model's Python source."""
    steps = []

    def observe(step: Step) -> None:
        if step.name != "branch" and step.result.size:
            steps.append(_arithmetic_step(step, _python_site(), setting, _keeping(setting)))

    # A whole vector's worth, or a SIMD model would send the value to its scalar tail.
    op, length = call.op, model.vector_length(call.compute)
    lanes = [np.repeat(x, length) for x in inputs]
    observed = replace(setting, arithmetic=Observed(setting.arithmetic, observe))
    result = run_model(model, op, lanes, observed, call.compute)
    if not steps:
        redo = partial(run_model, model, op, lanes, _keeping(setting), call.compute)
        steps.append(
            _step(
                op.name,
                lanes,
                result,
                Site(function=model.name),
                redo if setting.arithmetic.flushes else None,
            )
        )
    return _trace(f"{op.name} in model {model.name}", inputs, setting, result, _with_source(steps))


class _KernelRecorder(Watcher):
    """Follows invocation 0."""

    def __init__(self, environment: Environment, is_vectorised: bool) -> None:
        self.steps: list[TraceStep] = []
        self._environment = environment
        self._seen: set[object] | None = set() if is_vectorised else None

    def operation(
        self, operation: Operation, operands: list[Array], result: Array, invocations: Array
    ) -> None:
        if invocations[0] != 0 or self._is_repeat(operation, operands):
            return
        opcode, site, values = operation.opcode, operation.site, list(map(_first, operands))
        if opcode.is_step:
            self._roundings(operation, values, _first(result))
        elif opcode is Opcode.SELECT and result.dtype.kind == "f":
            self.steps.append(_step("select", values, result, site, None))
        elif opcode is Opcode.UNDEFINED and values[1]:
            self._mark_undefined(_step("undefined", values[2:], result, site, None))

    def _roundings(self, operation: Operation, values: list[Array], result: Array) -> None:
        """One step for each time that the device rounds."""
        fp = self._environment.arithmetic_for(operation.attributes)

        def part(opcode: Opcode, *values: Array) -> Array:
            attributes = operation.attributes._replace(divides_exactly=True)
            step = replace(operation, opcode=opcode, attributes=attributes)
            return self._show(step, values, self._evaluate(step, values, result))

        if operation.opcode is Opcode.MAD and fp.fuses:
            part(Opcode.FMA, *values)
        elif operation.opcode is Opcode.MAD:
            part(Opcode.ADD, part(Opcode.MUL, *values[:2]), values[2])
        elif operation.opcode is Opcode.DIV and fp.divides_by_reciprocal:
            part(Opcode.MUL, values[0], part(Opcode.DIV, np.ones_like(result), values[1]))
        else:
            self._show(operation, values, result)

    def _evaluate(self, operation: Operation, values: Sequence[Array], like: Array) -> Array:
        return _first(TABLE[operation.opcode](self._environment, operation, like.dtype, *values))

    def _show(self, operation: Operation, values: Sequence[Array], result: Array) -> Array:
        opcode, keeping = operation.opcode, operation.attributes._replace(flushes=False)
        may_flush = self._environment.arithmetic_for(operation.attributes).flushes
        if opcode is Opcode.CONVERT:
            may_flush, keeping = may_flush and result == 0, keeping._replace(rounding="rte")
        redo = partial(self._evaluate, replace(operation, attributes=keeping), values, result)
        shown = may_flush and opcode not in (Opcode.TO_INT, Opcode.FROM_INT)
        self.steps.append(
            _step(operation.name, values, result, operation.site, redo if shown else None)
        )
        return result

    def _mark_undefined(self, step: TraceStep) -> None:
        """On the step that made the value, if that was shown."""
        last = self.steps[-1] if self.steps else None
        if last is None or (last.line, last.result.tobytes()) != (step.line, step.result.tobytes()):
            self.steps.append(replace(step, event="undefined"))
        elif last.event is None:
            self.steps[-1] = replace(last, event="undefined")

    def _is_repeat(self, operation: Operation, operands: list[Array]) -> bool:
        """Every element of a vector holds the same input, so one of them tells it all."""
        if self._seen is None:
            return False
        key = (operation.site, operation.name, *(_first(x).tobytes() for x in operands))
        is_repeat = key in self._seen
        self._seen.add(key)
        return is_repeat


def _first(lanes: Array) -> Array:
    return np.asarray(lanes).reshape(-1)[:1].reshape(()).copy()


def _keeping(setting: Setting) -> Setting:
    choices: dict[str, Any] = setting.arithmetic.settings() | {"subnormals": "keep"}
    return replace(setting, arithmetic=Arithmetic(**choices))


def _arithmetic_step(step: Step, site: Site, setting: Setting, keeping: Setting) -> TraceStep:
    redo = None
    if step.name == "convert":
        redo = partial(Arithmetic().convert, _first(step.operands[0]), step.result.dtype)
    elif step.name not in ("to_int", "from_int") and hasattr(Arithmetic, step.name):
        redo = partial(getattr(keeping.arithmetic, step.name), *map(_first, step.operands))
    if step.name == "convert" and _first(step.result).astype(np.float64) != 0:
        redo = None  # it was not flushed, and may have been rounded in another direction
    return _step(
        step.name, step.operands, step.result, site, redo if setting.arithmetic.flushes else None
    )


def _step(
    name: str,
    operands: Sequence[Array],
    result: Array,
    site: Site,
    unflushed: Callable[[], Array] | None,
) -> TraceStep:
    values, value = tuple(map(_first, operands)), _first(result)
    redo = (lambda: _first(unflushed())) if unflushed else None
    return TraceStep(
        name=name,
        operands=values,
        result=value,
        file=site.file,
        line=site.line,
        function=site.function,
        event=event_of(name, values, value, redo),
    )


def _with_source(steps: list[TraceStep]) -> list[TraceStep]:
    @cache
    def lines(file: str) -> dict[int | None, str]:
        try:
            text = decode_text(Path(file).read_bytes())
        except (OSError, InputError):
            return {}
        return dict(enumerate(io.StringIO(text, newline=None), 1))

    texts = (lines(step.file).get(step.line, "") if step.file else "" for step in steps)
    return [replace(s, source=" ".join(text.split())) for s, text in zip(steps, texts, strict=True)]


def _python_site() -> Site:
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_PLUMBING):
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) if frame else Site()


def _trace(
    subject: str, inputs: Sequence[Array], setting: Setting, result: Array, steps: list[TraceStep]
) -> Trace:
    return Trace(
        subject=subject,
        setting=setting.arithmetic.settings() | {"builtins": setting.builtins},
        inputs=tuple(inputs),
        result=_first(result),
        steps=tuple(steps),
    )
