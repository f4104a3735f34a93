// Before and after the kernel under test in a sweep. Both see whole buffers, guard bands included.

#define poison(x) ((x & MAGNITUDE) == POISON ? POISON ^ TWIST : POISON)

__kernel void prepare(__global uint *in, __global uint *out, __global uint *damaged, uint start)
{
    const uint i = get_global_id(0), x = start + i - GUARD;
    if (i >= LENGTH + 2 * GUARD) return;
    in[i] = x;
    out[i] = poison(x);
    if (i == 0) *damaged = 0;
}

__kernel void check(__global uint *in, __global uint *out, __global uint *damaged, uint start)
{
    const uint i = get_global_id(0), place = i - GUARD, x = start + place;
    if (i >= LENGTH + 2 * GUARD) return;
    const bool kept = out[i] == poison(x);
    if (in[i] != x || (kept ? place < COUNT : place >= LENGTH)) *damaged = 1;
}
