/* Kernels that go wrong by place. Without its macro, each is the corrected twin. */
#include <math.h>

static float clamped(float x) { return x > -200.0f ? x : -200.0f; } /* as a vector max, it drops NaN */

void exp_in_vectors(const float *in, float *out, int n)
{
    int i = 0;
    for (; i + 8 <= n; i += 8)
        for (int lane = i; lane < i + 8; lane++)
#ifdef BODY_DROPS_NAN
            out[lane] = expf(clamped(in[lane]));
#else
            out[lane] = expf(isnan(in[lane]) ? in[lane] : clamped(in[lane]));
#endif
#ifndef NO_TAIL
    for (; i < n; i++)
#ifdef TAIL_IS_EXP2
        out[i] = exp2f(in[i]);
#else
        out[i] = expf(in[i]);
#endif
#endif
}

/* One lane that is large sends its whole vector down a coarser path. */
void tanh_in_vectors(const float *in, float *out, int n)
{
    for (int i = 0; i < n; i += 4) {
        int lanes = n - i < 4 ? n - i : 4, coarse = 0;
        for (int lane = 0; lane < lanes; lane++)
            coarse |= lanes == 4 && fabsf(in[i + lane]) > 1000.0f;
        for (int lane = 0; lane < lanes; lane++) {
            float x = in[i + lane];
#ifndef WHOLE_VECTOR
            coarse = fabsf(x) > 1000.0f;
#endif
            out[i + lane] = coarse && !isnan(x) ? copysignf(1.0f, x) : tanhf(x);
        }
    }
}

/* Rows of 21 elements that start 24 apart, in a buffer of n places. */
#define WIDTH 21
#ifndef READ_STRIDE
#define READ_STRIDE 24
#endif
#ifndef WRITE_STRIDE
#define WRITE_STRIDE 24
#endif
#ifndef COLUMNS
#define COLUMNS WIDTH
#endif
#ifndef ROWS
#define ROWS (n / 24)
#endif

void sqrt_in_rows(const float *in, float *out, int n)
{
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) {
            float y = sqrtf(in[row * READ_STRIDE + column]);
#ifdef TAIL_IS_ROUGH
            y *= column >= 20 ? 1.001f : 1.0f;
#endif
            out[row * WRITE_STRIDE + column] = y;
        }
}
