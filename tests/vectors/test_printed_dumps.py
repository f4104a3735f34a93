"""However outputs are printed, right ones never fail and clearly wrong ones never pass."""

import json
import subprocess

import numpy as np
import pytest

import refimpl
from refimpl import InputError
from refimpl.arithmetic import narrow, widen
from refimpl.bits import as_uint
from refimpl.formats import BF16, F8E5M2, F32, F64, FLOATS
from refimpl.literals import decimal
from support import need_module, need_programs


def each(spell):
    return lambda y: "\n".join(spell(value) for value in widen(y).tolist())


def plain(y):
    """NumPy and pandas print bf16 and fp8 only through f32."""
    return y.astype(np.float32) if y.dtype == BF16.dtype or y.itemsize == 1 else y


def like_torch(y):
    """PyTorch's choice among its three forms, at its default of four places."""
    wide = widen(y)
    sizes = np.abs(wide[np.isfinite(wide) & (wide != 0)])
    spread_out = sizes.size and (sizes.max() / sizes.min() > 1000 or sizes.max() > 1e8)
    if (sizes == np.ceil(sizes)).all() and not spread_out:
        form = "{:.0f}."
    else:
        form = "{:.4e}" if spread_out or sizes.min() < 1e-4 else "{:.4f}"
    words = [form.format(value) if np.isfinite(value) else str(value) for value in wide]
    return f"tensor([{', '.join(words)}],\n       device='cuda:0', dtype=torch.float16)"


def frame(y):
    return need_module("pandas").DataFrame({"y": plain(y)})


PRINTERS = {
    **{
        form: each(form.__mod__)
        for form in (
            *("%g", "%.1g", "%.2g", "%.3g", "%.4g", "%.7g", "%.8g", "%.9g", "%.15g", "%.16g", "%G"),
            *("%f", "%.0f", "%.1f", "%.2f", "%.4f", "%.8f", "%.10f", "%.20f", "%12.5f", "%#g"),
            *("%e", "%.0e", "%.1e", "%.3e", "%.7e", "%.15e", "%+E"),
        )
    },
    **{f"round {n}": each(lambda v, n=n: str(round(v, n))) for n in (0, 1, 2, 4, 6, 8, 10, 12)},
    "repr": each(repr),
    "shortest": lambda y: "\n".join(map(str, plain(y))),
    "json": lambda y: json.dumps({"y": widen(y).tolist()}),
    "json, rounded": lambda y: json.dumps({"y": [round(v, 5) for v in widen(y).tolist()]}),
    "numpy str": lambda y: str(plain(y)),
    "numpy repr": lambda y: repr(plain(y)),
    "numpy precision": lambda y: np.array2string(plain(y), precision=3),
    "numpy suppress": lambda y: np.array2string(plain(y), suppress_small=True),
    "torch": like_torch,
    "pandas csv": lambda y: frame(y).to_csv(),
    "pandas table": lambda y: frame(y).to_string(),
    "pandas json": lambda y: frame(y).to_json(orient="records"),
}
DOMAINS = {
    "exp": (-10, 10),
    "tanh": (-9, 9),
    "sigmoid": (-60, 10),
    "log": (0.5, 2),
    "sin": (-7, 7),
    "floor": (-3000, 3000),
    "reciprocal": (0.001, 3),
}


def verdict(op, inputs, output, **options):
    try:
        return "pass" if refimpl.compare(op, inputs, output, **options).passed else "fail"
    except InputError as error:
        return f"none: {error}"


def cases(seed, fmt, counts=(1, 2, 3, 7, 16, 100)):
    rng = np.random.default_rng([fmt.width, fmt.precision, *seed.encode()])
    for count in counts:
        op = rng.choice(list(DOMAINS)).item()
        x = rng.uniform(*DOMAINS[op], count)
        if fmt.size == 1:  # so that neither it nor its exp or reciprocal is beyond the range
            x = np.clip(x, 0.01, 3) if op == "reciprocal" else np.clip(x, -400, 5)
        x = narrow(x, fmt)
        yield op, x, refimpl.evaluate(op, x)


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
@pytest.mark.parametrize("name", PRINTERS)
@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning:pandas")
def test_printing_neither_fails_a_right_kernel_nor_passes_a_wrong_one(tmp_path, name, fmt):
    path = tmp_path / "y.txt"
    for op, x, y in cases(name, fmt):
        path.write_text(PRINTERS[name](y))
        found = verdict(op, x, path, rule="bits")
        assert found != "fail", (op, x, path.read_text())
        wrong = y.copy()
        wrong[-1:] = narrow(-np.copysign(np.abs(widen(y[-1:])) / 2 + 2, widen(y[-1:])), fmt)
        path.write_text(PRINTERS[name](wrong))
        found = verdict(op, x, path)
        # Whole numbers of four digits may also be hex.
        assert found == "fail" or "--encoding" in found, (op, x, path.read_text(), found)


@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
@pytest.mark.parametrize("form", ["%g", "%f", "%e", "%.5g", "%.7g"])
def test_inputs_that_were_cut_too_never_fail_a_right_kernel(tmp_path, form, fmt):
    path = tmp_path / "xy.csv"
    for op, x, y in cases(form, fmt, counts=[1, 2, 3, 5, 7, 40] * 3):
        rows = "".join(f"{form % a},{form % b}\n" for a, b in zip(x, y, strict=True))
        path.write_text("x,y\n" + rows)
        assert verdict(op, path, path, dtype=fmt.name) != "fail", (op, rows)


def test_what_iostream_prints(tmp_path):
    need_programs("g++")
    (tmp_path / "print.cpp").write_text("""
        #include <iostream>
        int main(int, char **argv) {
            if (argv[1][0] == 'f') std::cout << std::fixed;
            if (argv[1][0] == 's') std::cout << std::scientific;
            if (argv[1][0] == 'h') std::cout << std::hexfloat;
            for (float y; std::cin.read((char *)&y, sizeof y);) std::cout << y << " ";
        }""")
    subprocess.run(["g++", "print.cpp", "-o", "print"], cwd=tmp_path, check=True)
    for style in ("default", "fixed", "scientific", "hexfloat"):
        for op, x, y in cases(style, F32):
            done = subprocess.run(
                [tmp_path / "print", style], input=y.tobytes(), capture_output=True, check=True
            )
            (tmp_path / "y.txt").write_bytes(done.stdout)
            found = verdict(op, x, tmp_path / "y.txt", rule="bits")
            assert found == "pass" or (style != "hexfloat" and "too short" in found)


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_enough_digits_show_a_fault_of_one_step_and_a_flushed_result(tmp_path, fmt):
    x = narrow(np.linspace(-3, 3, 101), fmt)
    x[0] = fmt.from_bits(3)
    y = refimpl.evaluate("tanh", x)
    as_uint(y)[[0, 90]] = 0, as_uint(y)[90] + 1
    digits = {F32: "%.9g", F64: "%.17g"}.get(fmt, "%g")
    digits = "%.9f" if fmt is F8E5M2 else digits  # a bare 0 beside 0.75 may be round(y, 2)
    (tmp_path / "y.txt").write_text(each(digits.__mod__)(y))
    assert refimpl.compare("tanh", x, tmp_path / "y.txt", rule="bits").failed == 2


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_the_shortest_decimals_pass_bit_for_bit(tmp_path, fmt):
    for op, x, y in cases("", fmt, counts=[100] * 4):
        if op != "floor":
            (tmp_path / "y.txt").write_text("\n".join(decimal(int(b), fmt) for b in as_uint(y)))
            assert verdict(op, x, tmp_path / "y.txt", rule="bits") == "pass"


def test_a_tiny_value_among_long_ones_is_cut_at_their_last_place(tmp_path):
    x = np.array([9.999999747378752e-05, -2.900755923456789e-13])
    np.savetxt(tmp_path / "y.txt", refimpl.evaluate("sin", x), "%.20f")
    assert "too short" in verdict("sin", x, tmp_path / "y.txt")


def test_only_certain_failures_are_counted(tmp_path):
    (tmp_path / "y.txt").write_text("0.00673795\n2.71828\n20.0855\n")
    assert "too short" in verdict("exp", [-5, 1, 3], tmp_path / "y.txt")
    assert verdict("exp", [-5, 1, 3], tmp_path / "y.txt", rule="ulp:64") == "pass"
    assert refimpl.compare("exp", [-5, 1, 3.001], tmp_path / "y.txt").failed == 1


@pytest.mark.parametrize("spell", [float.hex, repr])
def test_doubles_with_no_type_ask_for_one(tmp_path, spell):
    x = np.linspace(0.1, 80, 50)
    (tmp_path / "x.txt").write_text(each(spell)(x))
    (tmp_path / "y.txt").write_text(each(spell)(refimpl.evaluate("exp", x)))
    files = tmp_path / "x.txt", tmp_path / "y.txt"
    assert "--dtype f64" in verdict("exp", *files)
    assert verdict("exp", *files, dtype="f64") == "pass"
    assert verdict("exp", *files, dtype="f32") == "fail"


def test_hex_outputs_finer_than_exact_inputs_ask_for_a_type(tmp_path):
    (tmp_path / "xy.txt").write_text("x y\n0x1p+0 0x1.5bf0a8b145769p+1\n")
    assert "--dtype f64" in verdict("exp", tmp_path / "xy.txt", tmp_path / "xy.txt")


INCOMPLETE = {
    "exp(0) = 1\nexp(1) = 2.71828175\nexp(88.5) = ": "line 3: .*lacks a number",
    "exp(0) = 1\nexp(1) = 2.71828175\nexp(88": "line 3: .*lacks a number",
    "exp(0) = 1\nexp(1) = 2.71828175\nexp(88.5) = overflow\ndone\n": "line 3",
    "x y\n0 1\n1 2.71828175\n88.5 overflow\n": "line 4: .*lacks a number",
    "x y\n88.5 overflow\n0 1\n1 2.71828175\n": "line 2",
    "x y\n0 1\n1 2.71828175\n88.5": "line 4",
    "x=0 y=1\nx=1 y=2.71828175\nx=88.5 y": "line 3",
    "x,y\n0,1\n1,2.71828175\n88.5,too large\n": "line 4",
    "x,y\n0,1\n1,2.71828175\n88.5": "line 4",
    "x,y\n0.5,\n1.5,\n": "'y'.* is empty",
    "index;input;output\n0;0,5;\n1;1,5;\n": "'output'.* is empty",
    "x,y,time\n0.5,,3\n1.5,,4\n": "'y'.* is empty",
    "x,y\n0.5\n1.5\n": "'y'.* is empty",
    "x,gpu\n0.5,\n1.5,\n": "no column of outputs",
    "x\n0.5\n1.5\n": "no column of outputs: 'x' holds the inputs",
    "0.5,\n1.5,\n": "no column of outputs",
    '{"x": [0.5, 1.5]}': "no column of outputs",
    "dtype,x,y\nfloat32,0,1\nfloat64,1,2.718281828459045\n": "several types",
}


@pytest.mark.parametrize(("content", "cause"), INCOMPLETE.items())
def test_a_table_that_lacks_outputs_gets_no_verdict(tmp_path, content, cause):
    (tmp_path / "xy.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        refimpl.compare("exp", tmp_path / "xy.csv", tmp_path / "xy.csv")


def test_a_column_named_as_inputs_is_refused_only_if_it_holds_them(tmp_path):
    (tmp_path / "y.csv").write_text("index,x\n0,0.5\n1,1.5\n")
    assert "no column of outputs" in verdict("exp", [0.5, 1.5], tmp_path / "y.csv")
    assert verdict("neg", [-0.5, -1.5], tmp_path / "y.csv") == "pass"
    assert verdict("abs", [0.5, 1.5], tmp_path / "y.csv", column="x") == "pass"


def test_a_footer_of_words_is_still_skipped(tmp_path):
    (tmp_path / "xy.txt").write_text("x y\n0 1\n1 2.71828175\ndone in 3 ms\n")
    assert verdict("exp", tmp_path / "xy.txt", tmp_path / "xy.txt") == "pass"


@pytest.mark.parametrize("form", ["%.18e", "%r"])
def test_values_that_numpy_rounded_in_their_own_type_get_no_verdict(tmp_path, form):
    x = np.linspace(-3, 3, 64, dtype=np.float32)
    path = tmp_path / "y.txt"
    path.write_text("\n".join(form % y for y in np.round(refimpl.evaluate("tanh", x), 6).tolist()))
    with pytest.raises(refimpl.InputError, match="rounded to 6 decimal places"):
        refimpl.compare("tanh", x, path)
    path.write_text("\n".join(form % y for y in np.round(np.sin(x), 6).tolist()))
    assert not refimpl.compare("tanh", x, path).passed


@pytest.mark.parametrize(("zero", "x"), [("0", -80), ("0", -1), ("0.0", -1)])
def test_a_dump_of_zeros_fails(tmp_path, zero, x):
    path = tmp_path / "y.txt"
    path.write_text(f"{zero}\n" * 20)
    assert refimpl.compare("exp", np.full(20, x, np.float32), path).failed == 20
