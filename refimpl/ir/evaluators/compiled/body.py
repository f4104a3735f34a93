"""A straight line as the instructions for one vector."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.compiled import nans
from refimpl.ir.evaluators.compiled.floats import is_nan
from refimpl.ir.evaluators.compiled.regions import Guard, Region, arranged
from refimpl.ir.evaluators.compiled.steps import VectorArithmetic
from refimpl.ir.evaluators.compiled.table import TABLE, Scene
from refimpl.ir.evaluators.compiled.vectors import Listing, Vector
from refimpl.ir.routine import Operation, Register
from refimpl.ir.straight import StraightLine


class Body:
    """It gives the result, and `doubts`: the lanes in which that may be wrong.

    A careful one settles every NaN whose bits matter. Any other doubts a lane that has such a NaN.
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
        self._tables, self._values = tables, dict(inputs)
        self._settled = nans.visible(line) if is_careful else set()
        self._unsettled = set() if is_careful else nans.unsettled(line)
        self._reads = Counter([line.result, *(r for x in line.operations for r in x.operands)])
        self.doubts = listing.constant(np.asarray(False))
        self._write(arranged(line))
        self.result = self._value(line.result)
        if line.result in self._unsettled:
            self.doubts |= is_nan(self.result)

    def any(self, mask: Vector) -> str:
        whole = f"i{self._listing.lanes}"
        bits = self._listing.name(f"bitcast {mask} to {whole}")
        return self._listing.name(f"icmp ne {whole} {bits}, 0")

    def _value(self, register: Register) -> Vector:
        if register in self._values:
            return self._values[register]
        return self._listing.constant(self._line.code.constants[register])

    def _within(self, guard: Guard, lanes: Vector) -> Vector:
        """Those of the lanes that meet the guard, as far as its conditions are known yet."""
        for condition, way in sorted(guard):
            if condition in self._values:
                lanes &= self._values[condition] if way else ~self._values[condition]
        return lanes

    def _doubt(self, guard: Guard, lanes: Vector) -> None:
        self.doubts |= self._within(guard, lanes)

    def _write(self, parts: Sequence[Operation | Region]) -> None:
        for part in parts:
            if isinstance(part, Region):
                self._region(part)
            else:
                self._operation(part)

    def _operation(self, operation: Operation) -> None:
        result, attributes = operation.result, operation.attributes
        assert result is not None
        doubt = partial(self._doubt, self._line.guards[result])
        for register in self._unsettled.intersection(nans.looked_at(operation)):
            assert register is not None
            doubt(is_nan(self._values[register]))
        fp = self._environment.arithmetic_for(attributes)
        steps = VectorArithmetic(fp, attributes.rounding, result in self._settled, doubt)
        table = self._tables.get(attributes.table, "")
        scene = Scene(attributes, self._line.code.dtypes[result], steps, table)
        self._values[result] = TABLE[operation.opcode](scene, *map(self._value, operation.operands))

    def _region(self, region: Region) -> None:
        """What it leaves for others to read is zero where it is skipped."""
        listing, lines = self._listing, self._listing.lines
        is_needed = self.any(self._within(region.guard, self.doubts.like(True)))
        test, start, end, after = (f"{name}{len(lines)}" for name in ("if", "do", "end", "after"))
        lines += [f"br label %{test}", f"{test}:"]
        lines += [f"br i1 {is_needed}, label %{start}, label %{after}", f"{start}:"]
        known, doubts = dict(listing.known), self.doubts
        self._write(region.parts)
        lines += [f"br label %{end}", f"{end}:", f"br label %{after}", f"{after}:"]
        listing.known = known

        def joined(value: Vector, otherwise: str) -> Vector:
            sides = f"[{value.text}, %{end}], [{otherwise}, %{test}]"
            return listing.emit(value.dtype, f"phi {value.type} {sides}")

        inside = Counter(r for each in region.operations for r in each.operands)
        for register in (each.result for each in region.operations):
            if register in self._values:
                value = self._values.pop(register)
                if self._reads[register] > inside[register]:
                    self._values[register] = joined(value, "zeroinitializer")
        if self.doubts is not doubts:
            self.doubts = joined(self.doubts, doubts.text)
