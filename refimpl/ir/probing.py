"""Finding a kernel's own thresholds, by bisecting over bit patterns."""

from collections.abc import Callable, Set
from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.ir.dependence import from_data
from refimpl.ir.evaluators.numpy.launch import Watcher
from refimpl.ir.opcodes import COMPARISONS, SUMS_AND_PRODUCTS, Opcode
from refimpl.ir.routine import BOOL, BasicBlock, Operation, Register, Routine, Site

# A select on a carry bit, or on sin's quadrant, flips millions of times. Each place in the code
# gets this many, starting from the inputs nearest to 1.
FLIPS_PER_SITE = 16

_FLIPS_PER_HINT = 4
_GRID_BITS = 12
_PARTS = 4  # each round cuts an interval into this many
_MAX_SAMPLES = 1 << 17
_MAX_STATES = 1 << 28  # samples times sites


@dataclass(frozen=True)
class _Site:
    """A hint is never reported; it leads the search into windows such as |x - 3| < 1e-6."""

    place: Operation | BasicBlock
    question: str
    is_hint: bool = False


class _DataWatcher(Watcher):
    """A bounds check, or a loop's count, is no matter of choosing inputs, and is left out."""

    _dependent: Set[Register] = frozenset()

    def begin(self, code: Routine) -> None:
        self._dependent = from_data(code)


class _SiteRecorder(_DataWatcher):
    """For each site, a digest of what each sample did there; 0 if it never came."""

    def __init__(self, count: int, writers: Array, itemsize: int, *, once: bool) -> None:
        """With `once`, an invocation is followed up to its first result, however many it has."""
        self.count, self._itemsize, self._once = count, itemsize, once
        self.states: dict[_Site, Array] = {}
        self.writers = writers.copy()  # the invocation that writes each element, as far as seen
        self.samples = np.empty(0, np.intp)  # each invocation's; `count` if it has none

    def store(self, offsets: Array, size: int, invocations: Array) -> None:
        if self._once:
            self.samples.put(invocations, self.count, mode="clip")
        for byte in range(0, size, self._itemsize):
            elements = np.broadcast_to((offsets + byte) // self._itemsize, invocations.shape)
            inside = (elements >= 0) & (elements < self.writers.size)
            self.writers[elements[inside]] = invocations[inside]

    def branch(self, block: BasicBlock, condition: Array, invocations: Array) -> None:
        if block.condition in self._dependent:
            self._note(_Site(block, "branch"), condition, invocations)

    def operation(
        self, operation: Operation, operands: list[Array], result: Array, invocations: Array
    ) -> None:
        opcode = operation.opcode
        if operation.result not in self._dependent:
            return
        if opcode is Opcode.SELECT:
            self._note(_Site(operation, "select"), operands[0], invocations)
        elif opcode in (*COMPARISONS, Opcode.MIN, Opcode.MAX) and operands[0].dtype != BOOL:
            is_hint = opcode in COMPARISONS
            self._note(_Site(operation, "order", is_hint), operands[0] < operands[1], invocations)
        elif opcode.is_step and result.dtype.kind == "f":
            overflowed = np.isinf(result)
            for operand in operands:
                overflowed = overflowed & np.isfinite(operand)
            self._note(_Site(operation, "overflow"), overflowed, invocations)
            if opcode in SUMS_AND_PRODUCTS and opcode is not Opcode.MUL:
                self._note(_Site(operation, "sign", True), result < 0, invocations)

    def _note(self, site: _Site, outcome: Array, invocations: Array) -> None:
        if np.ndim(outcome) == 0 and site.question != "branch":
            return
        if site not in self.states:
            self.states[site] = np.zeros(self.count, np.uint8)
        samples = self.samples.take(invocations, mode="clip")
        real = samples < self.count
        lanes, outcome = samples[real], np.broadcast_to(outcome, real.shape)[real]
        # A site in a loop is met many times, and every outcome counts.
        states = self.states[site]
        states[lanes] = (states[lanes].astype(np.uint16) * 3 + outcome) % 251 + 1


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A kernel, to be run with one value in all the elements of each invocation."""

    run: Callable[[Array, Watcher], object]  # on the elements of one launch
    length: Callable[[int], int]  # of the shortest launch for that many elements
    step: int  # the elements that an invocation seems to take
    output: Format

    def states(self, values: Array) -> dict[_Site, Array]:
        """Invocations mostly take their elements in order. If not, a first run shows how."""
        first = self._record(values, in_order := self._in_order(values.size), once=False)
        if np.array_equal(first.writers, in_order):
            return first.states
        if (busy := np.unique(first.writers).size) < values.size:  # its loops need not be long
            first = self._record(values[:busy], self._in_order(busy), once=False)
        return self._record(values, first.writers, once=True).states

    def _in_order(self, count: int) -> Array:
        return np.arange(self.length(count * self.step)) // self.step

    def _record(self, values: Array, writers: Array, *, once: bool) -> _SiteRecorder:
        recorder = _SiteRecorder(values.size, writers, self.output.size, once=once)
        busy = np.flatnonzero(np.bincount(writers))
        recorder.samples = samples = np.full(busy[-1] + 2, values.size)
        for start in range(0, values.size, busy.size):
            samples[busy] = np.arange(start, start + busy.size)
            self.run(values.take(samples[writers], mode="clip"), recorder)
        return recorder


def find_thresholds(probe: Probe, code: Routine, fmt: Format) -> Array:
    """Both neighbours of each input where a branch or a select flips, or an overflow begins."""
    ranks = np.empty(0, np.uint64)
    states: dict[_Site, Array] = {}
    fresh = _seeds(code, fmt)
    flips: list[Array] = []
    while fresh.size and ranks.size < _MAX_SAMPLES and ranks.size * len(states) < _MAX_STATES:
        recorded = probe.states(fmt.unrank(fresh.astype(fmt.uint)))
        order = np.argsort(np.concatenate([ranks, fresh]), kind="stable")
        before, added = np.zeros(ranks.size, np.uint8), np.zeros(fresh.size, np.uint8)
        states = {
            site: np.concatenate([states.get(site, before), recorded.get(site, added)])[order]
            for site in states | recorded
        }
        ranks = np.concatenate([ranks, fresh])[order]
        flips, unsettled = _changes(ranks, states, fmt)
        low, gap = ranks[unsettled], ranks[unsettled + 1] - ranks[unsettled]
        cuts = [low + np.maximum(gap // _PARTS * part, 1) for part in range(1, _PARTS)]
        fresh = np.unique(np.concatenate(cuts))
    return fmt.unrank(np.unique(np.concatenate([ranks[:0], *flips])).astype(fmt.uint))


def _changes(ranks: Array, states: dict[_Site, Array], fmt: Format) -> tuple[list[Array], Array]:
    """The ranks on both sides of settled changes, and the intervals to cut next."""
    gaps = np.diff(ranks)
    magnitudes = np.abs(fmt.unrank(ranks.astype(fmt.uint)).astype(np.float64))
    remoteness = np.abs(np.log2(np.clip(magnitudes, 2.0**-1074, 2.0**1023)))
    flips, unsettled = [], [np.empty(0, np.intp)]
    for site, state in states.items():
        changes = np.flatnonzero(state[1:] != state[:-1])
        most = _FLIPS_PER_HINT if site.is_hint else FLIPS_PER_SITE
        if changes.size > most:
            # Finish the narrowest intervals first, or a busy site would never settle any.
            changes = changes[np.lexsort((remoteness[changes], gaps[changes]))[:most]]
        settled = gaps[changes] == 1
        unsettled.append(changes[~settled])
        if not site.is_hint:
            flips += [ranks[changes[settled]], ranks[changes[settled] + 1]]
    return flips, np.unique(np.concatenate(unsettled))


@np.errstate(all="ignore")
def _seeds(code: Routine, fmt: Format) -> Array:
    """An even grid of ranks, and the kernel's constants, both as numbers and as bit patterns."""
    leading = min(_GRID_BITS, fmt.width)
    grid = (np.arange(1 << leading, dtype=np.uint64) << (fmt.width - leading)).astype(fmt.uint)
    values = [fmt.from_bits(grid)]
    written = (each for each in code.operations() if not each.attributes.auxiliary)
    for register in {each for operation in written for each in operation.operands}:
        constant = code.constants.get(register)
        if constant is not None and constant.dtype.kind != "b":
            values.append(constant.reshape(1).astype(fmt.dtype))
            if constant.itemsize == fmt.size:
                values.append(constant.reshape(1).view(fmt.dtype))
    bits = as_uint(np.concatenate(values))
    ranks = fmt.rank(fmt.from_bits(np.concatenate([bits, bits ^ fmt.sign_mask])))
    beside = ranks[grid.size :].reshape(-1, 1) + np.array([-1, 1]).astype(fmt.uint)
    ranks = np.unique(np.concatenate([ranks, beside.reshape(-1)]))
    return ranks[~fmt.is_nan(fmt.unrank(ranks))].astype(np.uint64)


class BranchCoverage(_DataWatcher):
    """Which ways the branches and selects that depend on the input went."""

    def __init__(self) -> None:
        # Inlining and vectors make copies of a branch. They share a key, and cover each other.
        self._outcomes: dict[tuple[Site, str, int], set[bool]] = {}

    def branch(self, block: BasicBlock, condition: Array, invocations: Array) -> None:
        if block.condition in self._dependent:
            self._note((block.site, block.question, block.label), condition)

    def operation(
        self, operation: Operation, operands: list[Array], result: Array, invocations: Array
    ) -> None:
        label = operation.attributes.label
        if label and operation.operands[0] in self._dependent:
            self._note((operation.site, "the condition", label), operands[0])

    def _note(self, key: tuple[Site, str, int], condition: Array) -> None:
        self._outcomes.setdefault(key, set()).update((bool(condition.any()), bool(condition.all())))

    def unreached(self) -> list[str]:
        missed = [
            f"{site}: {question} was never {'false' if True in outcomes else 'true'}"
            for (site, question, _), outcomes in self._outcomes.items()
            if len(outcomes) == 1
        ]
        return list(dict.fromkeys(missed))
