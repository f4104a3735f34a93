"""A Triton kernel. Run as a script, it prints that kernel's PTX, which needs no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def silu(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n).to(tl.float32)
    y = x * tl.sigmoid(x)
    tl.store(out_ptr + i, y, mask=i < n)


if __name__ == "__main__":
    signature = {"x_ptr": "*fp16", "out_ptr": "*fp16", "n": "i32", "BLOCK": "constexpr"}
    source = ASTSource(silu, signature, constexprs={"BLOCK": 256})
    sm_90 = GPUTarget("cuda", 90, 32)
    print(triton.compile(source, target=sm_90, options={"num_warps": 4}).asm["ptx"])
