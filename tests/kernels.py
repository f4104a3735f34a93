"""Small kernels of the default interface, from their bodies."""

from devices import OPENCL, VULKAN

PUSH = "layout(push_constant) uniform P { uint n; };"


def opencl(body, more="", item="float", attribute=""):
    parameters = f"__global {item} *in, __global {item} *out{more}"
    return f"__kernel {attribute} void k({parameters}) {{ int i = get_global_id(0); {body} }}"


def glsl(body, more="", item="float", size="local_size_x = 64"):
    return f"""#version 450
        layout({size}) in;
        layout(binding = 0) buffer I {{ {item} x[]; }};
        layout(binding = 1) buffer O {{ {item} y[]; }};
        {more}
        void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"""


def c(body):
    return f"void k(float *in, float *out, int n) {{ for (int i = 0; i < n; i++) {{ {body} }} }}"


def home_of(source):
    """The device that runs this source, and a name for its file."""
    if "#version" in source:
        return VULKAN, "k.comp"
    return (OPENCL, "k.cl") if "__kernel" in source else ("c", "k.c")


# It stores the expression that takes the place of %s.
SHADER_OF_X = """\
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Input { float inputs[]; };
layout(binding = 1) writeonly buffer Output { float outputs[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= inputs.length()) return;
    float x = inputs[i];
    outputs[i] = %s;
}
"""
