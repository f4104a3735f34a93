"""How far a result may move if the compiler regroups sums, products and quotients.

Any grouping of n steps is within n roundings of the value, where a rounding is measured on the
value that the steps would have if nothing cancelled. Some grouping may also overflow or underflow.
"""

from functools import partial

import numpy as np

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.ir.evaluators.intervals.landing import rounded
from refimpl.ir.evaluators.intervals.licence import Move, Why
from refimpl.ir.evaluators.intervals.values import Chain, Interval
from refimpl.ir.opcodes import Opcode

_ROUNDINGS_IN_A_QUOTIENT = 3
_ROUNDINGS_IN_A_ROOT = np.full(1, 3)


def regrouped(move: Move, result: Interval, *operands: Interval) -> Interval:
    """A step's result in source order, widened to that of any other order."""
    opcode, chains = move.operation.opcode, [x.own_chain for x in operands]
    if opcode in (Opcode.NEG, Opcode.ABS):
        return result._replace(chain=operands[0].chain)
    if move.operation.name in ("sqrt", "rsqrt"):  # as when a * rsqrt(b) becomes a / sqrt(b)
        return result._replace(chain=result.own_chain._replace(steps=_ROUNDINGS_IN_A_ROOT))
    if opcode in (Opcode.ADD, Opcode.SUB):
        chain = _sum(*chains)
    elif opcode is Opcode.MUL:
        chain = _product(*chains)
    elif opcode in (Opcode.FMA, Opcode.MAD):
        chain = _sum(_product(*chains[:2]), chains[2])
    elif opcode is Opcode.DIV:
        chain = _product(chains[0], _reciprocal(operands[1]))
    else:
        return result
    has_neighbour = np.asarray(sum(each.steps for each in chains) > 0)
    result = loosened(result._replace(chain=chain), move.fmt, has_neighbour)
    overflows = has_neighbour & (chain.most > move.fmt.largest)
    return result.anything(overflows, partial(move.number_of, Why.OVERFLOW))


def loosened(x: Interval, fmt: Format, where: Array) -> Interval:
    """With all the error that the steps behind it may have, in those lanes."""
    count, size, most, least = x.own_chain
    lost = np.where(least < fmt.smallest_normal, fmt.smallest_normal * most, 0.0)
    slack = np.where(where & (count > 0), count * (size * 2.0**-fmt.fraction_bits + lost), 0.0)
    if not slack.any():
        return x
    low, high = (
        np.where(slack > 0, end, own)
        for end, own in ((x.low - slack, x.low), (x.high + slack, x.high))
    )
    wider = rounded(Interval(low, high), fmt)
    return x._replace(low=wider.low, high=wider.high, unrounded=None)


def _sum(a: Chain, b: Chain) -> Chain:
    return Chain(
        a.steps + b.steps + 1, a.size + b.size, a.most + b.most, np.minimum(a.least, b.least)
    )


def _product(a: Chain, b: Chain) -> Chain:
    return Chain(a.steps + b.steps + 1, a.size * b.size, a.most * b.most, a.least * b.least)


def _reciprocal(x: Interval) -> Chain:
    """The divisor's own steps may be regrouped too, as when a / b / c becomes a / (b * c)."""
    own = x.own_chain
    size = 1 / np.minimum(np.abs(x.low), np.abs(x.high))
    most = np.maximum(own.most, size)
    return Chain(_ROUNDINGS_IN_A_QUOTIENT * (own.steps > 0), size, most, 1 / most)
