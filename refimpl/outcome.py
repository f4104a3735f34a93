"""What comes back from running a kernel: plain data that a harness makes and the judge reads."""

from dataclasses import InitVar, asdict, dataclass
from typing import Any

from refimpl.bits import Array
from refimpl.formats import Format

# The one kind of fault that does not fail a run by itself: it names the line behind outputs that
# hold `undefined_bits`, and counts only if a rule fails one of those.
UNDEFINED = "undefined"
# Seen in extra launches, and shown if the run itself has no failure.
WRONG_IN_TAIL = "wrong-in-tail"


def undefined_bits(fmt: Format) -> int:
    """The interpreter's output where it depends on an undefined value: a NaN, if `fmt` has any."""
    pattern = 0x5DEADBEEFDEADBED >> (64 - fmt.width)
    return pattern | fmt.nan_bits if fmt.is_float else pattern


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """A device and how a kernel was built for it."""

    api: str
    name: str
    platform: str = ""
    driver: str = ""
    version: str = ""
    types: tuple[str, ...] = ()  # the types that it can compute in
    flushes: tuple[str, ...] = ()  # the types for which it reports no subnormal support
    truncates: tuple[str, ...] = ()  # the types for which it reports no rounding to nearest
    no_inf_nan: tuple[str, ...] = ()  # the types for which it reports no infinities and NaNs
    embedded: bool = False  # OpenCL's embedded profile
    build_options: tuple[str, ...] = ()
    kernel: str = ""  # a file's name, an expression, or "" for the harness's own kernel
    width: int = 1
    interface: str = "default"
    call: str = ""  # as flags, unless it is the interface's own or the usual one
    compute: str = ""  # the type inside the kernel, if it is not the storage type
    # What a shader declares, as SPIR-V's execution mode and a type: ("DenormPreserve", "f32").
    float_controls: tuple[tuple[str, str], ...] = ()
    relaxed_precision: bool = False  # some of a shader's arithmetic is `mediump`
    images: tuple[str, ...] = ()  # the buffers that the kernel takes as images, such as x and out
    # If the interpreter stood for an NVIDIA GPU: what is claimed of its bits, as notes.
    claims: tuple[str, ...] = ()

    @property
    def is_nvidias(self) -> bool:
        return self.api == "cuda" or "nvidia" in f"{self.name} {self.platform}".lower()

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"build_options": " ".join(self.build_options)}


@dataclass(frozen=True)
class KernelFault:
    """Something wrong that shows without looking at an output's value."""

    kind: str  # wrote-outside, input-modified, out-of-bounds, uninitialised, division-by-zero, ...
    message: str  # a whole sentence for people, with the place in it
    count: int = 1
    file: str | None = None
    line: int | None = None
    invocation: int | None = None
    # What went wrong, less the numbers. It is no field, so reports and stored files leave it out.
    topic: InitVar[str] = ""

    def __post_init__(self, topic: str) -> None:
        vars(self)["topic"] = topic

    @property
    def identity(self) -> tuple[object, ...]:
        """Faults that share this are one fault, seen in several launches."""
        return self.kind, self.file, self.line, vars(self)["topic"]


@dataclass(frozen=True)
class Outcome:
    """One run. `output` is the whole 1-D buffer, padding included and guard bands left out."""

    output: Array
    # Per place in `output`: it kept two different poisons. None where that was not or cannot be
    # tried (a dump, or in place); the judge then goes by the first poison or the input alone.
    unwritten: Array | None = None
    faults: tuple[KernelFault, ...] = ()
    notes: tuple[str, ...] = ()  # for the report: what the run showed that is no fault
