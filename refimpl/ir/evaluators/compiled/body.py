"""A straight line as the instructions for one vector."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import and_

from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.compiled import nans
from refimpl.ir.evaluators.compiled.floats import is_nan, widened, with_one_nan
from refimpl.ir.evaluators.compiled.regions import Guard, Skippable, arranged
from refimpl.ir.evaluators.compiled.steps import VectorArithmetic
from refimpl.ir.evaluators.compiled.table import TABLE, Scene
from refimpl.ir.evaluators.compiled.vectors import Listing, Vector
from refimpl.ir.routine import Operation, Register
from refimpl.ir.straight import StraightLine


class Body:
    """It gives the result, and `is_doubted`: whether that may be wrong in any lane.

    A careful one settles every NaN whose bits matter. Any other doubts such a NaN.
    """

    def __init__(
        self,
        listing: Listing,
        line: StraightLine,
        environment: Environment,
        inputs: Mapping[Register, Vector],
        tables: Mapping[bytes, str],
        *,
        is_careful: bool,
    ) -> None:
        self._listing, self._line, self._environment = listing, line, environment
        self._tables, self._values, self._is_careful = tables, dict(inputs), is_careful
        self._settled = nans.visible(line) if is_careful else set()
        self._unsettled = set() if is_careful else nans.unsettled(line)
        self._reads = Counter([line.result, *(r for x in line.operations for r in x.operands)])
        self.is_doubted = "false"
        self._write(arranged(line))
        self.result = self._value(line.result)
        self._look_at([line.result])

    def _value(self, register: Register) -> Vector:
        if register in self._values:
            return self._values[register]
        return self._listing.constant(self._line.code.constants[register])

    def _tests(self, guard: Guard) -> list[tuple[Vector, bool]]:
        """Those of its conditions that are known by now."""
        return [(self._values[r], way) for r, way in sorted(guard) if r in self._values]

    def _doubt(self, guard: Guard, lanes: Vector) -> None:
        """A sum of parts mixes lanes, so no guard can excuse it."""
        is_whole = lanes.listing is self._listing
        found = _any_meets([(lanes, True), *(self._tests(guard) if is_whole else ())])
        self.is_doubted = self._listing.name(f"or i1 {self.is_doubted}, {found}")

    def _look_at(self, registers: Sequence[Register]) -> None:
        for register in (r for r in registers if r in self._unsettled):
            self._doubt(frozenset(), is_nan(widened(self._values[register]).sum_of_parts()))

    def _write(self, parts: Sequence[Operation | Skippable]) -> None:
        for part in parts:
            if isinstance(part, Skippable):
                self._region(part)
            else:
                self._operation(part)

    def _operation(self, operation: Operation) -> None:
        result, attributes = operation.result, operation.attributes
        assert result is not None
        doubt = partial(self._doubt, self._line.guards[result])
        self._look_at(nans.looked_at(operation))
        fp = self._environment.arithmetic_for(attributes)
        settles, one_nan = result in self._settled, attributes.one_nan
        manner = (attributes.rounding, attributes.flushes_late)
        steps = VectorArithmetic(fp, *manner, self._is_careful, settles and not one_nan, doubt)
        table = self._tables.get(attributes.table, "")
        scene = Scene(attributes, self._line.code.dtypes[result], steps, table)
        value = TABLE[operation.opcode](scene, *map(self._value, operation.operands))
        self._values[result] = with_one_nan(value) if settles and one_nan else value

    def _region(self, region: Skippable) -> None:
        """What it leaves for others to read is zero where it is skipped."""
        listing, lines, tests = self._listing, self._listing.lines, self._tests(region.guard)
        test, start, end, after = (f"{name}{len(lines)}" for name in ("if", "do", "end", "after"))
        # Where lanes differ, the first few are mostly enough to show that it is needed.
        is_needed = _any_meets([(condition.part(0), way) for condition, way in tests])
        lines += [f"br i1 {is_needed}, label %{start}, label %{test}", f"{test}:"]
        with listing.branch():
            lines.append(f"br i1 {_any_meets(tests)}, label %{start}, label %{after}")
        lines.append(f"{start}:")
        was_doubted = self.is_doubted
        with listing.branch():
            self._write(region.parts)
        lines += [f"br label %{end}", f"{end}:", f"br label %{after}", f"{after}:"]

        def joined(value: str, otherwise: str, type: str) -> str:
            return listing.name(f"phi {type} [{value}, %{end}], [{otherwise}, %{test}]")

        self.is_doubted = joined(self.is_doubted, was_doubted, "i1")
        inside = Counter(r for each in region.operations for r in each.operands)
        for register in (each.result for each in region.operations):
            if register in self._values:
                value = self._values.pop(register)
                if self._reads[register] > inside[register]:
                    text = joined(value.text, "zeroinitializer", value.type)
                    self._values[register] = replace(value, text=text)


def _any_meets(tests: Sequence[tuple[Vector, bool]]) -> str:
    """Whether in some lane each condition has its outcome."""
    return reduce(and_, (x if way else ~x for x, way in tests)).any() if tests else "true"
