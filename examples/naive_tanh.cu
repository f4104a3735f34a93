// tanh by its textbook formula. E overflows from x = 44.4, and inf / inf is NaN; near zero,
// E - 1 cancels.
__global__ void naive_tanh(const float *in, float *out, int n)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    const float E = expf(2.0f * in[i]);
    out[i] = (E - 1.0f) / (E + 1.0f);
}
