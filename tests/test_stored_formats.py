"""Stored formats stay as they were released, whatever the classes behind them gain."""

import json
import shutil
from dataclasses import asdict, fields

import pytest

import refimpl
from devices import VULKAN, get_device, need_device
from kernels import glsl
from refimpl import Arithmetic, InputError
from refimpl.arithmetic import core
from refimpl.judge.tally import Sample
from refimpl.judge.waivers import Waiver
from refimpl.outcome import DeviceInfo, KernelFault
from refimpl.records import device_record, fault_record, read_device, read_fault
from refimpl.sweeping.checkpoint import fingerprint
from refimpl.sweeping.settings import SweepSettings
from support import ROOT

FIXTURES = ROOT / "tests/fixtures"


def resealed(checkpoint):
    body = {key: checkpoint[key] for key in checkpoint.keys() - {"kind", "format", "sha256"}}
    return checkpoint | {"sha256": fingerprint(body)}


@pytest.fixture
def fourth_setting(monkeypatch):
    settings = Arithmetic.settings
    monkeypatch.setitem(core.SETTINGS, "nan", ("first", "canonical"))
    monkeypatch.setattr(Arithmetic, "settings", lambda fp: settings(fp) | {"nan": "first"})


def test_a_fourth_setting_leaves_sets_as_they_are(fourth_setting, tmp_path):
    folder = FIXTURES / "set-format-1"
    refimpl.save_set(refimpl.load_set(folder), tmp_path)
    assert (tmp_path / "manifest.json").read_bytes() == (folder / "manifest.json").read_bytes()


def test_a_released_checkpoint_of_a_kernel_resumes(fourth_setting, tmp_path):
    shutil.copytree(FIXTURES / "checkpoint-format-1-kernel", tmp_path, dirs_exist_ok=True)
    path, host = tmp_path / "done.json", get_device("c").info
    stored = json.loads(path.read_text())
    stored["settings"]["device"] |= {"name": host.name, "driver": host.driver}
    stored = resealed(stored)
    path.write_text(json.dumps(stored))
    options = {"kernel": tmp_path / "k.c", "waivers": tmp_path / "waivers.toml", "jobs": 1}
    options |= {"device": need_device("c"), "range": "1.999:2.001"}
    assert refimpl.sweep("neg", checkpoint=path, resume=True, **options).passed
    assert json.loads(path.read_text()) == stored
    refimpl.sweep("neg", checkpoint=tmp_path / "fresh.json", **options)
    assert json.loads((tmp_path / "fresh.json").read_text()) == stored


def test_a_released_checkpoint_of_a_mediump_shader_resumes(tmp_path):
    kernel, path = tmp_path / "k.comp", tmp_path / "done.json"
    kernel.write_text(glsl("mediump float v = x[i]; y[i] = -v;"))
    options = {"device": need_device(VULKAN), "kernel": kernel, "range": "2", "checkpoint": path}
    refimpl.sweep("neg", **options)
    stored = json.loads(path.read_text())
    assert stored["format"] == 2
    del stored["settings"]["device"]["relaxed_precision"]
    path.write_text(json.dumps(resealed(stored | {"format": 1})))
    assert refimpl.sweep("neg", resume=True, **options).conditions.device.relaxed_precision


def test_every_field_of_a_device_and_a_fault_is_stored():
    """A new field needs a place in `records`, and so a decision about the format."""
    device = DeviceInfo(
        api="vulkan",
        name="",
        call="--bind 'out, x'",
        float_controls=(("DenormPreserve", "f32"),),
        relaxed_precision=True,
        claims=("It was measured on one GPU.",),
        images=("out", "x"),
    )
    fault = KernelFault("kind", "message")
    assert device_record(device) == device.to_json()
    assert fault_record(fault) == asdict(fault)
    assert read_device(json.loads(json.dumps(device_record(device)))) == device
    assert read_fault(fault_record(fault)) == fault


def test_every_field_of_a_waiver_and_a_sample_is_stored():
    stored = json.loads((FIXTURES / "checkpoint-format-1-kernel/done.json").read_text())
    later = ["kind", "range_b", "range_c", "out_dtype", "params"]  # in format 3, where they are set
    assert [field.name for field in fields(Waiver)] == [*stored["settings"]["waivers"][0], *later]
    assert len(Sample._fields) == len(stored["overall"]["largest"])


def test_checkpoint_format_2_merges():
    report = refimpl.merge_sweeps(FIXTURES / "checkpoint-format-2/done.json")
    assert report.passed
    assert report.conditions.device.relaxed_precision


def test_device_file_format_2_keeps_its_tail_and_its_shaders_precision():
    x, y = (FIXTURES / "run-2" / name for name in ("x.npy", "y.npy"))
    report = refimpl.compare("neg", x, y)
    assert [fault.kind for fault in report.faults] == ["wrong-in-tail"]
    assert report.conditions.device.relaxed_precision
    assert refimpl.compare("neg", x, y, rule="ulp:0,abs:0.5").passed


@pytest.mark.parametrize(
    "change",
    [{"format": 3}, {"format": 1}, {"tails": [{}]}, {"tails": 1}, {"faults": [{"kind": 1}]}]
    + [
        {"tails": [{"inputs": [0], "body": 0, "tail": 1, "index": 2, "row": 3} | wrong]}
        for wrong in ({"inputs": []}, {"inputs": [1 << 70]}, {"tail": -1}, {"row": 0})
    ],
    ids=str,
)
def test_a_damaged_device_file_is_refused(tmp_path, change):
    shutil.copytree(FIXTURES / "run-2", tmp_path, dirs_exist_ok=True)
    path = tmp_path / "y.npy.device.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=r"device file|device\.json"):
        refimpl.compare("neg", tmp_path / "x.npy", tmp_path / "y.npy")


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES.glob("checkpoint-*/*.json")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_a_checkpoints_settings_are_written_as_they_were_read(path):
    stored = json.loads(path.read_text())["settings"]
    assert json.dumps(SweepSettings.from_json(stored).to_json()) == json.dumps(stored)
