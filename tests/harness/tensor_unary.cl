// A kernel that is called as Arm Compute Library calls its elementwise_unary.

#define neg_op(v) (-(v))
#define fabs_op(v) fabs(v)
#define exp_op(v) exp(v)

#define GLUE(a, b) a##b
#define SIZED(name, size) GLUE(name, size)

__kernel void elementwise_unary(
    __global uchar *source, uint source_stride, uint source_step, uint source_offset,
    __global uchar *target, uint target_stride, uint target_step, uint target_offset)
{
    const int item = get_global_id(0);
    source += source_offset + item * source_step;
    target += target_offset + item * target_step;
#ifdef VEC_SIZE
#ifndef NO_SLIDE
    const int excess = max(item * VEC_SIZE - LAST_ACCESSED_X, 0);
    source -= excess * source_stride;
    target -= excess * target_stride;
#endif
    SIZED(vstore, VEC_SIZE)(
        OPERATION(SIZED(vload, VEC_SIZE)(0, (__global DATA_TYPE *)source)),
        0, (__global DATA_TYPE *)target);
#else
    *(__global DATA_TYPE *)target = OPERATION(*(__global DATA_TYPE *)source);
#endif
}
