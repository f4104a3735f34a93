"""A conversion's shortcut gives the plain path's tally, to the last bit."""

import os
import random
from dataclasses import asdict

import numpy as np
import pytest

from refimpl.arithmetic import narrow
from refimpl.bits import as_uint
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, I8, I16, I32, U8
from refimpl.judge import Conditions, Terms, get_rule, get_rules
from refimpl.judge.patterns import patterns
from refimpl.judge.shortcuts import tally_consecutive
from refimpl.judge.shortcuts.plateaus import has_plateaus
from refimpl.judge.waivers import Waiver
from refimpl.ops import OPS, Call, rounded
from refimpl.sweeping.coverage import CHUNK

RULES = ("bits", "ulp:0", "ulp:1,abs:1e-3", "inference", "opencl", "vulkan")
CASES = 12 * int(os.environ.get("REFIMPL_TEST_ROUNDS", "1"))


def plain_data(value):
    if isinstance(value, dict):
        return {key: plain_data(each) for key, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value


def some_call(storage, output, chance):
    if storage is F32 and output.size == 1 and chance.random() < 0.4:
        params = {"scale": chance.choice([0.1, -3, 1e-3]), "zero_point": chance.choice([0, 3])}
        return Call(OPS["quantize"], storage, output=output, params=params)
    rounding = chance.choice(["rte", "rte", "rtz", "rtp", "rtn"])
    params = {"rounding": rounding, "saturate": chance.random() < 0.4}
    return Call(OPS["cast"], storage, output=output, params=params)


def some_start(call, count, chance):
    """Across a place where the conversion changes its ways, or anywhere."""
    fmt = call.output
    places = [0, 0.5, 1, 2.5, fmt.smallest_subnormal / 2, fmt.smallest_normal, fmt.largest, np.inf]
    places += [fmt.largest + 0.5, fmt.largest * (1 + 2.0**-fmt.precision), 2**24, 1e-42, np.nan]
    value = np.array([chance.choice(places) * chance.choice([1, -1])], np.float64)
    near = int(as_uint(narrow(value, call.storage))[0]) - chance.choice([0, count // 2])
    return chance.choice([near, near, near, chance.randrange(1 << 32)]) % (1 << 32)


@pytest.mark.parametrize(
    ("storage", "output"),
    [(F32, each) for each in (F16, BF16, F8E4M3, F8E5M2, I8, U8, I32)]
    + [(I32, each) for each in (F32, F16, I16)],
    ids=str,
)
def test_any_outputs_under_any_rules(storage, output):
    for case in range(CASES):
        chance = random.Random(f"{storage} {output} {case}")
        call = some_call(storage, output, chance)
        start = some_start(call, 20_000, chance)
        x = patterns(storage, start, start + min(20_000, CHUNK - start % CHUNK))
        maker = call if chance.random() < 0.6 else some_call(storage, output, chance)
        y = rounded(maker.op, [x], output, flushes=chance.random() < 0.2).copy()
        if chance.random() < 0.3:
            as_uint(y)[chance.randrange(y.size) :][: chance.choice([1, 500])] ^= 1
        flags = {name: chance.random() < 0.3 for name in ("allow_flush", "strict_nan")}
        conditions = Conditions(call=call, **flags)
        usable = [name for name in RULES if get_rule(name).lacks(conditions) is None]
        rules = get_rules(chance.sample(usable, chance.choice([1, 2])), conditions)
        waivers = [Waiver(op="*", device="*", range="-1:1", reason="known")]
        terms = Terms(conditions, rules, waivers * (chance.random() < 0.2))
        assert has_plateaus(terms)
        quick, plain = tally_consecutive(terms, start, y, None), terms.tally(start, [x], y)
        assert plain_data(asdict(quick)) == plain_data(asdict(plain)), (call, hex(start), rules)


def test_few_lanes_reach_the_judge_but_one_wrong_output_does(monkeypatch):
    conditions = Conditions(call=Call(OPS["cast"], F32, output=F16))
    terms, sizes, assess = Terms(conditions, get_rules(["ulp:0"], conditions)), [], Terms.assess

    def counting(self, block):
        sizes.append(block.output.size)
        return assess(self, block)

    monkeypatch.setattr(Terms, "assess", counting)
    y = patterns(F32, 0x3F800000, 0x3F900000).astype(np.float16)
    as_uint(y)[123_456] += 1
    tally = tally_consecutive(terms, 0x3F800000, y, None)
    assert (tally.overall.failed, tally.overall.checked) == (1, y.size)
    assert sum(sizes) < y.size / 100
