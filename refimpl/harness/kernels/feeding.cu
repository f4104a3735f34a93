// OpenCL's feeding kernels, as CUDA.
typedef unsigned int uint;
#define __kernel extern "C" __global__
#define __global
#define get_global_id(axis) (blockIdx.x * blockDim.x + threadIdx.x)

#include "feeding.cl"
