"""Draws book/src/races.svg from each column named Ratio in the book's tables, so that no figure is kept twice."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt

BOOK = Path(__file__).parents[2] / "book/src"
CHAPTERS = ["performance.md", "science.md", "language-models.md", "onnx.md"]
TICKS = [0.25, 0.5, 1, 2, 4, 8, 16, 32]


def ratios(chapter: Path) -> Iterator[tuple[str, str, float]]:
    """Each ratio, after the heading of its section and the name of its row."""
    section, header = "", []
    for line in chapter.read_text().splitlines():
        cells = [cell.strip(" `") for cell in line.split("|")[1:-1]]
        if not line.startswith("|"):
            section, header = line.lstrip("# ") if line.startswith("##") else section, []
        elif not header:
            header = cells
        elif cells[0] != "---":
            for title, cell in zip(header, cells):
                if title.startswith("Ratio"):
                    yield section, cells[0] + title.removeprefix("Ratio"), float(cell)


def main() -> None:
    races: dict[str, list[tuple[float, str]]] = {}
    for chapter in CHAPTERS:
        for section, name, ratio in ratios(BOOK / chapter):
            races.setdefault(section, []).append((ratio, name))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "einfach", "font.size": 8})
    heights = [len(rows) + 1 for rows in races.values()]
    figure, panels = plt.subplots(len(races), height_ratios=heights, figsize=(8, 3 + 0.15 * sum(heights)), layout="constrained")
    for panel, (section, rows) in zip(panels, races.items()):
        values, names = zip(*sorted(rows))
        panel.barh(names, [it - 1 for it in values], left=1, color=["#2b7bba" if it >= 1 else "#d9581e" for it in values])
        panel.set(xscale="log", xlim=(TICKS[0], 2 * TICKS[-1]), ylim=(-0.7, len(rows) - 0.3), title=section)
        panel.set_xticks(TICKS, [str(tick) for tick in TICKS])
        panel.minorticks_off()
        panel.axvline(1, color="black", linewidth=0.8)
    figure.supxlabel("The fastest peer's time over einfach's")
    figure.savefig(BOOK / "races.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
