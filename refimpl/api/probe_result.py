"""What `probe` found, as data, as JSON and as text."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from refimpl.float_mode import in_default_mode
from refimpl.judge.results import CheckResult
from refimpl.literals import describe, hex_bits
from refimpl.models.claims import MEASURED_ON
from refimpl.outcome import DeviceInfo
from refimpl.render.phrases import printable, table

_WIDTH = 100
_LANGUAGES = {"cuda": "CUDA kernels", "vulkan": "shaders"}
_HEADINGS = {"unit": "The special-function unit", "compiler": "The compiler"}
_BY_BUDGET = "judge those by an error budget, such as --rule ulp:4, and not by the rule bits."
_MEANINGS = {
    "same": "Every check gave the model's bits. So expect this GPU to give the interpreter's bits "
    "for your own {kernels} too, except where a report's notes say otherwise.",
    "unit-differs": "The special-function unit differs from the model's. {Kernels} that use it, as "
    "most that call exp, log or tanh do, will not give the interpreter's bits here: " + _BY_BUDGET,
    "compiler-differs": "{only} rewrites some code in another way. {Kernels} with the patterns "
    "that failed will not give the interpreter's bits here: " + _BY_BUDGET,
    "not-nvidia": "This is not an NVIDIA GPU, so its bits are not expected to be the model's, and "
    "nothing need be wrong with it. Do not hold it to goldens that were made for NVIDIA's.",
    "incomplete": "No difference was found, but some checks could not be run.",
}


@dataclass(frozen=True)
class ProbedDevice:
    api: str  # whose checks it was given: cuda or vulkan
    info: DeviceInfo
    parts: Mapping[str, Sequence[CheckResult]]  # the checks of the unit, and of the compiler

    @property
    def checks(self) -> list[CheckResult]:
        return [check for part in self.parts.values() for check in part]

    @property
    def verdict(self) -> str:
        """A key of `_MEANINGS`."""
        differ = [name for name, part in self.parts.items() if any(map(_differs, part))]
        if not differ:
            return "same" if all(self.checks) else "incomplete"
        is_foreign = not (self.info.is_nvidias or self.info.api == "interp")
        return "not-nvidia" if is_foreign else f"{differ[0]}-differs"

    @property
    def meaning(self) -> str:
        kernels, unit = _LANGUAGES[self.api], self.parts.get("unit", ())
        only = "The unit gave the model's bits, but the compiler"
        text = _MEANINGS[self.verdict].format(
            kernels=kernels,
            Kernels=kernels[0].upper() + kernels[1:],
            only=only
            if unit and all(unit)
            else "The unit was not checked in full. It differs, or the compiler",
        )
        if self.verdict == "unit-differs" and self.api == "vulkan":
            text += " If the unit passes on cuda, it is only this driver that uses it differently."
        if self.info.api == "interp" and self.verdict == "same":
            return "This is the model itself, so all that it shows is that the checks can be run."
        return text


@dataclass(frozen=True, repr=False)
class ProbeResult:
    devices: tuple[ProbedDevice, ...]
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return all(each.verdict == "same" for each in self.devices)

    @property
    def differs(self) -> bool:
        return any(each.verdict not in ("same", "incomplete") for each in self.devices)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<ProbeResult {', '.join(f'{x.api}: {x.verdict}' for x in self.devices)}>"

    @in_default_mode
    def to_dict(self) -> dict[str, Any]:
        devices = [
            {
                "device": {key: getattr(each.info, key) for key in _ABOUT},
                "language": each.api,
                "verdict": each.verdict,
                "meaning": each.meaning,
                "checks": [_data(name, x) for name, part in each.parts.items() for x in part],
            }
            for each in self.devices
        ]
        return {
            "passed": self.passed,
            "model": MEASURED_ON,
            "devices": devices,
            "notes": list(self.notes),
        }

    @in_default_mode
    def __str__(self) -> str:
        lines = [f"The model was measured on {MEASURED_ON}.", *self.notes]
        return printable("\n".join([*lines, *(x for each in self.devices for x in _lines(each))]))


_ABOUT = ("api", "name", "platform", "driver", "version")


def _differs(check: CheckResult) -> bool:
    return check.report is not None and not check.report.passed


def _data(part: str, check: CheckResult) -> dict[str, Any]:
    data: dict[str, Any] = {"name": check.name, "part": part, "passed": check.passed}
    if (report := check.report) is None:
        assert check.error is not None
        return data | {"error": {"kind": check.error.kind, "message": str(check.error)}}
    data |= {"checked": report.checked, "failed": report.failed}
    if report.failed and (case := report.worst_case):
        fmt = report.conditions.storage
        data["worst_case"] = {
            "inputs": [describe(x, fmt) for x in case.inputs],
            "output": describe(case.output, fmt),
            "expected": describe(case.expected, fmt),
        }
    return data | {"faults": [each.message for each in report.faults], "notes": list(report.notes)}


def _row(check: CheckResult) -> list[str]:
    if (report := check.report) is None:
        return ["ERROR", check.name, textwrap.shorten(str(check.error), 2 * _WIDTH)]
    if report.passed:
        return ["PASS", check.name, f"the same on all {report.checked:,} inputs"]
    if not report.failed or (case := report.worst_case) is None:
        return ["FAIL", check.name, " ".join(each.message for each in report.faults[:1])]
    fmt = report.conditions.storage
    got, wanted, *inputs = (hex_bits(x, fmt) for x in (case.output, case.expected, *case.inputs))
    example = f"{', '.join(inputs)} gives {got}, not {wanted}"
    return ["FAIL", check.name, f"{report.failed:,} of {report.checked:,} differ; {example}"]


def _lines(device: ProbedDevice) -> Iterator[str]:
    info, checks = device.info, device.checks
    details = ", ".join(filter(None, (info.platform, info.driver and f"driver {info.driver}")))
    yield from ("", f"{info.api}: {info.name} ({details}), on {_LANGUAGES[device.api]}")
    rows = iter(table(list(map(_row, checks)), "    "))
    for name, part in device.parts.items():
        yield f"  {_HEADINGS[name]}"
        yield from (next(rows) for _ in part)
    verdict = f"{sum(map(bool, checks))} of {len(checks)} passed. {device.meaning}"
    yield from textwrap.wrap(verdict, _WIDTH, initial_indent="  ", subsequent_indent="  ")
