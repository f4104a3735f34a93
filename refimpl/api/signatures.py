"""Spelling out `**options: Unpack[...]` for `help()` and `inspect.signature`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, get_args, get_origin

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MEANINGS = {
    "model": "A model's name, or a function f(fp, x). By default, the true value rounded once",
    "arithmetic": 'For models and interp, as in Arithmetic(mad="unfused")',
    "builtins": 'Who supplies exp, sin... to models and interp: "exact", "libclc" or "nvidia"',
    "dtype": "The inputs' type, such as \"f16\". By default the arrays' own, or f32",
    "compute": "The type inside the kernel, if it is another",
    "out_dtype": "The output's type, if it is another",
    "params": 'The op\'s parameters, as in {"alpha": 0.2}',
    "range": 'Only inputs in "LO:HI", (lo, hi) or "finite", on every operand',
    "layout": 'A Layout, or one for each buffer, as in {"a": ..., "out": ...}',
    "padding": 'Whether the gaps in a layout must survive: "keep" or "ignore"',
    "in_place": "The first input and the output are one buffer",
    "inputs": "An array, a list or a file instead of the default inputs; a tuple for several",
    "count": "How many default inputs; about 65,536",
    "seed": "Varies the default inputs",
    "byte_order": 'Of raw files: "little" or "big"',
    "input_byte_order": "Of raw inputs, if theirs is another",
    "encoding": "Of dumps: raw, hex, bits, decimal, decimal-comma or exact",
    "column": "The outputs' column or array in their file",
    "input_column": "The inputs' column or array; one for each file",
    "rule": 'What counts as right, such as "ulp:4" or "inference"; or a list',
    "allow_flush": "Accept flushed subnormals, except under bits",
    "strict_nan": "Under bits and consistent, compare NaN bits too",
    "waivers": 'Known failures: a file, a mapping such as {"kind": "flushed"}, or a list',
    "kernel": "Your own kernel's file, or for a Python device a function",
    "sources": "More C or C++ files, to be linked with the kernel",
    "expr": "An expression in x (or a and b) instead of a file",
    "entry": "The function in the file",
    "interface": 'A stored way to call the kernel, such as "ncnn", or a .toml file',
    "args": 'OpenCL or C arguments, as in "n, x, out, alpha"',
    "bind": 'A shader\'s bindings from 0, as in "out, x, [n]"',
    "push": 'Its push constants, as in "numel=n, lo=0"',
    "grid": 'Invocations on each axis; by default "cdiv(n, width)"',
    "local": "The work-group's size; by default the kernel's",
    "preamble": "Files to put before the kernel's text",
    "compiler": 'Such as "glslc" or "clang++"',
    "width": "Vector width: 1, 2, 3, 4, 8 or 16",
    "defines": 'Macros, as in ["FAST", "T=float"]',
    "includes": "Folders in which to look for headers",
    "build_options": "More options for the compiler, as one string",
    "spec": "Specialization constants by ID or name, as in {0: 7}",
    "timeout": "Seconds for a build or a launch; 60",
    "step_limit": "The interpreter's limit on steps",
}


def spell_out(function: _Function) -> _Function:
    """The annotations stay as they are, for editors and type checkers."""
    if not inspect.isfunction(function):
        return function
    signature = inspect.signature(function)
    own = list(signature.parameters.values())
    if not own or get_origin((last := own.pop()).annotation) is not Unpack:
        return function
    (options,) = get_args(last.annotation)
    names = [name for name in options.__annotations__ if name not in signature.parameters]
    more = [inspect.Parameter(name, last.KEYWORD_ONLY, default=None) for name in names]
    function.__signature__ = signature.replace(parameters=[*own, *more])  # type: ignore[attr-defined]
    lines = [f"  {name:17} {_MEANINGS.get(name, '')}" for name in names]
    heading = "More keyword arguments, for which None means not given:"
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", heading, *lines])
    return function
