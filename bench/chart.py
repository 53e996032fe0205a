"""Results as an SVG bar chart: each engine's speed in f32, as a multiple of the fastest peer's."""

import math
from html import escape

from engines import F32, PEERS
from results import Results
from targets import speedup

COLOURS = {F32: "#c2570c", "torch-eager": "#5b7fa6", "torch-compile": "#a3bbd6", "jax": "#9a9a9a"}
WIDTH, HEIGHT = 900, 360
LEFT, RIGHT, TOP, BOTTOM = 44, 888, 84, 326  # of the plot


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}"/>'


def heading(results: Results) -> list[str]:
    title = "Speed of a training step in f32, over the fastest peer's"
    parts = [
        text(LEFT, 26, title, "start", 'font-size="16" font-weight="bold"'),
        text(LEFT, 46, f"{results.cpu}, {results.threads} threads", "start"),
    ]
    for position, (engine, colour) in enumerate(COLOURS.items()):
        x = RIGHT - 110 * (len(COLOURS) - position)
        name = PEERS[engine].title if engine in PEERS else "Ingot"
        parts += [box(x, 36, 11, 11, colour), text(x + 16, 46, name, "start")]
    return parts


def to_svg(results: Results) -> str:
    rows = [row for row in results.rows if speedup(row)]
    highest = math.ceil(max([1, *(speedup(row) or 0 for row in rows)]))

    def y_of(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * value / highest

    # A background of its own keeps it legible on a dark page.
    parts = [box(0, 0, WIDTH, HEIGHT, "#fff"), *heading(results)]
    for tick in range(0, highest + 1, math.ceil(highest / 8)):
        parts.append(box(LEFT, y_of(tick) - 0.5, RIGHT - LEFT, 1, "#555" if tick == 1 else "#ddd"))
        parts.append(text(LEFT - 8, y_of(tick) + 4, f"{tick}x", "end"))
    for position, row in enumerate(rows):
        room = (RIGHT - LEFT) / len(rows)
        bar, left = room / (len(COLOURS) + 1), LEFT + position * room
        parts.append(text(left + room / 2, BOTTOM + 18, row.name, style='font-size="11"'))
        for place, (engine, colour) in enumerate(COLOURS.items()):
            if value := speedup(row, engine):
                x, y = left + (place + 0.5) * bar, y_of(value)
                parts.append(box(x, y, bar - 1, BOTTOM - y, colour))
                if engine == F32:
                    parts.append(text(x + bar / 2, y - 5, f"{value:.2f}"))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
        ' font-family="sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
