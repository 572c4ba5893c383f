"""The forest plot as an image of its own, as narrow as the column in which the Prefect UI shows it."""

from benchseal.output.report import forest
from benchseal.output.report.markup import pixels, short, text, tick_labels
from benchseal.output.view import view_of
from benchseal.schemas.result import Result
from benchseal.text import plain

_WIDTH, _EDGE = 620, 10
_NAME, _PLOT_AT, _PLOT, _WORDS_AT = 150, 170, 236, 418
_SIZE, _LINE = 13, 17
_BOLDER = 1.15
_LEGEND = (
    "Right is better. Thick: the 95% interval. Thin: replicate a above, b below. "
    "Band: the margin. Dashed: a claim."
)
_STYLE = f"""
text {{ font: {_SIZE}px system-ui, sans-serif; fill: #1b2028 }} .title {{ font-weight: 600 }}
.axis text {{ fill: #5a6472; font-size: 12px }} .barred {{ text-decoration: line-through }}
.good {{ color: #16713a }} .bad {{ color: #b8262d }} .warn {{ color: #8a5a00 }}
.muted, .plain {{ color: #5a6472 }}
.c0 {{ color: #1f66c1 }} .c1 {{ color: #c25700 }}
text.good, text.bad, text.warn, text.muted, circle {{ fill: currentColor }} line {{ stroke: currentColor }}
.grid {{ stroke: #dde1e7 }} .unity {{ stroke: #5a6472 }} .margin {{ fill: #5a6472; opacity: .14 }}
.whole {{ stroke-width: 3 }} .lost {{ stroke-dasharray: 2 2 }}
.claim {{ stroke: #1b2028; stroke-width: 1.5; stroke-dasharray: 4 3 }}
"""


def _wrapped(words: str, width: float) -> list[str]:
    """Break text into lines, which SVG does not do itself. A word that is wider than a line is broken."""
    lines, line = [], ""
    for character in " ".join(plain(words).split()):
        line += character
        if pixels(line, _SIZE) > width:
            head, _, rest = line.rpartition(" ")
            head, line = (head, rest) if head else (line[:-1], character)
            lines.append(head)
    return [*lines, line] if line else lines


class _Sheet:
    """An SVG that is filled from the top down."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.y = 6

    def words(self, content: str, style: str = "", x: int = _EDGE, down: int = 0, width: int = 0) -> int:
        """Add wrapped text, and return how far down it reaches."""
        room = (width or _WIDTH - _EDGE - x) / (_BOLDER if "title" in style else 1)
        for line in _wrapped(content, room):
            down += _LINE
            self.parts.append(f'<text class="{style}" x="{x}" y="{self.y + down - 3}">{text(line)}</text>')
        return down

    def paragraph(self, content: str, style: str, above: int = 0) -> None:
        """Add text across the whole width, and move below it."""
        self.y += self.words(content, style, down=above)

    def strip(self, marks: str, height: int) -> None:
        """Add one row of the plot, and move below it."""
        place = f'x="{_PLOT_AT}" y="{self.y}" width="{_PLOT}" height="{height}"'
        self.parts.append(f'<svg class="axis" overflow="visible" {place}>{marks}</svg>')
        self.y += height


def _row(sheet: _Sheet, result: Result, panel: forest.Panel, entry: forest.PanelRow) -> None:
    """Add one comparison, with its name and verdict."""
    name, row, tone = entry.name, entry.row, entry.shown.tone
    down = sheet.words(forest.verdict_word(entry), tone + " title" * (tone in ("good", "bad")), _WORDS_AT, 2)
    if entry.shown.counts:
        down = sheet.words(forest.change(panel.words, row), "", _WORDS_AT, down)
    else:
        down = sheet.words(panel.words.change(row.speedup), "muted barred", _WORDS_AT, down)
    name = short(name, 60) + " ★ best" * panel.is_best(row)
    down = max(down, sheet.words(name, down=2 if pixels(name, _SIZE) > _NAME else 10, width=_NAME))
    sheet.strip(forest.marks(result, panel, row, tone), max(down + 4, 40))
    if means := forest.means_of(result, row):
        sheet.words("on average", "muted", _EDGE + 12, 3)
        down = sheet.words(forest.change(panel.words, means.estimate), "", _WORDS_AT, 3)
        sheet.strip(forest.mean_marks(result, panel, means), down + 5)
    for line in forest.complaints(row):
        sheet.paragraph(line, "warn")


def forest_svg(result: Result) -> str:
    """Draw the forest plot on white, under the summary. Without comparisons it holds the summary alone."""
    view, sheet = view_of(result), _Sheet()
    sheet.paragraph(short(result.summary, 400), "title")
    for panel in forest.panels(view):
        sheet.paragraph(panel.title, "title", 12)
        if panel.ranking:
            sheet.paragraph(panel.ranking, "muted")
        ends = '<text y="15">{}</text><text x="100%" y="15" text-anchor="end">{}</text>'
        sheet.strip(ends.format(*panel.directions), 17)
        sheet.strip(tick_labels(panel.scale, "15", _PLOT, _PLOT), 20)
        for entry in panel.rows:
            _row(sheet, view.result, panel, entry)
    if result.comparisons:
        omitted = len(result.comparisons) - forest.MOST_ROWS
        sheet.paragraph(_LEGEND + (f" {omitted:,} more rows." if omitted > 0 else ""), "muted", 10)
    height = sheet.y + 10
    frame = f'width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {frame} role="img">',
            f"<title>Speedups in {text(result.name)}</title><style>{_STYLE}</style>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *sheet.parts,
            "</svg>\n",
        ]
    )
