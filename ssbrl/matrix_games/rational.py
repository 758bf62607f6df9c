"""The simplex method in whole numbers, for the small games that floats cannot settle."""

from fractions import Fraction

import numpy as np

from ssbrl.aliases import Floats


def solve_exactly(payoffs: Floats) -> tuple[float, Floats, Floats]:
    """Return the value and both strategies of a game [A, B], each rounded only once."""
    rows, columns = payoffs.shape
    ratios = [Fraction(each) for each in payoffs.ravel().tolist()]
    unit, low = max(each.denominator for each in ratios), min(ratios)
    # Maximise sum(y) with M y <= 1, where M >= 1. Every entry is over the last pivot.
    table, last = np.ones((rows + 1, columns + 1), dtype=object), 1
    table[:-1, :-1].flat[:] = [int((each - low) * unit) + 1 for each in ratios]
    table[-1] = [-1] * columns + [0]
    free, basic = list(range(columns)), list(range(columns, columns + rows))
    while entering := [j for j in range(columns) if table[-1, j] < 0]:
        j = min(entering, key=free.__getitem__)  # Bland's rule, which cannot cycle
        leaving = [i for i in range(rows) if table[i, j] > 0]
        i = min(leaving, key=lambda i: (Fraction(table[i, -1], table[i, j]), basic[i]))
        line, lead = table[i].copy(), table[:, j].copy()
        table = (table * lead[i] - np.outer(lead, line)) // last
        table[i], table[:, j] = line, -lead
        table[i, j], last = last, lead[i]
        free[j], basic[i] = basic[i], free[j]

    dual, primal, total = *np.zeros((2, columns + rows), dtype=object), table[-1, -1]
    dual[free], primal[basic] = table[-1, :-1], table[:-1, -1]
    value = float(low + (Fraction(last, total) - 1) / unit)
    return value, (dual[columns:] / total).astype(float), (primal[:columns] / total).astype(float)
