"""Judging single elements, on devices that need not exist."""

import numpy as np

from refimpl import Layout
from refimpl.formats import F32, U8
from refimpl.judge import Conditions, Subject, get_rules, judge
from refimpl.ops import OPS, Call
from refimpl.outcome import DeviceInfo, Outcome


def report_on(
    op, x, y, rule, fmt=F32, compute=None, *, allow_flush=False, composed=False, **device
):
    """`x` is a value, or a tuple of two. Other keywords describe the device."""
    conditions = Conditions(
        call=Call(OPS[op], fmt, compute or fmt),
        allow_flush=allow_flush,
        composed=composed,
        device=DeviceInfo(**{"api": rule.partition("-")[0], "name": "mock", **device}),
    )
    inputs = [np.array([each], fmt.dtype) for each in (x if isinstance(x, tuple) else [x])]
    output = np.array([y], (U8 if isinstance(x, tuple) else fmt).dtype)
    subject = Subject(
        conditions=conditions, layout=Layout([1]), inputs=inputs, outcome=Outcome(output)
    )
    return judge(subject, get_rules([rule], conditions))


def outcome(op, x, y, rule, *args, **options):
    """pass, unjudged, or the kind of failure."""
    report = report_on(op, x, y, rule, *args, **options)
    if report.unjudged:
        return "unjudged"
    return "pass" if report.passed else report.rules[rule].worst[0].kind
