import json
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import refimpl
from refimpl import Arithmetic, InputError, Layout, load_set, save_set
from refimpl.formats import F16, F32
from support import ROOT, assert_same_bits


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def folder(tmp_path):
    refimpl.generate("tanh", tmp_path / "set", count=40)
    return tmp_path / "set"


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("tanh", {"model": "libclc", "arithmetic": Arithmetic(mad="unfused"), "seed": 3}),
        (
            "exp",
            {"dtype": "bf16", "compute": "f32", "layout": Layout((300, 131), strides=(1, 301))},
        ),
        ("less", {"layout": Layout((3, 5), strides=(8, 1), offset=2, padding="ignore")}),
        ("abs", {"inputs": np.arange(-6, 6, dtype=np.int32).reshape(3, 4).T}),
    ],
)
def test_streamed_saved_and_loaded_sets_are_the_same(tmp_path, op, options):
    refimpl.generate(op, tmp_path / "streamed", **options)
    vectors = refimpl.generate(op, **options)
    save_set(vectors, tmp_path / "saved")
    loaded = load_set(tmp_path / "streamed")
    save_set(loaded, tmp_path / "again")
    streamed = contents(tmp_path / "streamed")
    assert streamed == contents(tmp_path / "saved") == contents(tmp_path / "again")
    assert (loaded.layout, loaded.setting) == (vectors.layout, vectors.setting)
    assert streamed["expected.bin"] == vectors.expected.tobytes()
    model = {key: options[key] for key in ("model", "arithmetic", "compute") if key in options}
    wanted = refimpl.evaluate(op, *map(loaded.layout.view, loaded.inputs), **model)
    assert_same_bits(loaded.layout.view(loaded.expected), wanted)


def test_format_1_still_opens():
    vectors = load_set(ROOT / "tests/fixtures/set-format-1")
    assert (vectors.op.name, vectors.storage, vectors.model) == ("sqrt", F16, "ncnn")
    assert (vectors.setting.compute, vectors.recipe.seed) == (F32, 5)
    assert vectors.layout == Layout((2, 2, 3), strides=(8, 3, 1), in_place=True)
    with np.errstate(invalid="ignore"):
        wanted = np.sqrt(vectors.layout.view(vectors.inputs[0]))
    assert_same_bits(vectors.layout.view(vectors.expected), wanted, any_nan=True)


def test_streaming_memory_does_not_grow_with_the_count(tmp_path):
    peaks = []
    for count in (100_000, 1_600_000):
        tracemalloc.start()
        refimpl.generate("neg", tmp_path / str(count), count=count)
        load_set(tmp_path / str(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1_000_000


def test_only_force_replaces_a_set_and_it_keeps_other_files(folder):
    refimpl.generate("less", folder, count=8, force=True)
    (folder / "notes").mkdir()
    (folder / "notes/phone.bin").write_bytes(b"mine")
    before = contents(folder)
    with pytest.raises(InputError, match="--force"):
        refimpl.generate("exp", folder)
    assert contents(folder) == before
    refimpl.generate("exp", folder, count=8, force=True)
    assert load_set(folder).op.name == "exp"
    assert set(contents(folder)) == {
        "manifest.json",
        "input0.bin",
        "expected.bin",
        "notes/phone.bin",
    }


def test_a_set_can_replace_itself_or_the_folder_that_is_current(folder, monkeypatch):
    before = contents(folder)
    monkeypatch.chdir(folder)
    save_set(load_set("."), ".", force=True)
    assert contents(Path()) == before


@pytest.mark.parametrize(
    "files", [{"thesis.tex": "x"}, {"manifest.json": '{"name": "an app"}', "expected.bin": "x"}]
)
def test_force_never_replaces_what_is_not_a_set(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    for path, cause in ((tmp_path, "not a vector set"), (tmp_path / name, "is a file")):
        with pytest.raises(InputError, match=cause):
            refimpl.generate("exp", path, count=8, force=True)
    assert contents(tmp_path) == before


def test_force_spares_a_users_file_that_has_a_sets_name(folder):
    (folder / "input1.bin").write_bytes(b"mine")
    refimpl.generate("exp", folder, count=8, force=True)
    with pytest.raises(InputError, match="not part of the set"):
        refimpl.generate("less", folder, count=8, force=True)
    assert (folder / "input1.bin").read_bytes() == b"mine"


def test_an_interrupted_build_leaves_nothing_and_loses_nothing(folder):
    def interrupted(fp, x):
        raise KeyboardInterrupt

    before = contents(folder.parent)
    for path in (folder, folder.parent / "new"):
        with pytest.raises(KeyboardInterrupt):
            refimpl.generate("exp", path, model=interrupted, force=True)
    assert contents(folder.parent) == before
    assert [path.name for path in folder.parent.iterdir()] == ["set"]


@pytest.mark.parametrize("failing", range(6))
def test_a_failed_swap_puts_the_old_set_back(folder, monkeypatch, failing):
    before, rename, calls = contents(folder), Path.rename, iter(range(100))

    def unreliable(source, target):
        if next(calls) == failing:
            raise OSError(5, "Input/output error")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", unreliable)
    with pytest.raises(InputError, match="Input/output error"):
        refimpl.generate("exp", folder, count=8, force=True)
    assert contents(folder) == before


def test_a_set_too_big_for_the_disk_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="free"):
        refimpl.generate("exp", tmp_path / "set", count=1 << 40, dtype="f64")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("expected.bin", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "expected.bin.*SHA-256"),
        ("input0.bin", lambda data: data[:-4], "input0.bin has 156 bytes"),
        ("manifest.json", lambda data: data[:100], "not valid JSON"),
        ("manifest.json", lambda data: b"[" * 100_000, "not valid JSON"),
        ("manifest.json", lambda data: b"[]", "not a vector set"),
        ("manifest.json", lambda data: b" " * (1 << 20) + data, "over the limit"),
        ("manifest.json", lambda data: data.replace(b"{", b'{"op": "exp",', 1), "twice"),
    ],
)
def test_damaged_files(folder, name, change, cause):
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(InputError, match=cause):
        load_set(folder)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("format", 3, "unknown format version 3"),
        ("format", 2, "formula is missing"),
        ("format", True, "format version must be a whole number"),
        ("op", "tanhh", "Did you mean 'tanh'"),
        ("op", "less", "gives u8"),
        ("types.storage", "i32", "not defined on i32"),
        ("layout.shape", [41], "needs 41 elements"),
        ("layout.shape", [40.0], "layout.shape must be a whole number"),
        ("layout.in_place", "no", "true or false"),
        ("arithmetic.mad", "fussed", "Did you mean 'fused'"),
        ("rules", [], "at least one"),
        ("inputs.recipe", "other", "default or given"),
        ("colour", "red", "not a field"),
        ("sha256", {}, "sha256.input0.bin is missing"),
        ("source_sha256", "abc", "not a SHA-256"),
    ],
)
def test_the_manifest_is_checked_strictly(folder, field, value, cause):
    document = json.loads((folder / "manifest.json").read_text())
    parent, _, key = field.rpartition(".")
    (document[parent] if parent else document)[key] = value
    (folder / "manifest.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"manifest.json: .*{cause}"):
        load_set(folder)


def test_missing_parts(folder):
    (folder / "expected.bin").unlink()
    for path, cause in (
        (folder, "expected.bin: No such file"),
        (folder.parent, "has no manifest.json"),
        (folder / "input0.bin", "is a file"),
        (folder / "nowhere", "does not exist"),
    ):
        with pytest.raises(InputError, match=cause):
            load_set(path)


@pytest.mark.usefixtures("on_one_engine")
def test_the_committed_corpus_is_current_and_small(tmp_path):
    runpy.run_path(str(ROOT / "vectors/rebuild.py"))["rebuild"](tmp_path)
    committed = contents(ROOT / "vectors")
    committed = {name: data for name, data in committed.items() if name.count("/") == 2}
    rebuilt = contents(tmp_path)
    stale = sorted(name for name in rebuilt | committed if rebuilt.get(name) != committed.get(name))
    assert not stale, "run python vectors/rebuild.py, and explain each changed bit in the commit"
    assert sum(map(len, committed.values())) < 3_000_000
