// The ops that choose among their operands, and the remainders.

REAL lane_copysign(REAL a, REAL b) { return real_signed(a, real_is_negative(b)); }

REAL lane_relu(REAL x)
{
    return real_is_negative(x) && !real_is_zero(x) && !real_is_nan(x) ? REAL_ZERO : x;
}

REAL lane_minimum(REAL a, REAL b)
{
    return real_is_nan(a) || real_is_nan(b) ? REAL_NAN : real_is_below(b, a) ? b : a;
}

REAL lane_maximum(REAL a, REAL b)
{
    return real_is_nan(a) || real_is_nan(b) ? REAL_NAN : real_is_below(a, b) ? b : a;
}

// These are for GLSL, whose min, max and clamp leave NaNs, infinities and zeros' signs open.
bool real_are_normal(REAL a, REAL b)
{
    return min(real_field(a), real_field(b)) > 0 && max(real_size(a), real_size(b)) < REAL_INF;
}

REAL lane_fmin(REAL a, REAL b)
{
    if (real_are_normal(a, b)) return REAL(min(REAL_BUILT_IN(a), REAL_BUILT_IN(b)));
    return real_is_nan(a) || (!real_is_nan(b) && real_is_below(b, a)) ? b : a;
}

REAL lane_fmax(REAL a, REAL b)
{
    if (real_are_normal(a, b)) return REAL(max(REAL_BUILT_IN(a), REAL_BUILT_IN(b)));
    return real_is_nan(a) || (!real_is_nan(b) && real_is_below(a, b)) ? b : a;
}

REAL lane_clamp(REAL x, REAL lo, REAL hi)
{
    if (real_are_normal(x, x) && !real_is_inf(lo) && !real_is_inf(hi))
        return REAL(clamp(REAL_BUILT_IN(x), REAL_BUILT_IN(lo), REAL_BUILT_IN(hi)));
    if (real_is_nan(x) || (real_is_zero(x) && (real_is_zero(lo) || real_is_zero(hi)))) return x;
    return real_is_below(x, lo) ? lo : real_is_below(hi, x) ? hi : x;
}

// Long division, in which every step is exact.
REAL lane_fmod(REAL a, REAL b)
{
    if (real_size(a) >= REAL_INF || real_is_nan(b) || real_is_zero(b)) return REAL_NAN;
    if (real_is_smaller(a, b)) return a;
    Extended top = ext(a), bottom = ext(b);
    precise REAL rest = real_abs(top.high), divisor = real_abs(bottom.high);
    for (int i = top.exponent; i >= bottom.exponent; i--)
        rest = 2.0f * (rest < divisor ? rest : rest - divisor);
    return lane_copysign(ext_rounded(ext_of(rest, 0.0f, bottom.exponent - 1)), a);
}

// GLSL's own mod is called wherever it is defined.
REAL lane_floor_mod(REAL a, REAL b)
{
#ifdef REAL_BUILT_IN
    if (real_are_normal(a, b)) return REAL(mod(REAL_BUILT_IN(a), REAL_BUILT_IN(b)));
#endif
    REAL rest = lane_fmod(a, b);
    if (real_is_special(rest) || real_is_negative(rest) == real_is_negative(b)) return rest;
    return real_is_inf(b) ? b : ext_rounded(ext_sum(ext(rest), ext(b)));
}
