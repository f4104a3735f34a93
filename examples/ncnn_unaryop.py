"""Judge the UnaryOp layer of the real ncnn (pip install ncnn).

    python examples/ncnn_unaryop.py [--vulkan] [OP ...]

It prints a report for each op. ncnn's x86 layer trades special values for speed, so expect
failures such as exp(NaN) = 0. The exit status is 0 whatever the verdicts.
"""

import argparse

import ncnn
import numpy as np

import refimpl
from refimpl.models.ncnn import OP_TYPES

NETWORK = "7767517\n2 2\nInput in 0 1 x\nUnaryOp u 1 1 x y 0={op_type}\n"


def unary_op(op, x, *, vulkan=False, fp16_storage=False, fp16_arithmetic=False):
    """What ncnn gives for a float32 array of up to three dimensions."""
    net = ncnn.Net()
    net.opt.use_vulkan_compute = vulkan
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = fp16_storage
    net.opt.use_fp16_arithmetic = fp16_arithmetic
    if net.load_param_mem(NETWORK.format(op_type=OP_TYPES.index(op))) != 0:
        raise RuntimeError(f"this ncnn has no {op}")
    net.load_model(ncnn.DataReaderFromEmpty())
    # A Mat only borrows the array, and the layer works in place, so it gets a clone.
    x = np.ascontiguousarray(x)
    blob = ncnn.Mat(x).clone()
    extractor = net.create_extractor()
    extractor.input("x", blob)
    status, result = extractor.extract("y")
    if status != 0:
        raise RuntimeError(f"ncnn failed with status {status}")
    y = np.array(result)
    del extractor
    net.clear()
    return y


def inputs():
    """The special values, in vector lanes, and then ordinary ones."""
    special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, 1e-10, 100, -100, 1e10, 3e38, 1]
    return np.concatenate([special, np.linspace(-10, 10, 4096 - len(special))]).astype(np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ops", nargs="*", metavar="OP", default=["floor", "exp", "log"])
    parser.add_argument("--vulkan", action="store_true", help="judge the shader, by Vulkan's rule")
    options = parser.parse_args()
    if unknown := [op for op in options.ops if op not in OP_TYPES]:
        parser.error(f"ncnn has no {', '.join(unknown)}; it has {', '.join(OP_TYPES)}")
    if options.vulkan and ncnn.get_gpu_count() == 0:
        parser.error("ncnn finds no Vulkan device")
    x, rule = inputs(), "vulkan" if options.vulkan else "ulp:4"
    for op in options.ops:
        y = unary_op(op, x, vulkan=options.vulkan)
        report = refimpl.compare(op, x, y, rule=rule)
        verdict = "PASS" if report.passed else "FAIL"
        print(f"{verdict} {op}, rule {rule}: {report.failed} of {report.checked} failed")
        for failing in report.rules[rule].ranges:
            print(f"     {failing.message}")


if __name__ == "__main__":
    main()
