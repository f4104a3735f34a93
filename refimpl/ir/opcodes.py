"""Everything that an operation can do. An evaluator is one table with an entry for each."""

from enum import Enum, auto
from typing import NamedTuple

from refimpl.arithmetic import Rounding


class Family(Enum):
    EXACT = auto()  # the same on every device, so constants fold
    STEP = auto()  # float arithmetic, whose bits are partly the device's choice
    MARK = auto()  # passes a value on
    READ = auto()  # depends on the launch or on memory
    EFFECT = auto()  # matters even if nothing uses a result


class Opcode(Enum):
    """A family, the kinds of operand if all have one type (bool, integer, float), and a meaning."""

    def __init__(self, family: Family, takes: str, meaning: str) -> None:
        self.family, self.takes, self.meaning = family, takes, meaning
        self.is_step = family is Family.STEP
        self.is_self_contained = family not in (Family.READ, Family.EFFECT)

    COPY = Family.MARK, "bif", "a"
    UNDEFINED = Family.MARK, "", "a, which a specification leaves open where b; the rest are shown"

    SELECT = Family.EXACT, "", "b where a holds, and otherwise c"
    BITCAST = Family.EXACT, "if", "a's bits as another type of their size"
    RESIZE = Family.EXACT, "bi", "a as an integer of another width"
    LOOKUP = Family.EXACT, "i", "element a of `table`, or the nearer end"
    IADD = Family.EXACT, "i", "a + b, wrapped"
    ISUB = Family.EXACT, "i", "a - b, wrapped"
    INEG = Family.EXACT, "i", "-a, wrapped"
    IMUL = Family.EXACT, "i", "the low half of a * b"
    IMUL_HIGH = Family.EXACT, "i", "the high half of a * b"
    IDIV = Family.EXACT, "i", "a / b, toward zero and wrapped; 0 if b is"
    IREM = Family.EXACT, "i", "what IDIV leaves, with a's sign; 0 if b is"
    IMIN = Family.EXACT, "i", "the lesser integer"
    IMAX = Family.EXACT, "i", "the greater integer"
    NOT = Family.EXACT, "bi", "~a"
    AND = Family.EXACT, "bi", "a & b"
    OR = Family.EXACT, "bi", "a | b"
    XOR = Family.EXACT, "bi", "a ^ b"
    SHL = Family.EXACT, "i", "a << b; from the width on, every bit is shifted out"
    SHR = Family.EXACT, "i", "a >> b, likewise"
    POPCOUNT = Family.EXACT, "i", "how many of a's bits are set"
    CLZ = Family.EXACT, "i", "how many zeros lead a's bits"
    # These take floats as they are, where the steps from EQ to GE may flush them first.
    EQUAL = Family.EXACT, "bif", "a == b"
    NOT_EQUAL = Family.EXACT, "bif", "a != b"
    LESS = Family.EXACT, "if", "a < b"
    LESS_EQUAL = Family.EXACT, "if", "a <= b"
    GREATER = Family.EXACT, "if", "a > b"
    GREATER_EQUAL = Family.EXACT, "if", "a >= b"

    # Each is the `Arithmetic`'s method of that name, which also settles NaNs' bits.
    ADD = Family.STEP, "f", "a + b"
    SUB = Family.STEP, "f", "a - b"
    MUL = Family.STEP, "f", "a * b"
    DIV = Family.STEP, "f", "a / b, or a * (1 / b) if the device divides by reciprocal"
    SQRT = Family.STEP, "f", "the square root of a"
    FMA = Family.STEP, "f", "a * b + c, rounded once"
    MAD = Family.STEP, "f", "FMA, or MUL and then ADD, as the device chooses"
    FLOOR = Family.STEP, "f", "the whole number at or below a"
    CEIL = Family.STEP, "f", "the whole number at or above a"
    TRUNC = Family.STEP, "f", "a without its fraction"
    ROUND_EVEN = Family.STEP, "f", "the whole number nearest to a, with ties to even"
    ROUND_AWAY = Family.STEP, "f", "the whole number nearest to a, with ties away from zero"
    MIN = Family.STEP, "f", "the lesser, with -0 below +0; a NaN loses"
    MAX = Family.STEP, "f", "the greater, with +0 above -0; a NaN loses"
    ABS = Family.STEP, "f", "a without its sign; only `flushes` makes it flush"
    NEG = Family.STEP, "f", "a with the other sign; only `flushes` makes it flush"
    COPYSIGN = Family.STEP, "f", "a with b's sign; it never flushes"
    EQ = Family.STEP, "f", "a == b"
    NE = Family.STEP, "f", "a != b, which holds for a NaN"
    LT = Family.STEP, "f", "a < b"
    LE = Family.STEP, "f", "a <= b"
    GT = Family.STEP, "f", "a > b"
    GE = Family.STEP, "f", "a >= b"
    CONVERT = Family.STEP, "f", "a as another type of float"
    TO_INT = Family.STEP, "f", "a as an integer; out of range saturates, and NaN gives 0"
    FROM_INT = Family.STEP, "i", "the integer a as a float"
    CALL = Family.STEP, "", "the library's function `name`; its integer operands have a sign"

    QUERY = Family.READ, "", "`component` of the launch's variable `name`, such as global_id"
    LENGTH = Family.READ, "", "the bytes from address a to the end of its segment"
    IS_UNSET = Family.READ, "", "whether any of the `size` bytes at address a is uninitialised"
    LOAD = Family.EFFECT, "", "the value at address a; outside its segment, a fault and 0"
    STORE = Family.EFFECT, "", "put b at address a"
    MARK_UNSET = Family.EFFECT, "", "the `size` bytes just stored at a are uninitialised where b"
    FORGET = Family.EFFECT, "", "the private segment at address a becomes uninitialised"
    CHECK = Family.EFFECT, "", "report `fault` where a holds"


EXACT_COMPARISONS = {  # each by the step that asks the same
    Opcode.EQ: Opcode.EQUAL,
    Opcode.NE: Opcode.NOT_EQUAL,
    Opcode.LT: Opcode.LESS,
    Opcode.LE: Opcode.LESS_EQUAL,
    Opcode.GT: Opcode.GREATER,
    Opcode.GE: Opcode.GREATER_EQUAL,
}
COMPARISONS = frozenset({*EXACT_COMPARISONS, *EXACT_COMPARISONS.values()})
SUMS = frozenset({Opcode.ADD, Opcode.SUB, Opcode.FMA, Opcode.MAD})
PRODUCTS = frozenset({Opcode.MUL, Opcode.FMA, Opcode.MAD})
SUMS_AND_PRODUCTS = SUMS | PRODUCTS
ROUNDED = SUMS_AND_PRODUCTS | {Opcode.DIV, Opcode.SQRT}


class Attributes(NamedTuple):
    """What an operation says besides its opcode and operands."""

    signed: bool = False  # its integers are two's complement, whatever their registers' type
    auxiliary: bool = False  # a detail of how a front end spelt something: no watcher sees it
    opaque: bool = False  # a COPY that the device's compiler cannot see through, such as a call's
    # Steps.
    rounding: Rounding = "rte"  # of a conversion, a sum, a product, a quotient or a root
    flushes: bool | None = None  # None leaves subnormals to the device
    flushes_late: bool = False  # a result is spared if rounding it finely would make it normal
    one_nan: bool = False  # every NaN that it gives has all its bits set, but for the sign
    divides_exactly: bool = False  # even on a device that divides by reciprocal
    contracts: bool = False  # a device that fuses may join it with its neighbour into an FMA
    relaxed: bool = False  # a CONVERT that only carries a value to or from a step run in f16
    name: str = ""
    builtin: str = ""  # the source's function that it is a step of, such as native_exp or FMix
    component: int = 0  # of a result that is a vector
    table: bytes = b""
    label: int = 0  # marks a SELECT that the source itself asks for; its inlined copies share it
    # Memory.
    size: int = 0
    stride: int = 0  # bytes that a load's or a store's address grows by with the global id
    padding: bool = False  # what is stored need not be initialised
    # CHECK, and UNDEFINED, which has a `fault` only if it is one to use the value.
    fault: str = ""
    wording: str = ""
    stand_ins: tuple[float, ...] = ()  # what else a device might give


PLAIN = Attributes()
