"""In place, a load through one pointer sees what was stored through the other."""

import numpy as np
import pytest

from interpreting import write
from refimpl.formats import F32
from refimpl.harness import Job
from refimpl.harness.devices.interp import InterpDevice
from refimpl.ops import Call, get_op

X = np.arange(1, 2049, dtype=np.float32)


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("outputs[i] = 2.0f * inputs[i]; outputs[i] *= inputs[i];", 4 * X * X),
        ("outputs[i] = 2.0f * x; outputs[i] += x;", 3 * X),
        ("outputs[i] = -x; outputs[i] = x > 9.0f ? same(inputs[i]) : x;", np.where(X > 9, -X, X)),
        ("for (int k = 0; k < 3; ++k) outputs[i] = inputs[i] + 1.0f;", X + 3),
    ],
)
def test_both_pointers_show_one_buffer(tmp_path, suffix, body, expected):
    costly = "float same(float x) { return (x * 2.0f + 1.0f - 1.0f) * 0.5f * 1.0f; }"
    job = Job(call=Call(get_op("neg"), F32), kernel=write(tmp_path, suffix, body, functions=costly))
    program = InterpDevice().build(job)
    batch, buffer = program.launcher.flat_batch(0, X.size, in_place=True), X.copy()
    assert program.execute(batch, [buffer.view(np.uint8)], job.setting.environment()) == []
    assert np.array_equal(buffer, expected)
