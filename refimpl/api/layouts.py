"""From the layouts that a caller names, and the shapes of given inputs, to each buffer's layout."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from refimpl.bits import Array
from refimpl.errors import InputError, unknown
from refimpl.layout import Layout, broadcast
from refimpl.ops import Op

OUTPUT, OTHERS = "out", "*"
_MOST_SPREAD = 1 << 28  # elements

Layouts = Layout | Mapping[str, Layout]  # one for every buffer, or one for each name


def result_shape(arrays: Sequence[Array]) -> tuple[int, ...]:
    shape = broadcast([x.shape for x in arrays])
    if math.prod(shape) > max(_MOST_SPREAD, *(x.size for x in arrays)):
        raise InputError(
            f"the shapes {' and '.join(str(x.shape) for x in arrays)} broadcast to {shape}, which "
            "is too large. If the operands go together element by element, give them one shape"
        )
    return shape


def default_layout(op: Op, chosen: Layouts | None) -> Layout | None:
    """For default inputs. An operand with no layout of its own has the output's shape."""
    if isinstance(chosen, Layout):
        return _fitting(op, chosen)
    if not chosen:
        return None
    named = _by_name(op, chosen)
    shape = broadcast([each.shape for each in named.values()])
    others = named.get(OTHERS) or Layout(named[OUTPUT].shape if OUTPUT in named else shape)
    return _joined(named, [named.get(name, others) for name in op.operands])


def given_layout(
    op: Op, chosen: Layouts | None, arrays: Sequence[Array]
) -> tuple[Layout, list[Array]]:
    """For given inputs, which are also returned.

    A single value with no layout of its own fills a whole buffer, so that any kernel can take it.
    Other operands keep their own shapes, and a kernel has to broadcast them.
    """
    if any(x.size == 0 for x in arrays):
        raise InputError("the input is empty, so there is nothing to judge")
    if isinstance(chosen, Layout) and chosen.operands:
        return _fitting(op, chosen), list(arrays)
    named = {OTHERS: chosen} if isinstance(chosen, Layout) else _by_name(op, chosen or {})
    others, own = named.get(OTHERS), [named.get(name) for name in op.operands]
    largest = max(x.size for x in arrays)
    for number, x in enumerate(arrays):
        if own[number] is None and (x.size > 1 or largest == 1):
            # One layout for all is not for an operand that is to be broadcast.
            fits = others and (x.size == largest or x.size in (others.count, others.size))
            own[number] = others if fits else Layout(x.shape or (1,))
    if not named:
        named = {OUTPUT: Layout(result_shape(arrays) or (1,))}
    output = _output(named, [each for each in own if each])
    filled = [
        x if each else np.broadcast_to(x.reshape(()), output.shape)
        for each, x in zip(own, arrays, strict=True)
    ]
    return _joined(named, [each or output for each in own]), filled


def _by_name(op: Op, chosen: Mapping[str, Layout]) -> dict[str, Layout]:
    names = (*op.operands, OUTPUT, OTHERS)
    for name, each in chosen.items():
        if name not in names:
            raise InputError(f"{op.name} has no such buffer: {unknown('buffer', name, names[:-1])}")
        if not isinstance(each, Layout) or each.operands:
            raise InputError(f"the layout of {name} must be a Layout of one buffer, not {each!r}")
    return dict(chosen)


def _output(named: Mapping[str, Layout], operands: Sequence[Layout]) -> Layout:
    if OUTPUT in named:
        return named[OUTPUT]
    others = [named[OTHERS]] if OTHERS in named else []
    shape = broadcast([each.shape for each in (*others, *operands)])
    return others[0] if others and others[0].shape == shape else Layout(shape)


def _joined(named: Mapping[str, Layout], operands: Sequence[Layout]) -> Layout:
    output = _output(named, operands)
    in_place = any(each.in_place for each in named.values())
    return replace(output, in_place=in_place, operands=tuple(operands))


def _fitting(op: Op, layout: Layout) -> Layout:
    if layout.operands and len(layout.operands) != op.arity:
        raise InputError(
            f"the layout has {len(layout.operands)} operands, but {op.name} has {op.arity}"
        )
    return layout
