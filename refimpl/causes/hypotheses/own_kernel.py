"""Finding the setting under which a kernel, in the interpreter, gives a device's bits."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refimpl.bits import Array
from refimpl.causes.fitting import FEWEST, Fit, counted
from refimpl.causes.gathering import run_lanes
from refimpl.causes.hypotheses.models import ARITHMETICS, MODEL, WORDS, behaviour
from refimpl.causes.hypotheses.nvidia import TELLING, may_be_nvidia
from refimpl.causes.kinds import Cause
from refimpl.causes.observations import Observations
from refimpl.errors import RefimplError
from refimpl.formats import F16, F32
from refimpl.harness.kernel_model import Kernel
from refimpl.harness.source import is_compiled
from refimpl.ir.opcodes import Opcode
from refimpl.models import Setting
from refimpl.models.builtins import BUILTINS
from refimpl.ops import Call

_FAST_MATH = "--use_fast_math"
# The options of CUDA's compilers that change the arithmetic. Fast math implies all but the first.
_CUDA_OPTIONS = ("-fmad=false", "-ftz=true", "-prec-div=false", "-prec-sqrt=false")
_CUDA_NAMES = {each.strip("-").partition("=")[0] for each in (_FAST_MATH, *_CUDA_OPTIONS)}
_NVIDIA = "--builtins nvidia"
_WORDS = {f"--{key} {value}": words for (key, value), words in WORDS.items()}


@dataclass(frozen=True)
class Way:
    """One way to compute a kernel. `flags` ask for it, where it is not the default."""

    original: Kernel
    call: Call
    setting: Setting
    flags: tuple[str, ...] = ()
    options: tuple[str, ...] | None = None  # all the compiler's, if the flags are among them

    @cached_property
    def kernel(self) -> Kernel:
        return self.original if self.options is None else self.original.rebuilt(self.options)

    def __call__(self, inputs: Sequence[Array]) -> Array:
        return run_lanes(self.kernel, self.call, inputs, self.setting)

    def misses(self, seen: Observations) -> int | None:
        """How many outputs it does not give. None if the kernel cannot be run like this."""
        with contextlib.suppress(RefimplError):
            return int(np.count_nonzero(~seen.may_be(self(seen.inputs))))
        return None

    def fits(self, seen: Observations) -> bool:
        return self.misses(seen.few) == 0 and (seen.few is seen or self.misses(seen) == 0)

    def title(self) -> str:
        words = ", ".join(_WORDS.get(flag, flag) for flag in self.flags)
        if self.options is not None:
            words = f"built with {' '.join(self.flags) or 'the default arithmetic'}"
        return f"{self.original.name}, {words or 'with the default settings'}"

    def asked_for(self) -> str:
        if self.options is None:
            return " ".join(self.flags) or "the default settings"
        text = " ".join(self.options)
        return f"--build-options='{text}'" if text else "no --build-options"


def ways_of(kernel: Kernel, call: Call) -> list[Way]:
    """Those with the fewest flags first."""
    if kernel.is_cuda and kernel.job.kernel and is_compiled(kernel.job.kernel):
        return [Way(kernel, call, Setting())]
    ways = _builds(kernel, call) if kernel.is_cuda else _settings(kernel, call)
    return sorted(ways, key=_supposes)


def _supposes(way: Way) -> tuple[bool, int]:
    """NVIDIA is named only where nothing else will do."""
    return _NVIDIA in way.flags, len(way.flags)


def _settings(kernel: Kernel, call: Call) -> Iterator[Way]:
    calls = {call: tuple[str, ...]()}
    if call.storage is F32 and kernel.job.kernel and kernel.built(call).info.relaxed_precision:
        calls = {call.computed_in(F32): (), call.computed_in(F16): ("--compute f16",)}
    default = {**Setting().arithmetic.settings(), "builtins": Setting().builtins}
    for (own, more), builtins, fp in itertools.product(calls.items(), BUILTINS, ARITHMETICS):
        if builtins == "nvidia" and fp != Setting().arithmetic:
            continue  # they bring their own
        chosen = {**fp.settings(), "builtins": builtins}
        flags = (f"--{key} {value}" for key, value in chosen.items() if value != default[key])
        yield Way(kernel, own, Setting(fp, builtins), (*flags, *more))


def _builds(kernel: Kernel, call: Call) -> Iterator[Way]:
    others, words = [], iter(kernel.job.flags.options)
    for word in words:
        name, equals, _ = word.lstrip("-").partition("=")
        if name not in _CUDA_NAMES:
            others.append(word)
        elif not equals and name != _FAST_MATH.lstrip("-"):
            next(words, None)  # its value, as in --ftz true
    sizes = range(len(_CUDA_OPTIONS) + 1)
    plain = [each for size in sizes for each in itertools.combinations(_CUDA_OPTIONS, size)]
    for flags in (*plain, (_FAST_MATH,), (_FAST_MATH, _CUDA_OPTIONS[0])):
        yield Way(kernel, call, Setting(), flags, (*others, *flags))


def kernel_fits(seen: Observations, ways: Sequence[Way]) -> tuple[list[Fit], list[str]]:
    """The simplest of a kernel's ways that give every output, or else a note that none does."""
    ways = [way for way in ways if _NVIDIA not in way.flags or may_be_nvidia(seen)]
    for _, equals in itertools.groupby(ways, _supposes):
        if found := [way for way in equals if way.fits(seen)]:
            return [_describe(way, ways, seen) for way in found], []
    what = "arithmetic or built-ins" if ways[0].options is None else "build options"
    note = f"No choice of {what} makes {ways[0].original.name} give all these outputs."
    if len(ways) == 1:
        note = f"{ways[0].original.name} does not give all these outputs, and PTX has no settings."
    return [], [note, *_doubts(ways, seen)]


def _doubts(ways: Sequence[Way], seen: Observations) -> list[str]:
    """On NVIDIA's own GPU, the reason may be a rewrite that is not modelled."""
    is_cuda, device = ways[0].original.is_cuda, seen.conditions.device
    for way in ways if is_cuda or (device and device.is_nvidias) else ():
        if is_cuda or _NVIDIA in way.flags:
            with contextlib.suppress(RefimplError):
                return way.kernel.claims(way.call, way.setting)
    return []


def _describe(way: Way, ways: Sequence[Way], seen: Observations) -> Fit:
    everything, exact = np.ones(seen.size, bool), not seen.blur.any()
    how = "bit for bit" if exact else "to within the dump's decimals"
    evidence = [
        counted(seen, seen.failing, ~everything),
        f"with {way.asked_for()}, the kernel gives all {seen.size:,} outputs {how}",
    ]
    open_ = _left_open(way, ways, seen)
    if open_:
        evidence.append(f"these inputs leave {' and '.join(open_)} open")
    if 0 < seen.distinct(np.flatnonzero(seen.failing)).size < FEWEST:
        evidence.append("this rests on very few values")
    name = way.title()
    if _NVIDIA in way.flags and not _shows_nvidia(way, ways[0], seen):
        name = f"{way.original.name}, with {way.asked_for()}"
        evidence.append("another maker's GPU could give these bits too")
    fix = f"if the device may compute like that, make the goldens with {way.asked_for()}"
    return Fit(
        name=name,
        cause=Cause(MODEL, way.original.name, fix if seen.failing.any() else ""),
        exact=exact,
        complete=True,
        matches=seen.size,
        reproduced=seen.failing,
        bits=0.0,
        evidence="; ".join(evidence),
        predictors=[way, *open_.values()],
        is_nvidias=_NVIDIA in way.flags or way.original.is_cuda,
    )


def _shows_nvidia(way: Way, default: Way, seen: Observations) -> bool:
    """Any compiler may flush and regroup. Only the special-function unit is NVIDIA's own."""
    steps = way.kernel.routine(way.call, way.setting).operations()
    if not any(each.opcode is Opcode.CALL for each in steps):
        return False
    ordinary = seen.take(seen.distinct(np.flatnonzero(~seen.exotic & ~seen.extreme)))
    return bool(ordinary.size) and (default.misses(ordinary) or 0) >= TELLING


def _left_open(way: Way, ways: Sequence[Way], seen: Observations) -> dict[str, Way]:
    """Each further flag that changes none of these outputs, though it does change others."""
    found = {}
    for other in ways:
        added = set(other.flags) - set(way.flags)
        if len(added) == 1 == len(other.flags) - len(way.flags) and other.misses(seen.few) == 0:
            with contextlib.suppress(RefimplError):
                matters = behaviour(other(seen.probe)) != behaviour(way(seen.probe))
                if matters and other.fits(seen):
                    found[added.pop().split()[0]] = other
    return found
