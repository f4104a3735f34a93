// For GLSL: powers, roots and angles. Where it has the function, that is called wherever it is
// defined. It has none of them in double.

REAL lane_exp10(REAL x)
{
    Extended y = ext_exp(ext_product(ext(real_held(x, 400.0f)), EXT_LN10));
    return real_is_nan(x) ? REAL_NAN : ext_rounded(y);
}

REAL lane_cbrt(REAL x)
{
    if (real_is_special(x)) return x;
    return lane_copysign(ext_rounded(ext_exp(ext_quotient(ext_log(x), ext(3.0f)))), x);
}

REAL lane_hypot(REAL a, REAL b)
{
    if (real_is_inf(a) || real_is_inf(b)) return REAL_INFINITY;
    if (real_is_nan(a) || real_is_nan(b)) return REAL_NAN;
    Extended p = ext(a), q = ext(b), square = ext_sum(ext_product(p, p), ext_product(q, q));
    Extended guess = ext_of(sqrt(square.high), 0.0f, square.exponent / 2);
    return ext_rounded(ext_shifted(ext_sum(guess, ext_quotient(square, guess)), -1));
}

// |a|^b, where neither is special.
REAL real_pow(REAL a, REAL b)
{
#if REAL_IS_DOUBLE
    // With any greater b, every a but 1 overflows or underflows.
    Extended w = ext_aligned(ext_product(ext_log(a), ext(real_held(b, 1e19f))), 0);
    return ext_rounded(ext_exp(abs(w.high) < 800.0f ? w : ext(real_held(w.high, 800.0f))));
#else
    return REAL(pow(REAL_BUILT_IN(abs(a)), REAL_BUILT_IN(b)));
#endif
}

REAL lane_pow(REAL a, REAL b)
{
    bool is_unit = real_size(a) == real_top(1.0f);
    if (real_is_zero(b) || (is_unit && (real_is_inf(b) || !real_is_negative(a)))) return 1.0f;
    if (real_is_nan(a) || real_is_nan(b)) return REAL_NAN;
    bool is_huge = real_field(b) > REAL_BIAS + REAL_FRACTION;
    bool is_whole = is_huge || (real_field(b) >= REAL_BIAS && floor(b) == b);
    bool is_negative = real_is_negative(a) && is_whole && !is_huge && floor(0.5f * b) != 0.5f * b;
    if (real_is_special(a) || real_is_inf(b)) {
        bool vanishes = real_is_smaller(a, 1.0f) != real_is_negative(b);
        return real_signed(vanishes ? REAL_ZERO : REAL_INFINITY, is_negative);
    }
    return real_is_negative(a) && !is_whole ? REAL_NAN : real_signed(real_pow(a, b), is_negative);
}

// The angle of (|b|, |a|), where neither is special.
Extended ext_first_quadrant(REAL a, REAL b)
{
    bool is_steep = real_is_smaller(b, a);
    Extended p = ext(real_signed(a, false)), q = ext(real_signed(b, false));
    Extended s = is_steep ? ext_quotient(q, p) : ext_quotient(p, q);
    bool is_turned = ext_aligned(s, 0).high > 0.4142f;
    if (is_turned) s = ext_quotient(ext_sum(s, ext_negated(EXT_ONE)), ext_sum(s, EXT_ONE));
    Extended angle = ext_odd_series(s, ext_negated(ext_product(s, s)));
    if (is_turned) angle = ext_sum(angle, ext_shifted(EXT_PI, -2));
    return is_steep ? ext_sum(ext_shifted(EXT_PI, -1), ext_negated(angle)) : angle;
}

REAL lane_atan2(REAL a, REAL b)
{
    if (real_is_nan(a) || real_is_nan(b)) return REAL_NAN;
    if (real_is_special(a) || real_is_special(b)) {
        bool is_flat = real_is_zero(a) || (real_is_inf(b) && !real_is_inf(a));
        REAL eighths = is_flat ? 0.0f : real_is_inf(b) ? 1.0f : 2.0f;
        if (real_is_negative(b)) eighths = 4.0f - eighths;
        return lane_copysign(ext_rounded(ext_product(EXT_PI, ext_of(eighths, 0.0f, -2))), a);
    }
#if REAL_IS_DOUBLE
    Extended angle = ext_first_quadrant(a, b);
    if (real_is_negative(b)) angle = ext_sum(EXT_PI, ext_negated(angle));
    return lane_copysign(ext_rounded(angle), a);
#else
    return REAL(atan(REAL_BUILT_IN(a), REAL_BUILT_IN(b)));
#endif
}
