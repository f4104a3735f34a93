#version 450
// tanh by its textbook formula. E overflows from x = 44.4, and inf / inf is NaN; near zero,
// E - 1 cancels.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Input { float inputs[]; };
layout(binding = 1) writeonly buffer Output { float outputs[]; };

void main()
{
    const uint i = gl_GlobalInvocationID.x;
    if (i >= inputs.length())
        return;
    const float x = inputs[i];
    const float E = exp(2.0 * x);
    outputs[i] = (E - 1.0) / (E + 1.0);
}
