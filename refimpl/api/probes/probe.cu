// The kernel of `refimpl probe` on CUDA. It stores -DRESULT, an expression in x (or a, b and c).
// With -DINSTRUCTION it stores that PTX instruction's result instead.

#ifndef TYPE
#define TYPE float
#define REGISTER f
#endif
#define QUOTED(text) #text
#define TEXT(macro) QUOTED(macro)

// Operators that reach ptxas as they are written, so that it alone decides what to fuse.
struct plain {
    float value;
    __device__ plain(float x) : value(x) {}
    __device__ operator float() const { return value; }
};
#define OPERATOR(symbol, instruction)                                                  \
    static __device__ plain operator symbol(plain p, plain q) {                        \
        float y;                                                                       \
        asm(instruction " %0, %1, %2;" : "=f"(y) : "f"(p.value), "f"(q.value));        \
        return y;                                                                      \
    }
OPERATOR(+, "add.f32")
OPERATOR(-, "sub.f32")
OPERATOR(*, "mul.f32")
OPERATOR(/, "div.full.f32")

extern "C" __global__ void probe(const TYPE *as, const TYPE *bs, const TYPE *cs, TYPE *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    TYPE a = as[i], b = bs[i], c = cs[i], x = a, y;
#if defined(RESULT)
    y = RESULT;
#elif OPERANDS == 2
    asm(TEXT(INSTRUCTION) " %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
#else
    asm(TEXT(INSTRUCTION) " %0, %1;" : "=" TEXT(REGISTER)(y) : TEXT(REGISTER)(x));
#endif
    out[i] = y;
}
