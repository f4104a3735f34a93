// A REAL, float or double, by its bits. A driver may assume that there are no infinities or NaNs,
// and may flush subnormals, so none of those is left to its arithmetic.
// `real_top` is the word with the sign and the exponent; `real_rest` is a double's other word.

#if REAL_IS_DOUBLE
#define REAL_FRACTION 52
#define REAL_BIAS 1023
#define REAL_SHIFT 20
#define REAL_INF 0x7FF00000u
#else
#define REAL_FRACTION 23
#define REAL_BIAS 127
#define REAL_SHIFT 23
#define REAL_INF 0x7F800000u
#endif
#define REAL_SIGN 0x80000000u
#define REAL_WORD 4294967296.0f
#define REAL_ZERO real_of(0u, 0u)
#define REAL_INFINITY real_of(REAL_INF, 0u)
#define REAL_NAN real_of(REAL_INF | 1u << (REAL_SHIFT - 1), 0u)

uint real_size(REAL x) { return (real_top(x) & ~REAL_SIGN) | min(real_rest(x), 1u); }
int real_field(REAL x) { return TO_INT(real_size(x) >> REAL_SHIFT); }
bool real_is_nan(REAL x) { return real_size(x) > REAL_INF; }
bool real_is_inf(REAL x) { return real_size(x) == REAL_INF; }
bool real_is_zero(REAL x) { return real_size(x) == 0u; }
bool real_is_special(REAL x) { return real_size(x) - 1u >= REAL_INF - 1u; }
bool real_is_negative(REAL x) { return real_top(x) >= REAL_SIGN; }
REAL real_power(int k) { return real_of(TO_UINT(k + REAL_BIAS) << REAL_SHIFT, 0u); }
REAL real_signed(REAL x, bool is_negative)
{
    return real_of((real_top(x) & ~REAL_SIGN) | (is_negative ? REAL_SIGN : 0u), real_rest(x));
}

// Whether x is below the last bit of a sum with 1.
bool real_is_tiny(REAL x) { return real_field(x) < REAL_BIAS - REAL_FRACTION - 4; }

// |a| < |b|
bool real_is_smaller(REAL a, REAL b)
{
    uint p = real_top(a) & ~REAL_SIGN, q = real_top(b) & ~REAL_SIGN;
    return p < q || (p == q && real_rest(a) < real_rest(b));
}

// a < b, where -0 < +0
bool real_is_below(REAL a, REAL b)
{
    if (real_is_negative(a) != real_is_negative(b)) return real_is_negative(a);
    return real_is_negative(a) ? real_is_smaller(b, a) : real_is_smaller(a, b);
}

// x held to [-most, most], for x that is not NaN.
REAL real_held(REAL x, REAL most)
{
    return real_is_smaller(most, x) ? real_signed(most, real_is_negative(x)) : x;
}

// A subnormal's bits count units of the least one.
REAL real_count(REAL x)
{
    REAL top = TO_REAL(real_top(x) & ~REAL_SIGN);
    return REAL_IS_DOUBLE == 1 ? top * REAL_WORD + TO_REAL(real_rest(x)) : top;
}
REAL real_counted(REAL count)
{
    if (REAL_IS_DOUBLE == 0) return real_of(TO_UINT(count), 0u);
    REAL top = floor(count * (1.0f / REAL_WORD));
    return real_of(TO_UINT(top), TO_UINT(count - top * REAL_WORD));
}

// x with another exponent field.
REAL real_moved(REAL x, int field)
{
    return real_of((real_top(x) & ~REAL_INF) | TO_UINT(field) << REAL_SHIFT, real_rest(x));
}
