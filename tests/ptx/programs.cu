// Kernels that each use one feature of the language, on 4,096 words. No step rounds, so every
// compiler has to give the same bits.
#ifdef __clang__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))
#define __noinline__ __attribute__((noinline))
#include <__clang_cuda_builtin_vars.h>
#endif

#define COUNT 4096
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL(name) extern "C" __global__ void name(const unsigned *x, unsigned *y)

struct Mixed { unsigned char tag; short scale; unsigned words[3]; unsigned long long wide; };
struct alignas(16) Four { unsigned word[4]; };

__constant__ unsigned primes[2][4] = {{2, 3, 5}, {7, 11, 13, 17}};
__device__ const signed char steps[] = {-3, 1, 4, -1, 5, -9, 2, 6};
__device__ const float halves[4] = {0.5f, -1.5f, 2.5f, 1024.0f};
__device__ const signed char *const rows[2] = {steps, steps + 4};

__device__ __noinline__ short narrow(signed char a, unsigned short b) { return a * 3 - b; }
__device__ __noinline__ void add_to(unsigned *sum, const unsigned *term) { *sum += *term; }
__device__ __noinline__ Mixed stirred(Mixed m, int k) {
    m.words[k % 3] ^= m.tag * m.scale;
    m.wide += m.words[1];
    return m;
}
__device__ __noinline__ unsigned first_set(unsigned n) {
    for (unsigned k = 0; k < 32; k++)
        if (n >> k & 1) return narrow(k, n >> 20);
    return 99;
}

KERNEL(tables) {
    unsigned n = x[ID];
    y[ID] = primes[n & 1][n >> 1 & 3] + steps[n >> 3 & 7] * 100 + rows[n >> 6 & 1][n >> 7 & 3] * 1000
        + (int)(halves[n >> 9 & 3] * 2);
}

KERNEL(calls) { y[ID] = first_set(x[ID]) + narrow(x[ID], x[ID] >> 8); }

KERNEL(structs) {
    unsigned n = x[ID];
    Mixed m = {(unsigned char)n, (short)(n >> 8), {n, n * 3, ~n}, (unsigned long long)n << 20};
    m = stirred(stirred(m, n & 255), 1);
    y[ID] = m.words[0] + m.words[1] + m.words[2] + (m.wide >> 16) + m.tag;
}

KERNEL(generic_pointers) {
    unsigned sum = 1, own = ID;
    add_to(&sum, x + ID);
    add_to(&sum, x[ID] & 1 ? &own : &primes[1][x[ID] >> 1 & 3]);
    y[ID] = 5;
    add_to(y + ID, &sum);
}

KERNEL(local_array) {
    unsigned n = x[ID];
    unsigned char counts[16] = {};
    for (int k = 0; k < 8; k++) counts[n >> 4 * k & 15] += k + 1;
    y[ID] = counts[n & 15] << 8 | counts[n >> 13 & 15];
}

KERNEL(loops) {
    unsigned n = x[ID] % 97 + 1, count = 0;
    for (; n != 1; count++) {
        if (count > 40) break;
        if (n & 1) { n = 3 * n + 1; continue; }
        while (n % 2 == 0) n /= 2;
    }
    y[ID] = count << 16 | n;
}

KERNEL(switches) {
    unsigned n = x[ID];
    switch (n % 11) {
    case 0: n += 7; break;
    case 1: n *= n;
    case 2: n ^= 0x55; break;
    case 3: n = n / 7; break;
    case 4: y[ID] = 4; return;
    case 5: n = (int)n >> 3; break;
    case 7: n = (int)n % 1000; break;
    default: n = ~n;
    }
    y[ID] = n;
}

KERNEL(vectors) {
    if (ID >= COUNT / 4) return;
    Four in = ((const Four *)x)[ID], out;
    for (int k = 0; k < 4; k++) out.word[k] = in.word[3 - k] + k;
    ((Four *)y)[ID] = out;
}

KERNEL(grid_stride) {
    if (blockIdx.x >= 3) return;
    for (unsigned long long i = ID; i < COUNT; i += 3 * blockDim.x) y[i] = x[i] * 3 + (unsigned)i;
}

KERNEL(assembly) {
    unsigned n = x[ID];
    for (int k = 0; k < 2; k++)
        asm("{ .reg .pred p; .reg .b32 t;\n"
            "  and.b32 t, %0, 3; setp.eq.u32 p, t, 0; @p bra done;\n"
            "  { .reg .b32 t; shr.u32 t, %0, 5; add.u32 %0, %0, t; }\n"
            "  add.u32 %0, %0, t;\n"
            "done: }" : "+r"(n));
    y[ID] = n;
}
