"""Plant seeded one-line faults in sound kernels, and see which line refimpl blames.

    python benchmarks/planted_faults.py [--count N] [--seed SEED]

The kernels are in planted_faults.toml. Which lines are right is settled before a mutant is run: the
planted one, and any that the file says it guards. Exits 1 if any other line is blamed.
"""

import argparse
import random
import re
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import refimpl
from refimpl.errors import RefimplError

INPUTS = 4096
KERNELS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())

_GLSL = """#version 450
#define copysign(v, s) (floatBitsToInt(s) < 0 ? -abs(v) : abs(v))
#define through_half(v) unpackHalf2x16(packHalf2x16(vec2(v, 0.0))).x
layout(local_size_x = 64) in;
{buffers}
{helpers}
void main() {{
    uint i = gl_GlobalInvocationID.x;
    if (i >= outputs.length()) return;
{body}
}}
"""
_OPENCL = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define through_half(v) ((float)(half)(v))
{helpers}
__kernel void planted({buffers} __global float *outputs) {{
    size_t i = get_global_id(0);
{body}
}}
"""
_CUDA = """#include <cuda_fp16.h>
#define clamp(v, lo, hi) fminf(fmaxf(v, lo), hi)
#define through_half(v) __half2float(__float2half(v))
{helpers}
__global__ void planted({buffers} float *outputs, int size) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= size) return;
{body}
}}
"""
# The functions that a blind mutation takes for one another.
_FAMILIES = [
    each.split()
    for each in ("exp exp2 sinh", "log log2 sqrt", "fmin fmax", "floor ceil trunc rint", "tanh sin")
]
_OPERATORS = {
    "+": "- *", "-": "+ *", "*": "+ /", "/": "* -", "<": "> <=", ">": "< >=", ">=": "> <",
    "==": "!=", "<<": ">>", ">>": "<<",
}  # fmt: skip
# By suffix: the file's text, and the functions that have another name there.
LANGUAGES = {
    "comp": (_GLSL, {
        "fabs": "abs", "fmin": "min", "fmax": "max", "rint": "roundEven",
        "as_int": "floatBitsToInt", "as_float": "intBitsToFloat",
    }),
    "cl": (_OPENCL, {"int": "(int)", "float": "(float)"}),
    "cu": (_CUDA, {
        name: f"{name}f" for family in [*_FAMILIES, ["fabs", "cosh", "copysign"]] for name in family
    } | {"as_int": "__float_as_int", "as_float": "__int_as_float"}),
}  # fmt: skip
_FLOAT = r"(?<![\w.])\d+(?:\.\d+(?:e-?\d+)?|e-?\d+)f"


class Line(NamedTuple):
    text: str
    guards: tuple[str, ...] = ()
    rewrites: tuple["Line", ...] = ()
    in_body: bool = True


class Mutant(NamedTuple):
    name: str  # of the sound kernel
    language: str
    fault: str
    source: str
    planted: int
    right: frozenset[int]  # the planted line, and those that it guarded

    def run(self, **options: object) -> refimpl.Report:
        return run(self.name, self.language, self.source, **options)

    def __str__(self) -> str:
        marks = dict.fromkeys(self.right, "+") | {self.planted: ">"}
        lines = enumerate(self.source.splitlines(), 1)
        return "\n".join(f"{marks.get(n, ' ')}{n:3} {text}" for n, text in lines)


def lines_of(name: str) -> list[Line]:
    lines = []
    for part in ("helpers", "body"):
        for row in KERNELS[name].get(part, "").splitlines():
            text, _, guarded = row.partition("  // guards ")
            guards = tuple(guarded.replace(",", "").split())
            line = Line(text.replace("! ", "", 1), guards, in_body=part == "body")
            if line.text == text:
                lines.append(line)
            else:
                lines[-1] = lines[-1]._replace(rewrites=(*lines[-1].rewrites, line))
    return lines


def operands_of(name: str) -> str:
    return "x" if re.search(r"\bx\b", KERNELS[name]["body"]) else "ab"


def spell(name: str, language: str, lines: list[Line]) -> str:
    template, names = LANGUAGES[language]
    arrays = [f"in_{each}" for each in operands_of(name)]
    if language == "comp":
        block = "layout(binding = {0}) buffer B{0} {{ float {1}[]; }};"
        buffers = "\n".join(block.format(*each) for each in enumerate([*arrays, "outputs"]))
    else:
        buffers = " ".join(f"{'__global ' * (language == 'cl')}const float *{x}," for x in arrays)
    helpers = "\n".join(line.text for line in lines if not line.in_body)
    if language == "cu":
        helpers = re.sub(r"(?m)^float", "__device__ float", helpers)
    body = [f"float {each} = in_{each}[i];" for each in operands_of(name)]
    body += ["float y;", *(line.text for line in lines if line.in_body), "outputs[i] = y;"]
    parts = {"helpers": helpers, "body": "\n".join(f"    {text}" for text in body)}
    for part, text in parts.items():
        parts[part] = re.sub(r"\w+(?=\()", lambda word: names.get(word[0], word[0]), text)
    return template.format(buffers=buffers, **parts)


def run(name: str, language: str, source: str, **options: object) -> refimpl.Report:
    given = {"op": name, "range": "finite", "count": INPUTS} | KERNELS[name] | options
    op, _, _ = given.pop("op"), given.pop("body"), given.pop("helpers", None)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("refimpl.api.tail_launches.can_have_tail", return_value=False),  # for speed
    ):
        (path := Path(folder, f"{name}.{language}")).write_text(source)
        return refimpl.run(op, device="interp", kernel=path, **given)


def sound(name: str, language: str) -> refimpl.Report:
    return run(name, language, spell(name, language, lines_of(name)))


def changes(draw, fault, text, variables):
    """Each way to make a fault of this kind in a line: a match, and what takes its place."""
    if re.match(r"float \w+\(", text):  # a helper's first line
        return
    values = re.finditer(r"(?:^ *(?:float )?\w+ = |return )(.*);", text)
    match fault:
        case "half":
            yield from ((m, f"through_half({m[1]})") for m in values)
        case "truncated":
            mask = -(1 << draw.choice([8, 13, 16]))
            yield from ((m, f"as_float(as_int({m[1]}) & {mask})") for m in values)
        case "constant":
            for m in re.finditer(f"({_FLOAT})", text):
                value = float(m[1][:-1]) * draw.choice([0.1, 0.5, 0.99, 1.001, 2, 10]) or 0.01
                yield m, f"{float(f'{value:.8g}')}f"
            for m in re.finditer(r"(?<=[ (])(\d+)(?=[ ;)])", text):
                yield m, str(int(m[1]) + draw.choice([-1, 1]))
        case "operator":
            for m in re.finditer(r" ([-+*/<>=]+)(?= )", text):
                yield from ((m, other) for other in _OPERATORS.get(m[1], "").split())
        case "sign":
            yield from ((m, "") for m in re.finditer(r"(?<=[ (])(-|fabs)(?=[\w(])", text))
            for m in re.finditer(r"(?:= |\(|, )(\w+)\b(?!\()", text):
                yield from [(m, f"-{m[1]}")] * (m[1] in variables)
        case "variable":
            for m in re.finditer(r"\b(\w+)\b(?! = |\()", text):
                yield from ((m, other) for other in variables if other != m[1] in variables)
        case "function":
            for m in re.finditer(r"(\w+)\(", text):
                family = next((each for each in _FAMILIES if m[1] in each), [])
                yield from ((m, other) for other in family if other != m[1])


def in_scope(name, lines, at):
    """The floats that have a value at a line."""
    scopes = [list(operands_of(name)) if lines[at].in_body else []]
    for text in (line.text for line in lines[:at]):
        if text.lstrip().startswith("}"):
            scopes.pop()
        if text.endswith("{"):
            scopes.append([])
        scopes[-1] += re.findall(r"float (\w+)(?: =|\))", text)
    return [each for scope in scopes for each in scope]


def plant(draw, name, fault, lines):
    """The faulty line and the slice of `lines` that it replaces; None if the fault has no place."""
    x, first = draw.choice(operands_of(name)), sum(not line.in_body for line in lines)
    big, tiny = draw.choice([1, 3, 5, 8, 15, 30, 60]), draw.choice(["1e-2", "1e-4", "1e-7"])
    if fault == "clamp":
        limited = [f"fmin({x}, {big}.0f)", f"fmax({x}, -{big}.0f)"]
        return Line(f"{x} = {draw.choice(limited)};"), slice(first, first)
    if fault == "cut-off":
        tests = [f"{x} > {big}.0f", f"{x} < -{big}.0f", f"fabs({x}) < {tiny}f"]
        text = f"if ({draw.choice(tests)}) y = {draw.choice(['0.0f', '0.0f', '1.0f', x])};"
        return Line(text), slice(len(lines), len(lines))
    found = []
    for at, line in enumerate(lines):
        if fault == "rewritten":
            found += [(at, each.text, each.guards) for each in line.rewrites]
        guards = () if fault in ("half", "truncated") else line.guards
        for m, new in changes(draw, fault, line.text, in_scope(name, lines, at)):
            found.append((at, line.text[: m.start(1)] + new + line.text[m.end(1) :], guards))
    if not found:
        return None
    at, text, guards = draw.choice(found)
    return Line(text, guards, in_body=lines[at].in_body), slice(at, at + 1)


# How often each kind is tried. The first five are what people do, and the rest are blind.
FAULTS = {
    "rewritten": 9, "clamp": 1.5, "cut-off": 2, "half": 2, "truncated": 2,
    "constant": 3, "operator": 3, "sign": 2, "variable": 2, "function": 2,
}  # fmt: skip


def candidate(draw, name, language, fault):
    lines = lines_of(name)
    if (planted := plant(draw, name, fault, lines)) is None:
        return None
    line, place = planted
    lines[place] = [line]
    # Mark the lines to learn their numbers; the kernel that is run has no marks.
    marked = [
        each._replace(text=f"{each.text}@planted") if at == place.start
        else each._replace(text=f"{each.text}@guarded")
        if each.in_body == line.in_body
        and any(re.match(rf" *(\w+ )?{variable} = ", each.text) for variable in line.guards)
        else each
        for at, each in enumerate(lines)
    ]  # fmt: skip
    rows = list(enumerate(spell(name, language, marked).splitlines(), 1))
    (number,) = (n for n, row in rows if row.endswith("@planted"))
    right = frozenset(n for n, row in rows if "@" in row)
    return Mutant(name, language, fault, spell(name, language, lines), number, right)


def mutants(seed: int = 0, languages: tuple[str, ...] = tuple(LANGUAGES)) -> Iterator[Mutant]:
    """Distinct mutants without end, each of which builds and has elements that fail its rule."""
    draw, seen = random.Random(seed), set()
    while True:
        (fault,) = draw.choices(list(FAULTS), list(FAULTS.values()))
        mutant = candidate(draw, draw.choice(list(KERNELS)), draw.choice(languages), fault)
        if mutant is None or mutant.source in seen:
            continue
        seen.add(mutant.source)
        try:
            fails = mutant.run().failed > 0
        except RefimplError as error:
            if getattr(error, "kind", "") == "missing":
                raise
            continue  # such as a loop that no longer ends
        if fails:
            yield mutant


def grade(mutant: Mutant, lines: tuple) -> tuple[str, bool]:
    """What comes first in a report's `lines`, and whether a wrong line is anywhere in them."""
    wrong = any(each.line is not None and each.line not in mutant.right for each in lines)
    if lines and lines[0].line is not None:
        return "right line" if lines[0].line in mutant.right else "wrong line", wrong
    return "formula-differs" if lines and lines[0].kind == "formula-differs" else "no line", wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="list every mutant with no line too")
    options = parser.parse_args()
    for name, language in ((name, language) for name in KERNELS for language in LANGUAGES):
        if not (report := sound(name, language)).passed:
            sys.exit(f"{name}.{language} is not sound:\n{report}")
    tally, anywhere = Counter(), 0
    for number, mutant in enumerate(islice(mutants(options.seed), options.count)):
        lines = mutant.run(explain=True).lines or ()
        first, wrong = grade(mutant, lines)
        tally.update([first, (mutant.fault, first)])
        anywhere += wrong
        if wrong or (options.verbose and first != "right line"):
            blamed = ", ".join(f"{each.line} ({each.kind})" for each in lines) or "nothing"
            verdict = "wrong line later" if wrong and first != "wrong line" else first
            print(f"{number}: {verdict}; {mutant.name}.{mutant.language}, {mutant.fault}")
            print(f"blamed {blamed}; right {sorted(mutant.right)}\n{mutant}\n", flush=True)
    grades = ("right line", "formula-differs", "no line", "wrong line")
    print(f"{'first':10}", *(f"{each:>16}" for each in grades))
    for fault in FAULTS:
        print(f"{fault:10}", *(f"{tally[fault, each]:16}" for each in grades))
    print(f"{'all':10}", *(f"{tally[each]:16}" for each in grades))
    print(f"a wrong line anywhere: {anywhere} of {options.count}")
    return int(anywhere > 0)


if __name__ == "__main__":
    sys.exit(main())
