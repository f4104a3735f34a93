"""Skipping lanes, reusing buffers and folding ranges, against one table entry after another."""

import dataclasses
import itertools
import random

import numpy as np
import pytest

from engine_support import plainly
from refimpl.arithmetic import SETTINGS, Arithmetic
from refimpl.bits import as_float, as_uint
from refimpl.formats import F16, F32, F64
from refimpl.frontends.python.intrinsics import copysign, fma, mad, select, sqrt, trunc
from refimpl.frontends.python.tracer import Tracer
from refimpl.ir.evaluators.numpy.table import TABLE
from refimpl.ir.opcodes import Opcode
from refimpl.models import MODELS, Setting
from refimpl.ops import Call, get_op
from support import assert_same_bits

ARITHMETICS = [
    Arithmetic(**dict(zip(SETTINGS, values, strict=True)))
    for values in itertools.product(*SETTINGS.values())
]
CALLS = [
    (model, Call(get_op(name), fmt))
    for model in map(MODELS.get, ("libclc", "ncnn", "acl-neon", "acl-neon-2024", "acl-cl"))
    for name, types in model.supported().items()
    for fmt in types
    if fmt.is_float
]
IDS = [f"{model.name}-{call.op.name}-{call.storage}" for model, call in CALLS]


def check(line, setting, x):
    x.flags.writeable = False
    assert_same_bits(setting.run(line, x), plainly(line, setting, x))


def mixtures(fmt, rng, edges=()):
    """Blocks in which a branch is taken by no lane, a few, half or all."""
    ordinary = rng.uniform(-3, 3, 1500).astype(fmt.dtype)
    anything = fmt.from_bits(rng.integers(0, 1 << fmt.width, 1500, fmt.uint))
    with np.errstate(all="ignore"):
        edges = as_uint(np.array([*edges, 0, -0.0, np.inf, -np.inf], fmt.dtype))
    near = fmt.from_bits((edges[:, None] + np.arange(-2, 3).astype(fmt.uint)).ravel())
    return ordinary, np.concatenate([ordinary, near]), anything, abs(ordinary) / 4, near[:1]


def check_neighbours(line, setting, fmt, centre, rng):
    """On 1, 4 and 16 binades round a bit pattern, often enough that their ends are folded."""
    for span in (count << fmt.fraction_bits for count in (1, 4, 16)):
        offsets = np.concatenate([[0, span - 1], rng.integers(0, span, 4096)]).astype(fmt.uint)
        x = fmt.from_bits(offsets | fmt.uint.type(centre & -span))
        for _ in range(8):
            setting.run(line, x)
        check(line, setting, x)


def test_the_table_has_every_opcode():
    assert set(TABLE) == set(Opcode)


@pytest.mark.parametrize(("model", "call"), CALLS, ids=IDS)
@pytest.mark.usefixtures("on_one_engine")
def test_a_model_is_data_and_gives_the_same_bits_either_way(model, call):
    rng = np.random.default_rng(0)
    for fp in (ARITHMETICS[0], ARITHMETICS[5], ARITHMETICS[2]):
        line = model.code(call, Setting(fp))
        for x in mixtures(call.storage, rng, model.thresholds(call)):
            check(line, Setting(fp), x)
    for operation in line.operations:
        fields = (getattr(operation, field.name) for field in dataclasses.fields(operation))
        assert not any(map(callable, (*fields, *operation.attributes)))


@pytest.mark.parametrize("fp", [ARITHMETICS[0], ARITHMETICS[7]], ids=["default", "opposite"])
@pytest.mark.parametrize("name", ["tanh", "exp", "log", "sin", "tan", "asin", "acos", "atan"])
@pytest.mark.usefixtures("on_one_engine")
def test_a_model_that_stays_in_one_range_keeps_its_bits(name, fp):
    rng, setting = np.random.default_rng(1), Setting(fp)
    line = MODELS["libclc"].code(Call(get_op(name), F32), setting)
    for top in (0, 0x0C, 0x32, 0x38, 0x3F, 0x42, 0x52, 0x7F, 0x80, 0xB2, 0xDE):
        check_neighbours(line, setting, F32, top << 24, rng)


def random_function(seed):
    def function(x):
        rng, values = random.Random(seed), [x]
        conditions = [x < 0.5]

        def value():
            return rng.choice(values[-5:] if rng.random() < 0.7 else values)

        def term():
            return value() if rng.random() < 0.7 else rng.choice([0.0, -0.0, 1.0, -0.3, 1e-30, 4e4])

        steps = (
            lambda: value() + term(),
            lambda: term() - value(),
            lambda: value() * term(),
            lambda: term() / value(),
            lambda: rng.choice([fma, mad])(value(), term(), term()),
            lambda: rng.choice([abs, sqrt, trunc, lambda v: -v])(value()),
            lambda: copysign(term(), value()),
            lambda: as_float(as_uint(value()) & rng.choice([0x7FFF, 0xFF00])),
            lambda: as_float(as_uint(value()) ^ as_uint(value())),
            lambda: as_float(as_uint(value())),
            lambda: as_float(as_uint(value()) >> rng.choice([1, 10])),
            lambda: value().to("int32").to(x.dtype),
            lambda: select(rng.choice(conditions), value(), term()),
            lambda: select(rng.choice(conditions), term(), value()),
        )
        for _ in range(30):
            values.append(rng.choice(steps)())
            if rng.random() < 0.2:
                same_bits = as_uint(value()) == as_uint(value())
                conditions.append(rng.choice([value() > term(), value() != term(), same_bits]))
        return select(conditions[-1], values[-1], values[-2])

    return function


@pytest.mark.parametrize("fmt", [F32, F64, F16])
@pytest.mark.parametrize("seeds", [range(40), range(40, 80)])
@pytest.mark.usefixtures("on_one_engine")
def test_random_code_gives_the_same_bits_either_way(seeds, fmt):
    for seed in seeds:
        rng, setting = np.random.default_rng(seed), Setting(ARITHMETICS[seed % 8])
        line = Tracer().trace(random_function(seed), fmt.dtype)
        for x in mixtures(fmt, rng):
            check(line, setting, x)
        centre = int(rng.integers(0, 1 << fmt.width, dtype=fmt.uint))
        check_neighbours(line, setting, fmt, centre, rng)
