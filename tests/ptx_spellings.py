"""Every spelling of an instruction that computes, each in a kernel of its own, with hard inputs."""

import hashlib
import itertools
import re
from functools import cache

import numpy as np

from ptx_support import kernel_around
from refimpl.formats import TYPES
from refimpl.frontends.ptx.instructions.forms import FORMS
from refimpl.frontends.ptx.module import size_of

NOT_COMPUTING = re.compile(
    r"ldu?|st|mov|cvta|isspacep|createpolicy|prefetchu?|applypriority|grid.*|nano.*|pm.*"
)
COUNT = 4096
ONE_SOURCE = "abs neg rcp sqrt rsqrt sin cos lg2 ex2 tanh not cnot popc clz bfind brev testp"
THREE_SOURCES = "fma mad mad24 madc sad"
FLOAT_NAMES = {"e4m3": "f8e4m3", "e5m2": "f8e5m2", "tf32": "f32"}


def spellings():
    found = set()
    for opcode, forms in FORMS.items():
        for form in forms if not NOT_COMPUTING.fullmatch(opcode) else ():
            groups = [[*choices] + [""] * (not required) for choices, required in form.groups]
            for words in itertools.product([opcode], *groups, *form.types):
                found.add(".".join(filter(None, words)))
    return sorted(found)


def operand_types(spelling):
    """Its results' and its sources', as the PTX manual gives them. A count is a small u32."""
    opcode, *words = spelling.split(".")
    types = [each for each in words if re.fullmatch(r"pred|([bsuf]|bf|tf)\d+(x2)?|e\dm\dx2", each)]
    first, last = types[0], types[-1]
    joined = ["pred"] * bool({"and", "or", "xor"} & set(words))
    if "pack" in words:
        return ["b32"], ["s32", *types[1:]]
    if "wide" in words:
        double = f"{last[0]}{2 * int(last[1:])}"
        return [double], [last, last] + [double] * (opcode == "mad")
    special = {
        "cvt": ([first], [last] * (1 + ("x2" in first and "x2" not in last))),
        "set": ([first], [last, last, *joined]),
        "setp": (["pred"] * (1 if last in ("f16", "bf16") else 2), [last, last, *joined]),
        "selp": ([last], [last, last, "pred"]),
        "slct": ([first], [first, first, last]),
        "testp": (["pred"], [last]),
        "lop3": (["b32", *joined], ["b32", "b32", "b32", "0x9A", *joined]),
        "bfe": ([last], [last, "count", "count"]),
        "bfi": ([last], [last, last, "count", "count"]),
        "bmsk": (["b32"], ["count", "count"]),
        "fns": (["b32"], ["b32", "position", "offset"]),
        "shf": (["b32"], ["b32", "b32", "count"]),
        "prmt": (["b32"], ["b32"] * 3),
    }
    special |= dict.fromkeys(("shl", "shr", "szext"), ([last], [last, "count"]))
    special |= dict.fromkeys(("popc", "clz", "bfind"), (["u32"], [last]))
    special |= dict.fromkeys(("dp2a", "dp4a", "vabsdiff2", "vabsdiff4"), (["b32"], ["b32"] * 3))
    arity = 1 if opcode in ONE_SOURCE.split() else 3 if opcode in THREE_SOURCES.split() else 2
    return special.get(opcode, ([last], [last] * arity))


def _register(type):
    is_word = type in ("pred", "count", "position", "offset")
    return "b32" if is_word else "b16" if type[0] == "e" else f"b{8 * size_of(type)}"


def case(spelling):
    """The kernel, its inputs, and the sizes of its outputs."""
    results, sources = operand_types(spelling)
    before, after, inputs, outputs, arrays, names = [], [], {}, {}, [], []
    opcode, has_carry = spelling.split(".")[0], ".cc" in spelling
    for n, type in enumerate(sources):
        if type.startswith("0x"):
            names.append(type)
            continue
        inputs[f"x{n}"] = _register(type)
        arrays.append(hard_inputs(type, n, len(sources) == 1))
        names.append(f"p{n}" if type == "pred" else f"x{n}")
        before += [f"setp.ne.u32 p{n}, x{n}, 0;"] * (type == "pred")
    for n, type in enumerate(results):
        outputs[f"y{n}"] = _register(type)
        after += [f"selp.u32 y{n}, 1, 0, q{n};"] * (type == "pred")
    if opcode in ("addc", "subc", "madc"):
        inputs["carry"] = "b32"
        arrays.append(hard_inputs("pred", 3, False))
        before.append(
            "sub.cc.u32 carry, 0, carry;" if opcode == "subc" else "add.cc.u32 carry, carry, -1;"
        )
    if has_carry:
        outputs["flag"] = "b32"
        after.append(f"{'subc' if opcode.startswith('sub') else 'addc'}.u32 flag, 0, 0;")
    result = "|".join(f"q{n}" if type == "pred" else f"y{n}" for n, type in enumerate(results))
    body = [".reg .pred p<5>, q<2>;", *before, f"{spelling} {result}, {', '.join(names)};", *after]
    text = kernel_around("\n".join(body), inputs, outputs)
    return text, arrays, [size_of(each) for each in outputs.values()]


def _noise(key, size):
    """Bits that no version of NumPy changes."""
    data = hashlib.shake_128(key.encode()).digest(COUNT * 8)
    return np.frombuffer(data, "<u8").astype(f"u{size}")


@cache
def hard_inputs(type, position, is_alone):
    """It starts with every pair of the type's edges, for operands 0 and 1, or every edge."""
    key = f"{type} {position}"
    if type in ("pred", "position", "offset"):
        return _noise(key, 4) % {"pred": 2, "position": 32, "offset": 41}[type] - np.uint32(
            20 * (type == "offset")
        )
    if type == "count":
        return np.where(_noise(key + "?", 1) < 32, _noise(key, 4), _noise(key, 4) % 70)
    if type.endswith("x2"):
        low = hard_inputs(type[:-2], position, is_alone)
        wide = np.dtype(f"u{2 * low.itemsize}")
        return low.astype(wide) | low[::-1].astype(wide) << 8 * low.itemsize
    fmt = TYPES.get(FLOAT_NAMES.get(type, type))
    size = fmt.size if fmt else size_of(type)
    noise, shifts = _noise(key, size), _noise(key + ">", size) % (8 * size)
    if fmt and fmt.is_float:
        edges, bits = _float_edges(fmt, is_alone), _floats(fmt, noise, shifts, key)
    else:
        top = 1 << 8 * size - 1
        near = [0, 1, 2, 127, 128, 255, 32767, 65520, 1 << 23, (1 << 24) + 1, top - 1, top]
        edges = [each % (2 * top) for n in near for each in (n, -n)]
        signs = -(_noise(key + "-", size) & 1)
        bits = np.where(np.arange(COUNT) % 2, noise, noise >> shifts ^ signs)
    edges, index = np.array(edges, bits.dtype), np.arange(len(edges) ** (2 - is_alone))
    chosen = [index, index // len(edges), index * 7 + index // len(edges) * 3][min(position, 2)]
    bits[index] = edges[chosen % len(edges)]
    return bits


def _float_edges(fmt, is_alone):
    one, normal, infinity = fmt.bias << fmt.fraction_bits, fmt.fraction_mask + 1, fmt.overflow_bits
    sizes = [0, 1, normal // 2, normal - 1, normal, normal + 1, one - normal, one - 1, one, one + 1]
    sizes += [
        one + normal // 2,
        infinity - 1,
        infinity,
        infinity + 1,
        fmt.nan_bits + 5,
        fmt.magnitude_mask,
    ]
    if is_alone and fmt.size > 1:
        limits = [
            0.5,
            2.5,
            127.5,
            255.5,
            448,
            464,
            480,
            32767.5,
            57344,
            61440,
            65504,
            65520,
            65535.5,
        ]
        limits += [
            2.0**n for n in (-149, -133, -134, -126, -25, -24, -17, -14, -10, 31, 32, 63, 64, 128)
        ]
        with np.errstate(all="ignore"):
            exact = np.array(limits).astype(fmt.dtype).view(fmt.uint).tolist()
        sizes += [each + step for each in exact for step in (-1, 0, 1)]
        sizes += [infinity - (1 << n) for n in range(fmt.fraction_bits)]
        sizes += [infinity + (1 << n) for n in range(fmt.fraction_bits)]
        sizes += [normal - (1 << n) for n in range(fmt.fraction_bits)]
    return [each & fmt.magnitude_mask | sign for each in sizes for sign in (0, fmt.sign_mask)]


def _floats(fmt, noise, shifts, key):
    """Half have few bits, which makes ties, and most have an exponent near 0 or near the least."""
    bits = np.where(
        np.arange(COUNT) % 2, noise, noise >> shifts % fmt.precision << shifts % fmt.precision
    )
    step, kind = _noise(key + "e", 2).astype(np.int64), _noise(key + "k", 1) % 8
    exponents = np.where(
        kind == 0,
        step % 3,
        np.clip(fmt.bias + step % 44 // (1 + kind % 2 * 4) - (22 >> kind % 2 * 2), 0, 2 * fmt.bias),
    )
    moved = (
        bits & (fmt.sign_mask | fmt.fraction_mask)
        | exponents.astype(bits.dtype) << fmt.fraction_bits
    )
    return np.where(kind < 6, moved, bits)


def digest(outputs):
    return hashlib.sha256(b"".join(each.tobytes() for each in outputs)).hexdigest()[:8]
