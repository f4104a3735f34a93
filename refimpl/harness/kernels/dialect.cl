// What the .inc files need from OpenCL C. dialect.glsl has the same names.
#pragma OPENCL FP_CONTRACT OFF

#define precise
#define TO_REAL(x) ((REAL)(x))
#define TO_INT(x) ((int)(x))
#define TO_UINT(x) ((uint)(x))
#define real_abs fabs
#define real_rint rint
typedef struct Extended Extended;
#define ext_of(high, low, exponent) ((Extended){high, low, exponent})

#if REAL_IS_DOUBLE
#define REAL double
#define real_top(x) ((uint)(as_ulong(TO_REAL(x)) >> 32))
#define real_rest(x) ((uint)as_ulong(TO_REAL(x)))
#define real_of(top, rest) as_double((ulong)(top) << 32 | (rest))
#else
#define REAL float
#define real_top(x) as_uint(TO_REAL(x))
#define real_rest(x) 0u
#define real_of(top, rest) as_float(top)
#endif

// refimpl_NAME on WIDE, from lane_NAME.
enum { real_lanes = 1, real_lanes2, real_lanes3, real_lanes4, real_lanes8 = 8, real_lanes16 = 16 };
#define LANE(vector) ((REAL *)&vector)[i]
#define EACH_LANE(call) { for (int i = 0; i < SIZED(real_lanes); i++) LANE(p) = call; return p; }
#define EACH_LANE_1(name) WIDE refimpl_##name(WIDE p) EACH_LANE(lane_##name(LANE(p)))
#define EACH_LANE_2(name) WIDE refimpl_##name(WIDE p, WIDE q) EACH_LANE(lane_##name(LANE(p), LANE(q)))
