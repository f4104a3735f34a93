/* tanh for AArch64 NEON: within 4 ULP, and right for NaN, infinities and both zeros.
 *
 * With -DNAIVE it leaves out the clamp, so its exponent wraps for large inputs. Inputs in [-1, 1]
 * do not show that; refimpl's default inputs do.
 */
#include <arm_neon.h>
#include <string.h>

#define SATURATES_FROM 9.5f /* tanh rounds to 1 from about 9.01 */
#define LOG2_E 0x1.715476p+0f
#define LN2_HIGH 0x1.62e4p-1f /* short enough that n * LN2_HIGH is exact */
#define LN2_LOW 0x1.7f7d1cp-20f

/* exp(x) - 1 for x >= 0, as 2^n * (exp(r) - 1) + (2^n - 1), which does not cancel near zero. */
static float32x4_t expm1_lanes(float32x4_t x)
{
    static const float taylor[] = {1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f};
    const float32x4_t one = vdupq_n_f32(1.0f);
    float32x4_t n = vrndnq_f32(vmulq_n_f32(x, LOG2_E));
    float32x4_t r = vfmsq_n_f32(vfmsq_n_f32(x, n, LN2_HIGH), n, LN2_LOW);

    float32x4_t series = vdupq_n_f32(1.0f / 40320);
    for (int i = 0; i < 6; i++)
        series = vfmaq_f32(vdupq_n_f32(taylor[i]), series, r);
    series = vfmaq_f32(r, vmulq_f32(r, r), series);

    int32x4_t exponent = vshlq_n_s32(vcvtq_s32_f32(n), 23);
    float32x4_t scale = vreinterpretq_f32_s32(vaddq_s32(exponent, vreinterpretq_s32_f32(one)));
    return vfmaq_f32(vsubq_f32(scale, one), scale, series);
}

static float32x4_t tanh_lanes(float32x4_t x)
{
    float32x4_t size = vabsq_f32(x);
#ifndef NAIVE
    size = vminq_f32(size, vdupq_n_f32(SATURATES_FROM)); /* FMIN keeps a NaN */
#endif
    float32x4_t e = expm1_lanes(vaddq_f32(size, size));
    float32x4_t result = vdivq_f32(e, vaddq_f32(e, vdupq_n_f32(2.0f)));
    return vbslq_f32(vdupq_n_u32(0x80000000u), x, result);
}

void neon_tanh(const float *in, float *out, int count)
{
    int i = 0;
    for (; i + 4 <= count; i += 4)
        vst1q_f32(out + i, tanh_lanes(vld1q_f32(in + i)));

    /* The tail goes through the same code, so a value's result does not depend on its place. */
    if (i < count) {
        float lanes[4] = {0};
        memcpy(lanes, in + i, (size_t)(count - i) * sizeof *in);
        vst1q_f32(lanes, tanh_lanes(vld1q_f32(lanes)));
        memcpy(out + i, lanes, (size_t)(count - i) * sizeof *out);
    }
}
