"""How much longer `explain` takes than `compare` on 65,536 values.

Run `python benchmarks/explain.py`. Times are the least process CPU time of five runs.
"""

import time

import numpy as np

import refimpl

COUNT = 65_536


def least_time(function, *arguments):
    times = []
    for _ in range(5):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def naive_tanh(x):
    e = np.exp(2 * x)
    return (e - 1) / (e + 1)


def naive_gelu(x):
    return 0.5 * x * (1 + naive_tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def model(op, name="exact", **arithmetic):
    return lambda *inputs: refimpl.evaluate(op, *inputs, model=name, arithmetic=arithmetic)


def noisy(op):
    def outputs(x):
        noise = np.random.default_rng(0).uniform(-1e-4, 1e-4, x.size)
        return (refimpl.evaluate(op, x) * (1 + noise)).astype(x.dtype)

    return outputs


CASES = (
    ("tanh", "f32", "libclc, unfused", model("tanh", "libclc", mad="unfused")),
    ("sin", "f32", "libclc, fused", model("sin", "libclc")),
    ("exp", "f32", "acl-neon", model("exp", "acl-neon")),
    ("abs", "f32", "exact", model("abs")),
    ("gelu_tanh", "f32", "exact", model("gelu_tanh")),
    ("exp", "f16", "exact", model("exp")),
    ("tanh", "f64", "libclc, fused", model("tanh", "libclc")),
    ("less", "f32", "exact", model("less")),
    ("less", "f32", "!(a >= b)", lambda a, b: ~(a >= b)),
    ("square", "f32", "flushed", model("square", subnormals="flush")),
    ("tanh", "f32", "(E - 1) / (E + 1)", naive_tanh),
    ("gelu_tanh", "f32", "the same inside", naive_gelu),
    ("gelu_tanh", "f16", "the same inside", naive_gelu),
    ("sigmoid", "f32", "cut off", lambda x: np.where(x < -30, 0, model("sigmoid")(x))),
    ("sin", "f32", "noise", noisy("sin")),
    ("hypot", "f32", "sqrt(a^2 + b^2)", lambda a, b: np.sqrt(a * a + b * b)),
    ("pow", "f32", "exp2(b log2|a|)", lambda a, b: np.exp2(b * np.log2(np.abs(a)))),
    ("fma", "f32", "unfused", lambda a, b, c: a * b + c),
    ("maximum", "f32", "a > b ? a : b", lambda a, b: np.where(a > b, a, b)),
    ("silu(a)*b", "f32", "swapped", lambda a, b: b / (1 + np.exp(-b)) * a),
)


def main():
    print(
        f"{'op':10}{'type':6}{'outputs':20}{'verdict':9}{'compare':>10}{'explain':>10}{'ratio':>7}"
    )
    worst = 0.0
    for op, dtype, label, compute in CASES:
        inputs = refimpl.generate(op, dtype=dtype, count=COUNT).inputs
        with np.errstate(all="ignore"):
            outputs = compute(*inputs)
        verdict = "pass" if refimpl.compare(op, inputs, outputs) else "fail"
        judging, explaining = (
            least_time(function, op, inputs, outputs)
            for function in (refimpl.compare, refimpl.explain)
        )
        worst = max(worst, explaining / judging)
        print(
            f"{op:10}{dtype:6}{label:20}{verdict:9}{judging * 1e3:7.1f} ms"
            f"{explaining * 1e3:7.0f} ms{explaining / judging:7.1f}"
        )
    print(f"worst ratio {worst:.1f}")


if __name__ == "__main__":
    main()
