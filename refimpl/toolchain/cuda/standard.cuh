// What a kernel takes from the standard headers, which nvcc has and NVRTC lacks.
// The integer types are those of <cuda/std/cstdint>. NVRTC has the functions of <math.h> itself.
#include <cuda_runtime.h>

// Every function that is left is for the device.
#undef __host__
#define __host__
#define __extension__

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t, intptr_t, intmax_t;
typedef long ssize_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t, ushort;
typedef unsigned uint32_t, uint;
typedef unsigned long long uint64_t, uintptr_t, uintmax_t;
typedef unsigned long ulong;

#define CUDA_VERSION CUDART_VERSION

#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 0x7fffffff
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffU
#define LONG_MAX 0x7fffffffffffffffL
#define LONG_MIN (-LONG_MAX - 1L)
#define ULONG_MAX 0xffffffffffffffffUL
#define LLONG_MAX 0x7fffffffffffffffLL
#define LLONG_MIN (-LLONG_MAX - 1LL)
#define ULLONG_MAX 0xffffffffffffffffULL
#define INT8_MAX SCHAR_MAX
#define INT8_MIN SCHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LLONG_MAX
#define INT64_MIN LLONG_MIN
#define UINT64_MAX ULLONG_MAX
#define UINTPTR_MAX ULLONG_MAX
#define SIZE_MAX ULONG_MAX
#define INT32_C(n) n
#define UINT32_C(n) n##U
#define INT64_C(n) n##LL
#define UINT64_C(n) n##ULL

#define FLT_MANT_DIG 24
#define FLT_MAX_EXP 128
#define FLT_MIN_EXP (-125)
#define FLT_EPSILON 0x1p-23f
#define FLT_MAX 0x1.fffffep+127f
#define FLT_MIN 0x1p-126f
#define FLT_TRUE_MIN 0x1p-149f
#define DBL_MANT_DIG 53
#define DBL_MAX_EXP 1024
#define DBL_MIN_EXP (-1021)
#define DBL_EPSILON 0x1p-52
#define DBL_MAX 0x1.fffffffffffffp+1023
#define DBL_MIN 0x1p-1022
#define DBL_TRUE_MIN 0x1p-1074

#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define M_E 0x1.5bf0a8b145769p+1
#define M_LOG2E 0x1.71547652b82fep+0
#define M_LOG10E 0x1.bcb7b1526e50ep-2
#define M_LN2 0x1.62e42fefa39efp-1
#define M_LN10 0x1.26bb1bbb55516p+1
#define M_PI 0x1.921fb54442d18p+1
#define M_PI_2 0x1.921fb54442d18p+0
#define M_PI_4 0x1.921fb54442d18p-1
#define M_1_PI 0x1.45f306dc9c883p-2
#define M_2_PI 0x1.45f306dc9c883p-1
#define M_2_SQRTPI 0x1.20dd750429b6dp+0
#define M_SQRT2 0x1.6a09e667f3bcdp+0
#define M_SQRT1_2 0x1.6a09e667f3bcdp-1

// These let one launch overlap the next, and refimpl makes one at a time.
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}

// These take a second to read.
#if defined(REFIMPL_USES_STD) && __has_include(<cuda/std/limits>)
#include <cuda/std/limits>
#include <cuda/std/type_traits>
namespace std { using namespace ::cuda::std; }
#endif

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t, ::ptrdiff_t, ::size_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t, ::memcpy, ::memset;
using ::abs, ::isfinite, ::isinf, ::isnan, ::signbit;

#define REFIMPL_BOTH(name) using ::name, ::name##f;
#define REFIMPL_EACH(a, b, c, d) REFIMPL_BOTH(a) REFIMPL_BOTH(b) REFIMPL_BOTH(c) REFIMPL_BOTH(d)
REFIMPL_EACH(acos, acosh, asin, asinh) REFIMPL_EACH(atan, atan2, atanh, cbrt)
REFIMPL_EACH(ceil, copysign, cos, cosh) REFIMPL_EACH(erf, erfc, exp, exp2)
REFIMPL_EACH(expm1, fabs, fdim, floor) REFIMPL_EACH(fma, fmax, fmin, fmod)
REFIMPL_EACH(frexp, hypot, ilogb, ldexp) REFIMPL_EACH(lgamma, llrint, llround, log)
REFIMPL_EACH(log10, log1p, log2, logb) REFIMPL_EACH(lrint, lround, modf, nearbyint)
REFIMPL_EACH(nextafter, pow, remainder, remquo) REFIMPL_EACH(rint, round, scalbn, sin)
REFIMPL_EACH(sinh, sqrt, tan, tanh) REFIMPL_BOTH(tgamma) REFIMPL_BOTH(trunc)

// Unlike CUDA's own max and min, these return their first operand if either is NaN.
template <class T> constexpr const T &max(const T &a, const T &b) { return a < b ? b : a; }
template <class T> constexpr const T &min(const T &a, const T &b) { return b < a ? b : a; }
template <class T> constexpr const T &clamp(const T &x, const T &lo, const T &hi) {
    return std::min(std::max(x, lo), hi);
}
}
