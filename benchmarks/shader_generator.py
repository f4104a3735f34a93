"""Seeded random compute shaders, like those that people write for element-wise ops.

A shader reads `x` and perhaps `y`, and has two push constants, `alpha` and `beta`. It takes 3 to
15 operations, in a few statements that share their results.
"""

import random

ALPHA, BETA = 0.3, 1.7
TEMPLATE = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer A {{ float a[]; }};
layout(binding = 1) readonly buffer B {{ float b[]; }};
layout(binding = 2) writeonly buffer Out {{ float outputs[]; }};
layout(push_constant) uniform Parameters {{ uint n; float alpha; float beta; }};

void main() {{
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float x = a[i], y = b[i], r;
    {body}
    outputs[i] = r;
}}
"""

_ROUND = (1.0, 1.0, 1.0, 1.0, 0.5, 0.5, 2.0, 2.0, 3.0, 4.0, 6.0, 0.25, 1.5, 10.0, -1.0, -0.5, -2.0)
_FAMILIAR = (0.1, 0.2, 0.01, 1e-5, 0.044715, 0.79788456, 0.70710678, 1.702, 3.14159265, 255.0)
_COMMON = "exp exp exp log log sqrt sqrt inversesqrt tanh tanh abs abs sin cos floor sign exp2 log2"
_RARE = "tan asin acos atan sinh cosh asinh acosh atanh ceil trunc round fract radians degrees"
_POSITIVE = ("log", "log2", "sqrt", "inversesqrt", "acosh")
# How often each kind of operation comes up.
_KINDS = {
    "+": 16, "-": 10, "*": 24, "/": 9, "negate": 3, "common": 17, "rare": 4, "min": 2, "max": 3,
    "clamp": 2, "pow": 2, "mix": 1.5, "step": 1, "fma": 1, "ternary": 3, "smoothstep": 0.5,
    "mod": 0.5, "atan": 0.5,
}  # fmt: skip


class Writer:
    def __init__(self, seed, kinds=_KINDS):
        self.random, self.kinds = random.Random(seed), kinds
        self.names = ["x", "y"] if self.random.random() < 0.5 else ["x"]
        self.unused = list(self.names)

    def number(self):
        draw = self.random
        odd = round(draw.uniform(-3, 5), draw.randint(1, 5)) or 0.3
        return draw.choices([draw.choice(_ROUND), draw.choice(_FAMILIAR), odd], [5, 2, 2])[0]

    def constant(self):
        if self.random.random() < 0.12:
            return self.random.choice(["alpha", "beta"])
        return f"({value})" if (value := self.number()) < 0 else str(value)

    def variable(self):
        if self.unused and self.random.random() < 0.8:
            return self.unused.pop()
        return self.random.choice(self.names)

    def operands(self, size, count, constant=0.55):
        """They share `size` operations. One that has none may be a constant, but not all are."""
        sizes = [0] * count
        for _ in range(size):
            sizes[self.random.randrange(count)] += 1
        varying = sizes.index(max(sizes)) if size else self.random.randrange(count)
        return [
            self.expression(each)
            if each or place == varying or self.random.random() > constant
            else self.constant()
            for place, each in enumerate(sizes)
        ]

    def condition(self, size):
        draw = self.random
        limit = draw.choices(["0.0", self.constant(), draw.choice(self.names)], [4, 4, 1])[0]
        return f"{self.expression(size)} {draw.choice(['<', '<', '>', '>', '<=', '>='])} {limit}"

    def magnitude(self, size):
        """Often kept within the domain of a logarithm, as a careful author would."""
        if size and self.random.random() < 0.4:
            return f"abs({self.expression(size - 1)})"
        return self.expression(size)

    def expression(self, size):
        if size == 0:
            return self.variable()
        draw, rest = self.random, size - 1
        match kind := draw.choices(list(self.kinds), list(self.kinds.values()))[0]:
            case "+" | "-" | "*" | "/":
                return f"({f' {kind} '.join(self.operands(rest, 2))})"
            case "negate":
                return f"(-{self.expression(rest)})"
            case "common" | "rare":
                name = draw.choice((_COMMON if kind == "common" else _RARE).split())
                return f"{name}({(self.magnitude if name in _POSITIVE else self.expression)(rest)})"
            case "min" | "max":
                other = "0.0" if draw.random() < 0.35 else None
                parts = [self.expression(rest), other] if other else self.operands(rest, 2)
            case "clamp" | "smoothstep":
                low = self.number()
                ends = [(0.0, 1.0), (-1.0, 1.0), (0.0, 6.0), (low, low + abs(self.number()))]
                limits, value = [f"{end:.6}" for end in draw.choice(ends)], self.expression(rest)
                parts = [value, *limits] if kind == "clamp" else [*limits, value]
            case "pow":
                power = draw.choice(["2.0", "3.0", "0.5", self.constant(), self.variable()])
                parts = [self.magnitude(rest), power]
            case "ternary":
                tested = draw.randint(0, min(rest, 1))
                test, (then, otherwise) = self.condition(tested), self.operands(rest - tested, 2)
                return f"({test} ? {then} : {otherwise})"
            case "mod":
                parts = [self.expression(rest), draw.choice([self.constant(), self.variable()])]
            case _:
                parts = self.operands(rest, 3 if kind in ("mix", "fma") else 2)
        return f"{kind}({', '.join(parts)})"

    def statement(self, name, size):
        if size < 3 or self.random.random() > 0.2:
            return f"{name} = {self.expression(size)};"
        test, first = self.condition(0), self.random.randint(0, size - 2)
        one, other = self.expression(first), self.expression(size - 1 - first)
        if self.random.random() < 0.5:
            return f"{name} = {one}; if ({test}) {name} = {other};"
        return f"if ({test}) {name} = {one}; else {name} = {other};"

    def body(self, size):
        lines = []
        while size > 3 and self.random.random() < 0.75:
            name, part = f"t{len(lines)}", self.random.randint(1, min(size - 2, 5))
            lines.append(f"float {name}; {self.statement(name, part)}")
            self.names.append(name)
            self.unused.append(name)
            size -= part
        lines.append(self.statement("r", size))
        lines += [
            f"r {self.random.choice('+*-')}= {name};" for name in self.unused if name[0] == "t"
        ]
        return "\n    ".join(lines)


def body(seed):
    """The statements of one shader, which leave its result in `r`."""
    writer = Writer(seed)
    return writer.body(writer.random.randint(3, 14))


def shader(seed):
    return TEMPLATE.format(body=body(seed))
