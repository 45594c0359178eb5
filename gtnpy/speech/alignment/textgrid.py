"""An alignment as a TextGrid, in Praat's long text format."""

from collections.abc import Iterator, Sequence

from gtnpy.speech.alignment.result import Alignment, unspoken_runs
from gtnpy.speech.spans import Span
from gtnpy.speech.text.words import join_words


def _without_overlaps(spans: Sequence[Span]) -> list[Span]:
    """Words that have to share a frame become one."""
    merged: list[Span] = []
    for span in spans:
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(text=join_words([merged[-1], span]), end=span.end)
        else:
            merged.append(span)
    return merged


def _intervals(spans: Sequence[Span], frames: int) -> Iterator[tuple[int, int, str]]:
    """Praat's tiers have no gaps."""
    reached = 0
    for span in _without_overlaps(spans):
        if span.start > reached:
            yield reached, span.start, ""
        yield span.start, span.end, span.text
        reached = span.end
    if frames > reached:
        yield reached, frames, ""


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


class _Grid:
    def __init__(self, frames: int, frame_seconds: float) -> None:
        self.frames = frames
        self.frame_seconds = frame_seconds

    def time(self, frame: int) -> str:
        return f"{frame * self.frame_seconds:.6f}".rstrip("0").rstrip(".")

    def limits(self, start: int, end: int) -> list[str]:
        return [f"xmin = {self.time(start)}", f"xmax = {self.time(end)}"]

    def tier(self, kind: str, name: str, items_name: str, items: list[list[str]]) -> list[str]:
        lines = [f'class = "{kind}"', f'name = "{name}"', *self.limits(0, self.frames)]
        lines.append(f"{items_name}: size = {len(items)}")
        for number, item in enumerate(items, 1):
            lines += [f"{items_name} [{number}]:", *_indented(item)]
        return lines

    def interval_tier(self, name: str, spans: Sequence[Span]) -> list[str]:
        intervals = [
            [*self.limits(start, end), f"text = {_quoted(text)}"]
            for start, end, text in _intervals(spans, self.frames)
        ]
        return self.tier("IntervalTier", name, "intervals", intervals)

    def point_tier(self, name: str, spans: Sequence[Span]) -> list[str]:
        points = [
            [f"number = {self.time(span.start)}", f"mark = {_quoted(span.text)}"] for span in spans
        ]
        return self.tier("TextTier", name, "points", points)


def textgrid(name: str, alignment: Alignment, frame_seconds: float) -> str:
    """Each kind of mismatch gets a tier if it occurs. Intervals cannot be empty, so one has points."""
    grid = _Grid(len(alignment.path), frame_seconds)
    tiers = [
        grid.interval_tier("words", [word for word in alignment.words if word.spoken]),
        grid.interval_tier("tokens", alignment.tokens),
    ]
    if alignment.unmatched:
        tiers.append(grid.interval_tier("unmatched", alignment.unmatched))
    unspoken = unspoken_runs(alignment)
    if unspoken:
        tiers.append(grid.point_tier("unspoken", unspoken))
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += [*grid.limits(0, grid.frames), "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, tier in enumerate(tiers, 1):
        lines += _indented([f"item [{number}]:", *_indented(tier)])
    return "\n".join([*lines, ""])
