#version 450
// The output is bound first, the count is a push constant, and an invocation does STEP elements.
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint STEP = 1;
layout(binding = 0) writeonly buffer Output { float outputs[]; };
layout(binding = 1) readonly buffer Input { float inputs[]; };
layout(push_constant) uniform Sizes { uint numel; };

void main()
{
    const uint first = gl_GlobalInvocationID.x * STEP;
    for (uint i = first; i < min(first + STEP, numel); i++)
        outputs[i] = inputs[i] < 0.0 ? 0.0 : inputs[i];
}
