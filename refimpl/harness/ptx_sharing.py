"""How a CUDA kernel shares its output among threads, read from the arithmetic of its addresses.

Each integer is followed as a polynomial in the block's number, the thread's, and the parameters.
Branches are ignored, so a loop shows its first round.
"""

import itertools
from bisect import bisect
from collections import Counter
from collections.abc import Collection, Iterator

from refimpl.frontends.ptx.addresses import Transfer
from refimpl.frontends.ptx.module import Address, Name, Operand, PtxFunction, Statement, names_in
from refimpl.harness.signature import Sharing

# A term is its sorted factors. A parameter is a factor by its position, in digits.
_Term = tuple[str, ...]
_Polynomial = dict[_Term, int]

_BLOCK, _THREADS, _THREAD = "%ctaid.x", "%ntid.x", "%tid.x"
_UNKNOWN, _UNKNOWN_OF_BLOCK = "?", "? of the block"
_MOST_TERMS, _MOST_FACTORS = 16, 4
_WARP, _USUAL_BLOCK, LARGEST_BLOCK = 32, 256, 1024


def sharing(kernel: PtxFunction, outputs: Collection[int]) -> Sharing:
    """`outputs` are the positions of the pointers that it stores through."""
    integers = _Integers(kernel)
    stores = [
        (address, size)
        for address, size in integers.stores
        if any(address.get((str(n),)) == 1 for n in outputs) and len(_of_block(address)) == 1
    ]
    fixed = kernel.required_size or kernel.largest_size
    threads = fixed[0] if fixed else _USUAL_BLOCK
    plain = Sharing(threads=threads, has_blocks=_BLOCK in integers.read or integers.calls)
    if not stores:
        return plain
    # Of a loop over vectors and another over the tail, the first decides.
    address = max((each for each, _ in stores), key=lambda each: each[_of_block(each)[0]])
    (term,) = _of_block(address)
    share, gap = address[term], address.get((_THREAD,), 0)
    if share <= 0 or _BLOCK not in term:
        return plain
    found = plain._replace(gap=gap, counts=tuple(_counts(integers, term, share)))
    if term == (_BLOCK, _THREADS):
        return found._replace(thread_bytes=share)
    if len(term) == 2 and term[0] == _BLOCK and term[1].isdecimal():
        return plain._replace(row=int(term[1]), loops=_stores_in_a_loop(kernel))
    if term != (_BLOCK,):
        return plain
    is_assumed = kernel.required_size is None and _THREADS not in integers.read
    if is_assumed and (step := _least_step(integers, address)):
        threads = min(step, threads) if fixed else step
    elif is_assumed and fixed is None:
        sizes = {each.get((), 0): size for each, size in stores if each.get(term) == share}
        threads = share // sum(sizes.values())
    elif kernel.required_size is None:
        threads = min(threads, share // (gap or 1))
    # Blocks that overlap are a fault, which no launch should hide.
    is_likely = threads % _WARP == 0 and 0 < threads <= LARGEST_BLOCK and gap * threads <= share
    return found._replace(block_bytes=share, threads=threads) if is_likely else plain


def _least_step(integers: "_Integers", address: _Polynomial) -> int:
    """A thread that goes on to the place of thread t + 128 takes its block to have 128."""
    gap, (term,) = address.get((_THREAD,), 0), _of_block(address)
    if gap <= 0:
        return 0
    ahead = (_sum(each, _product(address, {(): -1})) for each, _ in integers.stores)
    steps = [*integers.steps, *(abs(each[()]) / gap for each in ahead if each.keys() == {()})]
    return int(min((x for x in steps if 0 < x * gap < address[term] and x % _WARP == 0), default=0))


def _stores_in_a_loop(kernel: PtxFunction) -> bool:
    stores = [
        at
        for at, each in enumerate(kernel.statements)
        if "global" in each.modifiers and each.opcode == "st"
    ]
    for end, each in enumerate(kernel.statements):
        for label in names_in(each.operands[0]) if each.opcode == "bra" and each.operands else ():
            start = each.labels.find(label.text)
            if isinstance(start, int) and bisect(stores, start - 1) < bisect(stores, end):
                return True
    return False


def _of_block(value: _Polynomial) -> list[_Term]:
    return [term for term in value if _BLOCK in term or _UNKNOWN_OF_BLOCK in term]


def _counts(integers: "_Integers", term: _Term, share: int) -> Iterator[tuple[int, int]]:
    """The parameters that an index is compared with, and the bytes for which each one counts."""
    units: dict[int, set[float]] = {}
    for difference in integers.differences:
        for (first, *others), factor in (each for each in difference.items() if each[0]):
            if first.isdecimal() and not others and _of_block(difference) == [term]:
                units.setdefault(int(first), set()).add(-share * factor / difference[term])
    for position, (unit, *rivals) in units.items():
        # A kernel that works out n / 4 is told of elements, though its tail has one to a thread.
        if {(str(position),): 1} in integers.divided:
            yield position, 1
        elif not rivals and unit >= 1 and unit.is_integer():
            yield position, int(unit)


class _Integers:
    def __init__(self, kernel: PtxFunction) -> None:
        self.stores: list[tuple[_Polynomial, int]] = []  # each address, with its size in bytes
        self.differences: list[_Polynomial] = []  # of what is compared
        self.divided: list[_Polynomial] = []  # or rounded down, by a constant
        self.steps: list[float] = []  # by which loops advance, in threads
        self.read: set[str] = set()  # special registers
        self.calls = any(each.opcode == "call" for each in kernel.statements)  # and may read more
        self._values: dict[str, _Polynomial] = {
            each.name: {(str(n),): 1} for n, each in enumerate(kernel.parameters) if not each.shape
        }
        for statement in kernel.statements:
            if len(statement.operands) > 1:
                self._follow(statement)

    def _follow(self, statement: Statement) -> None:
        opcode, modifiers = statement.opcode, statement.modifiers
        target, *sources = statement.operands
        if opcode == "st":
            size = Transfer(modifiers[-1] if modifiers else "", statement.width).size
            self.stores.append((self._value(target), max(size, 1)))
            return
        values = list(map(self._value, sources))
        is_integer = all(each[0] not in "fe" and each[:2] != "bf" for each in modifiers)
        result = None
        match opcode if is_integer or opcode == "ld" else "", values:
            case "mov" | "cvt" | "cvta", [a]:
                result = a
            case "ld", [a] if "param" in modifiers:
                result = a
            case "add" | "or", [a, b]:  # compilers write `or` for a sum that cannot carry
                result = _sum(a, b)
                if _is_same_register(target, sources[0]) and (_THREAD,) in a and b.keys() == {()}:
                    self.steps.append(b[()] / a[_THREAD,])
            case "sub", [a, b]:
                result = _sum(a, _product(b, {(): -1}))
            case "mul" | "mad", [a, b, *rest] if "hi" not in modifiers:
                result = _sum(_product(a, b), *rest)
            case "shl", [a, b] if b.keys() == {()} and 0 <= b[()] < 64:
                result = _product(a, {(): 1 << b[()]})
            case "div" | "rem" | "shr" | "and", [a, b] if b.keys() == {()}:
                self.divided.append(a)
            case "setp", [a, b, *_]:
                self.differences.append(_sum(a, _product(b, {(): -1})))
        if result is None or not isinstance(target, Name) or not _is_small(result):
            result = {(_UNKNOWN_OF_BLOCK if any(map(_of_block, values)) else _UNKNOWN,): 1}
        self._values |= {name.text: result for name in names_in(target)}

    def _value(self, operand: Operand) -> _Polynomial:
        if isinstance(operand, int):
            return _sum({(): operand})
        if isinstance(operand, Address) and operand.base is not None:
            return _sum(self._value(operand.base), {(): operand.offset})
        if isinstance(operand, Name) and operand.variable is None and operand.component:
            self.read.add(special := f"{operand.text}.{operand.component}")
            return {(special,): 1}
        known = self._values.get(operand.text) if isinstance(operand, Name) else None
        return {(_UNKNOWN,): 1} if known is None else known


def _is_same_register(a: Operand, b: Operand) -> bool:
    return isinstance(a, Name) and isinstance(b, Name) and a.text == b.text


def _sum(*values: _Polynomial) -> _Polynomial:
    total = Counter[_Term]()
    for value in values:
        total.update(value)
    return {term: factor for term, factor in total.items() if factor}


def _product(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    return _sum(*({tuple(sorted(s + t)): a[s] * b[t]} for s, t in itertools.product(a, b)))


def _is_small(value: _Polynomial) -> bool:
    fits = all(len(term) <= _MOST_FACTORS and abs(n) < 1 << 64 for term, n in value.items())
    return fits and len(value) <= _MOST_TERMS
