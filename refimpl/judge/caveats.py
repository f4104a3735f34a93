"""What a reader of a report needs in order not to misread its verdict."""

from collections.abc import Iterator

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import as_uint
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.formats import F16
from refimpl.frontends.spirv.controls import controls_note
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules import ROUNDED_TWICE, api_rule, default_budget
from refimpl.judge.rules.libraries import excuse_notes
from refimpl.judge.tally import Tally
from refimpl.judge.terms import Terms
from refimpl.literals import decimal, hex_bits
from refimpl.models.claims import NVIDIA_CLAIM, rests_on_nvidia
from refimpl.outcome import DeviceInfo

_C_LIKE = (".c", ".cl", ".cu", ".ptx", ".so")


def caveats(terms: Terms, tally: Tally) -> Iterator[str]:
    conditions, reference = terms.conditions, terms.reference
    call, device = conditions.call, conditions.device
    if terms.reads_bits and reference.model and reference.model.borrows_builtins(call.op):
        yield (
            f"The kernel that model {reference.name} emulates takes {call.op.name} from the "
            f"driver. The model uses the {reference.setting.builtins} built-ins in its place, so a "
            "legal driver may differ."
        )
    yield from _claims(terms)
    if device is not None and DEVICE_KINDS[device.api].interprets:
        yield from controls_note(device.float_controls)
    elif device is not None and device.kernel and call.converts and call.compute is F16:
        yield from _doubt_about_halves(device)
    is_stepwise = bool(call.op.formula) and call.op.kernel is None
    if tally.overall.failed and device is not None and not device.kernel and is_stepwise:
        yield (
            "The built-in kernel takes the formula step by step, rounding each, so its overflows "
            "and cancellations are the formula's and need not be the driver's."
        )
    yield from _advice_on_rules(terms, tally)
    if terms.excuses_library and tally.overall.unjudged:
        yield from excuse_notes(conditions)
    if conditions.range is not None and tally.overall.unjudged:
        yield f"An element with an operand outside {_range_text(conditions)} is unjudged."
    for rule in terms.relations:
        if rule.name in tally.rules and not tally.rules[rule.name].checked:
            yield f"Rule {rule.name} judged nothing: {rule.needs}."
    if not tally.overall.checked:
        yield "No element could be judged, and with nothing judged nothing passes."
    for number, each in enumerate(terms.waivers):
        if not tally.waived.get(number):
            yield f"The waiver for {each.subject(conditions)} matches no failure."


def _claims(terms: Terms) -> Iterator[str]:
    """For NVIDIA's bits, whether they are under test or are what the outputs are held to."""
    conditions, reference = terms.conditions, terms.reference
    yield from conditions.device.claims if conditions.device else ()
    if reference.model is not None:
        yield from reference.model.claims(conditions.call, reference.setting)
    elif rests_on_nvidia(reference.name, reference.setting.builtins):
        yield NVIDIA_CLAIM


def no_result_note(conditions: Conditions, count: int) -> Iterator[str]:
    """Why so many elements are unjudged whatever the rule."""
    reasons = []
    if conditions.has_true_value and not conditions.output.is_float:
        reasons.append(f"the true value is NaN or does not fit in {conditions.output}")
    if conditions.op.formula:
        reasons.append("the formula has no value there, or none that refimpl can work out")
    if count:
        elements = "1 element is" if count == 1 else f"{count:,} elements are"
        yield f"{elements} unjudged because {', or '.join(reasons)}."


def _range_text(conditions: Conditions) -> str:
    inputs, fmt = conditions.range, conditions.storage
    assert inputs is not None
    if inputs.by_pattern:
        return f"the range {hex_bits(int(inputs.low), fmt)}:{hex_bits(int(inputs.high), fmt)}"
    if fmt.is_float and (inputs.low, inputs.high) == (fmt.lowest, fmt.largest):
        return "the finite range"
    ends = as_uint(narrow(np.array([inputs.low, inputs.high], np.float64), fmt)).tolist()
    return "the range " + ":".join(dict.fromkeys(decimal(end, fmt) for end in ends))


def _doubt_about_halves(device: DeviceInfo) -> Iterator[str]:
    """Only the interpreter, or the harness's own kernel, can be made to compute in f16."""
    if device.relaxed_precision:
        yield (
            "This driver may have computed the mediump steps in f32, whatever --compute says. To "
            "see them in f16, use --device interp."
        )
    elif DEVICE_KINDS[device.api].language != "glsl" and device.kernel.lower().endswith(_C_LIKE):
        yield (
            f"--compute f16 does not change {device.kernel}, and this device cannot tell whether "
            "it computes in f16."
        )


def _advice_on_rules(terms: Terms, tally: Tally) -> Iterator[str]:
    """Where another rule may be the one that was meant."""
    conditions, bits = terms.conditions, tally.rules.get("bits")
    on_driver = conditions.device is not None and DEVICE_KINDS[conditions.device.api].is_driver
    if tally.overall.failed and not terms.rules_named and (on_driver or conditions.on_library):
        whose = "driver" if on_driver else "library"
        for name in tally.rules.keys() & {ROUNDED_TWICE, "ulp:1", "ulp:4"}:
            yield (
                f"{name} is the default budget, not a bound that the {whose} promises; choose "
                "your own with --rule."
            )
        if conditions.output is F16 and conditions.device and "out" in conditions.device.images:
            yield (
                "A driver may round toward zero as it writes an image of f16. Its API's rule "
                "allows that."
            )
    if (
        bits is None
        or not bits.failed
        or not (conditions.storage.is_float or conditions.output.is_float)
    ):
        return
    reference, device = terms.reference, conditions.device
    is_anothers = on_driver and device is not None and not device.is_nvidias
    if is_anothers and rests_on_nvidia(reference.name, reference.setting.builtins):
        yield (
            "The expected bits are an NVIDIA GPU's, and this device is another maker's, so it may "
            "differ with nothing wrong. To judge it, choose a bound with --rule."
        )
    is_default = (conditions.op.is_boolean or conditions.op.signs_zeros) and not terms.rules_named
    if is_default and (legal := api_rule(conditions)):
        yield (
            "The rule bits makes no allowance for a driver that may flush subnormals or ignore "
            f"NaN; for what is legal, use --rule {legal}."
        )
    if conditions.allow_flush:
        yield (
            "--allow-flush has no effect on the rule bits. To accept flushing, judge by "
            f"--rule {default_budget(conditions)} instead, with --allow-flush."
        )
