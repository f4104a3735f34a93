"""Running one input, and writing down each step with the line that it came from."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from refimpl.arithmetic import Arithmetic, Observation, Observed
from refimpl.bits import Array
from refimpl.frontends.python.tracer import calling_site
from refimpl.frontends.spirv.controls import controls_note
from refimpl.harness.kernel_model import Kernel
from refimpl.harness.quoting import line_reader
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.table import TABLE, bind
from refimpl.ir.opcodes import PLAIN, Attributes, Opcode
from refimpl.ir.routine import Operation, Register, Site
from refimpl.ir.straight import StraightLine
from refimpl.models.base import Model, Setting, run_model
from refimpl.ops import Call, Truth, true_values
from refimpl.render.phrases import op_title
from refimpl.tracing.events import event_of, event_of_rounding
from refimpl.tracing.first_invocation import FirstInvocation, first_lane
from refimpl.tracing.steps import Trace, TraceStep

_CASTS = {"u": "as_uint", "i": "as_int"}


def trace_kernel(kernel: Kernel, call: Call, inputs: Sequence[Array], setting: Setting) -> Trace:
    """`inputs` are 0-D."""
    kernel.require(call)
    recorder = _StepRecorder(kernel.built(call).environment(setting))
    first = FirstInvocation(call.output.size)
    result, faults = kernel.run(call, [x.reshape(1) for x in inputs], setting, first)
    # CUDA's compiler turns branches into selects, so the source does not compute both sides.
    for event in first.events_that_count() if kernel.is_cuda else first.events():
        recorder.in_floats(*event)
    if not recorder.steps:
        for event in first.events_on_data():
            recorder.in_bits(*event)
    steps = _with_source(recorder.steps, kernel.may_show)
    trace = _trace(kernel.name.removeprefix("kernel:"), call, inputs, setting, result, steps)
    if kernel.is_cuda:  # whose arithmetic differs from step to step
        trace = replace(trace, setting={"builtins": "nvidia", "gpu": "sm_90"})
    notes = controls_note(kernel.program(call, setting).float_controls)
    return replace(trace, faults=tuple(faults), notes=(*notes, *trace.notes))


def trace_model(model: Model, call: Call, inputs: Sequence[Array], setting: Setting) -> Trace:
    """The lines are those of the model's Python source."""
    recorder = _StepRecorder(setting.environment())

    def observe(step: Observation) -> None:
        if step.result.size:
            operation = Operation(Opcode[step.name.upper()], (), None, PLAIN, calling_site())
            recorder.show(operation, list(map(first_lane, step.operands)), first_lane(step.result))

    # A whole vector's worth, or a SIMD model would send the value to its scalar tail.
    lanes = [np.repeat(x, model.vector_length(call.compute)) for x in inputs]
    observed = replace(setting, arithmetic=Observed(setting.arithmetic, observe))
    line = model.code(call, observed)
    result = run_model(model, call, lanes, setting if line else observed)
    if line:
        widened = [Arithmetic().convert(x, call.compute) if call.converts else x for x in inputs]
        recorder.follow(line, widened)
    steps = recorder.steps
    if not steps:
        steps = [_whole_op(model, call, lanes, setting, result)]
    elif call.has_own_output and steps[-1].result.dtype != result.dtype:
        steps.append(_step("store", [steps[-1].result], result, Site(), None))
    steps = [replace(step, function=step.function or model.name) for step in _with_source(steps)]
    return _trace(f"{op_title(call)} in model {model.name}", call, inputs, setting, result, steps)


def _whole_op(
    model: Model, call: Call, lanes: Sequence[Array], setting: Setting, result: Array
) -> TraceStep:
    """The one step of a model that shows none."""
    keeping = setting.environment().arithmetic_for(Attributes(flushes=False))
    redo = partial(run_model, model, call, lanes, Setting(keeping))
    step = _step("formula" if call.op.formula else call.op.name, lanes, result, Site(), redo)
    if step.event in ("overflow", "division-by-zero", "invalid") and (truth := _truth(call, lanes)):
        return replace(step, event=event_of_rounding(float(truth.value[0]), step.operands))
    return step


def _truth(call: Call, inputs: Sequence[Array]) -> Truth | None:
    """None where there is no true value, as for a kernel that was given with no op."""
    op = call.op
    if not (call.rounds and (op.estimate or op.precise or op.truth)):
        return None
    return true_values(op, [np.reshape(x, -1)[:1] for x in inputs], call.output)


class _StepRecorder:
    """Makes steps of operations and their values, which are 0-D."""

    def __init__(self, environment: Environment) -> None:
        self.steps: list[TraceStep] = []
        self._environment = environment

    def in_bits(self, operation: Operation, values: list[Array], result: Array) -> None:
        is_cast = operation.opcode is Opcode.BITCAST
        name = _CASTS.get(result.dtype.kind, "as_float") if is_cast else operation.name
        self.steps.append(_step(name, values, result, operation.site, None))

    def in_floats(self, operation: Operation, values: list[Array], result: Array) -> None:
        opcode, site = operation.opcode, operation.site
        if opcode.is_step:
            self._roundings(operation, values, result)
        elif opcode is Opcode.SELECT and result.dtype.kind == "f":
            self.steps.append(_step("select", values, result, site, None))
        elif opcode is Opcode.UNDEFINED and values[1]:
            self._mark_undefined(_step("undefined", values[2:], result, site, None))

    @np.errstate(all="ignore")
    def follow(self, line: StraightLine, inputs: Sequence[Array]) -> None:
        """A model's steps, those on bits included. A select's other side is left out."""
        seen: dict[Operation, tuple[list[Array], Array]] = {}

        def evaluate(operation: Operation, *values: Array) -> Array:
            result = first_lane(bind(line.code, operation)(self._environment, *values))
            seen[operation] = list(values), result
            return result

        def reads(operation: Operation) -> Sequence[Register]:
            if operation.opcode is not Opcode.SELECT:
                return operation.operands
            return operation.operands[0], operation.operands[1 if seen[operation][0][0] else 2]

        line.walk(evaluate, np.asarray, *inputs)
        for operation in line.pruned(reads).operations:
            values, result = seen[operation]
            if operation.opcode.is_step:
                self._roundings(operation, values, result)
            else:
                self.in_bits(operation, values, result)

    def _roundings(self, operation: Operation, values: list[Array], result: Array) -> None:
        """One step for each time that the device rounds."""
        fp = self._environment.arithmetic_for(operation.attributes)

        def part(opcode: Opcode, *values: Array) -> Array:
            attributes = operation.attributes._replace(divides_exactly=True)
            step = replace(operation, opcode=opcode, attributes=attributes)
            return self.show(step, values, self._evaluate(step, values, result))

        if operation.opcode is Opcode.MAD and fp.fuses:
            part(Opcode.FMA, *values)
        elif operation.opcode is Opcode.MAD:
            part(Opcode.ADD, part(Opcode.MUL, *values[:2]), values[2])
        elif operation.opcode is Opcode.DIV and fp.divides_by_reciprocal:
            part(Opcode.MUL, values[0], part(Opcode.DIV, np.ones_like(result), values[1]))
        else:
            self.show(operation, values, result)

    def _evaluate(self, operation: Operation, values: Sequence[Array], like: Array) -> Array:
        return first_lane(
            TABLE[operation.opcode](self._environment, operation, like.dtype, *values)
        )

    def show(self, operation: Operation, values: Sequence[Array], result: Array) -> Array:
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


def _step(
    name: str,
    operands: Sequence[Array],
    result: Array,
    site: Site,
    unflushed: Callable[[], Array] | None,
) -> TraceStep:
    values, value = tuple(map(first_lane, operands)), first_lane(result)
    redo = (lambda: first_lane(unflushed())) if unflushed else None
    return TraceStep(
        name=name,
        operands=values,
        result=value,
        file=site.file,
        line=site.line,
        function=site.function,
        event=event_of(name, values, value, redo),
    )


def _with_source(steps: list[TraceStep], may_show: Callable[[str], bool] = bool) -> list[TraceStep]:
    quote = line_reader(may_show)
    return [replace(step, source=quote(step.file, step.line)) for step in steps]


def _trace(
    subject: str,
    call: Call,
    inputs: Sequence[Array],
    setting: Setting,
    result: Array,
    steps: list[TraceStep],
) -> Trace:
    may_lack_result = call.op.formula or not call.output.is_float
    truth = _truth(call, inputs) if may_lack_result else None
    is_open = truth is not None and not truth.known[0]
    return Trace(
        subject=subject,
        setting=setting.arithmetic.settings() | {"builtins": setting.builtins},
        inputs=tuple(inputs),
        result=first_lane(result),
        steps=tuple(steps),
        notes=("The op fixes no result for this input, so a check leaves it unjudged.",) * is_open,
    )
