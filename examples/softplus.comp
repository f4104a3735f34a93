#version 450
// softplus as log(exp(x) + 1), which is how several runtimes write it.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Input { float inputs[]; };
layout(binding = 1) writeonly buffer Output { float outputs[]; };

void main()
{
    uint i = gl_GlobalInvocationID.x;
    if (i >= inputs.length())
        return;
    float x = inputs[i];
    float e = exp(x);
    outputs[i] = log(e + 1.0);
}
