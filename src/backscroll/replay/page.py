"""A comparison as one HTML file, with a chart of each log. It has no script, and none of the logs' text."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from html import escape

from backscroll.replay import report
from backscroll.replay.comparison import Comparison, Log
from backscroll.replay.meter import Request

_MOST_CHARTS = 20
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 900, 280, 56, 10, 40
_COLOURS = ("#8b8b8b", "#d9822b", "#2b7bd9", "#1b9e77", "#c2489b", "#7d5fd6", "#a38b00", "#d64545")
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 900px; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .75rem; text-align: right; border-bottom: 1px solid #8884 }
:is(th, td):first-child { text-align: left }
h3 { overflow-wrap: anywhere }
svg text { fill: currentColor; font-size: 12px }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5 }
circle { fill: currentColor }
.rule { stroke: #8884 }
.pause { stroke: #8888; stroke-dasharray: 2 3 }
.legend span { white-space: nowrap; margin-right: 1rem }
"""


def page(found: Comparison) -> str:
    header, *rows = report.table(found)
    *notes, advice = report.notes(found)
    legend = (
        f'<span><b style="color: {colour}">━</b> {escape(one.name)}</span>'
        for one, colour in zip(found.results, _COLOURS, strict=False)
    )
    longest = sorted(range(len(found.logs)), key=lambda at: -found.logs[at].requests)[:_MOST_CHARTS]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
            f"<title>Backscroll replay</title><style>{_STYLE}</style><h1>Backscroll replay</h1>",
            f"<p>{escape(report.heading(found))}</p><p><b>{escape(advice)}</b></p><table>{_row('th', header)}",
            *(_row("td", row) for row in rows),
            "</table>",
            *(f"<p>{escape(note)}</p>" for note in notes),
            "<h2>The size of each request</h2>",
            "<p>A dot marks a compaction or a clearing, and a dashed line a pause in which the cache expired.",
            f"Only the {_MOST_CHARTS} longest logs are drawn.</p>" if len(found.logs) > _MOST_CHARTS else "</p>",
            f'<p class="legend">{" ".join(legend)}</p>',
            *(line for at in longest for line in _chart(found, at)),
            "</html>",
        ]
    )


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _chart(found: Comparison, at: int) -> Iterator[str]:
    """Requests are evenly spaced, since by the clock a night's pause would take most of the width."""
    log, whole = found.logs[at], found.whole.requests[at]
    top = min(found.window, max(one.tokens for result in found.results for one in result.requests[at]))
    bottom = _HEIGHT - _BOTTOM

    def x(number: int) -> str:
        return f"{_LEFT + (_WIDTH - _LEFT - 5) * number / max(log.requests - 1, 1):.1f}"

    def y(tokens: float) -> str:
        return f"{bottom - (bottom - _TOP) * min(tokens / top, 1):.1f}"

    yield f"<h3>{escape(log.name)}</h3>"
    yield f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Tokens in each request">'
    for tokens in (top * quarter / 4 for quarter in range(5)):
        yield f'<line class="rule" x1="{_LEFT}" x2="{_WIDTH}" y1="{y(tokens)}" y2="{y(tokens)}"/>'
        yield f'<text x="{_LEFT - 6}" y="{y(tokens)}" dy="4" text-anchor="end">{tokens / 1000:,.0f}K</text>'
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        number = round(share * (log.requests - 1))
        told = _when(log, number, whole[number])
        yield f'<text x="{x(number)}" y="{bottom + 20}" text-anchor="{anchor}">{told}</text>'
    for number, request in enumerate(whole):
        if request.follows_pause:
            told = f"A pause of {(request.time - whole[number - 1].time) / 60:,.0f} minutes"
            yield f'<line class="pause" x1="{x(number)}" x2="{x(number)}" y1="{_TOP}" y2="{bottom}">'
            yield f"<title>{told}</title></line>"
    for result, colour in zip(found.results, _COLOURS, strict=False):
        requests = list(enumerate(result.requests[at]))
        points = " ".join(f"{x(number)},{y(request.tokens)}" for number, request in requests)
        yield f'<g style="color: {colour}"><polyline points="{points}"/>'
        for number, request in requests:
            if request.was_compacted:
                told = f"{escape(result.name)}: down to {request.tokens:,} tokens at {_when(log, number, request)}"
                yield f'<circle cx="{x(number)}" cy="{y(request.tokens)}" r="3.5"><title>{told}</title></circle>'
        yield "</g>"
    yield "</svg>"


def _when(log: Log, number: int, request: Request) -> str:
    clock = f", {datetime.fromtimestamp(request.time):%Y-%m-%d %H:%M}" if log.has_times else ""
    return f"request {number + 1:,}{clock}"
