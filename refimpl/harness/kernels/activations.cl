// Activations that neither overflow nor cancel, on WIDE: float or double, of any width.
#pragma OPENCL FP_CONTRACT OFF

// A constant's LOW part is what rounding took from it.
#if IS_DOUBLE
#define K(value) ((WIDE)(value))
#define NEAR_UNDERFLOW K(-700.0)
#define LINEAR_LOW K(-0x1.cbc0d30ebfd15p-54)
#define CUBIC_LOW K(-0x1.6c843a29d1c70p-61)
#else
#define K(value) ((WIDE)(value##f))
#define NEAR_UNDERFLOW K(-83.0)
#define LINEAR_LOW K(-0x1.857936p-25)
#define CUBIC_LOW K(0x1.49b16ap-29)
#endif
#define ROOT_HALF K(0x1.6a09e667f3bcdp-1)
#define LINEAR K(0x1.9884533d43651p+0)  // 2 sqrt(2 / pi)
#define CUBIC K(0x1.2444f2a4d8b4bp-4)   // 0.044715 times that

// Unlike fmax and fmin, these keep NaN.
WIDE refimpl_at_least(WIDE x, WIDE least) { return x < least ? least : x; }
WIDE refimpl_at_most(WIDE x, WIDE most) { return x > most ? most : x; }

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
    const WIDE e = exp(w < NEAR_UNDERFLOW ? w + K(64.0) : -fabs(w));
    const WIDE sum = K(1.0) + e;
    const WIDE lost = e - (sum - K(1.0));
    const WIDE ratio = (w < K(0.0) ? e : K(1.0)) / sum;
    const WIDE nudge = ((w < K(0.0) ? low : e * low) - lost) / sum;
    const WIDE near = fma(x, nudge, x) * ratio;
    const WIDE far = refimpl_shrunk(fma(x, low, x) * e);
    return fabs(x) < TINY ? refimpl_halved(x) : w < NEAR_UNDERFLOW ? far : w > K(40.0) ? x : near;
}

WIDE refimpl_sigmoid(WIDE x) { return refimpl_gate(K(1.0), x, K(0.0)); }

WIDE refimpl_silu(WIDE x) { return refimpl_gate(refimpl_at_least(x, K(-1000.0)), x, K(0.0)); }

WIDE refimpl_softplus(WIDE x)
{
    const WIDE e = exp(x < NEAR_UNDERFLOW ? x + K(64.0) : -fabs(x));
    return x < NEAR_UNDERFLOW ? refimpl_shrunk(e) : refimpl_at_least(x, K(0.0)) + log1p(e);
}

// a Phi(-a), for a from 0.5 up.
WIDE refimpl_normal_tail(WIDE a)
{
#if IS_DOUBLE
    // erfc magnifies the rounding of z by about 2z^2, so that is put back to first order.
    const WIDE z = a * ROOT_HALF, low = fma(a, ROOT_HALF, -z) + a * K(-0x1.bdd3413b26456p-55);
    const WIDE slope = z + sqrt(z * z + K(1.5));
    const WIDE near = fma(-a, slope * low, a) * K(0.5) * erfc(z);
    // erfc underflows before this does, so the asymptotic series takes over.
    const WIDE square = a * a, r = K(1.0) / square;
    const WIDE series = r * (K(-1.0) + r * (K(3.0) + r * (K(-15.0) + r * (K(105.0)
        + r * (K(-945.0) + r * K(10395.0))))));
    const WIDE lost = K(-0.5) * fma(a, a, -square), peak = K(0.39894228040143268);  // 1 / sqrt(2 pi)
    const WIDE far = fma(peak, series + lost + series * lost, peak) * exp(K(-0.5) * square);
    return a > K(36.0) ? far : near;
#else
    // erfc may be 16 ULP off, and underflows before this does. The fit is that of formulas.glsl.
    const WIDE u = (a - K(1.0)) / (a + K(2.0)), square = a * a;
    const WIDE tail = K(-0.0100064036)
        + u * (K(-0.00615352439) + u * (K(-0.0101648541) + u * (K(0.0124225365) - u * K(0.00290797348))));
    const WIDE level = K(0.261578292) + u * (K(0.372642875) + u * (K(-0.304669023)
        + u * (K(0.0176069923) + u * (K(0.0572192781) + u * (K(0.0113833146) + u * tail)))));
    const WIDE w = K(-0.5) * square, e = exp(w < NEAR_UNDERFLOW ? w + K(64.0) : w);
    const WIDE y = fma(level, K(-0.5) * fma(a, a, -square), level) * e;
    return w < NEAR_UNDERFLOW ? refimpl_shrunk(y) : y;
#endif
}

WIDE refimpl_gelu(WIDE x)
{
    const WIDE a = refimpl_at_most(fabs(x), K(40.0)), halved = refimpl_halved(x);
    const WIDE central = a < TINY ? halved : halved + halved * erf(x * ROOT_HALF);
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
