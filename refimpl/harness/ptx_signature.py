"""The signature of a kernel in PTX, with the names and types that its source adds."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from refimpl.errors import InputError
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64
from refimpl.frontends.ptx.addresses import AddressUse, address_uses
from refimpl.frontends.ptx.module import Group, PtxFunction, Statement, Variable, names_in
from refimpl.harness.ptx_kernel import PtxKernel
from refimpl.harness.ptx_sharing import LARGEST_BLOCK, sharing
from refimpl.harness.signature import Formal, Kind, Place, Scalar, Signature
from refimpl.toolchain.cuda.probe import ParameterType

_PTX_FLOATS = {"f16": F16, "bf16": BF16, "f32": F32, "f64": F64, "e4m3": F8E4M3, "e5m2": F8E5M2}
_CUDA_FLOATS = {"__half": F16, "__nv_bfloat16": BF16, "float": F32, "double": F64}
_CUDA_FLOATS |= {"__nv_fp8_e4m3": F8E4M3, "__nv_fp8_e5m2": F8E5M2}
_CUDA_TYPE = re.compile(
    r"(?:(?P<float>__half|__nv_bfloat16|float|double|__nv_fp8_e\dm\d)"
    r"|(?P<unsigned>u|unsigned )?(?:signed )?(?:char|short|int|long ?long|long))"
    r"(?P<lanes>[1-4])?(?:_\d+a)?"
)


def ptx_signature(kernel: PtxKernel) -> Signature:
    function = kernel.function
    _check_constants(kernel)
    uses = address_uses(kernel.module, function)
    last_used = max((n for (n, _), use in uses.items() if any(use)), default=-1)
    # Triton adds pointers to scratch memory, which a launch need not give.
    count = len(function.parameters)
    while count > last_used + 1 and function.parameters[count - 1].pointer:
        count -= 1
    is_named = count <= len(kernel.names) <= len(function.parameters)
    names = kernel.names if is_named else ()

    formals, floats = [], _FloatUses(function)
    for n, variable in enumerate(function.parameters):
        # Nothing tells what an unused 64-bit parameter is, but pointers tend to come first.
        may_point = n < last_used and variable.size == 8 and not floats.is_read(variable)
        use = uses.get((n, 0), AddressUse() if may_point else None)
        if variable.shape and any(position == n for position, _ in uses):
            formal = Formal(Place.POSITION, n, Kind.OTHER, type="a struct that holds a pointer")
        elif len(kernel.types) == len(function.parameters):
            formal = _from_source(n, kernel.types[n], use or AddressUse())
            if formal.kind is Kind.VALUE and not (formal.scalar or variable.shape):  # an enum
                formal = replace(_from_ptx(n, variable, None, floats), type=formal.type)
            elif formal.type == "void" and (held := floats.held_by(variable)):
                formal = replace(formal, scalar=_float(held), type=held)
        else:
            formal = _from_ptx(n, variable, None if variable.shape else use, floats)
        if formal.kind is Kind.VALUE and not (formal.scalar or floats.is_read(variable)):
            formal = replace(formal, is_used=False)  # such as a functor with no members
        formals.append(replace(formal, name="".join(names[n : n + 1]), is_optional=n >= count))
    return Signature(
        name=kernel.name,
        language="cuda",
        parameters=tuple(formals),
        local_size=function.required_size,
        largest_group=math.prod(function.largest_size or [LARGEST_BLOCK]),
        sharing=sharing(function, [n for (n, _), use in uses.items() if use.stores]),
    )


def _check_constants(kernel: PtxKernel) -> None:
    operands = (x for each in kernel.function.statements for x in each.operands)
    for variable in (name.variable for operand in operands for name in names_in(operand)):
        if variable and variable.space == "const" and variable.initialiser is None:
            raise InputError(
                f"{kernel.name} reads the __constant__ variable {variable.name}, which is left "
                "for host code to fill, and that is never run. Give it values where it is declared"
            )


def _buffer(position: int, use: AddressUse) -> Formal:
    return Formal(
        Place.POSITION,
        position,
        Kind.BUFFER,
        is_read_only=bool(use.loads and not use.stores),
        is_write_only=bool(use.stores and not use.loads),
        is_used=any(use),
    )


def _from_source(position: int, type: ParameterType, use: AddressUse) -> Formal:
    spelling, star, _ = type.spelling.rpartition("*")
    plain = re.sub(r"\b(const|volatile)\b|<unnamed>::", "", spelling or type.spelling).strip()
    plain = plain.replace("__nv_bool", "bool")
    scalar, lanes = _scalar(plain, type.size)
    if star:
        formal = _buffer(position, use)
        is_const = spelling.startswith("const ") and not use.stores
        formal = replace(formal, is_read_only=formal.is_read_only or is_const)
    else:
        formal = Formal(Place.POSITION, position, Kind.VALUE)
    size = type.size or None
    return replace(
        formal,
        type=plain,
        scalar=scalar,
        components=lanes,
        stride=size,
        struct_size=None if scalar else size,
    )


def _scalar(spelling: str, size: int) -> tuple[Scalar | None, int]:
    """What a type of CUDA's is made of, and how many of those it has."""
    if spelling == "bool":
        return Scalar("uint", 8), 1
    found = _CUDA_TYPE.fullmatch(re.sub(r"fp8x([24])(_\w+)", r"fp8\2\1", spelling))
    if not found or found["float"] not in (None, *_CUDA_FLOATS):
        return None, 1
    lanes = int(found["lanes"] or 1)
    if found["float"]:
        return Scalar.of(_CUDA_FLOATS[found["float"]]), lanes
    return Scalar("uint" if found["unsigned"] else "int", 8 * size // lanes), lanes


def _from_ptx(
    position: int, variable: Variable, use: AddressUse | None, floats: "_FloatUses"
) -> Formal:
    if use is not None:
        held = floats.held_by(variable)
        scalar = _float(held) if held else None
        return replace(_buffer(position, use), scalar=scalar, type=held or "void")
    formal = Formal(Place.POSITION, position, Kind.VALUE, type=variable.type)
    own = variable.type if variable.type in _PTX_FLOATS else floats.passed_as(variable)
    if own and _PTX_FLOATS[own].size == variable.size:
        return replace(formal, scalar=_float(own), type=own)
    if variable.shape or variable.size not in (1, 2, 4, 8):
        return replace(formal, type="struct", struct_size=variable.size)
    return replace(formal, scalar=Scalar("integer", 8 * variable.size))


def _float(type: str) -> Scalar:
    return Scalar.of(_PTX_FLOATS[type])


class _FloatUses:
    """A load or a store moves bare bits. The steps that take or make those bits tell their type."""

    def __init__(self, function: PtxFunction) -> None:
        self._readers, self._writers = defaultdict(list), defaultdict(list)
        for statement in (each for each in function.statements if len(each.operands) > 1):
            for name in _written(statement):
                self._writers[name].append(statement)
            for name in _read(statement):
                self._readers[name].append(statement)

    def is_read(self, parameter: Variable) -> bool:
        return bool(self._readers[parameter.name])

    def passed_as(self, parameter: Variable) -> str | None:
        loaded = (x for each in self._readers[parameter.name] for x in _written(each))
        return _only(self._types(loaded, is_forward=True))

    def held_by(self, pointer: Variable) -> str | None:
        """The float type of a buffer's elements, if all the steps agree on one."""
        addresses, waiting, loaded, stored = set(), [pointer.name], [], []
        while waiting:
            addresses.add(address := waiting.pop())
            for each in self._readers[address]:
                if each.opcode == "st":
                    stored += _read(each)[1:]
                elif each.opcode == "ld" and "param" not in each.modifiers:
                    loaded += _written(each)
                elif each.opcode in ("ld", "cvta", "mov", "add", "mad"):
                    waiting += set(_written(each)) - addresses - set(waiting)
        return _only([*self._types(loaded, is_forward=True), *self._types(stored, False)])

    def _types(self, names: Iterable[str], is_forward: bool) -> Iterator[str]:
        """Through copies, and from a packed register to its parts, but never into a wider one."""
        seen = set(waiting := list(names))
        steps, onward = (self._readers, _written) if is_forward else (self._writers, _read)
        while waiting:
            for each in steps[waiting.pop()]:
                types = [x for x in each.modifiers if re.fullmatch(r"(bf|[bfsue])\d.*", x)]
                if each.opcode == "mov" and not isinstance(each.operands[is_forward], Group):
                    waiting += (new := set(onward(each)) - seen)
                    seen |= new
                elif types and each.opcode not in ("mov", "ld", "st", "selp"):
                    yield types[-1 if is_forward else 0].removesuffix("x2")


def _only(types: Iterable[str]) -> str | None:
    first, *others = set(types) or [""]
    return first if first in _PTX_FLOATS and not others else None


def _written(statement: Statement) -> list[str]:
    targets = statement.operands[: statement.opcode != "st"]
    return [name.text for each in targets for name in names_in(each)]


def _read(statement: Statement) -> list[str]:
    sources = statement.operands[statement.opcode != "st" :]
    return [name.text for each in sources for name in names_in(each)]
