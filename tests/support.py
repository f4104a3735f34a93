"""What tests share: finding the tools and reference data that some of them need."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from refimpl.bits import as_uint
from refimpl.formats import format_of
from refimpl.models import run_model
from refimpl.ops import Call

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def missing(reason):
    """Skip for want of a driver, compiler or package; fail where everything must be there."""
    if os.environ.get("REFIMPL_TEST_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)


def need_programs(*names):
    for name in names:
        if shutil.which(name) is None:
            missing(f"{name} is not on PATH")


def need_module(name):
    try:
        return __import__(name)
    except (ImportError, OSError) as error:
        return missing(f"cannot import {name}: {error}")


def shared(relative):
    """A file of the reference data that lies beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference data, ../shared, is not there")
    return SHARED / relative


def run_op(model, op, inputs, setting, compute=None):
    return run_model(model, Call(op, format_of(inputs[0]), compute), inputs, setting)


def assert_same_bits(actual, expected, *, any_nan=False):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    assert actual.itemsize == expected.itemsize
    differs = as_uint(actual) != as_uint(expected)
    if any_nan:
        fmt = format_of(actual)
        differs &= ~(fmt.is_nan(actual) & fmt.is_nan(expected))
    wrong = np.flatnonzero(differs)
    samples = [(i, hex(as_uint(actual).flat[i]), hex(as_uint(expected).flat[i])) for i in wrong[:5]]
    assert wrong.size == 0, f"{wrong.size} differ; (index, actual, expected): {samples}"
