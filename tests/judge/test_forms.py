"""Every form of report, for every kind of call."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from judging import judge_outcome
from refimpl import Layout, render_report
from refimpl.arithmetic import widen
from refimpl.formats import F8E4M3, F8E5M2, F16, F32, I8, I16, I32, NUMBERS, U8
from refimpl.judge import Conditions
from refimpl.judge.binades import binade_count, binade_ends, binades_of
from refimpl.ops import OPS, Call
from refimpl.outcome import Outcome
from support import need_module

CALLS = {
    "leaky_relu(alpha=0.5) f8e4m3": Call(OPS["leaky_relu"], F8E4M3, params={"alpha": 0.5}),
    "clamp(lo=0, hi=inf) f32": Call(OPS["clamp"], F32, params={"lo": 0, "hi": "inf"}),
    "cast(rounding=rte, saturate=false) f32 to i8": Call(OPS["cast"], F32, output=I8),
    "cast(rounding=rte, saturate=false) i32 to f8e5m2": Call(OPS["cast"], I32, output=F8E5M2),
    "cast(rounding=rte, saturate=false) i16 to i8": Call(OPS["cast"], I16, output=I8),
    "dequantize(scale=0.5, zero_point=3) u8 to f32": Call(
        OPS["dequantize"], U8, params={"scale": 0.5, "zero_point": 3}
    ),
    "add i8": Call(OPS["add"], I8),
    "less f16 to f32": Call(OPS["less"], F16, output=F32),
    "fma f8e4m3 to f16": Call(OPS["fma"], F8E4M3, output=F16),
}


def report_on_noise(call):
    rng = np.random.default_rng(0)
    *inputs, output = (
        np.frombuffer(rng.bytes(3000 * fmt.size), fmt.dtype) for fmt in (*call.inputs, call.output)
    )
    return judge_outcome(Conditions(call=call), Layout([3000]), inputs, Outcome(output), "ulp:1")


@pytest.mark.parametrize("title", CALLS)
def test_text_json_and_junit(title):
    call = CALLS[title]
    report = report_on_noise(call)
    assert str(report).startswith(f"FAIL  {title}: ")
    data = json.loads(render_report(report, "json"), parse_constant=pytest.fail)
    assert (data["out_dtype"], data["params"]) == (call.output.name, call.spelt_params())
    assert len(data["worst_case"]["inputs"]) == len(data["operands"]) == call.op.arity
    assert len(data["worst_case"]["output"]["bits"]) == 2 + 2 * call.output.size
    assert sum(each["count"] for each in data["rules"]["ulp:1"]["ranges"]) == report.failed
    assert ElementTree.fromstring(render_report(report, "junit"))[0].get("name") == title


@pytest.mark.parametrize("title", list(CALLS)[::3])
def test_a_page(title):
    need_module("matplotlib")
    page = render_report(report_on_noise(CALLS[title]), "html")
    assert f"<title>FAIL: {title} (refimpl)" in page


@pytest.mark.parametrize("fmt", [fmt for fmt in NUMBERS if fmt.size <= 2], ids=str)
def test_a_binades_ends_are_its_least_and_greatest_values(fmt):
    x = fmt.from_bits(np.arange(1 << fmt.width))
    x = x[~fmt.is_nan(x)]
    binades, values = binades_of(x, fmt), widen(x)
    assert binades.min() >= 0 and binades.max() < binade_count(fmt)
    for binade in np.unique(binades).tolist():
        own = values[binades == binade]
        assert widen(fmt.from_bits(binade_ends(binade, fmt))).tolist() == [own.min(), own.max()]
