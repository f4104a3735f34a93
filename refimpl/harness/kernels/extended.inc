// Numbers with twice a REAL's precision and no limit to their range, so that a function can be
// written as its definition reads. They rest on sums and products alone: a driver's division and
// square root give only first guesses. `precise` keeps the compensated steps as written.

// (high + low) 2^exponent. `high` stays within a few binades of 1, unless a sum has cancelled.
struct Extended { REAL high; REAL low; int exponent; };

#define EXT_ONE ext_of(1.0f, 0.0f, 0)
#define EXT_TWO ext_of(1.0f, 0.0f, 1)
#if REAL_IS_DOUBLE
#define EXT_LN2 ext_of(0.6931471805599453LF, 2.3190468138462996e-17LF, 0)
#define EXT_LN10 ext_of(2.302585092994046LF, -2.1707562233822494e-16LF, 0)
#define EXT_ROOT_TWO ext_of(1.4142135623730951LF, -9.667293313452913e-17LF, 0)
#define EXT_PI ext_of(3.141592653589793LF, 1.2246467991473532e-16LF, 0)
#else
#define EXT_LN2 ext_of(0.693147182f, -1.9046542e-9f, 0)
#define EXT_LN10 ext_of(2.30258512f, -3.1975436e-8f, 0)
#define EXT_ROOT_TWO ext_of(1.41421354f, 2.4203235e-8f, 0)
#define EXT_PI ext_of(3.14159274f, -8.742278e-8f, 0)
#endif

// A finite x, with `high` in [1, 2). Zero becomes a number far too small to show in any result.
Extended ext(REAL x)
{
    if (real_is_zero(x)) return ext_of(real_moved(x, REAL_BIAS), 0.0f, -8 * REAL_BIAS);
    bool is_subnormal = real_field(x) == 0;
    REAL normal = is_subnormal ? real_signed(real_count(x), real_is_negative(x)) : x;
    int exponent = real_field(normal) - (is_subnormal ? 2 * REAL_BIAS + REAL_FRACTION - 1 : REAL_BIAS);
    return ext_of(real_moved(normal, REAL_BIAS), 0.0f, exponent);
}

REAL ext_rounded(Extended a)
{
    precise REAL sum = a.high + a.low;
    int field = real_field(sum) + a.exponent;
    if (real_is_zero(sum)) return sum;
    if (field > 2 * REAL_BIAS) return real_signed(REAL_INFINITY, real_is_negative(sum));
    if (field > 0) return real_moved(sum, field);
    REAL count = real_abs(real_moved(sum, REAL_BIAS + max(field + REAL_FRACTION - 1, -2)));
    return real_signed(real_counted(real_rint(count)), real_is_negative(sum));
}

Extended ext_negated(Extended a) { return ext_of(-a.high, -a.low, a.exponent); }

Extended ext_shifted(Extended a, int k) { return ext_of(a.high, a.low, a.exponent + k); }

// The same number with this exponent, or a stand-in if it is then too small to matter beside 1.
Extended ext_aligned(Extended a, int exponent)
{
    REAL scale = real_power(max(a.exponent - exponent, -2 * REAL_FRACTION - 10));
    return ext_of(a.high * scale, a.low * scale, exponent);
}

// Knuth's sum: a + b as a rounded part and the rest.
Extended ext_two_sum(REAL a, REAL b, int exponent)
{
    precise REAL high = a + b, part = high - a;
    precise REAL low = (a - (high - part)) + (b - part);
    return ext_of(high, low, exponent);
}

Extended ext_sum(Extended a, Extended b)
{
    int exponent = max(a.exponent, b.exponent);
    Extended p = ext_aligned(a, exponent), q = ext_aligned(b, exponent);
    Extended highs = ext_two_sum(p.high, q.high, exponent);
    precise REAL low = highs.low + (p.low + q.low);
    return ext_two_sum(highs.high, low, exponent);
}

REAL real_upper_half(REAL x)
{
    return real_of(real_top(x) & (REAL_IS_DOUBLE == 1 ? ~0u : 0xFFFFF000u), real_rest(x) & 0xF8000000u);
}

// Dekker's product.
Extended ext_product(Extended a, Extended b)
{
    REAL a1 = real_upper_half(a.high), b1 = real_upper_half(b.high);
    precise REAL a2 = a.high - a1, b2 = b.high - b1, high = a.high * b.high;
    precise REAL lost = (((a1 * b1 - high) + a1 * b2) + a2 * b1) + a2 * b2;
    precise REAL low = lost + (a.high * b.low + a.low * b.high);
    return ext_of(high, low, a.exponent + b.exponent);
}

Extended ext_quotient(Extended a, Extended b)
{
    precise REAL guess = a.high / b.high;
    Extended back = ext_product(ext_of(guess, 0.0f, 0), b);
    precise REAL rest = (((a.high - back.high) - back.low) + a.low) / b.high;
    return ext_of(guess, rest, a.exponent - b.exponent);
}

// e^w for |w| up to a few thousand: 2^n e^r, by Taylor's series on |r| <= ln(2) / 2.
Extended ext_exp(Extended w)
{
    Extended plain = ext_aligned(w, 0);
    REAL n = real_rint(plain.high * 1.44269504f);
    Extended r = ext_sum(plain, ext_product(ext_of(-n, 0.0f, 0), EXT_LN2));
    precise REAL series = 0.0f;
    for (int i = REAL_IS_DOUBLE == 1 ? 14 : 8; i > 2; i--) series = r.high * (1.0f + series) / TO_REAL(i);
    precise REAL square = 0.5f * r.high * r.high, low = r.low + (square + square * series);
    return ext_shifted(ext_sum(EXT_ONE, ext_two_sum(r.high, low, 0)), TO_INT(n));
}

// s + t s / 3 + t^2 s / 5 + ... for |t| < 0.18. That is atanh(s) if t = s^2, and atan(s) if t = -s^2.
Extended ext_odd_series(Extended s, Extended t)
{
    REAL plain = ext_aligned(t, 0).high, series = 0.0f;
    for (int i = REAL_FRACTION | 1; i > 3; i -= 2) series = plain * (1.0f / TO_REAL(i) + series);
    Extended third = ext_quotient(EXT_ONE, ext(3.0f));
    return ext_product(s, ext_sum(EXT_ONE, ext_product(t, ext_sum(third, ext_of(series, 0.0f, 0)))));
}

// ln |x|, for x that is not special.
Extended ext_log(REAL x)
{
    Extended parts = ext(x);
    int over = real_abs(parts.high) > 1.41421354f ? 1 : 0;
    REAL m = real_abs(parts.high) * real_power(-over);
    Extended s = ext_quotient(ext_of(m - 1.0f, 0.0f, 0), ext_two_sum(m, 1.0f, 0));
    Extended whole = ext_product(ext_of(TO_REAL(parts.exponent + over), 0.0f, 0), EXT_LN2);
    return ext_sum(whole, ext_shifted(ext_odd_series(s, ext_product(s, s)), 1));
}

// factor * a * b, for a positive factor and any a and b.
REAL ext_times(Extended factor, REAL a, REAL b)
{
    bool is_infinite = real_is_inf(a) || real_is_inf(b), is_zero = real_is_zero(a) || real_is_zero(b);
    bool is_negative = real_is_negative(a) != real_is_negative(b);
    if (real_is_nan(a) || real_is_nan(b) || (is_infinite && is_zero)) return REAL_NAN;
    if (is_infinite || is_zero) return real_signed(is_zero ? REAL_ZERO : REAL_INFINITY, is_negative);
    return ext_rounded(ext_product(factor, ext_product(ext(a), ext(b))));
}
