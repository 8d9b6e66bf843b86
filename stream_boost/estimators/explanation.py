"""Why a model said what it did."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from stream_boost.encoding.events import Event

_ROWS_SHOWN = 20


class Explanation(NamedTuple):
    """`score` is ln P(label) / P(rival), and equals `baseline` plus the contributions."""

    label: Any
    rival: Any
    score: float
    baseline: float
    contributions: dict[Hashable, float]  # the largest first; a missing feature can have one

    @staticmethod
    def ranked(
        label: Any, rival: Any, score: float, baseline: float, parts: dict[Hashable, float]
    ) -> "Explanation":
        ranked = dict(sorted(parts.items(), key=lambda item: -abs(item[1])))
        return Explanation(label, rival, score, baseline, ranked)

    def describe(self, x: Event) -> str:
        from river.utils.pretty import print_table

        parts = list(self.contributions.items())
        rows = [
            (str(name), str(x.get(name, "missing")), part) for name, part in parts[:_ROWS_SHOWN]
        ]
        if rest := parts[_ROWS_SHOWN:]:
            rows.append((f"({len(rest)} more)", "", sum(part for _, part in rest)))
        rows += [("(baseline)", "", self.baseline), ("(total)", "", self.score)]
        names, values, sizes = zip(*rows, strict=True)
        table = print_table(
            ["Name", "Value", "Contribution"],
            [list(names), list(values), [f"{size:+.4f}" for size in sizes]],
        )
        return f"Log-odds of {self.label!r} against {self.rival!r}\n{table}"
