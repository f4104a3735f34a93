// What the .inc files need from CUDA. dialect.cl has the same names.

#define precise
#define TO_INT(x) int(x)
#define TO_UINT(x) uint(x)
#define real_abs fabs
#define real_rint rint
#define ext_of(high, low, exponent) (Extended{high, low, exponent})

#if REAL_IS_DOUBLE
#define REAL Unfused<double>
#define TO_REAL(x) REAL(double(x))
#define real_top(x) uint(__double2hiint(double(x)))
#define real_rest(x) uint(__double2loint(double(x)))
#define real_of(top, rest) REAL(__hiloint2double(top, rest))
#else
#define REAL Unfused<float>
#define TO_REAL(x) REAL(float(x))
#define real_top(x) as_uint(x)
#define real_rest(x) 0u
#define real_of(top, rest) REAL(as_float(top))
#endif
