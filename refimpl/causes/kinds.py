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
UNDERFLOW = Cause(
    "underflow",
    "an intermediate underflows",
    "scale the operands first, or rearrange the formula so that nothing in it is far smaller than "
    "the result",
)
CUT_OFF = Cause(
    "cut-off",
    "cut-off",
    "look for a comparison, clamp, min or max at that threshold, and move it to where the "
    "shortcut is exact; if that is intended, judge by ulp:N,abs:E or waive that range",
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
FUSED = Cause(
    CANCELLATION.kind,
    "cancellation after only one product is fused",
    "turn off contraction there (FP_CONTRACT OFF, precise, -ffp-contract=off), so that both "
    "products are rounded alike",
)
MAGNIFIED = Cause(
    "magnified-rounding",
    "an argument's rounding is magnified",
    "carry the argument in two parts, or allow an error that grows with it",
)
PAST_A_STEP = Cause(
    MAGNIFIED.kind,
    "a rounding takes a value across a threshold",
    "work out that operand exactly or in a wider type, or check the result and correct it by one",
)
INTEGER_OVERFLOW = Cause(
    OVERFLOW.kind,
    "an integer overflows",
    "keep the value in a wider type, or as a float; or clamp it to the type's range first",
)
INFINITE_INPUT = Cause(
    "infinite-input",
    "an infinite input makes NaN",
    "clamp the input to a finite range, or select the limit for infinities",
)
SPECIAL_OPERAND = Cause(
    INFINITE_INPUT.kind,
    "zeros and infinities have no cases of their own",
    "select the op's prescribed results where an operand is zero, infinite or NaN",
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
ZERO_POINT_FIRST = Cause(
    TIES.kind,
    "ties go the wrong way",
    "round the quotient to a whole number first, and then add the zero point",
)
ODD_TIES = Cause(
    TIES.kind,
    ZERO_POINT_FIRST.title,
    "round as the op does, and before adding an offset such as a zero point, which moves the ties",
)
ROUNDING_MODE = Cause(
    "rounding-mode",
    "wrong rounding mode",
    "name the rounding in the conversion (_rte or _rtz in OpenCL) or call rint first, since a "
    "plain cast to an integer and a shift of the bits both truncate",
)
DOUBLE_ROUNDING = Cause(
    "double-rounding",
    "double rounding",
    "round once, straight to the output type; or round the first step to odd, which is to "
    "truncate and set the last bit if anything was lost",
)
STEPWISE = Cause(
    "rounded-steps",
    "each step is rounded",
    "work in a wider type and round once, or allow for the steps with ulp:N",
)
FLUSHED_STEPS = Cause(
    "subnormals",
    "each step flushes subnormals to zero",
    "turn off flush-to-zero and fast-math, or accept it: --allow-flush covers operands and "
    "results, and ulp:N,abs:E the steps between",
)
UNFUSED = Cause(
    "unfused",
    "the product is rounded before the sum",
    "call fma, since mad and a * b + c may round twice; Vulkan lets even fma do so",
)
RECIPROCAL = Cause(
    "division-by-reciprocal",
    "division by reciprocal",
    "divide, and build without fast-math; if the reciprocal is meant, allow for it with ulp:N",
)
UNSATURATED = Cause(
    "saturation",
    "missing saturation",
    "clamp to the output type's range before converting, or use a saturating conversion "
    "(convert_T_sat in OpenCL)",
)
SATURATED = Cause(
    "saturation",
    "saturation that was not asked for",
    "remove the clamp or the saturating instruction; if it is meant, a cast takes "
    "--param saturate=true",
)
WRONG_LIMIT = Cause(
    "saturation",
    "saturation at the wrong value",
    "clamp to the output type's own least and largest values",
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
WIDE = Cause(
    "wide-arithmetic",
    "wide arithmetic",
    "divide in the compute type; if the wider one is meant, name it with --compute",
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
NAN_LOST = Cause(
    NAN_ABSENT.kind,
    "a NaN is lost",
    "return NaN first if either operand is one: comparisons with NaN are false, and fmin and fmax "
    "ignore it",
)
NAN_KEPT = Cause(
    NAN_ABSENT.kind,
    "a NaN gets through",
    "test for NaN first, on the bits, since finite-math options remove isnan and x != x",
)
NAN_BITS = Cause(
    NAN_ABSENT.kind,
    NAN_LOST.title,
    "test for NaN before rounding or shifting the bits, and return one with its quiet bit set",
)
ZERO_SIGN = Cause(
    "zero-sign", "the sign of zero is lost", "work on the sign bit: use -x, fabs or copysign"
)
ZERO_ORDER = Cause(
    ZERO_SIGN.kind,
    "the sign of zero is ignored",
    "where a == b, OR the operands' bits for the lesser and AND them for the greater",
)
LOST_SIGN = Cause(
    "lost-sign",
    "an operand's sign is lost",
    "the formula holds only for positive operands: call the built-in, or put the sign or the "
    "quadrant back afterwards",
)
REMAINDER = Cause(
    "remainder-sign",
    "the remainder has the wrong sign",
    "fmod is a - b * trunc(a / b), with a's sign; for floor_mod, add b to that if it is not zero "
    "and its sign differs from b's",
)
SWAPPED = Cause(
    "swapped-operands",
    "swapped operands",
    "check the order of the buffers and of the arguments, and any reversed form of the op",
)
REPEATED = Cause(
    "wrong-operand", "one operand is read twice", "check which buffer each binding or load names"
)
SIGNEDNESS = Cause(
    "signedness", "signed and unsigned are confused", "load the operands as their own type"
)
PARAMETER = Cause(
    "wrong-parameter",
    "wrong parameter",
    "check how the value reaches the kernel: its place among the arguments, its type and any "
    "default; if the kernel is right, give its value with --param",
)
OTHER_OP = Cause("other-op", "another op", "check the op's number or name where it is dispatched")
TANH_FORM = Cause("other-op", "the tanh approximation", "judge it as gelu_tanh, or use erf")
WRONG_ORDER = Cause(
    "wrong-comparison", "wrong way to compare", "compare the operands directly, in their own type"
)
MASK = Cause("mask", "a mask instead of a boolean", "AND the vector comparison's mask with 1")
UNDEFINED = Cause(
    "undefined",
    "an undefined value",
    "test for those operands first, and select the result for them",
)
OUTSIDE_DOMAIN = Cause(
    "outside-domain",
    "a step has no value",
    "test for those operands first, and select the result for them",
)
APPROXIMATION = Cause(
    "approximation",
    "an approximate instruction",
    "call the accurate function, build without fast maths, or allow for it in the rule",
)
OTHER_FORMULA = Cause(
    "formula-differs",
    "no line is at fault: every step is accurate, and the formula itself differs from the op",
    "check its constants and signs; if it is an approximation on purpose, allow for that in the "
    "rule, or judge it as the op that it does compute",
)
DRIVER_FAULT = Cause(
    "driver-fault",
    "no line is at fault: the driver broke the specification",
    "report it to the driver's makers; until it is mended, avoid that step or waive those inputs",
)
DRIVER_FAULT_OR_ANOTHER_KERNEL = Cause(
    DRIVER_FAULT.kind,
    "no line is at fault: either another kernel gave these outputs, or the driver broke the "
    "specification",
    f"check that the device ran this source, with these flags. If so, {DRIVER_FAULT.fix}",
)
WITHIN_RIGHTS = Cause(
    "within-rights",
    "no line is at fault on the interpreter, but the driver is within its rights",
    "refimpl bound shows what the API allows, and the line that allows most; change that line, or "
    "loosen the rule",
)
REORDERED = Cause(
    WITHIN_RIGHTS.kind,
    "no line is at fault as it is written, but the compiler may reorder the steps",
    "in GLSL, declare that result precise; in OpenCL, build without fast maths",
)
ONLY_ON_THE_DEVICE = Cause(
    "only-on-the-device",
    "no line is at fault on the interpreter, and whether the driver may differ is not known",
    "compare the two with refimpl diff, and follow one input with refimpl trace",
)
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
    "race": TWICE,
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
