"""Print a Markdown table of each op's worst error on each device, under its API's rule.

    python benchmarks/worst_errors.py [--dtype T] [--width N] [--save FILE] [--load FILE] DEVICE...

Each cell is the largest error in ULP among the default inputs that the rule judges. A cell in bold
fails its rule, and stderr says where. A dagger marks an op that the API does not have, which is
held to a plain ULP budget. `--save` and `--load` carry columns between machines.
"""

import argparse
import json
import sys
from pathlib import Path

import refimpl
from refimpl.errors import InputError, RefimplError
from refimpl.formats import get_format
from refimpl.ops import OPS

# What the ops that cannot run on their defaults are given.
NEEDED = {
    "clamp": {"params": {"lo": 0, "hi": 6}},
    "cast": {"out_dtype": "f16"},
    "quantize": {"out_dtype": "i8", "params": {"scale": 0.1, "zero_point": 3}},
    "dequantize": {"params": {"scale": 0.1, "zero_point": 3}},
}


def measure(op, device, options):
    options = options | NEEDED.get(op, {})
    report = refimpl.run(op, device=device, **options)
    # `bits` is the default for a comparison, but an API may let a device flush its operands.
    if OPS[op].is_boolean and not report.passed:
        return refimpl.run(op, device=device, rule=report.conditions.specification, **options)
    return report


def cell(op, device, **options):
    try:
        report = measure(op, device, options)
    except InputError:
        return "n/a"
    ((rule, verdict),) = report.rules.items()
    for failure in (*verdict.ranges, *report.faults):
        print(f"{device}, {op}, {rule}: {failure.message}", file=sys.stderr)
    worst = report.max_ulp or 0
    text = f"{worst:,.0f}" if 100 <= worst < 1e5 else f"{worst:.3g}"
    text += " †" * (rule.startswith("ulp") or (rule == "bits" and OPS[op].signs_zeros))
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
    ops = [name for name, op in OPS.items() if get_format(options.dtype) in op.types]
    chosen = {"dtype": options.dtype, "compute": options.compute, "width": options.width}
    columns = {name: {op: cell(op, name, **chosen) for op in ops} for name in options.devices}
    for path in options.load:
        columns |= json.loads(path.read_text())
    if options.save:
        options.save.write_text(json.dumps(columns))
    # Ops with the same figures share a row.
    rows = {}
    for op in ops:
        rows.setdefault(tuple(each[op] for each in columns.values()), []).append(op)
    print("| Op |", " | ".join(f"`{name}`" for name in columns), "|")
    print("|---|" + "--:|" * len(columns))
    for cells, names in rows.items():
        print(f"| {', '.join(names)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    try:
        main()
    except RefimplError as error:
        sys.exit(str(error))
