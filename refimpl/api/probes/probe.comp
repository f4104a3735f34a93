#version 450
// The shader of `refimpl probe`. It stores -DRESULT, an expression in x (or a, b and c).
#ifdef HALVES
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define TYPE float16_t
#else
#define TYPE float
#endif

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer First { TYPE firsts[]; };
layout(binding = 1) readonly buffer Second { TYPE seconds[]; };
layout(binding = 2) readonly buffer Third { TYPE thirds[]; };
layout(binding = 3) writeonly buffer Output { TYPE outputs[]; };

void main()
{
    const uint i = gl_GlobalInvocationID.x;
    if (i >= outputs.length())
        return;
    const TYPE a = firsts[i], b = seconds[i], c = thirds[i], x = a;
    outputs[i] = RESULT;
}
