import contextlib
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refimpl.bits import as_uint
from refimpl.errors import InputError
from refimpl.formats import BF16, F16, F32, F64, FLOATS, I32, U8
from refimpl.judge.waivers import load_waivers
from refimpl.literals import decimal, parse_bits
from refimpl.ops import get_op
from refimpl.vectors.dumps import characters, request
from refimpl.vectors.dumps.reading import read_dump
from refimpl.vectors.inputs import default_inputs
from support import assert_same_bits

WORDS = ["0.462117165", "-1.5", "nan", "1.00000005e-05", "-inf", "12", "-0", "0.0625"]
VALUES = np.array([float(word) for word in WORDS], np.float32)
HEX = [f"{bits:08x}" for bits in as_uint(VALUES)]
COMMAS = [word.replace(".", ",") for word in WORDS]


def lines(template, words=WORDS):
    return "".join(template.format(word, i=i) + "\n" for i, word in enumerate(words))


def in_rows(words, width, separator, end="\n"):
    return "".join(separator.join(words[i : i + width]) + end for i in range(0, len(words), width))


PLAIN = lines("{}")
LOGCAT = "12-25 11:02:03.456  4321  4321 I bench   : {}"


@pytest.fixture
def read(tmp_path):
    def read(content, fmt=F32, name="dump.txt", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dump(path, fmt, **options)

    return read


SAME_VALUES = {
    "plain": PLAIN,
    "no last newline": PLAIN.rstrip(),
    **{codec: PLAIN.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "code page": ("Résultats\n" + PLAIN).encode("cp1252"),
    **{f"newline {end!r}": PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n")},
    **{f"one line {mark!r}": mark.join(WORDS) for mark in (",", ", ", ";", "\t", " ", " | ")},
    **{f"rows {mark!r}": in_rows(WORDS, 4, mark) for mark in (",", ";", "\t", "   ")},
    "short last row": in_rows(WORDS, 3, ", ", ",\n"),
    "trailing separators": lines("{},,") + ",,\n",
    "empty first column": lines(",{}"),
    "quoted": lines('"{}"'),
    "typeset minus": PLAIN.replace("-", "\N{MINUS SIGN}"),
    "decimal commas": lines("{}", COMMAS),
    "decimal commas, header": "y\n" + lines("{}", COMMAS),
    "decimal commas, semicolons": in_rows(COMMAS, 4, ";"),
    "decimal commas, spaces": " ".join(COMMAS),
    "decimal commas, comma and space": ", ".join(COMMAS),
    "decimal commas, quoted": "i,y\n" + lines('{i},"{}"', COMMAS),
    "decimal commas, table": "sep=;\nindex;x;y\n" + lines("{i};1,25;{}", COMMAS),
    "titles": "Run 7 on Mesa 22.3.6\n2026-12-25\n\n8 values\noutput\n" + PLAIN + "done in 3 ms\n",
    "padded titles": "Report,,\nDevice,7,\n,,\nindex,input,output\n" + lines("{i},1.5,{}"),
    "titles in one column": 'Report\n""\noutput\n' + PLAIN,
    "line break in a cell": "note,y\n" + lines("a,{}").replace("a,", '"one\ntwo",', 2),
    "one name over rows": "y\n" + in_rows(WORDS, 2, " "),
    "pandas printed": "     y\n" + lines("{i}   {}"),
    "calls": lines("tanh(2.5) = {}"),
    "arrows": lines("2.5 -> {}"),
    "timestamps": lines("2026-12-25 11:02:03.456 {}"),
    "kernel log": lines("[   12.345678] {}"),
    "far indented": " " * 3000 + PLAIN,
    "units": "Input (f32),Output (f32)\n" + lines("2,{}"),
    "text column": "note,y\n" + lines("a b,{}").replace("a b", '"one, two 3"', 1),
    "header with spaces": "x y\n" + lines("1.5 {}"),
    "commented header": "# x y\n" + lines("1.5 {}"),
    "pandas": ",0\n" + lines("{i},{}"),
    "index": lines("{i},{}"),
    "sorted sheet": "index,y\n" + "".join(sorted(lines("{i},{}").splitlines(True), reverse=True)),
    "markdown": "| x | y |\n|---|---|\n" + lines("| 1 | {} |"),
    "comments": "# 3 4\n// 5\n/* 6\n7 */\n% 8\n" + lines("{} # 9"),
    "subscripts": lines("out[{i}] = {}"),
    "subscripts out of order": "".join(reversed(lines("out[{i}] = {}").splitlines(True))),
    "two subscripts": lines("x[{i}]=2.5 y[{i}]={}"),
    "labels": lines("x=2.5, y={}"),
    "numbered": lines("{i}: {}"),
    "offsets": f"0000: {' '.join(HEX[:3])}\n000c: {' '.join(HEX[3:6])}\n0018: {' '.join(HEX[6:])}",
    "python": f"[{', '.join(WORDS)}]",
    "numpy": "array([" + in_rows(WORDS, 3, ", ", ",\n  ").rstrip(", \n") + "], dtype=float32)",
    "numpy scalars": f"[{', '.join(f'np.float32({word})' for word in WORDS)}]",
    "c": "const float y[8] = {\n" + in_rows(WORDS, 4, ", ", ",\n").replace("1.5", "1.5f") + "};\n",
    "logcat": "--------- beginning of main\n" + lines(LOGCAT),
    "logcat with others": lines(LOGCAT + "\n12-25 11:02:03.457   1   1 D wifi: scan 3 is done"),
    "logcat brief": lines("I/bench   ( 4321): {}"),
    "logcat time": lines("12-25 11:02:03.456 D/bench( 4321): y[{i}] = {}"),
    "logcat studio": lines("2026-12-25 11:02:03.456  4321-4321  bench  com.a.b   I  {}"),
    "hex": lines("{}", HEX),
    "hex upper": lines("0x{},", HEX).upper(),
    "hex unpadded": lines("0x{}", [word.lstrip("0") for word in HEX]),
    "readmemh": "// memory\n@0\n" + lines("{}", HEX[:5]) + "@5 " + " ".join(HEX[5:]),
    "verilog": lines("32'h{}", [f"{word[:4]}_{word[4:]}" for word in HEX]),
    "hex floats": lines("{}", [float(value).hex() for value in VALUES]),
    "mixed": PLAIN.replace("-1.5", "0xbfc00000").replace("12", "0x1.8p3"),
}


@pytest.mark.parametrize("content", SAME_VALUES.values(), ids=SAME_VALUES)
def test_every_spelling_gives_the_same_bits(read, content):
    dump = read(content)
    assert_same_bits(dump.values, VALUES)
    assert dump.bounds is None


REFUSED = {
    "": "empty",
    "# nothing\n\n": "no numbers",
    "3f800000\nxxxxxxxx\n3f800000\n": "line 2: 'xxxxxxxx' has an x or z digit",
    "XXXXXXXX\n3f800000\n3f800000\n": "line 1: .* x or z digit",
    "3f800000\n3f800000\n3f80000x\n": "line 3: .* x or z digit",
    "0x3f800000\n0x3f80zz00\n": "line 2: .* x or z digit",
    "3f800000\n00000001\n3f80\n": "line 3: .* cut short",
    "0x3f800000\n0x3c00\n": "line 2: .*mixes types",
    "3c00\nbc00\n": "4 hex digits.*another type",
    "3ff0000000000000\n": "16 hex digits.*another type",
    "40000000\n40400000\n": "hex bit pattern or a decimal",
    "@0\n3f800000\n@4\n3f800000\n": "line 3: .*missing",
    "0.5\n1.5.5.\n2.5\n": "line 2",
    "0.5\noops\n2.5\n": "line 2: 'oops'",
    "0.5\n1_0\n": "line 2",
    "0.5\n#NUM!\n2.5\n": "line 2",
    "0.5\n2.5\n#N/A\n": "line 3",
    "0.5\n#####\n2.5\n": "line 2",
    "0.5\n(2.5)\n3.5\n": "line 2: .*parentheses",
    "0.5\n-1.#J\n": "line 2: .*too short to tell",
    "0.5\n1e300\n": "line 2: .*beyond f32",
    "0.5,,1.5\n": "empty",
    'y\n0.5\n""\n1.5\n': "line 3: a cell is empty",
    "x,y\n1,0.5\n2,\n3,1.5\n": "line 3: a cell is empty",
    "x,y\n1,0.5\n2,0.5,7,8\n3,1.5\n": "line 3",
    "0,5\n1,5\n7,25\n": "decimal comma, or two whole numbers",
    "1,234;2,345\n": "thousands",
    "0,5;1.234,5\n": "thousands",
    "0.5\n1,234.5\n2.5\n": "line 2: .*thousands",
    "0.5\n1 234.5\n2.5\n": "line 2: .*thousands",
    "cpu,gpu\n0.5,0.5\n": "'cpu', 'gpu'.*--column",
    "x = 0.5\ny = 0.25\nx = 1\ny = 1\n": "line 2",
    "y[0] = 1\ny[1] = 1\ny[3] = 1\n": "index 3 follows index 1",
    "y: 0.5 1.5\n2.5 3.5\n4.5 5.5\n": "line 1",
    "[0.5 1.5 ... 2.5]": "left out",
    "0.5 /* 1.5\n2.5": "never ends",
    "0.5\n\0\0\0001.5\n": "not text.*line 2",
    "I/a( 1): 0.5\nI/b( 1): 1.5\n": "which logcat tag",
    "I/a( 1): 0.5\nI/chatty( 1): uid=1 identical 3 lines\nI/a( 1): 0.5\n": "dropped",
    "0.5\n" + "1" * 3000: "limit of 2000 characters",
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.items(), ids=[c[:30] for c in REFUSED])
def test_what_cannot_be_read_surely_is_refused_by_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("codec", ENCODINGS)
@pytest.mark.parametrize("name", ["y.txt", "y"])
def test_one_value_is_read_in_every_encoding(read, codec, name):
    for text in (
        "0",
        "-6",
        "10",
        "0.5",
        "1.5\n",
        "1.5\r\n",
        "inf",
        "1e-05",
        "µ\n" * (name != "y") + "2",
    ):
        value = np.float32(text.split()[-1])
        assert read(text.encode(codec), name=name).values.tolist() == [value]


@pytest.mark.parametrize("codec", ENCODINGS)
def test_waivers_are_read_in_every_encoding(tmp_path, codec):
    reason = "Müller\N{RIGHT SINGLE QUOTATION MARK}s driver, 5 °C"
    text = f'format = 1\n[[waiver]]\nop = "exp"\ndevice = "*"\nrange = "*"\nreason = "{reason}"\n'
    (tmp_path / "w.toml").write_text(text, encoding=codec)
    assert [waiver.reason for waiver in load_waivers(tmp_path / "w.toml")] == [reason]


@pytest.mark.parametrize("codec", ["cp1251", "cp932", "cp936"])
def test_a_title_in_another_code_page_is_skipped(read, codec):
    assert_same_bits(read(("Результат Ѓ\n" + PLAIN).encode(codec, "ignore")).values, VALUES)


def test_patterns_of_two_widths_are_not_read_as_subnormals(read):
    mixed = "0x3f000000\n0xbf800000\n0x3fe0000000000000\n"
    for fmt in (F32, F64, None):
        with pytest.raises(InputError, match=r"8 hex digits, but others have 16.*mixes types"):
            read(mixed, fmt)
    assert as_uint(read(mixed, F64, encoding="hex").values)[0] == 0x3F000000


def test_options_settle_what_is_ambiguous(read):
    assert read("0,5\n1,5\n", encoding="decimal-comma").values.tolist() == [0.5, 1.5]
    assert read("0,5\n7,5\n", encoding="decimal").values.tolist() == [0, 5, 7, 5]
    assert read("40000000\n", encoding="hex").values.tolist() == [2]
    assert read("40000000\n", name="y.hex").values.tolist() == [2]
    assert read("1065353216\n", encoding="bits").values.tolist() == [1]
    table = "cpu,gpu\n0.5,1.5\n2.5,3.5\n"
    assert read(table, column="GPU").values.tolist() == [1.5, 3.5]
    assert read(table, column=0).values.tolist() == [0.5, 2.5]
    assert read(table, column="all").values.tolist() == [0.5, 1.5, 2.5, 3.5]
    assert read("x,y\n0.5,1.5\n", role="input").values.tolist() == [0.5]
    with pytest.raises(InputError, match="--input-column"):
        read("0.5,1.5\n2.5,3.5\n", role="input")
    assert read("0.462117\n0.500000", role="input").bounds is not None
    assert read("0.462117\n0.500000", role="input", encoding="exact").bounds is None
    with pytest.raises(InputError, match="no single column is called 'npu'"):
        read(table, column="npu")


def test_every_spelling_of_nan_and_infinity(read):
    nans = "nan NaN -nan -nan(ind) nan(snan) nan(0x7fc1) 1.#QNAN0 -1.#IND00 1.#SNAN NaNQ qnan .nan"
    assert np.isnan(read(nans).values).all()
    values = read("inf +Inf INFINITY 1.#INF 1.#INF00e+000 ∞ .inf -Infinity -1.#INF00 -∞").values
    assert values.tolist() == [np.inf] * 7 + [-np.inf] * 3


def test_a_large_exponent_is_not_a_hex_word(read):
    assert read("1e308\n1e300\n", F64).values.tolist() == [1e308, 1e300]


def test_integers_and_comparison_results(read):
    assert read("-2147483648,7,0xffffffff,3.0", I32).values.tolist() == [-(2**31), 7, -1, 3]
    assert read("0 1\n1 0\n", U8, accepts="truths").values.tolist() == [0, 1, 1, 0]
    assert read("True\nFALSE\n", U8, accepts="truths").values.tolist() == [1, 0]
    assert read("00\n01\nff\n", U8, accepts="truths").values.tolist() == [0, 1, 255]
    assert read(
        "1.000000000000000000e+00\n0.000000000000000000e+00", U8, accepts="truths"
    ).values.tolist() == [1, 0]
    for content in ("1\n0.5\n", "1\n2147483648\n", "1\n1.23457e+08\n"):
        with pytest.raises(InputError, match="line 2"):
            read(content, I32)


@pytest.mark.parametrize(
    ("fmt", "word", "bits"),
    [
        (F32, "1.00000005960464477539062500000000001", 0x3F800001),
        (F32, "1.00000017881393432617187499999999999", 0x3F800001),
        (F32, "0x1.00000100000000000001p0", 0x3F800001),
        (F16, "1.00048828125000000000000001", 0x3C01),
        (BF16, "1.00390625000000000000000001", 0x3F81),
    ],
)
def test_decimals_round_once(read, fmt, word, bits):
    assert as_uint(read(word, fmt).values).tolist() == [bits]


def hard_values(fmt, count=1500):
    (x,) = default_inputs(get_op("tanh"), fmt, count=count)
    return x[~fmt.is_nan(x)]


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
@pytest.mark.parametrize("role", ["output", "input"])
def test_shortest_and_long_decimals_are_exact(read, fmt, role):
    x = hard_values(fmt, 600)
    shortest = [decimal(int(bits), fmt) for bits in as_uint(x)]
    for words in (shortest, *([form % float(v) for v in x] for form in ("%.17g", "%.18e"))):
        dump = read(lines("{}", words), fmt, role=role)
        assert dump.bounds is None
        assert_same_bits(dump.values, x)


@pytest.mark.parametrize("role", ["output", "input"])
@pytest.mark.parametrize("content", ["0.1 0.2 -3 1e-3", "0.5 0.25 44.36142", "1.0 2.5", "0.1"])
def test_typed_decimals_are_exact(read, content, role):
    dump = read(content, role=role)
    assert dump.bounds is None
    assert as_uint(dump.values).tolist() == [parse_bits(word, F32) for word in content.split()]


@pytest.mark.parametrize(
    ("fmt", "form"),
    [(F32, form) for form in ("%f", "%g", "%e", "%.3f", "%.4g", "%.7g", "%.8g", "%.10f")]
    + [(F16, "%f"), (F16, "%.3g"), (BF16, "%.2f"), (F64, "%g"), (F64, "%.15g"), (F64, "%.16g")],
    ids=str,
)
def test_short_decimals_are_bounded_by_what_prints_alike(read, fmt, form):
    x = hard_values(fmt)
    words = [form % float(value) for value in x]
    if fmt is F64:  # the largest value rounds up past the range of the reader's own arithmetic
        keep = np.isfinite([float(word) for word in words])
        x, words = x[keep], [word for word, kept in zip(words, keep, strict=True) if kept]
    dump = read(lines("{}", words), fmt)
    low, high = map(fmt.rank, dump.bounds)
    assert ((low <= fmt.rank(x)) & (fmt.rank(x) <= high)).all()
    assert "too short" in dump.notes[0]
    if fmt is not F64:
        # Tight too: the ends print the same, exact ties aside.
        for end in dump.bounds:
            for value, word in zip(map(float, end), words, strict=True):
                nudged = (value, *np.nextafter(value, [-np.inf, np.inf]))
                assert word in [form % each for each in nudged]
    assert "cannot be judged" in read(lines("{}", words), fmt, role="input").notes[0]


def test_numpy_printing_is_too_short_for_small_values(read):
    x = (np.arange(1, 400) ** 3 / 7e7).astype(np.float32)
    dump = read(np.array2string(x, suppress_small=True))
    assert ((dump.bounds[0] <= x) & (x <= dump.bounds[1])).all()


def test_limits_on_text(read, monkeypatch):
    monkeypatch.setattr(characters, "MAX_LINE_CHARACTERS", 100)
    assert read("0.5\n" * 100).values.size == 100
    with pytest.raises(InputError, match="line 2: the line is over the limit"):
        read("0.5\n" + "0.5 " * 100)


@pytest.mark.parametrize(
    "piece", ["dtype=", "shape=(", "#", "# ", '"', " ", "0,", "x[", "<", "/* "]
)
def test_a_long_run_of_anything_takes_linear_time(read, piece):
    """In quadratic time, this would run for hours."""
    with contextlib.suppress(InputError):
        read("0.5\narray(" + piece * 300_000)


def test_a_long_table_takes_little_more_memory_than_its_file(tmp_path, read):
    read(PLAIN)  # so that imports are not counted
    x = np.linspace(-3, 3, 80_000, dtype=np.float32)
    path = tmp_path / "xy.csv"
    np.savetxt(path, np.c_[x, x * x], "%.9g", ",", header="x,y", comments="")
    tracemalloc.start()
    try:
        values = read_dump(path, F32).values
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same_bits(values, x * x)
    assert peak < 4 * path.stat().st_size


def test_a_huge_text_file_is_refused_unread(tmp_path):
    with (tmp_path / "y.txt").open("wb") as stream:
        stream.truncate(request.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 256 MiB"):
        read_dump(tmp_path / "y.txt", F32)


PIECES = [*WORDS, *HEX[:3], *'\n\n\n,,; \t"#[]():=|@-.', "0x", "y", "0", "1", "0,5", "e9999", "x,y"]


@given(st.lists(st.sampled_from(PIECES), max_size=14), st.sampled_from([F16, F32, F64, I32, U8]))
def test_any_text_gives_values_or_an_input_error(tmp_path_factory, pieces, fmt):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("".join(pieces))
    try:
        values = read_dump(path, fmt).values
    except InputError as error:
        assert "any.txt" in str(error)
    else:
        assert values.dtype == fmt.dtype
        assert values.size > 0
