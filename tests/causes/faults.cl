// Faults that kernels have shipped with, each beside its corrected twin. -D F=name picks one.

// Unlike clamp, this keeps NaN.
float limited(float x, float most) { return x > most ? most : x < -most ? -most : x; }

float tanh_by_exp(float x)
{
    const float e = exp(2.0f * x);
    return (e - 1.0f) / (e + 1.0f);
}

float tanh_by_expm1(float x)
{
    const float m = expm1(2.0f * limited(x, 10.0f));
    return m / (m + 2.0f);
}

float gelu_inner(float x) { return 0.7978845608f * (x + 0.044715f * x * x * x); }

float gelu_by_exp(float x) { return 0.5f * x * (1.0f + tanh_by_exp(gelu_inner(x))); }

float gelu_by_sigmoid(float x)
{
    const float e = exp(-2.0f * fabs(gelu_inner(limited(x, 20.0f))));
    return x < 0.0f ? limited(x, 20.0f) * e / (1.0f + e) : x / (1.0f + e);
}

float gelu_by_erf(float x) { return 0.5f * x * (1.0f + erf(x * M_SQRT1_2_F)); }

float gelu_by_erfc(float x) { return 0.5f * (x < -20.0f ? -20.0f : x) * erfc(-x * M_SQRT1_2_F); }

float exp_by_bits(float x)
{
    const float m = rint(x * M_LOG2E_F);
    const float r = fma(m, -1.42860677e-6f, fma(m, -0.693145752f, x));
    float p = 1.0f / 5040.0f;
    p = p * r + 1.0f / 720.0f;
    p = p * r + 1.0f / 120.0f;
    p = p * r + 1.0f / 24.0f;
    p = p * r + 1.0f / 6.0f;
    p = p * r + 0.5f;
    p = p * r * r + r + 1.0f;
    return isnan(x) ? x : as_float(as_uint(p) + (as_uint(convert_int_sat(m)) << 23));
}

float tanh_wrapping(float x)
{
    const float e = exp_by_bits(2.0f * x);
    return (e - 1.0f) / (e + 1.0f);
}

float tanh_guarded(float x) { return tanh_wrapping(limited(x, 10.0f)); }

float sigmoid_wrapping_above(float x) { return 1.0f / (1.0f + exp_by_bits(x > 80.0f ? -80.0f : -x)); }

float expm1_by_exp(float x) { return exp(x) - 1.0f; }

float asinh_by_log(float x) { return log(x + sqrt(x * x + 1.0f)); }

float asinh_by_log1p(float x)
{
    const float a = fabs(x);
    const float near = log1p(a + a * a / (1.0f + sqrt(1.0f + a * a)));
    return copysign(a > 0x1p20f ? log(a) + M_LN2_F : near, x);
}

float sin_by_three_pieces(float x)
{
    const float k = rint(x * M_1_PI_F);
    const float r = ((x - k * 3.140625f) - k * 9.67502594e-4f) - k * 1.50995799e-7f;
    const float s = r * r;
    const float p = -0.166666567f + s * (8.33302513e-3f + s * (-1.98074187e-4f + s * 2.60190307e-6f));
    const float y = r + r * s * p;
    return k == 2.0f * floor(0.5f * k) ? y : -y;
}

float sin_by_enough_pieces(float x) { return fabs(x) < 100.0f ? sin_by_three_pieces(x) : sin(x); }

float sqrt_by_rsqrt(float x) { return x * rsqrt(x); }

float sqrt_guarded(float x) { return x == 0.0f || x == INFINITY ? x : x * rsqrt(x); }

float square(float x) { return x * x; }

float exp_stored_as_half(float x)
{
    ushort bits;
    vstore_half(exp(x), 0, (half *)&bits);
    return vload_half(0, (half *)&bits);
}

float log_of_bfloat(float x) { return log(isnan(x) ? x : as_float(as_uint(x) & 0xFFFF0000u)); }

// No list of formulas has these two.
float tanh_by_halves(float x)
{
    const float e = exp(x), rest = exp(0.5f * x);
    return fabs(x) < 5.0f ? tanh(x) : (e * rest * rest - 1.0f) / (e * rest * rest + 1.0f);
}

float expm1_by_cube(float x)
{
    const float third = exp(x / 3.0f);
    return third * third * third - 1.0f;
}

__kernel void unary(__global const float *in, __global float *out, int n)
{
    const int i = get_global_id(0);
    if (i < n)
        out[i] = F(in[i]);
}
