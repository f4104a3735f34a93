// The words of scalar OpenCL C that CUDA lacks, so that the harness's texts serve both.
#pragma nv_diag_suppress 177, 1046  // a function that is not called; a constant that is rounded
typedef unsigned int uint;

#define __constant const
#define as_uint(x) __float_as_uint(float(x))
#define as_float(x) __uint_as_float(x)
#define convert_int(x) int(x)
#define convert_uint(x) uint(x)
#define convert_float(x) float(x)

template <class To, class From> __device__ To convert(From x) { return To(x); }

#ifdef __CUDA_FP16_H__
// A function of halves is CUDA's own where it has one, and otherwise float's, rounded.
template <class To> __device__ To convert(__half x) { return To(__half2float(x)); }
#define NATIVE(name, native) __device__ __half name(__half x) { return native(x); }
#define IN_FLOAT(name) __device__ __half name(__half x) { return name##f(float(x)); }
#define IN_FLOAT_2(name) __device__ __half name(__half a, __half b) { return name##f(float(a), float(b)); }
NATIVE(fabs, __habs) NATIVE(floor, hfloor) NATIVE(ceil, hceil) NATIVE(trunc, htrunc) NATIVE(rint, hrint)
NATIVE(sqrt, hsqrt) NATIVE(rsqrt, hrsqrt) NATIVE(sin, hsin) NATIVE(cos, hcos) NATIVE(exp, hexp)
NATIVE(exp2, hexp2) NATIVE(exp10, hexp10) NATIVE(log, hlog) NATIVE(log2, hlog2) NATIVE(log10, hlog10)
IN_FLOAT(round) IN_FLOAT(cbrt) IN_FLOAT(expm1) IN_FLOAT(log1p) IN_FLOAT(erf) IN_FLOAT(erfc)
IN_FLOAT(tan) IN_FLOAT(asin) IN_FLOAT(acos) IN_FLOAT(atan) IN_FLOAT(sinh) IN_FLOAT(cosh)
IN_FLOAT(tanh) IN_FLOAT(asinh) IN_FLOAT(acosh) IN_FLOAT(atanh)
IN_FLOAT_2(pow) IN_FLOAT_2(atan2) IN_FLOAT_2(hypot) IN_FLOAT_2(fmod)
__device__ bool isnan(__half x) { return __hisnan(x); }
__device__ bool isinf(__half x) { return __hisinf(x); }
__device__ __half fmin(__half a, __half b) { return __hmin(a, b); }
__device__ __half fmax(__half a, __half b) { return __hmax(a, b); }
__device__ __half fma(__half a, __half b, __half c) { return __hfma(a, b, c); }
__device__ __half copysign(__half a, __half b)
{
    return __ushort_as_half((__half_as_ushort(a) & 0x7FFF) | (__half_as_ushort(b) & 0x8000));
}
__device__ __half add_rn(__half a, __half b) { return __hadd_rn(a, b); }
__device__ __half mul_rn(__half a, __half b) { return __hmul_rn(a, b); }
#endif

__device__ int clamp(int x, int lo, int hi) { return min(max(x, lo), hi); }
template <class T> __device__ T clamp(T x, T lo, T hi) { return fmin(fmax(x, lo), hi); }
template <class T> __device__ T sign(T x) { return isnan(x) ? T(0) : copysign(T(x == T(0) ? 0 : 1), x); }

// CUDA has no pragma that forbids fusing. So this is a number whose sums and products each round.
__device__ float add_rn(float a, float b) { return __fadd_rn(a, b); }
__device__ float mul_rn(float a, float b) { return __fmul_rn(a, b); }
__device__ double add_rn(double a, double b) { return __dadd_rn(a, b); }
__device__ double mul_rn(double a, double b) { return __dmul_rn(a, b); }

#define OF_ONE(name) friend __device__ Unfused name(Unfused a) { return name(a.value); }
#define OF_TWO(name) friend __device__ Unfused name(Unfused a, Unfused b) { return name(a.value, b.value); }
#define TEST(op) friend __device__ bool operator op(Unfused a, Unfused b) { return a.value op b.value; }
template <class T> struct Unfused {
    T value;
    __device__ Unfused(T x) : value(x) {}
    template <class To> explicit __device__ operator To() const { return To(value); }
    friend __device__ Unfused operator-(Unfused a) { return -a.value; }
    friend __device__ Unfused operator+(Unfused a, Unfused b) { return add_rn(a.value, b.value); }
    friend __device__ Unfused operator-(Unfused a, Unfused b) { return add_rn(a.value, -b.value); }
    friend __device__ Unfused operator*(Unfused a, Unfused b) { return mul_rn(a.value, b.value); }
    friend __device__ Unfused operator/(Unfused a, Unfused b) { return a.value / b.value; }
    friend __device__ Unfused fma(Unfused a, Unfused b, Unfused c) { return fma(a.value, b.value, c.value); }
    friend __device__ Unfused ldexp(Unfused a, int n) { return ldexp(a.value, n); }
    OF_ONE(fabs) OF_ONE(rint) OF_ONE(floor) OF_TWO(fmin) OF_TWO(fmax) OF_TWO(copysign)
    TEST(<) TEST(>)
};
#undef OF_ONE
#undef OF_TWO
#undef TEST
