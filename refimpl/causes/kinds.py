"""The kinds of fault, each with its usual fix."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    kind: str  # a stable word for programs to match
    title: str
    fix: str


OVERFLOW = Cause(
    "overflow",
    "an intermediate overflows",
    "clamp the argument first, or rearrange the formula so that nothing in it can outgrow the type",
)
CUT_OFF = Cause(
    "cut-off",
    "cut-off",
    "look for a comparison, clamp, min or max at that threshold, and move it to where the "
    "shortcut is exact; if it is meant, judge by ulp:N,abs:E or waive that range",
)
WRAP = Cause(
    "exponent-wrap",
    "the exponent wraps",
    "clamp exp's argument to the type's range before adding the scale to the exponent bits",
)
CANCELLATION = Cause(
    "cancellation",
    "cancellation",
    "use a form that subtracts no nearly equal values: expm1, log1p, erfc, or a series near zero",
)
MAGNIFIED = Cause(
    "magnified-rounding",
    "an argument's rounding is magnified",
    "carry the argument in two parts, or allow an error that grows with it",
)
INFINITE_INPUT = Cause(
    "infinite-input",
    "an infinite input makes NaN",
    "clamp the input to a finite range, or select the limit for infinities",
)
REDUCTION = Cause(
    "range-reduction",
    "short range reduction",
    "subtract more pieces of pi, with fma, and switch to Payne-Hanek reduction for large arguments",
)
ESTIMATE = Cause(
    "estimate-times-operand",
    "estimate times operand",
    "select the results for zero and infinity, where the product is 0 * inf",
)
TIES = Cause(
    "tie-rule",
    "wrong tie rule",
    "ties go to even in rint and GLSL's roundEven, and away from zero in C's and OpenCL's round",
)
HALF_ADDED = Cause(
    TIES.kind,
    "the sum with 0.5 is itself rounded",
    "call round or rint, or test the fraction x - trunc(x), which is exact; adding 0.5 goes wrong "
    "just below 0.5 and on large odd numbers",
)
FLUSH = Cause(
    "subnormals",
    "subnormals flushed to zero",
    "turn off flush-to-zero and fast-math, or accept it with --allow-flush",
)
INNER_FLUSH = Cause(
    "subnormals",
    "a subnormal intermediate is flushed to zero",
    "keep the intermediate in the normal range and scale last, or judge by ulp:N,abs:E",
)
NARROW = Cause(
    "narrow-arithmetic",
    "narrow arithmetic",
    "keep values in the full type (look for half, mediump and fp16 or bf16 options); if it is "
    "meant, judge by the narrow type's budget",
)
FIXED_POINT = Cause(
    NARROW.kind,
    "fixed-point results",
    "keep results in floating point; if the steps are meant, judge by ulp:N,abs:E",
)
NAN_ABSENT = Cause(
    "nan-assumed-absent",
    "NaN assumed absent",
    "write each comparison directly, since all but != are false for NaN; clamp with selects, not "
    "min and max; build without finite-math options",
)
ZERO_SIGN = Cause(
    "zero-sign", "the sign of zero is lost", "work on the sign bit: use -x, fabs or copysign"
)
OTHER_OP = Cause("other-op", "another op", "check the op's number or name where it is dispatched")
TANH_FORM = Cause("other-op", "the tanh approximation", "judge it as gelu_tanh, or use erf")
WRONG_ORDER = Cause(
    "wrong-comparison", "wrong way to compare", "compare the operands directly, in their own type"
)
MASK = Cause("mask", "a mask instead of a boolean", "AND the vector comparison's mask with 1")
NOTHING_RAN = Cause(
    "never-written",
    "nothing ran",
    "check the launch's size and status, any early return, and which buffer was read back",
)
TWICE = Cause(
    "applied-twice",
    "applied twice",
    "in place, give each element to one invocation: check bounds, and let no vectors overlap",
)

_SAME_CODE = (
    "run the leftover elements through the vector code, by padding or masking the last vector"
)
# By the kind of the judge's fault.
OF_LAYOUT = {
    "buffers-swapped": Cause(
        "buffers-swapped",
        "the input and output buffers are swapped",
        "exchange the two bindings or arguments: the input comes first, and the output last",
    ),
    "reads-output": Cause(
        "reads-output",
        "the result depends on what the output held",
        "store with = rather than +=, and do not read the output when its factor is 0, since "
        "0 * NaN is NaN",
    ),
    "wrong-place": Cause(
        "wrong-place",
        "right value, wrong place",
        "index with the tensor's own offset and strides (cstep, not w * h), on input and output",
    ),
    "never-written": Cause(
        "never-written",
        "never written",
        "check that the grid and the loops cover every element, any early return, and the order "
        "of the buffers",
    ),
    "tail-only": Cause("body-and-tail", "body and tail differ (tail only)", _SAME_CODE),
    "body-only": Cause(
        "body-and-tail",
        "body and tail differ (vector body only)",
        "give the vector code the special cases that the scalar code has",
    ),
    "body-and-tail-differ": Cause("body-and-tail", "body and tail differ", _SAME_CODE),
    "wrong-in-tail": Cause(
        "body-and-tail", "body and tail differ (a special input fails in the tail)", _SAME_CODE
    ),
    "wrong-lanes": Cause(
        "wrong-lanes",
        "only some lanes are wrong",
        "check the code for those lanes: swizzles, shuffles, masks, and each copy in an unrolled "
        "loop",
    ),
    "depends-on-neighbours": Cause(
        "depends-on-neighbours",
        "depends on its neighbours",
        "where one lane sends the whole vector down another path, select the result lane by lane",
    ),
    "padding-overwritten": Cause(
        "padding-overwritten",
        "padding overwritten",
        "stop each row at its width, or declare the gaps free with --padding ignore",
    ),
}
