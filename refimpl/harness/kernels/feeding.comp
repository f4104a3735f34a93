#version 450
// Before and after the kernel under test in a sweep. It sees whole buffers, guard bands included.

layout(local_size_x = 128) in;
layout(binding = 0) buffer In { uint inputs[]; };
layout(binding = 1) buffer Out { uint outputs[]; };
layout(binding = 2) buffer Flag { uint damaged; };
layout(push_constant) uniform Push { uint start; uint checking; };

void main()
{
    uint stride = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint i = gl_GlobalInvocationID.x; i < LENGTH + 2u * GUARD; i += stride) {
        uint place = i - GUARD, x = start + place;
        uint poison = (x & MAGNITUDE) == POISON ? POISON ^ TWIST : POISON;
        if (checking == 0u) {
            inputs[i] = x;
            outputs[i] = poison;
        } else if (inputs[i] != x || (outputs[i] == poison ? place < COUNT : place >= LENGTH)) {
            damaged = 1u;
        }
    }
}
