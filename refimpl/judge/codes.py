"""What a rule can say of one element."""

from enum import IntEnum


class Code(IntEnum):
    PASSED = 0
    PERMITTED_FLUSH = 1
    WAIVED = 2
    UNJUDGED = 3
    UNDECIDED = 4  # the dump's decimal stands for both passing and failing values
    INACCURATE = 5
    BITS_DIFFER = 6
    NAN_BITS = 7
    UNEXPECTED_NAN = 8
    MISSING_NAN = 9
    UNEXPECTED_INFINITY = 10
    MISSING_INFINITY = 11
    ZERO_SIGN = 12
    SPECIAL_VALUE = 13
    FLUSHED = 14
    WRONG_RESULT = 15
    NAN_OPERAND = 16
    NOT_BOOLEAN = 17
    OUT_OF_RANGE = 18
    WRONG_STEP = 19
    INCONSISTENT = 20
    NEVER_WRITTEN = 21  # the last, since of several rules' codes the highest counts

    @property
    def kind(self) -> str:
        """The name in reports."""
        return self.name.lower().replace("_", "-")


# Plain integers, because NumPy would widen an array of codes to compare it with an enum.
LAST_CHECKED = int(Code.WAIVED)
FIRST_FAILURE = int(Code.INACCURATE)

PHRASES = {
    Code.INACCURATE: "error over the bound",
    Code.BITS_DIFFER: "different bits",
    Code.NAN_BITS: "a different NaN",
    Code.UNEXPECTED_NAN: "NaN",
    Code.MISSING_NAN: "a number instead of NaN",
    Code.UNEXPECTED_INFINITY: "infinity",
    Code.MISSING_INFINITY: "a finite number instead of infinity",
    Code.ZERO_SIGN: "zero of the wrong sign",
    Code.SPECIAL_VALUE: "not the prescribed result",
    Code.FLUSHED: "what flushing subnormals would give",
    Code.WRONG_RESULT: "wrong result",
    Code.NAN_OPERAND: "wrong result with a NaN operand",
    Code.NOT_BOOLEAN: "neither 0 nor 1",
    Code.OUT_OF_RANGE: "outside the op's range",
    Code.WRONG_STEP: "a step the wrong way",
    Code.INCONSISTENT: "other bits than the same input gave elsewhere",
    Code.NEVER_WRITTEN: "never written",
}
