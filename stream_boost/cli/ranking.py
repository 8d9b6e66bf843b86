"""How well scores, on any scale, put the positive rows first. Equal scores count as one step."""

import numpy as np


class Ranking:
    def __init__(self, scores: np.ndarray, is_positive: np.ndarray) -> None:
        steps, step_of = np.unique(-scores, return_inverse=True)
        # From the highest score down: the rows so far, and the positives among them.
        self._rows = np.append(0, np.bincount(step_of, minlength=len(steps)).cumsum())
        self._found = np.append(0, np.bincount(step_of, is_positive, len(steps)).cumsum())

    def figures(self) -> dict[str, float | None]:
        """Return the average precision and the AUC, which need rows of both kinds."""
        found, mistaken = self._found, self._rows - self._found
        if not (found[-1] and mistaken[-1]):
            return {"average_precision": None, "auc": None}
        precisions = found[1:] / self._rows[1:]
        area = np.diff(mistaken) @ (found[1:] + found[:-1]) / 2
        return {
            "average_precision": float(np.diff(found) @ precisions / found[-1]),
            "auc": float(area / (found[-1] * mistaken[-1])),
        }

    def caught_by_top(self, alerts: int) -> float:
        """Return the positives among so many of the highest scores; in a tie, those expected."""
        return float(np.interp(alerts, self._rows, self._found))
