"""Print a Markdown table of each op's worst error on each device, under its API's rule.

    python benchmarks/worst_errors.py [--dtype T] [--width N] [--save FILE] [--load FILE] DEVICE...

Each cell is the largest error in ULP among the default inputs that the rule judges. A cell in bold
fails its rule, and stderr says where. A dagger marks an op that the API does not have, which is
held to a plain ULP budget. `--save` and `--load` carry columns between machines.
"""

import argparse
import json
import sys
from contextlib import closing
from pathlib import Path

from refimpl.errors import InputError, RefimplError
from refimpl.formats import get_format
from refimpl.harness import Job, open_device
from refimpl.judge import Conditions, Subject, default_rule, get_rule, get_rules, judge
from refimpl.layout import Layout
from refimpl.ops import OPS, Call
from refimpl.vectors.inputs import default_inputs


def measure(device, job):
    inputs = default_inputs(job.op, job.storage)
    layout = Layout([inputs[0].size])
    with closing(device.build(job)) as program:
        outcome, info = program.run(inputs, layout), program.info
    compute = get_format(info.compute or job.storage)
    conditions = Conditions(call=Call(job.op, job.storage, compute), device=info)
    subject = Subject(conditions=conditions, layout=layout, inputs=inputs, outcome=outcome)
    rule = default_rule(conditions)
    # `bits` is the default for a comparison, but an API may let a device flush its operands.
    if rule == "bits" and info.flushes and get_rule(info.api).lacks(conditions) is None:
        rule = info.api
    return judge(subject, get_rules([rule], conditions))


def cell(device, job):
    try:
        report = measure(device, job)
    except InputError:
        return "n/a"
    ((rule, verdict),) = report.rules.items()
    for failure in (*verdict.ranges, *report.faults):
        print(f"{device.info.name}, {job.op.name}, {rule}: {failure.message}", file=sys.stderr)
    worst = report.max_ulp or 0
    text = f"{worst:,.0f}" if 100 <= worst < 1e5 else f"{worst:.3g}"
    text += " †" * rule.startswith("ulp")
    return text if report.passed else f"**{text}**"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("devices", nargs="*", metavar="DEVICE")
    parser.add_argument("--dtype", default="f32")
    parser.add_argument("--compute")
    parser.add_argument("--width", type=int, default=1)
    parser.add_argument("--save", type=Path)
    parser.add_argument("--load", type=Path, action="append", default=[])
    options = parser.parse_args()
    fmt = get_format(options.dtype)
    compute = options.compute and get_format(options.compute)
    ops = [op for op in OPS.values() if fmt in op.types]
    jobs = [Job(call=Call(op, fmt, compute), width=options.width) for op in ops]
    columns = {}
    for name in options.devices:
        with closing(open_device(name)) as device:
            print(f"{name}: {device.info.name}, driver {device.info.driver}", file=sys.stderr)
            columns[name] = {job.op.name: cell(device, job) for job in jobs}
    for path in options.load:
        columns |= json.loads(path.read_text())
    if options.save:
        options.save.write_text(json.dumps(columns))
    # Ops with the same figures share a row.
    rows = {}
    for op in ops:
        rows.setdefault(tuple(each[op.name] for each in columns.values()), []).append(op.name)
    print("| Op |", " | ".join(f"`{name}`" for name in columns), "|")
    print("|---|" + "--:|" * len(columns))
    for cells, names in rows.items():
        print(f"| {', '.join(names)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    try:
        main()
    except RefimplError as error:
        sys.exit(str(error))
