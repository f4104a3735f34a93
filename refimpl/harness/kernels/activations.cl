// Activations that neither overflow nor cancel, on WIDE: float or double, of any width.
// A legal exp may be 3 ULP off, erfc 16 and a float division 2.5, so these rest only on operations
// that round correctly, and their accuracy does not depend on the driver.
#pragma OPENCL FP_CONTRACT OFF

// A constant's LOW part is what rounding took from it. The series are Taylor's, lowest power first:
// (exp(r) - 1 - r) / r^2, (2 atanh(s) / s - 2) / s^2 and (erf(z) sqrt(pi) / 2z - 1) / z^2.
// LEVEL is a Phi(-a) exp(a^2 / 2) in u = (a - 1) / (a + 2), fitted at Chebyshev nodes.
#if IS_DOUBLE
#define NARROW double
#define K(value) ((WIDE)(value))
#define NEAR_UNDERFLOW K(-700.0)
#define LN2_LOW K(0x1.abc9e3b39803fp-56)
#define LINEAR_LOW K(-0x1.cbc0d30ebfd15p-54)
#define CUBIC_LOW K(-0x1.6c843a29d1c70p-61)
__constant NARROW EXP_SERIES[] = {
    1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880,
    1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800,
};
__constant NARROW ATANH_SERIES[] = {
    2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21,
    2.0 / 23, 2.0 / 25, 2.0 / 27, 2.0 / 29, 2.0 / 31, 2.0 / 33, 2.0 / 35,
};
__constant NARROW CENTRAL_SERIES[] = {
    -1.0 / 3, 1.0 / 10, -1.0 / 42, 1.0 / 216, -1.0 / 1320, 1.0 / 9360, -1.0 / 75600, 1.0 / 685440,
    -1.0 / 6894720, 1.0 / 76204800, -1.0 / 918086400,
};
__constant NARROW LEVEL[] = {
    0x1.0bdb2e039df32p-2, 0x1.7d961a5de9839p-2, -0x1.37fb0d1c09381p-2, 0x1.2061a96ac26c6p-6,
    0x1.d49eb34d77741p-5, 0x1.7c2c0db632d46p-7, -0x1.4f2a96d702712p-7, -0x1.1699b73ff438dp-7,
    -0x1.d7aec4951de44p-10, 0x1.ac0e4a02ab79ap-10, 0x1.d313f1ce6ca0cp-10, 0x1.8d337dc726b59p-11,
    -0x1.03eb01f7a90bap-14, -0x1.4c734d726f7eep-12, -0x1.b45649fc1551dp-12, 0x1.e566136188bacp-21,
    0x1.dc7e067aff3a9p-10, -0x1.5cb44f34fdd45p-7, 0x1.161c6723ba2aep-5, -0x1.28c6b1dcf8e98p-4,
    0x1.c81b50d2a10f9p-4, -0x1.fedc138405628p-4, 0x1.9badb3b448abdp-4, -0x1.c91fa2693da1ep-5,
    0x1.39f14af779726p-6, -0x1.73b84d33c3f4fp-9, -0x1.5fcf9dd9141afp-12, 0x1.1ae0929b0c95ep-13,
};
#else
#define NARROW float
#define K(value) ((WIDE)(value##f))
#define NEAR_UNDERFLOW K(-83.0)
#define LN2_LOW K(-0x1.05c61p-29)
#define LINEAR_LOW K(-0x1.857936p-25)
#define CUBIC_LOW K(0x1.49b16ap-29)
__constant NARROW EXP_SERIES[] = {
    0.5f, 0.166666667f, 0.0416666667f, 0.00833333333f, 0.00138888889f, 0.000198412698f,
    2.48015873e-05f,
};
__constant NARROW ATANH_SERIES[] = {
    0.666666667f, 0.4f, 0.285714286f, 0.222222222f, 0.181818182f, 0.153846154f, 0.133333333f,
};
__constant NARROW CENTRAL_SERIES[] = {
    -0.333333333f, 0.1f, -0.0238095238f, 0.00462962963f, -0.000757575758f, 0.000106837607f,
};
__constant NARROW LEVEL[] = {
    0.261578292f, 0.372642875f, -0.304669023f, 0.0176069923f, 0.0572192781f, 0.0113833146f,
    -0.0100064036f, -0.00615352439f, -0.0101648541f, 0.0124225365f, -0.00290797348f,
};
#endif
#define LN2 K(0x1.62e42fefa39efp-1)
#define PEAK K(0x1.9884533d43651p-2)    // 1 / sqrt(2 pi)
#define LINEAR K(0x1.9884533d43651p+0)  // 2 sqrt(2 / pi)
#define CUBIC K(0x1.2444f2a4d8b4bp-4)   // 0.044715 times that

// Unlike fmax and fmin, these keep NaN.
WIDE refimpl_at_least(WIDE x, WIDE least) { return x < least ? least : x; }
WIDE refimpl_at_most(WIDE x, WIDE most) { return x > most ? most : x; }

#define POLYNOMIAL(table, x) refimpl_horner(table, sizeof table / sizeof(NARROW), x)
WIDE refimpl_horner(__constant NARROW *table, int count, WIDE x)
{
    WIDE sum = (WIDE)(table[count - 1]);
    for (int i = count - 2; i >= 0; i--) sum = fma(sum, x, (WIDE)(table[i]));
    return sum;
}

// One Newton step repairs whatever the division did.
WIDE refimpl_quotient(WIDE a, WIDE b)
{
    const WIDE guess = a / b;
    return guess + fma(-guess, b, a) / b;
}

// y exp(w + low) for w <= 0, as 2^n y exp(r). Below NEAR_UNDERFLOW it is too small to matter.
WIDE refimpl_times_exp(WIDE y, WIDE w, WIDE low)
{
    const WIDE n = rint(fmax(w, NEAR_UNDERFLOW) * K(0x1.71547652b82fep+0));
    const WIDE r = fma(-n, LN2, w) + fma(-n, LN2_LOW, low);
    const WIDE product = fma(y, fma(r * r, POLYNOMIAL(EXP_SERIES, r), r), y);
    return w < NEAR_UNDERFLOW ? K(0.0) : ldexp(product, SIZED(convert_int)(n));
}

WIDE refimpl_exp(WIDE w) { return refimpl_times_exp(K(1.0), w, K(0.0)); }

// ln(1 + f) for f in [0, 1], arranged so that the division's error reaches only a small term.
WIDE refimpl_log1p(WIDE f)
{
    const WIDE s = refimpl_quotient(f, K(2.0) + f), z = s * s, square = K(0.5) * f * f;
    return f - fma(-s, fma(z, POLYNOMIAL(ATANH_SERIES, z), square), square);
}

// y * exp(-64), and x / 2. A device may flush float, so there subnormals are made as integers:
// up to 2^-125, a float's bits count units of 2^-149.
#if IS_DOUBLE
WIDE refimpl_shrunk(WIDE y) { return y * K(1.603810890548638e-28); }
WIDE refimpl_halved(WIDE x) { return K(0.5) * x; }
#else
WIDE refimpl_units(WIDE count, WIDE sign)
{
    const WIDE whole = rint(fmin(count, K(0x1p24)));
    return SIZED(as_float)(SIZED(convert_uint)(whole) | (SIZED(as_uint)(sign) & 0x80000000u));
}

WIDE refimpl_shrunk(WIDE y)
{
    const WIDE count = fabs(y) * K(1.144517697e+17);
    return count < K(0x1p24) ? refimpl_units(count, y) : y * K(1.603810890548638e-28);
}

WIDE refimpl_halved(WIDE x)
{
    const WIDE count = K(0.5) * SIZED(convert_float)(SIZED(as_uint)(x) & 0x7FFFFFFFu);
    return count < K(0x1p23) ? refimpl_units(count, x) : K(0.5) * x;
}
#endif

// Below this every gated function is x / 2.
#define TINY K(0x1p-60)

// x * sigmoid(w + low), for a `low` below the last bit of w.
WIDE refimpl_gate(WIDE x, WIDE w, WIDE low)
{
    // Where exp(w) would lose bits as a subnormal, a factor of exp(-64) is left until last.
    const WIDE e = refimpl_exp(w < NEAR_UNDERFLOW ? w + K(64.0) : -fabs(w));
    const WIDE sum = K(1.0) + e;
    const WIDE lost = e - (sum - K(1.0));
    const WIDE ratio = refimpl_quotient(w < K(0.0) ? e : K(1.0), sum);
    const WIDE nudge = ((w < K(0.0) ? low : e * low) - lost) / sum;
    const WIDE near = fma(x, nudge, x) * ratio;
    const WIDE far = refimpl_shrunk(fma(x, low, x) * e);
    return fabs(x) < TINY ? refimpl_halved(x) : w < NEAR_UNDERFLOW ? far : w > K(40.0) ? x : near;
}

WIDE refimpl_sigmoid(WIDE x) { return refimpl_gate(K(1.0), x, K(0.0)); }

WIDE refimpl_silu(WIDE x) { return refimpl_gate(refimpl_at_least(x, K(-1000.0)), x, K(0.0)); }

WIDE refimpl_softplus(WIDE x)
{
    const WIDE e = refimpl_exp(x < NEAR_UNDERFLOW ? x + K(64.0) : -fabs(x));
    return x < NEAR_UNDERFLOW ? refimpl_shrunk(e) : refimpl_at_least(x, K(0.0)) + refimpl_log1p(e);
}

// a Phi(-a), for a from 0.625 up.
WIDE refimpl_normal_tail(WIDE a)
{
    const WIDE level = POLYNOMIAL(LEVEL, refimpl_quotient(a - K(1.0), a + K(2.0)));
    const WIDE square = a * a, w = K(-0.5) * square, low = K(-0.5) * fma(a, a, -square);
    const WIDE y = refimpl_times_exp(level, w < NEAR_UNDERFLOW ? w + K(64.0) : w, low);
    return w < NEAR_UNDERFLOW ? refimpl_shrunk(y) : y;
}

WIDE refimpl_gelu(WIDE x)
{
    const WIDE a = refimpl_at_most(fabs(x), K(40.0)), halved = refimpl_halved(x);
    const WIDE s = K(0.5) * a * a, slope = PEAK * a;
    const WIDE excess = fma(slope, s * POLYNOMIAL(CENTRAL_SERIES, s), slope);  // Phi(a) - 1/2
    const WIDE central = a < TINY ? halved : fma(a, excess, halved);
    const WIDE tail = refimpl_normal_tail(a);
    return a < K(0.625) ? central : x < K(0.0) ? copysign(tail, x) : x - tail;
}

WIDE refimpl_gelu_tanh(WIDE x)
{
    // 0.5 (1 + tanh u) is sigmoid(2u). exp magnifies any error in 2u, so that is kept in two parts.
    const WIDE floored = refimpl_at_least(x, K(-40.0));
    const WIDE t = refimpl_at_most(floored, K(40.0));
    const WIDE square = t * t;
    const WIDE term = CUBIC * square;
    const WIDE term_low =
        fma(CUBIC, square, -term) + CUBIC * fma(t, t, -square) + CUBIC_LOW * square;
    const WIDE sum = LINEAR + term;
    const WIDE sum_low = (fmin(LINEAR, term) - (sum - fmax(LINEAR, term))) + term_low + LINEAR_LOW;
    const WIDE w = t * sum;
    return refimpl_gate(floored, w, fma(t, sum, -w) + t * sum_low);
}

#pragma OPENCL FP_CONTRACT ON
