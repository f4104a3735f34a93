"""Each entry of the compiled table against NumPy's, on hard values.

It takes every case if REFIMPL_ENGINE is compiled, and otherwise one in three. REFIMPL_CPU applies.
"""

import itertools
import os
import zlib
from functools import cache

import numpy as np
import pytest

from engine_support import compiled, lanes_by_engine, plainly
from refimpl.arithmetic import Arithmetic, narrow
from refimpl.bits import as_uint
from refimpl.formats import F32, F64, FLOATS, find_format
from refimpl.ir.builder import Builder
from refimpl.ir.opcodes import COMPARISONS, EXACT_COMPARISONS, ROUNDED, Family, Opcode
from refimpl.ir.routine import BOOL, unsigned
from refimpl.ir.straight import StraightLine
from refimpl.models import Setting
from support import assert_same_bits

ONE_IN = 1 if os.environ.get("REFIMPL_ENGINE") == "compiled" else 3
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)]
ROUNDINGS = ("rte", "rtz", "rtp", "rtn")
USUAL, FLUSHING = Arithmetic(), Arithmetic(subnormals="flush")
SPLIT = Arithmetic(mad="unfused", divide="reciprocal")
OPPOSITE = Arithmetic(mad="unfused", subnormals="flush", divide="reciprocal")
CONVERSIONS = (Opcode.CONVERT, Opcode.TO_INT, Opcode.FROM_INT)
OWN_TESTS = (*CONVERSIONS, Opcode.CALL, Opcode.BITCAST, Opcode.RESIZE, Opcode.LOOKUP)
UNARY = "COPY INEG NOT POPCOUNT CLZ SQRT FLOOR CEIL TRUNC ROUND_EVEN ROUND_AWAY ABS NEG"
ARITY = dict.fromkeys(UNARY.split(), 1) | {"FMA": 3, "MAD": 3}


def taking(kind):
    return [x for x in Opcode if kind in x.takes and x not in OWN_TESTS]


@cache
def edges(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    uint, width = unsigned(dtype.itemsize), 8 * dtype.itemsize
    if dtype.kind in "iu":
        sizes = [0, 1, 2, 3, 7, width - 1, width, width + 1, (1 << width - 1) - 1, 1 << width - 1]
        return np.array([n % (1 << width) for m in sizes for n in (m, -m)], uint).view(dtype)
    fmt = find_format(dtype)
    ordinary = as_uint(narrow(np.array([0.5, 1, 1.5, 2.5, 3, fmt.smallest_normal]), fmt)).tolist()
    sizes = [0, 1, fmt.nan_bits, fmt.magnitude_mask, fmt.overflow_bits, fmt.overflow_bits - 1]
    sizes += [fmt.last_bits + 1, *(n + step for n in ordinary for step in (-1, 0, 1))]
    return fmt.from_bits(sizes + [n | fmt.sign_mask for n in sizes])


@cache
def singly(dtype):
    """Every value of a narrow type, and else those on and beside the ties of every other type."""
    if dtype == BOOL:
        return edges(dtype)
    uint, rng, width = unsigned(dtype.itemsize), np.random.default_rng(0), 8 * dtype.itemsize
    if width <= 16:
        return np.arange(1 << width).astype(uint).view(dtype)
    bits = rng.integers(0, 1 << width, 3000, uint)
    if dtype.kind == "f":
        powers = np.r_[-160:-120, -30:70, 120:130]
        with np.errstate(over="ignore"):
            scaled = np.ldexp(
                rng.choice([1, -1, 1.3, -1.75, 2 - 1e-5], 6000), rng.choice(powers, 6000)
            )
            bits = np.concatenate([bits, as_uint(scaled.astype(dtype))])
    cut = rng.integers(0, width - 8 * (dtype.kind == "f"), bits.size).astype(uint)
    round_numbers = bits >> cut << cut
    if dtype.kind != "f":
        round_numbers >>= rng.integers(0, width, bits.size).astype(uint) * (bits & 1)
    near = [round_numbers - 1, round_numbers, round_numbers + 1]
    return np.concatenate([as_uint(edges(dtype)), bits, *near]).view(dtype)


@cache
@np.errstate(all="ignore")
def operands(dtype, arity):
    if arity == 1:
        return [singly(dtype)]
    rng, hard = np.random.default_rng(1), edges(dtype)
    grid = [x.ravel() for x in np.meshgrid(*[hard if arity == 2 else hard[::2]] * arity)]
    groups = [grid, [rng.choice(singly(dtype), 4000) for _ in range(arity)]]
    if dtype.kind not in "biu":
        # Products and quotients beside the smallest normal, and sums that cancel or fall on a tie.
        fmt = find_format(dtype)
        a, b = (narrow(rng.integers(8, 256, 2000) / 7.0, fmt) for _ in range(2))
        tiny, last = USUAL.mul(a, fmt.smallest_normal), 2.0**-fmt.fraction_bits
        below = fmt.from_bits(as_uint(tiny) - 1)
        groups += [[a, b, USUAL.neg(USUAL.mul(a, b))], [below, a, b]]
        groups += [[tiny, USUAL.div(1.0, a), np.zeros_like(a)]]
        halves = (narrow(np.full(a.size, x), fmt) for x in (1 + last, (1 - last) * last * 8))
        groups += [[*halves, a]]
    return [np.concatenate(each) for each in zip(*(group[:arity] for group in groups), strict=True)]


def check(inputs, *cases):
    """Each case is an opcode, a type, an arithmetic and attributes."""
    for opcode, dtype, fp, attributes in cases:
        case = f"{opcode.name} of {inputs[-1].dtype} to {dtype} under {fp} with {attributes}"
        if zlib.crc32(case.encode()) % ONE_IN:
            continue
        build = Builder()
        arguments = [build.argument(n, x.dtype) for n, x in enumerate(inputs)]
        result = build.emit(opcode, dtype, *arguments, **attributes)
        line = StraightLine(build.code, build.block.operations, result)
        with lanes_by_engine() as lanes:
            actual = compiled(line, Setting(fp), *inputs)
        try:
            assert_same_bits(actual, plainly(line, Setting(fp), *inputs))
            assert lanes["compiled"] and (fp.flushes or not lanes["numpy"])
            assert lanes["numpy"] < 0.7 * lanes["compiled"]
        except AssertionError as error:
            error.add_note(case)
            raise


def check_alike(opcode, dtype, fp=USUAL, **attributes):
    inputs = operands(dtype, ARITY.get(opcode.name, 2))
    check(inputs, (opcode, BOOL if opcode in COMPARISONS else dtype, fp, attributes))


def test_the_table_lacks_only_calls_and_what_depends_on_a_launch():
    from refimpl.ir.evaluators.compiled.table import TABLE

    assert set(TABLE) == {each for each in Opcode if each.is_self_contained} - {Opcode.CALL}


@pytest.mark.parametrize("dtype", [BOOL, *INTEGERS], ids=str)
def test_integers_and_booleans(dtype):
    for opcode in taking("b" if dtype == BOOL else "i"):
        if dtype.kind != "i" or dtype.itemsize == 4:
            check_alike(opcode, dtype)
        elif opcode.name in ("IMUL_HIGH", "IDIV", "IREM", "SHR", "IMIN", "LESS"):
            check_alike(opcode, unsigned(dtype.itemsize), signed=True)
    ways = ((Opcode.RESIZE, x, USUAL, {"signed": x.kind == "i"}) for x in INTEGERS[::3])
    check([singly(dtype)], *ways)


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_floats(fmt):
    for opcode in taking("f"):
        if opcode not in EXACT_COMPARISONS:
            check_alike(opcode, fmt.dtype)
        if opcode.family is Family.STEP:
            check_alike(opcode, fmt.dtype, FLUSHING, flushes=opcode is Opcode.NEG or None)
        if opcode in ROUNDED and fmt is not F64 and fmt.size > 1:
            check_alike(opcode, fmt.dtype, FLUSHING if fmt.size == 2 else USUAL, rounding="rtz")
            check_alike(opcode, fmt.dtype, rounding="rtn")
            check_alike(opcode, fmt.dtype, FLUSHING, rounding="rtp", flushes_late=True)
        if opcode.name in ("MUL", "FMA", "MIN", "NEG", "FLOOR") and fmt.size in (2, 4):
            check_alike(opcode, fmt.dtype, FLUSHING, flushes_late=True, one_nan=True)
    for opcode, fp in itertools.product((Opcode.MAD, Opcode.DIV), (SPLIT, OPPOSITE)):
        check_alike(opcode, fmt.dtype, fp)
    check_alike(Opcode.DIV, fmt.dtype, OPPOSITE, divides_exactly=True, flushes=False)
    check([singly(fmt.dtype)], (Opcode.BITCAST, fmt.uint, FLUSHING, {}))


def spread_over(dtypes, first):
    """Each type with some of the roundings and arithmetics, which differ from test to test."""
    ways = [(fp, {"rounding": way}) for fp in (USUAL, FLUSHING) for way in ROUNDINGS]
    return [
        (dtype, *way)
        for n, dtype in enumerate(dtypes)
        for way in (ways[(first + n) % 2], ways[2 + (first + n) % 6])
    ]


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_conversions_of_floats(fmt):
    first, x = FLOATS.index(fmt), [singly(fmt.dtype)]
    check(x, *((Opcode.CONVERT, *way) for way in spread_over([x.dtype for x in FLOATS], first)))
    check(x, *((Opcode.TO_INT, *way) for way in spread_over(INTEGERS, first)))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_conversions_of_integers(dtype):
    ways = spread_over([fmt.dtype for fmt in FLOATS], INTEGERS.index(dtype))
    check([singly(dtype)], *((Opcode.FROM_INT, *way) for way in ways))


@pytest.mark.parametrize("dtype", [BOOL, INTEGERS[1], F32.dtype, F64.dtype], ids=str)
def test_selects_and_lookups_move_bits(dtype):
    a, b = operands(dtype, 2)
    check([np.arange(a.size) % 3 == 0, a, b], (Opcode.SELECT, dtype, FLUSHING, {}))
    for index in (INTEGERS[0], INTEGERS[2], INTEGERS[4], INTEGERS[7]):
        indices = np.concatenate([edges(index), np.arange(60).astype(index)])
        check([indices], (Opcode.LOOKUP, dtype, USUAL, {"table": edges(dtype).tobytes()}))
