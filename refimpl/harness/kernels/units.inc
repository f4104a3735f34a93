// Activations. Most are a * gate(a) * b, where b is 1 but in a gated unit.

// Past these, no b makes up for how small the gate is.
#define REAL_SIGMOID_REACH 2000.0f
#define REAL_NORMAL_REACH 60.0f
#if REAL_IS_DOUBLE
#define EXT_QUICK ext_of(1.702LF, 4.263256414560601e-17LF, 0)
#define EXT_SELU_SCALE ext_of(1.0507009873554805LF, 3.9874847667154144e-17LF, 0)
#define EXT_SELU_DEPTH ext_of(1.7580993408473768LF, 1.41535193800845e-17LF, 0)
#else
#define EXT_QUICK ext_of(1.70200002f, -2.193451e-8f, 0)
#define EXT_SELU_SCALE ext_of(1.05070102f, -3.4792652e-8f, 0)
#define EXT_SELU_DEPTH ext_of(1.75809932f, 2.3296717e-8f, 0)
#endif

// The a to multiply by. The limit at -inf is -0.
REAL real_gated(REAL a, REAL reach)
{
    if (!real_is_negative(a) || real_is_nan(a)) return a;
    return real_is_inf(a) ? real_of(REAL_SIGN, 0u) : real_held(a, reach);
}

Extended ext_sigmoid(Extended w)
{
    return ext_quotient(EXT_ONE, ext_sum(EXT_ONE, ext_exp(ext_negated(w))));
}

// Phi(-t) is e^(-t^2 / 2) (1/2 + level) / (t + 1). The level is fitted at Chebyshev nodes, for t
// from 0 to 60, in u = (t - 3) / (t + 3); the lowest power is first.
Extended ext_normal(Extended x)
{
#if REAL_IS_DOUBLE
    const REAL level[26] = {
        -0.013944206577751329LF, -0.096526757900535446LF, -0.016432180656096577LF,
        0.045163889896235187LF, -0.022729586396368052LF, 0.0011607918187018635LF,
        0.0030092685821566599LF, -0.00035468832096504887LF, -0.00051965971952580534LF,
        1.740445993460988e-5LF, 0.00010400620830287406LF, 1.7440562799973259e-5LF,
        -1.820622312808056e-5LF, -9.2427463757861417e-6LF, 1.2482519239853427e-6LF,
        2.7202380565033342e-6LF, 7.6967620736438394e-7LF, -3.9566187974154905e-7LF,
        -3.96576767160853e-7LF, -6.1630790840416083e-8LF, 9.2436945405190551e-8LF,
        4.9858232319751938e-8LF, -8.3184974143591922e-9LF, -1.1178505325813764e-8LF,
        -4.8688805577049973e-10LF, 8.0560555157270336e-10LF,
    };
#else
    const REAL level[12] = {
        -0.0139442041f, -0.0965267782f, -0.0164323873f, 0.0451643599f, -0.022726746f,
        0.00115792959f, 0.00299475896f, -0.000348679173f, -0.000485422361f, 1.57996483e-5f,
        6.5325014e-5f, 8.69064747e-6f,
    };
#endif
    bool is_negative = x.high < 0.0f;
    Extended t = is_negative ? ext_negated(x) : x;
    REAL plain = ext_aligned(t, 0).high, u = (plain - 3.0f) / (plain + 3.0f), sum = 0.0f;
    for (int i = REAL_IS_DOUBLE == 1 ? 25 : 11; i >= 0; i--) sum = sum * u + level[i];
    Extended bell = ext_exp(ext_negated(ext_shifted(ext_product(t, t), -1)));
    Extended tail = ext_quotient(ext_product(bell, ext_two_sum(0.5f, sum, 0)), ext_sum(t, EXT_ONE));
    return is_negative ? tail : ext_sum(EXT_ONE, ext_negated(tail));
}

REAL lane_erfc(REAL x)
{
    Extended phi = ext_normal(ext_product(ext(real_held(x, 30.0f)), ext_negated(EXT_ROOT_TWO)));
    return real_is_nan(x) ? REAL_NAN : ext_rounded(ext_shifted(phi, 1));
}

REAL lane_geglu(REAL a, REAL b)
{
    Extended gate = ext_normal(ext(real_held(a, REAL_NORMAL_REACH)));
    return ext_times(gate, real_gated(a, REAL_NORMAL_REACH), b);
}

REAL lane_swiglu(REAL a, REAL b)
{
    Extended gate = ext_sigmoid(ext(real_held(a, REAL_SIGMOID_REACH)));
    return ext_times(gate, real_gated(a, REAL_SIGMOID_REACH), b);
}

REAL lane_gelu_quick(REAL x)
{
    Extended gate = ext_sigmoid(ext_product(ext(real_held(x, REAL_SIGMOID_REACH)), EXT_QUICK));
    return ext_times(gate, real_gated(x, REAL_SIGMOID_REACH), 1.0f);
}

// tanh(log(1 + e)) is n / (n + 2), where n = e (e + 2).
REAL lane_mish(REAL x)
{
    Extended e = ext_exp(ext(real_held(x, REAL_SIGMOID_REACH)));
    Extended n = ext_product(e, ext_sum(e, EXT_TWO));
    return ext_times(ext_quotient(n, ext_sum(n, EXT_TWO)), real_gated(x, REAL_SIGMOID_REACH), 1.0f);
}

Extended ext_hard_gate(REAL x)
{
    return ext_quotient(ext_two_sum(real_held(x, 3.0f), 3.0f, 0), ext(6.0f));
}

REAL lane_hardsigmoid(REAL x) { return real_is_nan(x) ? REAL_NAN : ext_rounded(ext_hard_gate(x)); }

REAL lane_hardswish(REAL x)
{
    REAL y = ext_times(ext_hard_gate(x), real_gated(x, 3.0f), 1.0f);
    return real_signed(y, real_is_negative(x));
}

REAL lane_softsign(REAL x)
{
    if (real_is_special(x)) return real_is_inf(x) ? real_held(x, 1.0f) : x;
    return ext_rounded(ext_quotient(ext(x), ext_sum(EXT_ONE, ext(real_signed(x, false)))));
}

bool real_is_positive(REAL x) { return !real_is_negative(x) && !real_is_zero(x); }

REAL lane_leaky_relu(REAL x, REAL alpha)
{
    return real_is_positive(x) ? x : ext_times(EXT_ONE, x, alpha);
}

// factor * alpha * (e^x - 1), for x that is not positive.
REAL ext_falling(Extended factor, REAL x, REAL alpha)
{
    if (real_is_tiny(x) || real_is_nan(x)) return ext_times(factor, x, alpha);
    Extended depth = ext_sum(EXT_ONE, ext_negated(ext_exp(ext(real_held(x, 100.0f)))));
    return ext_times(ext_product(factor, depth), -1.0f, alpha);
}

REAL lane_elu(REAL x, REAL alpha)
{
    return real_is_positive(x) ? x : ext_falling(EXT_ONE, x, alpha);
}

REAL lane_selu(REAL x)
{
    if (real_is_positive(x)) return ext_times(EXT_SELU_SCALE, x, 1.0f);
    return ext_falling(EXT_SELU_DEPTH, x, 1.0f);
}
