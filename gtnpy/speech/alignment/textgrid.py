"""An alignment as a TextGrid, in Praat's long text format."""

from collections.abc import Iterator, Sequence

from gtnpy.speech.alignment.intervals import Edges, Interval
from gtnpy.speech.alignment.result import unspoken_runs
from gtnpy.speech.alignment.times import Times
from gtnpy.speech.spans import Span


def _with_pauses(intervals: Sequence[Interval], frames: int) -> Iterator[Interval]:
    """Praat's tiers have no gaps."""
    reached = 0.0
    for interval in intervals:
        if interval.start > reached:
            yield Interval(reached, interval.start, "")
        yield interval
        reached = interval.end
    if frames > reached:
        yield Interval(reached, frames, "")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


class _Grid:
    def __init__(self, frames: int, frame_seconds: float) -> None:
        self.frames = frames
        self.frame_seconds = frame_seconds

    def time(self, frame: float) -> str:
        return f"{frame * self.frame_seconds:.6f}".rstrip("0").rstrip(".")

    def limits(self, start: float, end: float) -> list[str]:
        return [f"xmin = {self.time(start)}", f"xmax = {self.time(end)}"]

    def tier(self, kind: str, name: str, items_name: str, items: list[list[str]]) -> list[str]:
        lines = [f'class = "{kind}"', f'name = "{name}"', *self.limits(0, self.frames)]
        lines.append(f"{items_name}: size = {len(items)}")
        for number, item in enumerate(items, 1):
            lines += [f"{items_name} [{number}]:", *_indented(item)]
        return lines

    def interval_tier(self, name: str, spans: Sequence[Interval]) -> list[str]:
        intervals = [
            [*self.limits(start, end), f"text = {_quoted(text)}"]
            for start, end, text in _with_pauses(spans, self.frames)
        ]
        return self.tier("IntervalTier", name, "intervals", intervals)

    def point_tier(self, name: str, spans: Sequence[Span]) -> list[str]:
        points = [
            [f"number = {self.time(span.start)}", f"mark = {_quoted(span.text)}"] for span in spans
        ]
        return self.tier("TextTier", name, "points", points)


def textgrid(times: Times) -> str:
    """Each kind of mismatch gets a tier if it occurs. Intervals cannot be empty, so one has points."""
    grid = _Grid(times.num_frames, times.frame_seconds)
    spoken = [word for word in times.words if word.spoken]
    edges = Edges(spoken + times.unmatched, times.num_frames, times.frame_seconds)
    tiers = [grid.interval_tier("words", edges.words(spoken))]
    if times.tokens is not None:
        tiers.append(grid.interval_tier("tokens", edges.tokens(times.tokens, spoken)))
    if times.unmatched:
        tiers.append(grid.interval_tier("unmatched", edges.words(times.unmatched)))
    unspoken = unspoken_runs(times.words)
    if unspoken:
        tiers.append(grid.point_tier("unspoken", unspoken))
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += [*grid.limits(0, grid.frames), "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, tier in enumerate(tiers, 1):
        lines += _indented([f"item [{number}]:", *_indented(tier)])
    return "\n".join([*lines, ""])
