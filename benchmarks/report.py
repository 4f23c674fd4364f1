"""Turn the stored results into the tables and the chart that the docs show."""

import json
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
SECTIONS = {
    "Sparse weights": ["penalised", "methods", "defaults"],
    "Portfolios, tail losses and wider sets": ["portfolios", "everyday"],
    "Proofs": ["proofs"],
    "Nonconvex models": ["nonconvex", "local_optima"],
    "Proportions and densities": ["proportions", "densities"],
    "Tomography": ["matrices", "laboratory", "tomography"],
    "Phase retrieval, components and the mixed norm": ["mixed", "imaging"],
    "Small and awkward inputs": ["stress"],
    "Each interface at two sizes": ["interfaces"],
    "Starting and stopping": ["first_calls", "limits"],
}


def rounded(number):
    return f"{float(f'{number:.2g}'):g}"


def duration(seconds):
    unit, size = next(own for own in [("s", 1), ("ms", 1e-3), ("µs", 0)] if seconds >= own[1])
    return f"{rounded(seconds / (size or 1e-6))}\N{NO-BREAK SPACE}{unit}"


def records(suites):
    files = (file for suite in suites for file in sorted(HERE.glob(f"results/{suite}.*.json")))
    return [json.loads(file.read_text()) for file in files]


def instances_by_work(entries, key):
    """Of the entries that have this key."""
    grouped = defaultdict(list)
    for entry in entries:
        if isinstance(entry, dict) and key in entry:
            grouped[entry["work"]].append(entry)
    return grouped


def ratios(instances):
    return np.array([own["theirs"] / own["ours"] for own in instances])


def table(heading, rows):
    if not rows:
        return []
    rule = ["--:" if name.endswith(":") else "---" for name in heading]
    names = [name.rstrip(":") for name in heading]
    return [*(f"| {' | '.join(cells)} |" for cells in (names, rule, *rows)), ""]


def comparison(work, instances):
    """The note is that of the instance with the median speed-up, or else of any."""
    speedups = ratios(instances)
    median = instances[np.argsort(speedups)[speedups.size // 2]]
    return (
        work,
        duration(np.median([own["ours"] for own in instances])),
        " or ".join(
            dict.fromkeys(own["peer"].replace("CLARABEL", "Clarabel") for own in instances)
        ),
        duration(np.median([own["theirs"] for own in instances])),
        f"{rounded(np.median(speedups))}×",
        f"{rounded(speedups.min())}–{rounded(speedups.max())}",
        median["note"] or max(own["note"] for own in instances),
    )


def growth(work, instances):
    cells = [work]
    for size, seconds in zip(
        instances[0]["sizes"], np.transpose([own["seconds"] for own in instances])
    ):
        spread = f"{duration(seconds.min())} to {duration(seconds.max())}"
        cells += [size, f"{duration(np.median(seconds))} ({spread})"]
    return cells


def geometric_means(comparisons):
    logs = defaultdict(list)
    for instances in comparisons.values():
        logs[instances[0]["group"]].append(np.log(np.median(ratios(instances))))
    logs.pop("", None)
    return [
        f"{group}: {rounded(np.exp(np.mean(own)))}× in geometric mean"
        for group, own in logs.items()
    ]


def draw(sections):
    heights = [len(comparisons) + 1 for comparisons in sections.values()]
    figure, axes = plt.subplots(
        len(sections),
        figsize=(9, 0.22 * sum(heights) + 3),
        height_ratios=heights,
        sharex=True,
        layout="constrained",
    )
    axes = np.atleast_1d(axes)
    for ax, (title, comparisons) in zip(axes, sections.items()):
        for place, speedups in enumerate(map(ratios, comparisons.values())):
            colour = "C3" if np.median(speedups) < 1 else "C0"
            ax.plot([speedups.min(), speedups.max()], [place, place], colour)
            ax.plot(np.median(speedups), place, f"{colour}o", markersize=4)
        ax.set_yticks(
            range(len(comparisons)), [work.replace("`", "") for work in comparisons], fontsize=8
        )
        ax.set_title(title, loc="left", fontsize=10)
        ax.set(xscale="log", ylim=(len(comparisons), -1))
        ax.tick_params(labelbottom=True)
        ax.axvline(1, color="k", linewidth=0.8)
        ax.grid(color="0.92")
    axes[-1].set_xlabel("times as fast as the peer: median and range (red is slower)")
    figure.savefig(DOCS / "speed.png", dpi=100)


def write():
    lines, charted, runs = [], {}, set()
    for title, suites in SECTIONS.items():
        stored = records(suites)
        runs |= {(record["seed"], record["versions"]) for record in stored}
        entries = [entry for record in stored for entry in record["entries"]]
        comparisons = instances_by_work(entries, "peer")
        lines += [f"## {title}", ""]
        heading = "Work", "Ours:", "Peer", "Its time:", "Speed-up:", "Range:", "Note"
        lines += table(heading, [comparison(*own) for own in comparisons.items()])
        heading = "Work", "Usual size", "Time", "Larger size", "Time"
        lines += table(
            heading, [growth(*own) for own in instances_by_work(entries, "sizes").items()]
        )
        remarks = geometric_means(comparisons) + [own for own in entries if isinstance(own, str)]
        lines += [*(f"- {own.strip()}." for own in remarks), ""]
        if comparisons:
            charted[title] = comparisons
    lines += [
        "## Seeds and versions",
        "",
        *(f"- Seed {seed}: {own}." for seed, own in sorted(runs)),
    ]
    (DOCS / "_figures.md").write_text("\n".join(lines) + "\n")
    draw(charted)
