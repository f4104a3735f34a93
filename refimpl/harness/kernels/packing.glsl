// 16-bit storage in integer arithmetic: packHalf2x16 may round either way, and may flush.

// `bits` without its lowest `count` bits, to nearest with ties to even.
uint shift_rounded(uint bits, uint count)
{
    return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

float widen_bf16(uint bits) { return uintBitsToFloat(bits << 16); }

uint narrow_bf16(float value)
{
    uint bits = floatBitsToUint(value);
    return (bits & 0x7FFFFFFFu) > 0x7F800000u ? bits >> 16 | 0x40u : shift_rounded(bits, 16u);
}

float widen_f16(uint bits)
{
    uint magnitude = bits & 0x7FFFu;
    uint wide = (magnitude << 13) + (magnitude >= 0x7C00u ? 0x70000000u : 0x38000000u);
    if (magnitude < 0x400u) wide = floatBitsToUint(float(magnitude) * 5.9604644775390625e-8);
    return uintBitsToFloat((bits & 0x8000u) << 16 | wide);
}

uint narrow_f16(float value)
{
    uint bits = floatBitsToUint(value);
    uint magnitude = bits & 0x7FFFFFFFu;
    uint narrow;
    if (magnitude > 0x7F800000u) narrow = 0x7E00u | (magnitude >> 13 & 0x3FFu);
    else if (magnitude >= 0x38800000u) narrow = min(shift_rounded(magnitude - 0x38000000u, 13u), 0x7C00u);
    else narrow = shift_rounded(magnitude & 0x7FFFFFu | 0x800000u, min(126u - (magnitude >> 23), 25u));
    return (bits >> 16 & 0x8000u) | narrow;
}
