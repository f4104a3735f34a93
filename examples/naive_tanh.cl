// tanh by its textbook formula. E overflows from x = 44.4, and inf / inf is NaN; near zero,
// E - 1 cancels.
__kernel void naive_tanh(__global const float *in, __global float *out, int n)
{
    const int i = get_global_id(0);
    if (i >= n)
        return;
    const float x = in[i];
    const float E = exp(2.0f * x);
    out[i] = (E - 1.0f) / (E + 1.0f);
}
