import hashlib

import numpy as np
import pytest

import refimpl
from refimpl import InputError, Layout
from refimpl.arithmetic import narrow, widen
from refimpl.bits import as_uint
from refimpl.formats import BF16, F16, F32, F64, I32
from refimpl.layout import poison
from refimpl.models import MODELS
from refimpl.models.exact import Exact
from refimpl.ops import OPS, Call, Op
from refimpl.vectors import hard_values
from refimpl.vectors.inputs import Arrangement, default_inputs
from support import assert_same_bits, missing, need_module

TANH = OPS["tanh"]


def contains(x, values):
    return np.isin(as_uint(values), as_uint(x)).all()


@pytest.mark.parametrize("fmt", [F16, BF16], ids=str)
def test_16_bit_types_get_every_pattern(fmt):
    (x,) = default_inputs(TANH, fmt)
    assert np.array_equal(np.sort(as_uint(x)), np.arange(1 << 16))
    (x,) = default_inputs(TANH, fmt, count=65_543)
    assert np.unique(as_uint(x)).size == 1 << 16
    assert fmt.is_nan(x[-1:])
    assert np.unique(as_uint(default_inputs(OPS["less"], fmt)[0])).size == 1 << 16


@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
def test_both_signs_of_every_binade_and_every_special(fmt):
    (x,) = default_inputs(TANH, fmt)
    assert 65_536 <= x.size < 65_536 + 100
    bits, finite = as_uint(x), x[np.isfinite(x)]
    binades = set(range(fmt.emin - fmt.fraction_bits + 1, fmt.emax + 2))
    for side in (finite[finite > 0], finite[finite < 0]):
        assert set(np.frexp(side)[1].tolist()) == binades
    signalling, quiet = fmt.infinity_bits | 1, fmt.nan_bits
    for pattern in (0, 1, fmt.fraction_mask, fmt.infinity_bits, quiet, signalling):
        assert pattern in bits
        assert pattern | fmt.sign_mask in bits
    assert contains(x, np.array([0.5, 1.5, 2.5, -2.5, 2.0**fmt.fraction_bits - 0.5], fmt.dtype))
    assert np.histogram(finite[np.abs(finite) < 4], 80)[0].min() > 30


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_both_neighbours_of_every_threshold(model):
    for name, types in model.supported().items():
        op = OPS[name]
        for fmt in {F32, F64}.intersection(types) if op.arity == 1 and not op.params else ():
            (x,) = default_inputs(op, fmt, model=model, count=1023)
            points = narrow(np.array([*op.thresholds(fmt), *model.thresholds(Call(op, fmt))]), fmt)
            points = points[np.abs(points) < fmt.largest]
            for toward in (-np.inf, np.inf):
                assert np.isin(np.nextafter(points, fmt.dtype.type(toward)), x).all(), name
            assert contains(x, points), name


def test_a_small_count_keeps_the_hardest():
    (x,) = default_inputs(TANH, F32, count=16)
    assert contains(x, np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, F32.largest], "f4"))
    assert_same_bits(x, default_inputs(TANH, F32)[0][:16])


def test_the_flat_default_has_hard_values_in_the_tail_of_any_vector_length():
    (x,) = default_inputs(TANH, F32)
    for length in (2, 4, 8, 16, 32, 64):
        body, tail = np.split(x, [x.size - x.size % length])
        assert tail.size == length - 1
        assert np.isnan(tail[-1])
        assert contains(body, tail)


@pytest.mark.parametrize(("width", "model"), [(5, None), (7, "acl-neon"), (19, "acl-neon")])
def test_each_hard_value_lies_in_both_body_and_tail(width, model):
    op, layout = OPS["exp"], Layout((600, width), strides=(24, 1), offset=5)
    vectors = refimpl.generate("exp", layout=layout, model=model)
    rows = layout.view(vectors.inputs[0])
    values = F32.from_bits(hard_values.hard_inputs(Call(op, F32), MODELS.get(model))[0])
    assert contains(rows[:, : width - width % 4], values)
    assert contains(rows[:, -1], values)
    gaps = np.flatnonzero(layout.is_padding(np.arange(layout.size)))
    for buffer in vectors.buffers():
        assert_same_bits(buffer[gaps], poison(F32, gaps))


def test_small_values_lie_beside_huge_ones_and_also_apart_from_them():
    (x,) = default_inputs(OPS["sin"], F32, count=1024)
    size = np.abs(widen(x)).reshape(-1, 4)
    small, vectors = (size > 0) & (size < 2**-7), x.reshape(-1, 4)
    calm = vectors[small & (size < 8).all(axis=1, keepdims=True)]
    for bully in (np.isnan(size), np.isinf(size), np.isfinite(size) & (size >= 2**23)):
        assert np.intersect1d(calm, vectors[small & bully.any(axis=1, keepdims=True)]).size >= 4


def test_pocls_vector_sin_fault_shows_at_width_4():
    need_module("pyopencl")
    try:
        report = refimpl.run("sin", device="opencl:portable", width=4)
    except refimpl.DeviceError as error:
        missing(str(error))
    if report.passed and "3.0" not in (v := report.conditions.device.driver) and "3.1" not in v:
        pytest.skip("this PoCL has been fixed")
    assert "depends on its neighbours" in refimpl.render_report(report)


@pytest.mark.parametrize("fmt", [F32, I32], ids=str)
def test_comparisons_cross_the_specials_and_add_adjacent_pairs(fmt):
    a, b = default_inputs(OPS["less"], fmt, count=2000)
    pairs = set(zip(as_uint(a).tolist(), as_uint(b).tolist(), strict=True))
    specials = hard_values.specials(fmt).tolist()
    assert {(first, second) for first in specials for second in specials} <= pairs
    edge = 2**24 if fmt is I32 else 0x3F800000  # integers that collide as floats, or 1 and the next
    assert {(edge, edge + 1), (edge + 1, edge)} <= pairs


def test_a_models_default_layout_is_used_and_keeps_every_pattern():
    class Rows(Exact):
        def default_layout(self, count, fmt):
            return Layout((count // 19, 19))

    vectors = refimpl.generate("neg", model=Rows(), dtype="f16")
    assert vectors.layout.row == 19
    assert np.unique(as_uint(vectors.inputs[0])).size == 1 << 16


def test_blocks_do_not_depend_on_where_they_are_cut():
    arrangement = Arrangement(Call(OPS["less"], F32), layout=Layout((700, 19)))
    parts = [arrangement.block(start, start + 133) for start in range(0, 13_300, 133)]
    for whole, pieces in zip(arrangement.block(0, 13_300), zip(*parts, strict=True), strict=True):
        assert_same_bits(np.concatenate(pieces), whole)


def test_recipe_1_gives_these_bytes_on_every_host():
    """A change here needs a new RECIPE_VERSION. The op is made up so that its thresholds stay."""
    unary = Op(
        name="fixed",
        types=(F16, BF16, F32, F64, I32),
        thresholds=lambda fmt: [0.1, 44.3] * fmt.is_float,
    )
    digest = hashlib.sha256()
    for op in (unary, OPS["less"]):
        for fmt in unary.types:
            for x in default_inputs(op, fmt, seed=7):
                digest.update(as_uint(x).astype(fmt.uint.newbyteorder("<")).tobytes())
    assert digest.hexdigest() == "6d8845e1b030a53aaa509a5cb1a3b4475dd14f28248f269c6db2b26495fcff51"


def test_the_seed_changes_all_but_the_hard_values():
    (first,), (second,) = (default_inputs(TANH, F32, seed=seed) for seed in (0, 1))
    assert_same_bits(first[:100], second[:100])
    assert (as_uint(first) != as_uint(second)).mean() > 0.95


@pytest.mark.parametrize("options", [{"count": 0}, {"count": 2.5}, {"count": True}, {"seed": -1}])
def test_bad_counts_and_seeds(options):
    with pytest.raises(InputError, match="whole number"):
        default_inputs(TANH, F32, **options)
