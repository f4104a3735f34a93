"""What the plots share. Each becomes a PNG image."""

import io
from typing import Any

from refimpl.errors import import_extra

PASSING, FAILING = "#3b6ea5", "#c62828"


def new_figure(width: float, height: float) -> Any:
    module = import_extra("matplotlib.figure", "plot")
    return module.Figure(figsize=(width, height), layout="constrained")


def as_png(figure: Any) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=130, metadata={"Software": None})
    return stream.getvalue()
