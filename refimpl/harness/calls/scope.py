"""What a call's names stand for in one launch."""

import math
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial

from refimpl.errors import InputError
from refimpl.files import explained
from refimpl.formats import F32, Format
from refimpl.harness.calls.evaluation import Axes, Calculator, Tensor, TooFewAxesError, Value, whole
from refimpl.harness.calls.passing import Passing, about
from refimpl.harness.interfaces.interface import Convention
from refimpl.harness.interfaces.syntax import CallExprs, read_expr
from refimpl.harness.job import Job
from refimpl.harness.kernels.opencl import element_type
from refimpl.harness.launch import Passed
from refimpl.harness.signature import Signature
from refimpl.layout import Layout, Triple, times

OUT = "out"
TEXEL = 4  # elements

_GLSL_TYPES = {"f16": "float16_t", "f32": "float", "f64": "double", "i32": "int"}
_OF_SHAPE = {"shape", "rank", ".shape", ".strides", ".size"}
_USUAL = 3 << 10
_MOST_AXES = 9
_LONGEST_AXIS = (1 << 32) - 1


@dataclass(frozen=True, kw_only=True)
class Callee:
    """A kernel, and the convention by which it is called."""

    job: Job
    convention: Convention
    signature: Signature
    width: int = 1  # the elements in one item of its buffers, or --width
    spec: tuple[tuple[int, str], ...] = ()  # the user's, by id
    image_axes: int = 0  # if it takes images

    @cached_property
    def is_shaped(self) -> bool:
        """Whether it is told where the elements lie. Any other kernel sees a flat buffer."""
        return bool(self._words & _OF_SHAPE or self.image_axes or self.convention.per_row)

    @property
    def tells_offset(self) -> bool:
        return ".offset" in self._words

    @cached_property
    def rank(self) -> int:
        """The axes that a layout must have for this call."""
        for rank in range(self.convention.axes, _MOST_AXES):
            s = Scope(self, Layout([*[1] * (rank - 1), _USUAL]))
            try:
                _ = s.defines(), s.values, s.grid, s.local, s.spec(), s.push()
            except TooFewAxesError:
                continue
            except InputError:
                pass  # for whoever asks for that value to report
            break
        return rank

    def usual_scope(self, count: int = _USUAL) -> "Scope":
        """For one row of that length."""
        return Scope(self, Layout([*[1] * (self.rank - 1), count]))

    def mentions(self, word: str) -> bool:
        """Whether the kernel's own file has that word, as it may have the name of a macro."""
        return re.search(rb"\b%s\b" % re.escape(str.encode(word)), self._text) is not None

    @cached_property
    def _text(self) -> bytes:
        if self.job.kernel is None:
            return b""
        with explained("read", self.job.kernel):
            return self.job.kernel.read_bytes()

    @cached_property
    def _words(self) -> set[str]:
        return self.convention.words()


class Scope:
    """`layout` is the part of the buffers that the launch covers."""

    def __init__(self, callee: Callee, layout: Layout, in_place: bool = False) -> None:
        self._callee, self._layout, self._in_place = callee, layout, in_place
        self._job, self._convention, self._signature = (
            callee.job,
            callee.convention,
            callee.signature,
        )
        flat = layout.size - layout.offset * callee.tells_offset
        self._count = layout.count if callee.is_shaped else flat
        functions: dict[str, Callable[..., Value]] = {
            "chooses": self._chooses,
            "defined": self._defined.__contains__,
            "mentions": callee.mentions,
        }
        self._calculator = Calculator(self._names(), functions, self._convention.let)

    def applies(self) -> bool:
        when = self._convention.when
        return when is None or bool(self._calculator.value(when))

    def check_needs(self) -> None:
        for message, condition in self._convention.needs.items():
            if not self._calculator.value(condition):
                raise InputError(message)

    @cached_property
    def values(self) -> list[Value]:
        """By position or by binding."""
        flag = "bind" if self._signature.language == "glsl" else "args"
        with self._about(flag):
            return self._calculator.values(getattr(self._convention, flag) or ())

    def arguments(self) -> tuple[Passed, ...]:
        return self._passing.arguments(self.values, self._extent)

    def push(self) -> bytes:
        exprs, calculator = self._convention.push or (), self._calculator
        with self._about("push"):
            in_order = calculator.values(tuple(each for each in exprs if not each.name))
            named = [(each.name, calculator.value(each)) for each in exprs if each.name]
            return self._passing.push(in_order, named)

    @cached_property
    def grid(self) -> Triple:
        """Before it is rounded up to whole work-groups."""
        if self._convention.grid is not None:
            return self._sizes("grid", self._convention.grid)
        if self._callee.image_axes:
            return self._extent
        return -(-self._count // self._callee.width), 1, 1

    @cached_property
    def local(self) -> Triple | None:
        """What was asked for where the kernel leaves it open, and elsewhere the kernel's own."""
        signature, given = self._signature, dict(self._callee.spec)
        exprs, ids = self._convention.local, signature.local_size_ids
        if signature.local_size is None:
            usual = signature.sharing and (signature.sharing.threads, 1, 1)
            return usual if exprs is None else self._sizes("local", exprs)
        values: dict[int | None, int] = {
            id: int.from_bytes(signature.constants[id].encode(text), "little")
            for id, text in given.items()
        }
        x, y, z = map(values.get, ids, signature.local_size)
        if exprs is None:
            return x, y, z
        asked = self._sizes("local", exprs)
        is_open = (signature.names_no_local_size or id not in (None, *given) for id in ids)
        x, y, z = (a if free else n for a, n, free in zip(asked, (x, y, z), is_open, strict=True))
        if "local" in dict(self._job.interface.flags) and asked != (x, y, z):
            raise InputError(
                f"--local asks for work-groups of {times(asked)}, but the kernel has fixed them "
                f"at {times((x, y, z))}; leave that flag out"
            )
        return x, y, z

    def spec(self) -> tuple[tuple[int, str], ...]:
        """The user's constants, the convention's, the op's parameters, and the local size."""
        signature, spec = self._signature, dict(self._callee.spec)
        ids = {name: id for id, name in signature.constant_names.items()}
        ids |= {str(id): id for id in signature.constants}
        numbers = self._job.call.numeric_params()
        namesakes = {name: read_expr(name) for name in numbers if name in ids}
        for key, expr in (*self._convention.spec.items(), *namesakes.items()):
            if key in ids and ids[key] not in spec:
                with self._about("spec", f". Give --spec {key}=VALUE"):
                    if (text := self._calculator.text((expr,))) is not None:
                        signature.constants[ids[key]].encode(text)
                        spec[ids[key]] = text
        if self._convention.local is not None and self.local is not None:
            sizes = zip(signature.local_size_ids, self.local, strict=True)
            spec |= {id: str(size) for id, size in sizes if id is not None}
        return tuple(spec.items())

    def defines(self) -> tuple[str, ...]:
        """The convention's macros, except any that the user defines."""
        texts = []
        for template in self._convention.defines:
            if (name := str(template[0]).partition("=")[0]) not in self._defined:
                with self._about("defines", f". Give -D {name}=VALUE"):
                    texts.append(self._calculator.text(template))
        return tuple(filter(None, texts))

    def _about(self, flag: str, advice: str = "") -> AbstractContextManager[None]:
        interface = self._job.interface
        is_stored = interface.is_stored and flag not in dict(interface.flags)
        return about(f"--interface {interface.name}" if is_stored else f"--{flag}", advice)

    def _sizes(self, flag: str, exprs: CallExprs) -> Triple:
        with self._about(flag):
            if any(flag in each.words() for each in exprs):
                raise InputError(f"it cannot be given in terms of {flag}")
            sizes = list(map(whole, self._calculator.values(exprs)))
            if not 1 <= len(sizes) <= 3 or not all(1 <= size <= _LONGEST_AXIS for size in sizes):
                raise InputError(f"it takes one to three numbers from 1 to 2^32 - 1, not {sizes}")
        x, y, z = [*sizes, 1, 1][:3]
        return x, y, z

    @cached_property
    def _defined(self) -> set[str]:
        return {define.partition("=")[0] for define in self._job.flags.defines}

    @cached_property
    def _passing(self) -> Passing:
        job, operands = self._job, self._job.op.operands
        buffers = {name: (at - self._in_place, job.storage) for at, name in enumerate(operands)}
        buffers[OUT] = len(operands) - self._in_place, job.output
        if self._in_place:
            buffers[operands[0]] = buffers[OUT][0], job.storage
        real = job.call.real_type
        return Passing(self._signature, buffers, real if real.is_float else F32)

    @cached_property
    def _extent(self) -> Triple:
        """An image's, in texels. A row of four is one texel, and a longer one a line of them."""
        *outer, row = self._layout.shape
        line = [] if row == TEXEL else [-(-row // TEXEL)]
        w, *others = line + outer[::-1] + [1, 1]
        if self._callee.image_axes == 3:
            return w, others[0], math.prod(others[1:])
        return w, math.prod(others), 1

    def _chooses(self, id: Value) -> bool:
        """Whether that specialization constant picks a path, as an op type does."""
        scalar = self._signature.constants.get(whole(id))
        return scalar is not None and scalar.is_integer and id in self._signature.selectors

    def _names(self) -> dict[str, Callable[[], Value]]:
        job, layout = self._job, self._layout
        params = dict(job.call.params)
        tensors = {
            name: partial(self._tensor, name, job.storage, layout.operand(at))
            for at, name in enumerate(job.op.operands)
        }
        constants = {
            "n": self._count,
            "bytes": self._count * job.storage.size,
            "width": self._callee.width,
            "shape": Axes(layout.shape, 1),
            "rank": len(layout.shape),
            "op": job.op.name,
            "arity": job.op.arity,
            "compute": job.compute.name,
            "params": Axes(list(job.call.numeric_params().values()), 0, 0),
            "inf": math.inf,
        }
        return {
            **tensors,
            OUT: partial(self._tensor, OUT, job.output, layout),
            **{name: partial(_same, value) for name, value in (params | constants).items()},
            "grid": lambda: list(self.grid),
            "local": lambda: list(self.local or (1, 1, 1)),
            "inputs": lambda: [tensor() for tensor in tensors.values()],
        }

    def _tensor(self, name: str, fmt: Format, own: Layout) -> Tensor:
        """Its axes line up with the output's. Where it is broadcast, its stride is 0."""
        missing = len(self._layout.shape) - len(own.shape)
        shape, strides = (1,) * missing + own.shape, (0,) * missing + own.strides
        axes = zip(strides, shape, self._layout.shape, strict=True)
        is_shader = self._signature.language == "glsl"
        attributes = {
            "shape": Axes(shape, 1),
            "strides": Axes([s * (n == m) for s, n, m in axes], own.shape[0] * own.strides[0]),
            "offset": own.offset,
            "itemsize": fmt.size,
            "size": own.size - own.offset,
            "extent": list(self._extent),
            "dtype": fmt.name,
            "type": _glsl_type(fmt) if is_shader else element_type(fmt),
        }
        return Tensor(name, attributes)


def _same(value: Value) -> Value:
    return value


def _glsl_type(fmt: Format) -> str:
    is_signed = not fmt.is_float and fmt.lowest < 0
    return _GLSL_TYPES.get(fmt.name, f"{'int' if is_signed else 'uint'}{fmt.width}_t")
