"""How strongly one label beats another, by the results of their comparisons.

By rate or by count, a pair that never met is even, which flatters a label that avoided strong
rivals. So a file's margins are shrunk by default if some pairs met seldom, and a model with skills
makes its results far likelier than one without. Ballots and square tables keep their rates.
"""

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.preferences.posterior import INTERACTION_SCALES, PairPosterior
from ssbrl.readers.results import Comparisons, Results

MARGINS = {
    "rate": "wins less losses, as a share of the pair's comparisons",
    "count": "wins less losses",
    "shrunk": "a rate, drawn towards what the two labels' other results suggest",
}
# A pair has met seldom if under half as often as another, and under this many times.
MANY = 30
# Skills must make the results this many times likelier: strong evidence (Kass and Raftery, 1995).
LIKELIHOOD_RATIO = 20


def default_margin(found: Comparisons) -> str:
    """Return "shrunk" where some pairs met seldom and skills can stand in for them, else "rate".

    Without skills, shrinking would stake the lottery on whichever labels had been lucky.
    """
    results = found.results
    if not found.places or not results.is_whole or len(found.labels) < 3:
        return "rate"
    meetings = results.counts[np.triu_indices(len(found.labels), 1)]
    if meetings.min() >= min(meetings.max() / 2, MANY):
        return "rate"
    unskilled = (PairPosterior(results, scales=(1e-4, each)) for each in INTERACTION_SCALES)
    gain = PairPosterior(results).log_likelihood - max(each.log_likelihood for each in unskilled)
    return "shrunk" if gain > np.log(LIKELIHOOD_RATIO) else "rate"


def margins_of(results: Results, margin: str) -> Floats:
    """Return [labels, labels]: the margin of the row over the column, of a kind in MARGINS."""
    if checks.one_of("margin", margin, MARGINS) == "count":
        return results.wins - results.wins.T
    if margin == "rate":
        return results.rates
    if not results.is_whole:
        raise ValueError(
            'The margin "shrunk" needs whole counts of comparisons, but these have fractions. '
            'For win rates, use the margin "rate".'
        )
    return PairPosterior(results).mean()
