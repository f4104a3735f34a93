// The f32 functions that GLSL lacks. Vulkan's exp may be 180 ULP off and its log has only an
// absolute bound near 1, so these use neither. `precise` keeps the compensated steps as written,
// and special values are told by their bits, since a driver may assume that there are none.
// Subnormal results are put together as integers, so they survive on a device that flushes.

const float LN2_HIGH = 0.693145751953125;  // 15 bits, so that a multiple by an exponent is exact
const float LN2_LOW = 1.42860677e-6;
const uint INF = 0x7F800000u;
const uint SIGN = 0x80000000u;

uint magnitude(float x) { return floatBitsToUint(x) & ~SIGN; }
bool is_nan(float x) { return magnitude(x) > INF; }
float quieted(float x) { return uintBitsToFloat(floatBitsToUint(x) | 0x400000u); }
float upper_half(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xFFFFF000u); }

float with_sign_of(float y, float x)
{
    return uintBitsToFloat(magnitude(y) | (floatBitsToUint(x) & SIGN));
}

// x * 2^k for |k| up to 252, rounded once.
float scaled(float x, int k)
{
    precise float y = x * intBitsToFloat((k / 2 + 127) << 23);
    precise float z = y * intBitsToFloat((k - k / 2 + 127) << 23);
    return z;
}

// |x| * 2^k for k <= 0, where that may be subnormal.
float shrunk(float x, int k)
{
    int exponent = int(magnitude(x) >> 23) + k;
    if (exponent > 0) return intBitsToFloat(int(magnitude(x)) + (k << 23));
    float significand = float(magnitude(x) & 0x7FFFFFu | 0x800000u);
    return uintBitsToFloat(uint(roundEven(scaled(significand, max(exponent, -30) - 1))));
}

// Below 2^-26 a function is its slope times x. Up to 2^-125, a float's bits count units of 2^-149.
bool is_tiny(float x) { return magnitude(x) < 0x32800000u; }

float linear(float slope, float x)
{
    if (magnitude(x) >= (slope < 1.0 ? 0x1000000u : 0x800000u)) return slope * x;
    return with_sign_of(uintBitsToFloat(uint(roundEven(slope * float(magnitude(x))))), x);
}

// Dekker's product: a * b as a rounded part and the rest.
vec2 two_product(float a, float b)
{
    float a1 = upper_half(a), b1 = upper_half(b);
    precise float a2 = a - a1, b2 = b - b1, high = a * b;
    precise float low = (((a1 * b1 - high) + a1 * b2) + a2 * b1) + a2 * b2;
    return vec2(high, low);
}

// The p and k for which exp(high + low) = 2^k (1 + p), by Taylor's series on |r| <= ln(2) / 2.
float exp_parts(float high, float low, out int k)
{
    float n = roundEven((high + low) * 1.44269504);
    k = int(n);
    precise float r = (high - n * LN2_HIGH) + (low - n * LN2_LOW);
    precise float tail = 1.0 / 720 + r * (1.0 / 5040 + r * (1.0 / 40320));
    precise float p = r + r * r * (0.5 + r * (1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * tail))));
    return p;
}

// ln(u) + extra as a large part and a small one, for positive finite u.
vec2 log_parts(float u, float extra)
{
    int bits = floatBitsToInt(u), k = 0;
    if (bits < 0x800000) {
        bits = floatBitsToInt(float(bits));
        k = -149;
    }
    int exponent = (bits - 0x3F3504F3) >> 23;  // leaves 1 + f in [sqrt(1/2), sqrt(2))
    float n = float(k + exponent);
    precise float f = intBitsToFloat(bits - (exponent << 23)) - 1.0;
    // ln(1 + f) = 2 atanh(s), arranged so that the division's error reaches only a small term.
    precise float s = f / (2.0 + f), z = s * s, square = 0.5 * f * f;
    precise float series = z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9))));
    precise float high = n * LN2_HIGH + f;
    precise float lost = f - (high - n * LN2_HIGH);
    precise float low = (s * (square + series) + (n * LN2_LOW + extra + lost)) - square;
    return vec2(high, low);
}

float refimpl_expm1(float x)
{
    if (is_nan(x)) return quieted(x);
    if (magnitude(x) < 0x33000000u) return x;  // below 2^-25
    if (x > 89.0) return uintBitsToFloat(INF);
    int k;
    float p = exp_parts(max(x, -30.0), 0.0, k);
    precise float power = scaled(1.0, min(k, 30)), sum = 1.0 + p;
    precise float y = k > 30 ? scaled(sum, k) : power * p + (power - 1.0);
    return y;
}

float refimpl_log1p(float x)
{
    if (is_nan(x) || x < -1.0) return uintBitsToFloat(0x7FC00000u);
    if (magnitude(x) < 0x33000000u || magnitude(x) == INF) return x;
    if (x == -1.0) return uintBitsToFloat(SIGN | INF);
    precise float u = 1.0 + x;
    precise float lost = x > 1e8 ? 0.0 : (min(x, 1.0) - (u - max(x, 1.0))) / u;
    vec2 parts = log_parts(u, lost);
    precise float y = parts.x + parts.y;
    return y;
}

float refimpl_log10(float x)
{
    if (magnitude(x) == 0u) return uintBitsToFloat(SIGN | INF);
    if (floatBitsToUint(x) > INF) return uintBitsToFloat(0x7FC00000u);
    if (floatBitsToUint(x) == INF) return x;
    vec2 parts = log_parts(x, 0.0), product = two_product(parts.x, 0.434294492);
    precise float y = product.x + (parts.y * 0.434294492 + (product.y - parts.x * 1.01030501e-8));
    return y;
}

// x * sigmoid(w + low), for finite x and |w| up to 170.
float gate(float x, float w, float low)
{
    int k;
    precise float m = 1.0 + exp_parts(-abs(w), w < 0.0 ? low : -low, k);
    precise float e = scaled(m, k), sum = 1.0 + e;
    // One Newton step repairs the division, and takes in what the sum lost.
    precise float top = w < 0.0 ? x * m : x, guess = top / sum;
    vec2 product = two_product(guess, sum);
    precise float rest = ((top - product.x) - product.y) - guess * (e - (sum - 1.0));
    precise float y = guess + rest / sum;
    return with_sign_of(w < 0.0 ? shrunk(y, k) : y, x);
}

float refimpl_sigmoid(float x)
{
    return is_nan(x) ? quieted(x) : gate(1.0, clamp(x, -120.0, 120.0), 0.0);
}

float refimpl_silu(float x)
{
    if (is_nan(x)) return quieted(x);
    if (is_tiny(x)) return linear(0.5, x);
    return x > 20.0 ? x : gate(max(x, -120.0), max(x, -120.0), 0.0);
}

float refimpl_softplus(float x)
{
    if (is_nan(x)) return quieted(x);
    if (x > 20.0) return x;
    int k;
    precise float m = 1.0 + exp_parts(max(-abs(x), -120.0), 0.0, k);
    if (x < -20.0) return shrunk(m, k);
    precise float y = max(x, 0.0) + refimpl_log1p(scaled(m, k));
    return y;
}

float refimpl_gelu_tanh(float x)
{
    const float LINEAR = 1.59576917, LINEAR_LOW = -4.53406804e-8;  // 2 sqrt(2 / pi)
    const float CUBIC = 0.0713548139, CUBIC_LOW = 2.3988324e-9;    // 0.044715 times that
    if (is_nan(x)) return quieted(x);
    if (is_tiny(x)) return linear(0.5, x);
    if (x > 10.0) return x;
    // 0.5 (1 + tanh u) is sigmoid(2u). exp magnifies any error in 2u, so that is kept in two parts.
    float t = max(x, -12.0);
    vec2 square = two_product(t, t), term = two_product(CUBIC, square.x);
    precise float sum = LINEAR + term.x;
    precise float low = (min(LINEAR, term.x) - (sum - max(LINEAR, term.x)))
        + (term.y + CUBIC * square.y + CUBIC_LOW * square.x + LINEAR_LOW);
    vec2 w = two_product(t, sum);
    precise float rest = w.y + t * low;
    return gate(t, w.x, rest);
}

// erf(z) / z - 1 for s = z^2 <= 1: a least-squares fit at Chebyshev nodes, good to 2e-9.
float erf_excess(float s)
{
    precise float tail = 0.00518809911 + s * (-0.000800818903 + s * 7.84725926e-5);
    precise float y = 0.128379167 + s * (-0.37612626 + s * (0.112835824 + s * (-0.0268536918 + s * tail)));
    return y;
}

// a Phi(-a) for a in [0.5, 15]. Without its Gaussian it is nearly flat: fitted likewise, to 1e-8.
float normal_tail(float a)
{
    precise float u = (a - 1.0) / (a + 2.0);
    precise float tail = -0.0100064036
        + u * (-0.00615352439 + u * (-0.0101648541 + u * (0.0124225365 - u * 0.00290797348)));
    precise float level = 0.261578292 + u * (0.372642875
        + u * (-0.304669023 + u * (0.0176069923 + u * (0.0572192781 + u * (0.0113833146 + u * tail)))));
    vec2 square = two_product(a, a);
    int k;
    precise float y = level + level * exp_parts(-0.5 * square.x, -0.5 * square.y, k);
    return shrunk(y, k);
}

float refimpl_erf(float x)
{
    if (is_nan(x)) return quieted(x);
    if (is_tiny(x)) return linear(1.12837917, x);
    precise float z = min(abs(x), 4.5), a = z * 1.41421356;
    precise float y = z <= 1.0 ? z + z * erf_excess(z * z) : 1.0 - 2.0 * normal_tail(a) / a;
    return with_sign_of(y, x);
}

float refimpl_gelu(float x)
{
    if (is_nan(x)) return quieted(x);
    if (is_tiny(x)) return linear(0.5, x);
    if (x > 10.0) return x;
    if (x <= -0.625) return with_sign_of(normal_tail(min(-x, 15.0)), x);
    precise float s = 0.5 * x * x, z = s * 0.707106781;
    precise float y = x < 0.625 ? 0.5 * x + (z + z * erf_excess(s)) : x - normal_tail(x);
    return y;
}
