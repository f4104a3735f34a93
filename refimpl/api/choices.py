"""What a caller chose, as one typed record for each concern. A field is named for its option."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from refimpl.api.layouts import Layouts
from refimpl.arithmetic import BLOCK, Arithmetic
from refimpl.errors import InputError
from refimpl.formats import F32, Format
from refimpl.input_ranges import InputRange, parse_range
from refimpl.layout import Layout, Padding
from refimpl.models import Model, Setting, resolve_op
from refimpl.models.claims import rests_on_nvidia
from refimpl.ops import Call, Op
from refimpl.ops.aliases import own_name

if TYPE_CHECKING:  # `evaluate` starts without the judge and the harness
    from refimpl.harness import Job
    from refimpl.harness.interfaces import Interface
    from refimpl.judge import Reference, Rule, Terms
    from refimpl.judge.waivers import Waiver
    from refimpl.outcome import DeviceInfo


class Choice:
    def refuse(self, reason: str, *names: str) -> None:
        """Raise if any of these options was given; with no names, if any at all was."""
        for name in names or sorted(vars(self)):
            if getattr(self, name) is not None:
                raise InputError(f"{name} {reason}")


@dataclass(frozen=True)
class ModelChoice(Choice):
    model: Model | None = None
    arithmetic: Mapping[str, Any] | None = None  # just the settings that were given
    builtins: str | None = None
    dtype: Format | None = None
    compute: Format | None = None
    out_dtype: Format | None = None
    params: Mapping[str, Any] | None = None

    def resolve(self, name: str | int) -> tuple[Op, Format | None]:
        """The op, and the type if the options or the op's name give one."""
        if callable(name):
            raise InputError(
                f"an op is a name or a formula, such as 'tanh', not {name!r}; a function goes to "
                "run as kernel="
            )
        if str(name).lower().endswith(".toml"):
            raise InputError(f"{name} is no op; only run takes a suite")
        op, implied = resolve_op(own_name(str(name)), self.model)
        if implied and self.dtype not in (None, implied):
            raise InputError(f"{name} takes {implied}, not {self.dtype}")
        return op, self.dtype or implied

    def call(self, op: Op, storage: Format | None) -> Call:
        call = Call(op, storage or F32, self.compute, self.out_dtype, self.params or {})
        if self.model is not None:
            self.model.require(call)
        return call

    @property
    def named_settings(self) -> dict[str, str]:
        builtins = {} if self.builtins is None else {"builtins": self.builtins}
        return {**(self.arithmetic or {}), **builtins}

    def setting(self, model: Model | None = None) -> Setting:
        """For that model, or else for the chosen one."""
        builtins = "exact" if self.builtins is None else self.builtins
        setting, model = Setting(Arithmetic(**self.arithmetic or {}), builtins), model or self.model
        setting.check(self.named_settings)
        return setting if model is None else model.setting_for(setting, self.named_settings)

    def require_its_builtins(self) -> None:
        """With no kernel and no device, the results would pass for NVIDIA's, and not be."""
        name = self.model.name if self.model else "exact"
        # acl-cl has a reason of its own to give.
        if self.builtins == "nvidia" and name != "acl-cl" and not rests_on_nvidia(name, "nvidia"):
            raise InputError(
                f"model {name} calls none of a Vulkan driver's built-ins, so --builtins nvidia "
                "would not give NVIDIA's bits. Use --model nvidia, or give a shader as the kernel"
            )

    def wants_bits(self, op: Op) -> bool:
        """Whether a model was named whose bits are all its own."""
        return self.model is not None and not self.model.borrows_builtins(op)


@dataclass(frozen=True)
class InputChoice(Choice):
    layout: Layouts | None = None
    padding: Padding | None = None
    in_place: bool | None = None
    inputs: Any = None  # arrays, lists or paths
    count: int | None = None
    seed: int | None = None
    range: str | None = None

    def __post_init__(self) -> None:
        if self.inputs is not None:
            self.refuse("chooses among the default inputs, not given ones", "count", "seed")

    @property
    def seed_or_0(self) -> int:
        return 0 if self.seed is None else self.seed

    def within(self, call: Call) -> InputRange | None:
        return _input_range(self.range, call)


def _input_range(text: str | None, call: Call) -> InputRange | None:
    return None if text is None else parse_range(text, call.storage)


class ReadChoice(NamedTuple):
    dtype: Format | None = None  # only a type that was stated may round what a file holds
    byte_order: str | None = None
    input_byte_order: str | None = None  # if it is not the outputs'
    encoding: str | None = None
    column: Sequence[str | int] = ()
    input_column: Sequence[str | int] = ()


class RuleChoice(NamedTuple):
    rule: "Sequence[Rule]" = ()
    allow_flush: bool = False
    strict_nan: bool = False
    waivers: "Sequence[Waiver]" = ()
    range: str | None = None

    def terms(
        self, call: Call, reference: "Reference", device: "DeviceInfo | None", row: int = BLOCK
    ) -> "Terms":
        """Refuses a rule that has nothing to say of the call. `row` is the length of the rows."""
        from refimpl.judge import Conditions, Terms, default_rule, get_rules
        from refimpl.judge.rules import LIBRARY_TAIL
        from refimpl.judge.rules.libraries import library_rules

        uses_ncnn = reference.name == "ncnn" and (device is None or bool(device.kernel))
        conditions = Conditions(
            call=call,
            device=device,
            range=_input_range(self.range, call),
            allow_flush=self.allow_flush,
            strict_nan=self.strict_nan,
            composed=uses_ncnn or (device is not None and _composes_formulas(device.interface)),
        )
        default = [default_rule(conditions, model_bits=reference.wants_bits)]
        if device and conditions.on_library and not (self.rule or reference.wants_bits):
            if {call.storage.name, call.output.name} & set(device.flushes):
                conditions = replace(conditions, allow_flush=True)
            default = library_rules(conditions)
        rules = get_rules(self.rule or default, conditions)
        if not self.rule and reference.wants_bits and reference.has_library_tail(call, row):
            rules.append(LIBRARY_TAIL)
        waivers = [waiver for waiver in self.waivers if waiver.applies(conditions)]
        return Terms(conditions, rules, waivers, reference, rules_named=bool(self.rule))


def _composes_formulas(interface: str) -> bool:
    """The name may come from a stored file, and so be one that this version does not know."""
    from refimpl.harness.interfaces import STORED, get_interface

    return interface in STORED and get_interface(interface).composes_formulas


@dataclass(frozen=True)
class KernelChoice(Choice):
    kernel: Path | Callable[..., Any] | None = None
    sources: tuple[Path, ...] | None = None
    expr: str | None = None
    entry: str | None = None
    interface: "Interface | None" = None
    args: str | None = None
    bind: str | None = None
    push: str | None = None
    grid: str | None = None
    local: str | None = None
    preamble: tuple[Path, ...] | None = None
    compiler: str | None = None
    width: int | None = None
    defines: tuple[str, ...] | None = None
    includes: tuple[str, ...] | None = None
    build_options: tuple[str, ...] | None = None
    spec: tuple[tuple[int | str, str], ...] | None = None
    timeout: float | None = None
    step_limit: int | None = None

    @property
    def has_source(self) -> bool:
        return self.kernel is not None or self.expr is not None

    def job(self, call: Call, setting: Setting, named_compute: Format | None = None) -> "Job":
        """Whatever was not given takes `Job`'s default."""
        from refimpl.harness import Job
        from refimpl.harness.interfaces import CALL_FLAGS, DEFAULT
        from refimpl.toolchain import Flags

        given = {name: value for name, value in vars(self).items() if value is not None}
        given["options"] = frozenset(given)
        if callable(self.kernel):
            given["function"] = given.pop("kernel")
        flags = Flags(
            defines=given.pop("defines", ()),
            includes=given.pop("includes", ()),
            options=given.pop("build_options", ()),
            preamble=given.pop("preamble", ()),
            sources=given.pop("sources", ()),
            compiler=given.pop("compiler", None),
        )
        described = {name: given.pop(name) for name in CALL_FLAGS if name in given}
        given["interface"] = given.get("interface", DEFAULT).overridden(described)
        return Job(call=call, setting=setting, named_compute=named_compute, flags=flags, **given)


class Choices(NamedTuple):
    model: ModelChoice
    inputs: InputChoice
    reading: ReadChoice
    rules: RuleChoice
    kernel: KernelChoice

    def job(self, call: Call, setting: Setting) -> "Job":
        """For a device, whose outputs are then judged."""
        job = self.kernel.job(call, setting, self.model.compute)
        return job if self.model.model else replace(job, named_settings=self.model.named_settings)

    def adjusted(self, layout: Layout) -> Layout:
        """With the user's padding policy, and in place if that was asked for."""
        padding = layout.padding if self.inputs.padding is None else self.inputs.padding
        in_place = layout.in_place or bool(self.inputs.in_place)
        return replace(layout, padding=padding, in_place=in_place)
