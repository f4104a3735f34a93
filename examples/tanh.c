/* tanh in portable C, with the constants and the order of operations of libclc's f32 tanh.
 *
 * It gives the bits of the model `libclc` on any CPU. Every multiply-add is an explicit fmaf, so a
 * compiler has nothing left to fuse. Change a digit of a constant to see a failing report.
 */
#include <math.h>

/* exp(x) for x in [2, 17], as 2^n exp(r). ln 2 comes in two parts, so that r loses nothing. */
static float exp_positive(float x)
{
    const float n = truncf(fmaf(x, 0x1.715476p+0f, 0.5f));
    const float high = fmaf(n, -0x1.62e3p-1f, x), low = fmaf(n, -0x1.2fefa2p-17f, 0.0f);
    const float r = high + low, square = r * r;

    float series = fmaf(square, 0x1.637698p-25f, -0x1.bbd41cp-20f);
    series = fmaf(square, series, 0x1.1566aap-14f);
    series = fmaf(square, series, -0x1.6c16c2p-9f);
    series = fmaf(square, series, 0x1.555556p-3f);
    const float v = fmaf(square, -series, r);
    return ldexpf(1.0f - ((-low - r * v / (2.0f - v)) - high), (int)n);
}

/* tanh(a) for a up to 1: a + a^3 P(a^2) / Q(a^2), with other coefficients from 0.9 on. */
static float tanh_rational(float a)
{
    static const float fits[2][5] = {
        {0x1.9a56fap-15f, -0x1.7f793cp-10f, -0x1.20b1cp-2f, 0x1.5eed38p-2f, 0x1.b10aap-1f},
        {0x1.4113bp-15f, -0x1.431cp-10f, -0x1.ecf362p-3f, 0x1.2b8cbep-2f, 0x1.71b6cp-1f},
    };
    const float *c = fits[a >= 0.9f], square = a * a;
    const float ratio = fmaf(square, fmaf(square, c[0], c[1]), c[2]) / fmaf(square, c[3], c[4]);
    return fmaf(ratio, a * square, a);
}

static float tanh_one(float x)
{
    const float a = fabsf(x);
    if (isnan(x) || a < 0x1p-13f)
        return x;
    if (a <= 1.0f)
        return copysignf(tanh_rational(a), x);
    if (a <= 0x1.0a2b24p+3f) /* ln(2^12); beyond, the result is taken as 1 */
        return copysignf(1.0f - 2.0f / (exp_positive(2.0f * a) + 1.0f), x);
    return copysignf(1.0f, x);
}

void tanh_f32(const float *in, float *out, int n)
{
    for (int i = 0; i < n; i++)
        out[i] = tanh_one(in[i]);
}
