"""A trace as data, as JSON and as text."""

from dataclasses import asdict, dataclass
from pathlib import PurePath
from typing import Any

from refimpl.bits import Array, as_uint
from refimpl.float_mode import in_default_mode
from refimpl.formats import find_format
from refimpl.literals import describe
from refimpl.outcome import KernelFault

JSON_VERSION = 1

_WORDING = {
    "invalid": "invalid operation",
    "cancellation": "heavy cancellation",
    "undefined": "undefined result",
}


@dataclass(frozen=True, kw_only=True)
class TraceStep:
    """Operands and result are 0-D arrays. `source` is the text of the line, where it is known."""

    name: str
    operands: tuple[Array, ...]
    result: Array
    file: str | None = None
    line: int | None = None
    function: str = ""
    source: str = ""
    event: str | None = None  # overflow, division-by-zero, invalid, flush, cancellation, undefined

    @property
    def place(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}" if self.file else self.function


@dataclass(frozen=True, kw_only=True, repr=False)
class Trace:
    subject: str
    setting: dict[str, str]
    inputs: tuple[Array, ...]
    result: Array
    steps: tuple[TraceStep, ...]
    faults: tuple[KernelFault, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def first(self) -> TraceStep | None:
        """The first step with an event."""
        return next((step for step in self.steps if step.event), None)

    def _marked(self) -> dict[int, str]:
        """For the first step with each kind of event: its index, and that event."""
        firsts = {step.event: i for i, step in reversed(list(enumerate(self.steps)))}
        return {i: event for event, i in sorted(firsts.items(), key=lambda item: item[1]) if event}

    @in_default_mode
    def to_dict(self) -> dict[str, Any]:
        marks = [
            {"event": event, "step": i, "file": self.steps[i].file, "line": self.steps[i].line}
            for i, event in self._marked().items()
        ]
        steps = [
            {
                **asdict(step),
                "operands": [_described(operand) for operand in step.operands],
                "result": _described(step.result),
            }
            for step in self.steps
        ]
        return {
            "version": JSON_VERSION,
            "passed": not self.faults,
            "subject": self.subject,
            **self.setting,
            "inputs": [_described(x) for x in self.inputs],
            "result": _described(self.result),
            "steps": steps,
            "marks": marks,
            "faults": [asdict(fault) for fault in self.faults],
            "notes": list(self.notes),
        }

    def _opening(self) -> list[str]:
        choices = ", ".join(f"{name} {value}" for name, value in self.setting.items())
        return [f"{self.subject} at {', '.join(map(_shown, self.inputs))}", f"with {choices}"]

    def _ending(self) -> list[str]:
        return [
            f"result: {_shown(self.result)}",
            *(
                f"first {_worded(event)}: {self.steps[i].name} at {self.steps[i].place}"
                for i, event in self._marked().items()
            ),
            *(f"note: {note}" for note in self.notes),
            *(f"fault: {fault.message}" for fault in self.faults),
        ]

    @in_default_mode
    def __str__(self) -> str:
        lines, marked, heading = self._opening(), self._marked(), None
        calls = list(map(_call, self.steps))
        width = min(max(map(len, calls), default=0), 48)
        for index, (step, call) in enumerate(zip(self.steps, calls, strict=True)):
            if step.place != heading:
                heading = step.place
                lines += ["", f"{step.place}  {step.source}".rstrip()]
            mark = f"  <-- first {_worded(marked[index])}" if index in marked else ""
            lines.append(f"    {call:<{width}} = {_shown(step.result)}{mark}")
        return "\n".join([*lines, "", *self._ending()])

    @in_default_mode
    def __repr__(self) -> str:
        return f"<Trace {self._opening()[0]}: {_shown(self.result)}, {len(self.steps)} steps>"

    @in_default_mode
    def _repr_html_(self) -> str:
        from refimpl.render.markup import Markup, bullets, fragment, table, tag

        marked, rows, place = self._marked(), [], None
        for index, step in enumerate(self.steps):
            where = ["", ""] if step.place == place else [step.place, step.source]
            mark = tag("strong", f"first {_worded(marked[index])}") if index in marked else ""
            rows.append([*where, _call(step), _shown(step.result), Markup(mark)])
            place = step.place
        title, setting = self._opening()
        steps = table(rows, ("place", "source", "step", "result", ""), "numbers")
        parts = tag("h2", title), tag("p", setting, "quiet"), *bullets(self._ending()), steps
        return fragment(parts)


def _call(step: TraceStep) -> str:
    return f"{step.name}({', '.join(map(_brief, step.operands))})"


def _worded(event: str) -> str:
    return _WORDING.get(event, event.replace("-", " "))


def _described(value: Array) -> dict[str, str]:
    bits = int(as_uint(value))
    if fmt := find_format(value.dtype):
        return describe(bits, fmt)
    text = str(value.item()).lower()
    return {"decimal": text, "hex": text, "bits": f"0x{bits:0{2 * value.itemsize}x}"}


def _is_pattern(value: Array) -> bool:
    return value.dtype.kind == "u" and value.itemsize > 1


def _brief(value: Array) -> str:
    return _described(value)["bits" if _is_pattern(value) else "decimal"]


def _shown(value: Array) -> str:
    is_plain = value.dtype.kind == "b" or _is_pattern(value)
    return _brief(value) + ("" if is_plain else f" [{_described(value)['bits']}]")
