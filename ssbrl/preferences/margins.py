"""How strongly one label beats another, by the results of their comparisons."""

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.preferences.posterior import PairPosterior
from ssbrl.readers.comparisons import Results

MARGINS = {
    "rate": "wins less losses, as a share of the pair's comparisons",
    "count": "wins less losses",
    "shrunk": "a rate, drawn towards what the two labels' other results suggest",
}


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
