"""A bit-exact reference interpreter and checker for element-wise GPU and SIMD kernels."""
