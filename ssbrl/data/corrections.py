"""Two corrections to a log's plain counts.

If logged probabilities predict what follows a choice, the logger saw more than the state. Each step
is then weighted by its inverse probability. Otherwise those weights would only add variance.

In a game without masks, a move that a well-visited state never shows is taken to be illegal there.
Otherwise it would be feared of the opponent, or tried.
"""

from dataclasses import replace

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.data.counts import Counts

SIGNIFICANCE = 0.005  # of each of two tests
MISSED_MOVE = 0.05  # the chance that a move which is on offer is taken not to be


def weighted_if_confounded(counts: Counts, probabilities: Floats) -> Counts:
    weights = 1 / probabilities
    return counts.weighted(weights) if _predict_what_follows(counts, weights) else counts


def without_unplayed(counts: Counts, player: int) -> Counts:
    """Mask the unplayed actions where one more, played as often as the others, would have shown."""
    is_played = counts.taken(player) > 0
    played = is_played.sum(axis=1)
    is_well_visited = (played / (played + 1)) ** counts.visits < MISSED_MOVE
    masks = list(counts.masks)
    masks[player] = np.where(is_well_visited[:, None], is_played, masks[player])
    return replace(counts, masks=(masks[0], masks[1]))


def _predict_what_follows(counts: Counts, weights: Floats) -> bool:
    """Test rewards, and then successors, against weights [n] shuffled within each choice.

    Each statistic is a chi-squared sum over the choices, of tries - 1 times the share of the
    weights' variance that is explained.
    """
    from scipy.special import chdtrc

    choices, tries = counts.step_choices, counts.tries

    def centred(values: Floats) -> tuple[Floats, Floats]:
        """Return deviations [n], and their sums of squares [m] with rounding errors as 0."""
        deviations = values - (np.bincount(choices, values) / tries)[choices]
        squares = np.bincount(choices, deviations**2)
        return deviations, squares * (squares > 1e-12 * np.bincount(choices, values**2))

    weights, weight_squares = centred(weights)
    rewards, reward_squares = centred(counts.step_rewards)
    varies, both_vary = weight_squares > 0, weight_squares * reward_squares > 0
    precision = (tries - 1) / np.where(varies, weight_squares, np.inf)
    by_reward = precision * np.bincount(choices, weights * rewards) ** 2
    by_successor = np.bincount(counts.step_edges, weights) ** 2 / counts.edge_counts
    branches = np.bincount(counts.edge_choices) - 1
    tests = [
        (both_vary.sum(), np.sum(by_reward[both_vary] / reward_squares[both_vary])),
        (branches[varies].sum(), precision[counts.edge_choices] @ by_successor),
    ]
    return any(freedom and chdtrc(freedom, score) < SIGNIFICANCE for freedom, score in tests)
