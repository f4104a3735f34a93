// The names that ncnn's host defines before it compiles a shader, for f32 and for f16 that is stored
// as float16_t. An `sfp` lies in a buffer, and an `afp` is computed with.

#ifdef HALF_STORAGE
#extension GL_EXT_shader_16bit_storage : require
#define NCNN_fp16_storage 1
#define sfp float16_t
#define sfpvec2 f16vec2
#define sfpvec4 f16vec4
#else
#define sfp float
#define sfpvec2 vec2
#define sfpvec4 vec4
#endif

#ifdef HALF_ARITHMETIC
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define NCNN_fp16_arithmetic 1
#define afp float16_t
#define afpvec2 f16vec2
#define afpvec4 f16vec4
#else
#define afp float
#define afpvec2 vec2
#define afpvec4 vec4
#endif

#define buffer_ld1(from, at) afp(from[at])
#define buffer_ld2(from, at) afpvec2(from[at])
#define buffer_ld4(from, at) afpvec4(from[at])
#define buffer_st1(to, at, value) { to[at] = sfp(value); }
#define buffer_st2(to, at, value) { to[at] = sfpvec2(value); }
#define buffer_st4(to, at, value) { to[at] = sfpvec4(value); }
#define buffer_cp1(to, at, from, source) { to[at] = from[source]; }
#define buffer_cp2 buffer_cp1
#define buffer_cp4 buffer_cp1

#ifdef BYTE_STORAGE
#extension GL_EXT_shader_8bit_storage : require
#define NCNN_int8_storage 1
#define sint8 int8_t
#define i8buffer_st1(to, at, value) { to[at] = sint8(value); }
// Ties go away from zero, and -128 is never used.
#define float2int8(value) int(clamp(float(value) + (float(value) >= 0.0 ? 0.5 : -0.5), -127.0, 127.0))
#endif

// A specialization constant that is zero gives way to the push constant of its name.
#define psc(name) (name != 0 ? name : p.name)
