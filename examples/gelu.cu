// GELU by its tanh form, for any float type, with the host code that launches it.
#include <cmath>
#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ float gelu_of(float x)
{
    const float scale = M_2_SQRTPI * M_SQRT1_2;
    const float inner = scale * (x + 0.044715f * x * x * x);
    return 0.5f * x * (1.0f + tanhf(inner));
}

template <typename T> __global__ void gelu(const T *in, T *out, int64_t n)
{
    const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = T(gelu_of(float(in[i])));
}

void launch_gelu(const float *in, float *out, int64_t n, cudaStream_t stream)
{
    gelu<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
}
