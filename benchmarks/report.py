"""Turn results.json into the table and the chart that the docs show."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
from harness import Row

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"


def duration(seconds):
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if seconds >= size or unit == "µs":
            return f"{float(f'{seconds / size:.2g}'):g}\N{NO-BREAK SPACE}{unit}"
    raise AssertionError


def is_missed(row):
    return row.ratio < (row.target or 0)


def write():
    entries = [
        own for rows in json.loads((HERE / "results.json").read_text()).values() for own in rows
    ]
    rows = [Row(**own) for own in entries if isinstance(own, dict)]
    lines = [
        "| Work | Ours | Peer | Its time | Speed-up | Target | Note |",
        "|---|--:|---|--:|--:|--:|---|",
    ]
    for row in rows:
        target = "" if row.target is None else f"{row.target:g}×{' **missed**' * is_missed(row)}"
        cells = (
            row.work,
            duration(row.ours),
            row.peer,
            duration(row.theirs),
            f"{float(f'{row.ratio:.3g}'):g}×",
            target,
            row.note,
        )
        lines.append(f"| {' | '.join(cells)} |")
    lines += ["", *(f"- {own}." for own in entries if isinstance(own, str))]
    (DOCS / "_figures.md").write_text("\n".join(lines) + "\n")

    figure, ax = plt.subplots(figsize=(9, 1 + 0.21 * len(rows)), layout="constrained")
    colours = ["C3" if is_missed(row) else "C0" for row in rows]
    ax.barh(range(len(rows)), [row.ratio - 1 for row in rows], left=1, color=colours)
    targets = [(row.target, place) for place, row in enumerate(rows) if row.target]
    ax.plot(*zip(*targets), "k|", label="target (red bars miss it)")
    ax.set_yticks(range(len(rows)), [row.work for row in rows], fontsize=8)
    ax.set(xscale="log", xlabel="times faster than the peer", ylim=(len(rows), -1))
    ax.axvline(1, color="k", linewidth=0.8)
    ax.legend(loc="lower right")
    figure.savefig(DOCS / "speed.png", dpi=100)
