// What the .inc files need from GLSL. dialect.cl has the same names.
// REAL_BUILT_IN is the type in which the driver's own functions are called.

#define TO_REAL(x) REAL(x)
#define TO_INT(x) int(x)
#define TO_UINT(x) uint(x)
#define real_abs abs
#define real_rint roundEven

#if REAL_IS_DOUBLE
#define REAL double
uint real_top(REAL x) { return unpackDouble2x32(x).y; }
uint real_rest(REAL x) { return unpackDouble2x32(x).x; }
REAL real_of(uint top, uint rest) { return packDouble2x32(uvec2(rest, top)); }
#else
#define REAL float
uint real_top(REAL x) { return floatBitsToUint(x); }
uint real_rest(REAL x) { return 0u; }
REAL real_of(uint top, uint rest) { return uintBitsToFloat(top); }
#endif
