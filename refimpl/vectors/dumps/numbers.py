"""A text dump's tokens as values, each rounded once."""

import re
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import U8, Format
from refimpl.literals import parse_bits
from refimpl.vectors.dumps.base import Dump, Request
from refimpl.vectors.dumps.precision import decimal_bounds

MAX_TOKEN_CHARACTERS = 2000

_HEX_SUFFIXES = (".hex", ".mem", ".memh")
_HEX_DIGITS = re.compile(r"[0-9a-fxz_\n]*")
# A hex word that no one would write as a decimal: it has a letter that is no short exponent's.
_ONLY_HEX = re.compile(r"[a-df]|^e|e$|e\d{4}|e\d*e", re.MULTILINE)
_UNKNOWN_DIGIT = re.compile(r"(?:0x)?(?!0x)[0-9a-f_]*[xz][0-9a-fxz_]*")
_PATTERN = re.compile(r"0x([0-9a-f_]+)(?:ul{0,2}|l{1,2})?")
_NOT_FINITE = re.compile(
    r"([-+]?)(?:(1\.#inf|\.?inf)|1\.#(?:ind|[qs]nan)|\.?[qs]?nan[qs]?)0*(?:e\+0+|f)?"
)
_SUFFIXED = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[ed]([-+]?\d+))?[fh]?")
_HEX_FLOAT = re.compile(r"([-+]?0x[0-9a-f]*\.?[0-9a-f]*p[-+]?\d+)f?")
_WHOLE = re.compile(r"([-+]?\d{1,20})(?:\.0*|u)?")


class Tokens:
    """One dump's values as text, and the means to say which of them is wrong."""

    def __init__(
        self, request: Request, fmt: Format, tokens: list[str], line_of: Callable[[int], int]
    ) -> None:
        self.request, self.fmt, self.line_of = request, fmt, line_of
        self.joined = "\n".join(tokens).lower()
        self.original, self.tokens = tokens, self.joined.split("\n")

    def parse(self) -> Dump:
        lengths = np.fromiter(map(len, self.tokens), np.intp, len(self.tokens))
        if lengths.max() > MAX_TOKEN_CHARACTERS:
            problem = f"is over the limit of {MAX_TOKEN_CHARACTERS} characters for a number"
            self._refuse(int(lengths.argmax()), problem)
        if lengths.min() == 0:
            raise self.request.error(
                "a cell is empty. If that is how a NaN was written, write nan instead",
                self.line_of(int(lengths.argmin())),
            )
        if not self.joined.isascii():
            self._refuse(next(at for at, t in enumerate(self.tokens) if not t.isascii()))
        if self.request.encoding == "bits":
            return Dump(self._integers(-self.fmt.sign_mask, (1 << self.fmt.width) - 1))
        if self._is_hex(int(lengths.max())):
            return Dump(self._patterns())
        if self.fmt is U8:
            return Dump(self._integers(-1, 255))  # SIMD comparisons give -1, which the judge fails
        if not self.fmt.is_float:
            return Dump(self._integers(-self.fmt.sign_mask, self.fmt.magnitude_mask))
        return self._floats()

    def _refuse(self, position: int, problem: str | None = None) -> NoReturn:
        token = self.tokens[position]
        if problem is None and _UNKNOWN_DIGIT.fullmatch(token):
            problem = "has an x or z digit: the simulator never drove this value, so it has no bits"
        if problem is None and token == "...":
            problem = "stands for values that were left out; print the whole array, or save it"
        problem = problem or f"is not a number that {self.fmt} can hold"
        raise self.request.error(
            f"{self.original[position][:40]!r} {problem}", self.line_of(position)
        )

    def _is_hex(self, longest: int) -> bool:
        """Whether the tokens are all bit patterns, with or without 0x."""
        encoding, digits = self.request.encoding, 2 * self.fmt.size
        if encoding not in (None, "exact", "raw"):
            return encoding == "hex"
        if self.joined.startswith("0x") or "\n0x" in self.joined:
            return all(t == "0" or _PATTERN.fullmatch(t) for t in self.tokens)
        if not _HEX_DIGITS.fullmatch(self.joined):
            # One damaged word must be named itself, not the first good one.
            word = re.compile(f"[0-9a-f]{{{digits}}}")
            spread = self.tokens[:: max(1, len(self.tokens) // 50)]
            hexes = [t for t in spread if word.fullmatch(t) and _ONLY_HEX.search(t)]
            return 2 * len(hexes) > len(spread)
        if self.fmt is U8 and "f" not in self.joined:
            return False
        if self.request.path.suffix.lower() in _HEX_SUFFIXES or _ONLY_HEX.search(self.joined):
            return not (self.fmt is U8 and "false" in self.joined)
        padded = re.search(r"^0\d", self.joined, re.MULTILINE) is not None
        full = [token for token in self.tokens if token != "0"]
        if longest == digits and all(len(token) == digits for token in full):
            if "e" in self.joined or (padded and self.fmt.is_float):
                return True
            if padded or self.fmt.is_float:
                self._refuse(
                    self.tokens.index(full[0]),
                    "may be a hex bit pattern or a decimal; pass --encoding hex or decimal",
                )
        return False

    def _patterns(self) -> Array:
        words, digits = self.tokens, 2 * self.fmt.size
        if not re.fullmatch(r"[0-9a-f\n]*", self.joined):
            words = []
            for position, token in enumerate(self.tokens):
                match = _PATTERN.fullmatch(token if token.startswith("0x") else "0x" + token)
                if match is None or not match[1].strip("_"):
                    self._refuse(position)
                words.append(match[1].replace("_", ""))
        lengths = np.fromiter(map(len, words), np.intp, len(words))
        if self.fmt is U8:
            lengths = np.array([max(digits, len(word.lstrip("0"))) for word in words])
        # %x drops leading zeros, but then some word is still nearly as wide as the type.
        stated = self.request.encoding == "hex" or not self.fmt.is_float
        if lengths.max() > digits or (lengths.max() < digits and not stated):
            self._refuse(
                int(lengths.argmax()),
                f"has {lengths.max()} hex digits, but a bit pattern of {self.fmt} has {digits}: "
                "the dump looks like another type",
            )
        short = np.flatnonzero(lengths < digits if lengths.max() == digits else [])
        # A zero-padded dump has no short words, so one there has lost digits.
        if short.size and self.fmt is not U8 and any(w[0] == "0" and w != "0" for w in words):
            self._refuse(
                int(short[0]), f"is cut short: other bit patterns here have {digits} digits"
            )
        return self.fmt.from_bits([int(word, 16) for word in words])

    def _integers(self, least: int, most: int) -> Array:
        values = []
        for position, token in enumerate(self.tokens):
            value = int(token) if token.isdigit() else self._integer(position, token)
            if not least <= value <= most:
                self._refuse(position, f"is outside {least} to {most}: it looks like another type")
            values.append(value % (1 << self.fmt.width))
        return self.fmt.from_bits(values)

    def _integer(self, position: int, token: str) -> int:
        if match := _WHOLE.fullmatch(token):
            return int(match[1])
        if self.fmt is U8 and token in ("false", "true"):
            return int(token == "true")
        if (match := _PATTERN.fullmatch(token)) and len(match[1]) == 2 * self.fmt.size:
            return int(self.fmt.from_bits(int(match[1].replace("_", "") or "0", 16)))
        if match := re.fullmatch(r"[-+]?\d\.(\d+)e\+?(\d{1,2})", token):
            if len(match[1]) < int(match[2]) and self.fmt is not U8:
                self._refuse(position, "has too few digits to give an integer exactly")
            if float(token).is_integer():
                return int(float(token))
        return self._refuse(position)

    def _floats(self) -> Dump:
        fmt, tokens = self.fmt, self.tokens
        exact: dict[int, int] = {}  # the bits of the tokens that are not decimals
        if "_" in self.joined:  # float() would take 1_0 as ten
            self._refuse(next(at for at, token in enumerate(tokens) if "_" in token))
        try:
            wide = np.array(list(map(float, tokens)))
        except ValueError:
            wide = np.array([self._unusual(at, token, exact) for at, token in enumerate(tokens)])
        values = narrow(wide, fmt).copy()
        bits, nans = as_uint(values), np.isnan(wide)
        bits[nans] = np.signbit(wide[nans]).astype(fmt.uint) * fmt.sign_mask | fmt.nan_bits
        # float64 came first. That second rounding can matter only exactly on a midpoint.
        if fmt.size < 8:
            with np.errstate(all="ignore"):
                below, above = (narrow(np.nextafter(wide, end), fmt) for end in (-np.inf, np.inf))
            midpoints = (as_uint(below) != as_uint(above)) & (wide != 0) & np.isfinite(wide)
            for position in np.flatnonzero(midpoints).tolist():
                bits[position] = parse_bits(tokens[position], fmt)
        for position, pattern in exact.items():
            bits[position] = pattern

        decimals = np.isfinite(wide)
        decimals[list(exact)] = False
        if "x" in self.joined:
            decimals &= np.array(["x" not in token for token in tokens])
        bounds, notes = decimal_bounds(self.request, fmt, tokens, wide, values, decimals)
        for position in np.flatnonzero(np.isinf(widen(values))).tolist():
            if position not in exact and "inf" not in tokens[position]:
                self._refuse(int(position), f"is beyond {fmt}'s range: it looks like another type")
        return Dump(values, bounds, notes)

    def _unusual(self, position: int, token: str, exact: dict[int, int]) -> float:
        """One token's value. Its spelling in `tokens` becomes one that Python reads."""
        try:
            if "x" not in token:
                return float(token)
            if match := _HEX_FLOAT.fullmatch(token):
                self.tokens[position] = match[1]
                return float.fromhex(match[1])
        except OverflowError:
            return np.inf
        except ValueError:
            pass
        if match := _NOT_FINITE.fullmatch(token):
            self.tokens[position] = match[1] + ("inf" if match[2] else "nan")
        elif match := _SUFFIXED.fullmatch(token):
            self.tokens[position] = match[1] + (f"e{match[2]}" if match[2] else "")
        elif match := _PATTERN.fullmatch(token):
            try:
                exact[position] = parse_bits("0x" + match[1], self.fmt)
            except InputError as error:
                raise self.request.error(str(error), self.line_of(position)) from None
            return 0.0
        elif token.lstrip("+-").startswith("1.#"):
            self._refuse(position, "is an infinity or a NaN, cut too short to tell which")
        else:
            self._refuse(position)
        return float(self.tokens[position])
