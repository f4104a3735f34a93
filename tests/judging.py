"""The judge without a run: on single elements, on devices that need not exist, and on sets."""

import numpy as np

from refimpl import Layout
from refimpl.api.diff import judged
from refimpl.api.options import CheckOptions, parse
from refimpl.api.targets import from_set
from refimpl.formats import F32, U8
from refimpl.judge import Conditions, Subject, Terms, default_rule, get_rules, judge
from refimpl.ops import OPS, Call
from refimpl.outcome import DeviceInfo, Outcome


def judge_outcome(conditions, layout, inputs, outcome, rule=None):
    terms = Terms(conditions, get_rules([rule or default_rule(conditions)], conditions))
    return judge(Subject(terms=terms, layout=layout, inputs=inputs, outcome=outcome))


def judged_set(vectors, **options):
    """The subject and the report that `diff` reaches for a set's own outputs."""
    choices = parse(options, CheckOptions)
    return judged(from_set(vectors, choices), vectors.expected, choices)


def report_on(
    op, x, y, rule, fmt=F32, compute=None, *, allow_flush=False, composed=False, **device
):
    """`x` is a value, or a tuple of two. Other keywords describe the device."""
    api = rule.partition("-")[0] if rule.startswith(("opencl", "vulkan")) else "c"
    conditions = Conditions(
        call=Call(OPS[op], fmt, compute or fmt),
        allow_flush=allow_flush,
        composed=composed,
        device=DeviceInfo(**{"api": api, "name": "mock", **device}),
    )
    inputs = [np.array([each], fmt.dtype) for each in (x if isinstance(x, tuple) else [x])]
    output = np.array([y], (U8 if isinstance(x, tuple) else fmt).dtype)
    return judge_outcome(conditions, Layout([1]), inputs, Outcome(output), rule)


def outcome(op, x, y, rule, *args, **options):
    """pass, unjudged, or the kind of failure."""
    report = report_on(op, x, y, rule, *args, **options)
    if report.unjudged:
        return "unjudged"
    return "pass" if report.passed else report.rules[rule].worst[0].kind
