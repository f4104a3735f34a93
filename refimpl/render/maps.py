"""Where the failures of several operands lie: one operand against another, as a PNG image."""

import itertools
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import import_extra
from refimpl.judge import Report
from refimpl.judge.cells import Cells, band_starts, decode
from refimpl.render import headlines
from refimpl.render.figures import as_png, new_figure

_PASSING = "#cfdff0"
_FAILING = ("#fdd49e", "#f4733f", "#c62828", "#67000d")  # from a rare failure to nothing else
_TICKS = 9  # on each side of zero, at most


def failure_map(report: Report) -> bytes | None:
    """Under the rule that has the worst failure. Three operands get a map for each two."""
    verdict, call = headlines.verdicts_in_order(report)[0], report.conditions.call
    table = report.cells.get(verdict.name)
    if not verdict.failed or table is None or not table.buckets.size:
        return None
    cells, names = decode(table, call.storage), call.op.operands
    starts = band_starts(call.storage, len(names))
    pairs = list(itertools.combinations(range(len(names)), 2))
    figure = new_figure(*((8.6, 7.2) if len(pairs) == 1 else (12, 4)))
    panels = figure.subplots(1, len(pairs), squeeze=False)[0]
    colours = import_extra("matplotlib.colors", "plot").LinearSegmentedColormap
    scale = colours.from_list("failing", _FAILING).with_extremes(under=_PASSING, bad="white")
    for axes, (across, up) in zip(panels, pairs, strict=True):
        columns, rows = (np.unique(cells.places[number]) for number in (across, up))
        shares = _shares(cells, across, up, 2 * starts.size)[np.ix_(rows, columns)]
        image = axes.imshow(shares, scale, vmin=0, vmax=100, origin="lower", aspect="auto")
        _label(axes.xaxis, names[across], starts, columns.tolist())
        _label(axes.yaxis, names[up], starts, rows.tolist())
        axes.tick_params("x", labelrotation=90)
    label = f"% that fail {verdict.name} (blue: none)"
    figure.colorbar(image, ax=panels, extend="min", shrink=0.8, label=label)
    return as_png(figure)


def _shares(cells: Cells, across: int, up: int, size: int) -> Array:
    """The percentage that fail in each square: negative for none, and NaN if it is empty."""
    squares = cells.places[up] * size + cells.places[across]
    checked, failed = (
        np.bincount(squares, counts, size * size).reshape(size, size)
        for counts in (cells.counts, cells.counts * (cells.codes > 0))
    )
    return np.select([checked == 0, failed == 0], [np.nan, -1], 100 * failed / np.fmax(checked, 1))


def _label(axis: Any, name: str, starts: Array, shown: list[int]) -> None:
    """Zero, one and the last bands are named first, and others as far as there is room."""
    gap, count = max(1, round(len(shown) / 4 / _TICKS)), starts.size
    sizes = starts[[max(place - count, count - 1 - place) for place in shown]]
    is_negative = np.array(shown) < count
    is_first = (sizes == 1) | ~np.isfinite(sizes) | ((sizes == 0) & ~is_negative)
    ticks = np.flatnonzero(is_first).tolist()
    for tick in np.argsort(sizes, kind="stable").tolist():
        is_round = gap == 1 or np.frexp(sizes[tick])[0] == 0.5
        if is_round and all(abs(tick - other) >= gap for other in ticks):
            ticks.append(tick)
    texts = ["-" * int(is_negative[tick]) + _size_text(sizes[tick]) for tick in ticks]
    axis.set_ticks(ticks, texts, fontsize=7)
    axis.set_label_text(name)


def _size_text(size: float) -> str:
    if 1 < size < 2:
        return "1…"  # the band that begins just past one
    return f"{size:.5g}" if 1 <= size < 1e5 else f"{size:.2g}".replace("nan", "NaN")
