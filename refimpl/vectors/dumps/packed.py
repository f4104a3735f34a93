"""A list of strings that takes about as much memory as their characters."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

_BATCH = 1 << 12  # strings
_PIECE = 1 << 16  # characters


class Packed:
    """Strings without newlines, kept as a few long `blocks` with a newline between each two."""

    def __init__(self, strings: Iterable[str]) -> None:
        self.blocks: list[str] = []
        self._count = 0
        self._opened: tuple[int, list[str]] = (-1, [])
        self.keep(strings)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(block.split("\n") for block in self.blocks)

    def __getitem__(self, position: int) -> str:
        number, offset = divmod(range(self._count)[position], _BATCH)
        if self._opened[0] != number:
            self._opened = number, self.blocks[number].split("\n")
        return self._opened[1][offset]

    def keep(self, strings: Iterable[str]) -> None:
        """Replace the contents in place. `strings` may draw on them, one or more for each."""
        stream, used, count = iter(strings), 0, 0
        while batch := list(islice(stream, _BATCH)):
            self.blocks[used : used + 1] = ["\n".join(batch)]
            used, count = used + 1, count + len(batch)
        del self.blocks[used:]
        self._count, self._opened = count, (-1, [])

    def edit(self, change: Callable[[str], str]) -> None:
        """Change each block in place. Its newlines must stay."""
        for number, block in enumerate(self.blocks):
            self.blocks[number] = change(block)
        self._opened = (-1, [])

    def has(self, text: str) -> bool:
        return any(text in block for block in self.blocks)

    def find(self, pattern: str | re.Pattern[str]) -> int | None:
        """The position of the first string that has a match."""
        for number, block in enumerate(self.blocks):
            if match := re.search(pattern, block):
                return number * _BATCH + block.count("\n", 0, match.start())
        return None

    def matches(self, pattern: str | re.Pattern[str]) -> bool:
        return self.find(pattern) is not None

    def spread(self, count: int) -> list[str]:
        """About `count` strings, evenly spaced."""
        return [self[at] for at in range(0, self._count, max(1, self._count // count))]


def each_line(text: str) -> Iterator[str]:
    """The text's lines, without a list of them all."""
    start = 0
    while (end := text.find("\n", start + _PIECE)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")
