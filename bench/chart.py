"""Results as an SVG bar chart: best against best, on each workload."""

import math
from html import escape

from engines import OURS, PEERS
from results import Results
from targets import Best, contest, mean_of_a_whole_run

WIDTH, PITCH = 990, 24  # the second is a workload's height
LEFT, RIGHT, TOP = 112, 520, 84  # of the plot
OUR_COLUMN, THEIR_COLUMN = 616, 730  # where their times end


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}"/>'


def heading(results: Results) -> list[str]:
    title = "Speed of a training step over the fastest peer's, each side in its best precision"
    mean = mean_of_a_whole_run(results)
    machine = f"{results.cpu}, {results.threads} threads"
    return [
        text(16, 26, title, "start", 'font-size="16" font-weight="bold"'),
        text(16, 46, f"{machine}. Geometric mean {mean:.2f}x" if mean else machine, "start"),
        text(OUR_COLUMN, TOP - 8, "Ingot", "end", 'font-weight="bold"'),
        text(THEIR_COLUMN, TOP - 8, "Fastest peer", "end", 'font-weight="bold"'),
    ]


def entry(x: float, y: float, best: Best, name: str) -> list[str]:
    return [
        text(x, y, f"{best.step_ms:.0f} ms", "end"),
        text(x + 8, y, name, "start", 'fill="#666"'),
    ]


def to_svg(results: Results) -> str:
    contests = {row.name: pair for row in results.rows if (pair := contest(row))}
    highest = math.ceil(max([1, *(peer.step_ms / our.step_ms for our, peer in contests.values())]))
    bottom = TOP + PITCH * len(contests)
    height = bottom + 32

    def x_of(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * value / highest

    # A background of its own keeps it legible on a dark page.
    parts = [box(0, 0, WIDTH, height, "#fff"), *heading(results)]
    for tick in range(0, highest + 1, math.ceil(highest / 8)):
        parts.append(box(x_of(tick) - 0.5, TOP, 1, bottom - TOP, "#ddd"))
        parts.append(text(x_of(tick), bottom + 16, f"{tick}x"))
    for position, (name, (our, peer)) in enumerate(contests.items()):
        ratio, top = peer.step_ms / our.step_ms, TOP + PITCH * position
        line = top + 16
        parts += [
            text(LEFT - 8, line, name, "end"),
            box(LEFT, top + 4, x_of(ratio) - LEFT, PITCH - 8, "#c2570c"),
            text(x_of(max(ratio, 1)) + 5, line, f"{ratio:.2f}", "start"),
            *entry(OUR_COLUMN, line, our, OURS[our.engine].precision),
            *entry(THEIR_COLUMN, line, peer, PEERS[peer.engine].title),
        ]
    parts.append(box(x_of(1) - 0.5, TOP, 1, bottom - TOP, "#222"))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
        ' font-family="sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
