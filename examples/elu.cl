// The count comes first and the op's parameter last, as many runtimes have it.
__kernel void elu(int n, __global const float *in, __global float *out, float slope)
{
    const int i = get_global_id(0);
    if (i < n)
        out[i] = in[i] > 0.0f ? in[i] : slope * expm1(in[i]);
}
