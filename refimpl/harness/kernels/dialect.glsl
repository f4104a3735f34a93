// What the .inc files need from GLSL. dialect.cl has the same names.
// REAL_BUILT_IN is the type in which the driver's own functions are called.

#define TO_REAL(x) REAL(x)
#define TO_INT(x) int(x)
#define TO_UINT(x) uint(x)
#define real_abs abs
#define real_rint roundEven
#define ext_of(high, low, exponent) Extended(high, low, exponent)

#if REAL_IS_DOUBLE
#define REAL double
#define real_top(x) unpackDouble2x32(REAL(x))[1]
#define real_rest(x) unpackDouble2x32(REAL(x))[0]
#define real_of(top, rest) packDouble2x32(uvec2(rest, top))
#else
#define REAL float
#define real_top(x) floatBitsToUint(x)
#define real_rest(x) 0u
#define real_of(top, rest) uintBitsToFloat(top)
#endif
