"""What a suite's keys mean, and what is refused before anything runs."""

from pathlib import Path

import numpy as np
import pytest

import refimpl
from commandline import cli
from refimpl import InputError
from refimpl.api.flags import keywords, respelt
from refimpl.api.options import RunOptions, parse
from refimpl.api.suite_keys import KEYS
from refimpl.api.suite_plan import plan_suite
from refimpl_cli.main import group
from refimpl_cli.options import given

RUN = group.get_command(None, "run")
HEAD = 'format = 1\n[defaults]\ndevice = "interp"\nop = "neg"\n'  # four lines


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The suite is ci/s.toml, so that a path from the working folder would be wrong."""
    monkeypatch.chdir(tmp_path)
    Path("ci/inc").mkdir(parents=True)
    for name in ("k.c", "l.c", "m.h", "f.py", "cc"):
        Path("ci", name).touch()
    Path("ci/call.toml").write_text('format = 1\nargs = "n, x, out"')
    Path("ci/w.toml").write_text(
        'format = 2\n[[waiver]]\nop = "*"\ndevice = "*"\nkind = "flushed"\nreason = "r"'
    )
    np.save("ci/x.npy", np.float32([1, 2]))
    monkeypatch.setattr("refimpl.api.run.open_device", lambda _: pytest.fail("something ran"))


def planned(text, *flags, only=None):
    Path("ci/s.toml").write_text(text, encoding="utf-8")
    return plan_suite("ci/s.toml", respelt(flags_of(flags)), only).checks


def flags_of(words):
    flags = given(RUN.make_context("run", ["op", *words]).params)
    return {name: value for name, value in flags.items() if name != "targets"}


def test_every_flag_and_keyword_is_a_key():
    flags = {each.opts[-1].lstrip("-").replace("-", "_") for each in RUN.params[1:]}
    wanted = (flags - {"json", "junit", "html", "only"}) | RunOptions.__annotations__.keys()
    assert set(KEYS) == wanted | {"name", "op", "explain"}


@pytest.mark.parametrize(
    ("keys", "flags"),
    [
        ('kernel = ["k.c", "l.c"]', "--kernel ci/k.c --kernel ci/l.c"),
        ('kernel = "f.py:net.act"', "--kernel ci/f.py:net.act"),
        ('kernel = "package.module:f"', "--kernel ci/package.module:f"),
        ('preamble = "m.h"\nI = "inc"', "--preamble ci/m.h -I ci/inc"),
        ('interface = "call.toml"', "--interface ci/call.toml"),
        ('interface = "ggml"\ncompiler = "glslc"', "--interface ggml --compiler glslc"),
        ('compiler = "./cc"', "--compiler ci/./cc"),
        ('waivers = "w.toml"\nwaive = "inf"', "--waivers ci/w.toml --waive inf"),
        ('input = "x.npy"', "--input ci/x.npy"),
        ("defines = { A = true, B = false, C = 1e-3 }", "-D A -D C=1e-3"),
        ("spec = { 0 = 7, FAST = true }", "--spec 0=7 --spec FAST=true"),
        ('args = ["n", "x", "out", [1.50]]', "--args n,~x,~out,~[1.50]"),
        (
            'push = { numel = "n", lo = 0 }\nlocal = [8, 8]',
            "--push numel=n,~lo=0 --local 8,~8",
        ),
        ('mad = "unfused"\nsubnormals = "flush"', "--mad unfused --subnormals flush"),
        ("range = [-1, 0.1]\ntimeout = 5", "--range -1:0.1 --timeout 5"),
        ('rule = ["ulp:1", "monotonic"]\nallow_flush = false', "--rule ulp:1 --rule monotonic"),
        (
            "shape = [3, 5]\nstrides = { out = [8, 1] }\noffset = 2",
            "--shape 3,5 --strides out=8,1 --offset 2",
        ),
        ('blob = "5x3x3"\nelempack = 4', "--blob 5x3x3 --elempack 4"),
        ("layout = { shape = [3, 5], in_place = true }", "--shape 3,5 --in-place"),
    ],
)
def test_a_key_means_what_its_flag_does(keys, flags):
    (check,) = planned(f"{HEAD}[[check]]\n{keys}", "--device", "numpy" if ":" in keys else "interp")
    words = [word.replace("~", " ") for word in flags.split()]
    wanted = parse(keywords(flags_of(words)), RunOptions)
    assert plain(check.choices) == plain(wanted)


def plain(choices):
    """Rules have no equality of their own."""
    rules = choices.rules._replace(rule=[rule.name for rule in choices.rules.rule])
    return choices._replace(rules=rules)


def test_a_real_parameter_is_rounded_once():
    # As a double, this is the midpoint of 1 and the next f32, which would then round down.
    text = 'op = "elu"\ncount = 1\nparams = { alpha = 1.000_000_059_604_644_775_390_626 }'
    (check,) = planned(f"{HEAD}[[check]]\n{text}")
    assert check.problem().call.spelt_params() == {"alpha": "1.0000001"}


def test_checks_add_to_the_defaults_and_flags_override_both():
    text = f"""{HEAD}
        kernel = "k.c"
        entry = "f"
        count = 9
        includes = "inc"
        defines = ["A=1", "B=1"]
        mad = "unfused"
        waive = "inf"
        allow_flush = true
        [[check]]
        includes = "."
        defines = {{ B = 2, C = 2 }}
        subnormals = "flush"
        waive = "-inf"
        seed = 1
        [[check]]
        expr = "-x"
        input = "x.npy"
        includes = false
        allow_flush = false
    """
    first, second = (check.choices for check in planned(text, "-D", "C=3"))
    assert first.kernel.defines == ("A=1", "B=2", "C=3")
    assert first.kernel.includes == ("ci/.", "ci/inc")
    assert first.model.arithmetic == {"mad": "unfused", "subnormals": "flush"}
    assert (len(first.rules.waivers), first.rules.allow_flush) == (2, True)
    assert (second.kernel.kernel, second.kernel.entry, second.inputs.count) == (None, None, None)
    assert (second.kernel.includes, second.rules.allow_flush) == (None, False)
    (first,) = planned(text, "--seed", "5", "--device", "c", "--kernel", "ci/l.c", only="neg")
    assert (first.device, first.choices.inputs.seed) == ("c", 5)
    assert first.choices.kernel.kernel == Path("ci/l.c")


def test_the_order_of_targets_holds_beside_the_file():
    for place in ("ci/tanh", "ci/mish", "relu", "ci/sets/a"):
        refimpl.generate("abs", place, count=3)
    ops = ("tanh", "./tanh", "mish", "relu", "sets/a", "x / 2")
    checks = planned(HEAD + "".join(f'[[check]]\nop = "{op}"\n' for op in ops))
    found = [check.problem().call.op.name for check in checks]
    assert found == ["tanh", "abs", "abs", "relu", "abs", "x / 2"]


def test_a_folder_named_like_a_suite_is_still_a_set():
    refimpl.generate("abs", "old.toml", count=3)
    with pytest.raises(InputError, match="cannot go with a set"):
        refimpl.run("old.toml", device="interp", count=3)


def test_checks_are_picked_by_name_or_glob_in_the_files_order():
    text = f"""{HEAD}count = 1
        [[check]]
        [[check]]
        name = "neg#2"
        [[check]]
        [[check]]
        op = "a * b"
        [[check]]
        op = "a + b"
        [[check]]
        name = "café\xa0👨\u200d🔧"
        kernel = "absent.c"
    """

    def names(*only):
        return [check.name for check in planned(text, only=only)]

    assert names("a + b", "neg*") == ["neg", "neg#2", "neg#3", "a + b"]
    assert names("a * b") == ["a * b"]
    assert names("a ? b") == ["a * b", "a + b"]
    with pytest.raises(InputError, match=r"unknown check 'neg#4'\. Did you mean"):
        names("neg", "neg#4")
    with pytest.raises(InputError, match=r"cannot find ci/absent\.c"):
        names("caf*")


@pytest.mark.parametrize(
    ("keys", "line", "words"),
    [
        ('kernal = "k.c"', 7, "unknown key 'kernal'. Did you mean 'kernel'?"),
        ('out-dtype = "f16"', 7, "Did you mean 'out_dtype'?"),
        ('count = "9"', 7, "count must be a whole number, not '9'"),
        ("count = true", 7, "count must be a whole number, not true"),
        ("width = 4.0", 7, "width must be a whole number, not 4.0"),
        ('allow_flush = "no"', 7, "allow_flush must be true or false"),
        ("kernel = false", 7, "kernel must be text"),
        ("shape = {}", 7, "shape must be a whole number or a list"),
        ("params = { alpha = [1] }", 7, "params must be a table such as"),
        ('junit = "r.xml"', 7, "give --junit on the command line"),
        ('expr = """\nrule = 1\n[[check]]\n"""\nrule = [\n"ulp:1",\n"ulps",\n]', 11, "rule 'ulps'"),
        ("\n[check.layout]\nshape = 3\nstride = 1", 8, "unknown key of a layout 'stride'"),
        ('device = "opencll"', 7, "Did you mean 'opencl'?"),
        ('op = "tanhh"', 7, "Did you mean 'tanh'?"),
        ('op = "s.toml"', 7, "one suite cannot run another"),
        ('dtype = "f17"', 7, "unknown type 'f17'"),
        ('I = "absent"', 7, "cannot find ci/absent"),
        ('kernel = "g.py:f"', 7, "cannot find ci/g.py:"),
        ('kernel = "shaders\\tanh.comp"', 7, "write / between folders"),
        ('D = "A"\ndefines = "B"', 8, "defines and D set the same thing"),
        ('input = "x.npy"\noutput = "x.npy"', 8, "the suite already uses ci/x.npy"),
        ('name = "a"\n[[check]]\nname = "a"', 9, "check 2 ('a') has this name too"),
        ('op = "clamp"', 6, "lo"),
        ("width = 5", 7, "the width is one of"),
        ('kernel = "k.c"\nexpr = "x"', 6, "--kernel or --expr, not both"),
        ('args = "x, (out"', 7, "cannot read --args"),
    ],
)
def test_a_bad_check_is_refused_with_its_place(keys, line, words):
    Path("ci/s.toml").write_text(f"{HEAD}[[check]]\n[[check]]\n{keys}\n")
    ending = cli("run", "ci/s.toml")
    assert (ending.code, ending.out) == (2, "")
    assert ending.err.startswith(f"refimpl: ci/s.toml, line {line}, check ")
    assert words in ending.err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "must start with the line: format = 1"),
        ("format = 2", "line 1: it has format 2, and this release reads 1; upgrade"),
        ("format = true", "format must be the number 1"),
        (HEAD, "it has no [[check]]"),
        (f"{HEAD}[check]\n", "line 5: each check is a table, under the heading [[check]]"),
        (f"{HEAD}[[checks]]\n", "line 5: unknown key 'checks'. Did you mean 'check'?"),
        (f"{HEAD}seed = -1.5\n[[check]]", "line 5, [defaults]: seed must be a whole number"),
        (f'{HEAD}kernel = "no.c"\n[[check]]', "line 5, [defaults]: cannot find ci/no.c"),
        ('format = 1\nrule = "bits"\n[[check]]', "line 2: rule must come under [defaults]"),
        ('format = 1\n[[check]]\ndevice = "c"', "line 2, check 1: it has no op"),
        ('format = 1\n[[check]]\nop = "neg"', "check 1 ('neg'): it has no device"),
        ('format = 1\ncheck = [{ op = "neg" }, { of = 1 }]', "line 2, check 2: unknown key"),
        ("format = 1\n[[check]]\nop = tanh", "line 3"),
        (f"{HEAD}[[check]]\ninput = [[\n" + "1,\n" * 20000 + "]]\nx = 1", "line 20008, check 1"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_file_is_refused(text, words):
    Path("ci/s.toml").write_text(text)
    ending = cli("run", "ci/s.toml", "--json")
    assert (ending.code, ending.json["passed"]) == (2, False)
    assert words in ending.json["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_has_the_same_names_and_places(encoding):
    text = f'{HEAD}[[check]]\nname = "Größe"\nsed = 1\n'.replace("\n", "\r\n")
    Path("ci/s.toml").write_bytes(text.encode(encoding))
    assert "line 7, check 1 ('Größe'): unknown key 'sed'" in cli("run", "ci/s.toml").err


def test_a_bad_argument_is_not_blamed_on_the_file():
    planned(f"{HEAD}[[check]]")
    for options, words in [
        ({"rule": "ulps"}, "cannot read the rule"),
        ({"kernel": "absent.c"}, "cannot find absent.c"),
        ({"kernal": "k.c"}, "unknown argument 'kernal'"),
        ({"only": []}, "only is a check's name"),
    ]:
        with pytest.raises(InputError, match=f"^{words}"):
            refimpl.run("ci/s.toml", **options)


@pytest.mark.parametrize("name", ["s.toml", "k.c", "f.py", "call.toml"])
def test_a_report_never_replaces_one_of_the_suites_files(name):
    checks = '[[check]]\nkernel = "k.c"\ninterface = "call.toml"\n[[check]]\nkernel = "f.py:f"\n'
    for mistake in ("", "oops = 1"):
        Path("ci/s.toml").write_text(HEAD + checks + mistake)
        before = Path("ci", name).read_bytes()
        assert cli("run", "ci/s.toml", "--only", "neg", "--junit", f"ci/{name}").code == 2
        assert Path("ci", name).read_bytes() == before


@pytest.mark.parametrize(
    "words", ["ci/s.toml", "absent.toml", "ci/s.toml tanh", "tanh", "tanh --device c --only a"]
)
def test_a_refusal_leaves_no_earlier_pass(words):
    Path("ci/s.toml").write_text(HEAD)
    Path("r.xml").write_text("<testsuites/>")
    assert cli("run", *words.split(), "--junit", "r.xml").code == 2
    assert "did not finish" in Path("r.xml").read_text()


@pytest.mark.parametrize(
    "line", ["count = 0", "seed = -1", 'range = "2:1"', "width = 5", "timeout = 0", 'args = "x, ("']
)
def test_a_bad_value_is_placed_at_its_key(line, tmp_path):
    path, check = tmp_path / "s.toml", '[[check]]\nop = "abs"\ndevice = "c"\ndtype = "f32"\n'
    for text, number in ((f"[defaults]\n{line}\n{check}", 3), (f"{check}{line}\n", 6)):
        path.write_text(f"format = 1\n{text}")
        with pytest.raises(refimpl.InputError, match=f"line {number}, "):
            refimpl.run(path)


def test_an_op_is_text(tmp_path):
    (tmp_path / "s.toml").write_text('format = 1\n[[check]]\nop = 3\ndevice = "numpy"')
    with pytest.raises(refimpl.InputError, match=r"line 3.*in quotes, not 3"):
        refimpl.run(tmp_path / "s.toml")
