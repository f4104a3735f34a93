// The names that ncnn's host defines before it compiles a shader. An `sfp` lies in a buffer, and an
// `afp` is computed with.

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

#if defined(BF16_STORAGE) // a store drops the low bits
#extension GL_EXT_shader_16bit_storage : require
#define sfp uint16_t
#define sfpvec4 uvec2
#define LOAD1(s) uintBitsToFloat(uint(s) << 16)
#define STORE1(v) (floatBitsToUint(v) >> 16)
#define LOAD4(s) uintBitsToFloat((s).xxyy << uvec4(16, 0, 16, 0) & 0xffff0000u)
#define STORE4(v) (floatBitsToUint((v).xz) >> 16 | floatBitsToUint((v).yw) & 0xffff0000u)
#elif defined(NCNN_fp16_packed) // two to a word, for shaders on vectors
#define sfpvec4 uvec2
#define LOAD4(s) unpackHalf2x16((s).x), unpackHalf2x16((s).y)
#define STORE4(v) packHalf2x16(vec2((v).xy)), packHalf2x16(vec2((v).zw))
#else
#define LOAD1(s) s
#define STORE1(v) v
#define LOAD4(s) s
#define STORE4(v) v
#ifdef HALF_STORAGE
#extension GL_EXT_shader_16bit_storage : require
#define NCNN_fp16_storage 1
#define sfp float16_t
#define sfpvec4 f16vec4
#else
#define sfp float
#define sfpvec4 vec4
#endif
#endif

#define buffer_ld1(from, at) afp(LOAD1(from[at]))
#define buffer_ld4(from, at) afpvec4(LOAD4(from[at]))
#define buffer_st1(to, at, value) { to[at] = sfp(STORE1(value)); }
#define buffer_st4(to, at, value) { to[at] = sfpvec4(STORE4(value)); }
#define buffer_cp1(to, at, from, source) { to[at] = from[source]; }
#define buffer_cp4 buffer_cp1

#ifdef BYTE_STORAGE
#extension GL_EXT_shader_8bit_storage : require
#define NCNN_int8_storage 1
#define sint8 int8_t
#define sint8vec4 i8vec4
#define i8buffer_st1(to, at, value) { to[at] = sint8(value); }
#define i8buffer_st4(to, at, value) { to[at] = sint8vec4(value); }
// Ties go away from zero, and -128 is never used.
#define NEAREST_BYTE(v) clamp((v) + (step(0.0, v) - 0.5), -127.0, 127.0)
#define float2int8(value) int(NEAREST_BYTE(float(value)))
#define float2int8vec4(value) ivec4(NEAREST_BYTE(vec4(value)))
#endif

// A specialization constant that is zero gives way to the push constant of its name.
#define psc(name) (name != 0 ? name : p.name)
