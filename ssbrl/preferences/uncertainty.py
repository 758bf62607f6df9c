"""How far to trust a lottery that comes from single comparisons, and what to compare next."""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.preferences.lottery import any_lottery, least_norm_lottery
from ssbrl.preferences.margins import margins_of
from ssbrl.preferences.posterior import PairPosterior
from ssbrl.readers.results import Results

CONFIDENCE = 0.95
DRAWS, SPLITS = 400, 5
MAX_LABELS = 300
# With fewer comparisons for each pair, half of them hide most of a lottery's loss.
HELD_OUT_MEETINGS = 10


class Uncertainty(NamedTuple):
    weights: Floats  # [labels, 2], an interval for each weight
    is_stretched: Bools  # [labels], whether the reported weight lay beyond the draws' interval
    mean: Floats  # [labels], the mean of each weight
    loss: Floats  # [2], an interval for the rate by which the best label beats the lottery
    relevance: Floats  # [labels, labels], how much turns on each pair


def uncertainty(
    results: Results, lottery: Floats, rng: np.random.Generator, *, by_count: bool = False
) -> Uncertainty:
    """Return what the lotteries of many plausible preferences show.

    A bootstrap would not do: it is sure of any pair that met once, or never.

    lottery: [labels], the one that is reported. Each interval is stretched to hold its weight.
    by_count: whether a margin is weighted by how often its pair met.
    """
    posterior, scale = PairPosterior(results), results.counts if by_count else 1.0
    lotteries, margins = np.zeros((2, DRAWS, len(lottery)))
    for draw in range(DRAWS):
        phi = posterior.draw(rng, 1.0).clip(-1, 1)
        lotteries[draw], margins[draw] = any_lottery(phi * scale), phi @ lottery
    tails = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
    low, high = np.quantile(lotteries, tails, axis=0)
    # The small share for every label ranks the pairs that no drawn lottery holds.
    contenders = lotteries.mean(axis=0) + 1e-3 * np.exp(5 * margins.mean(axis=0))
    return Uncertainty(
        np.column_stack([np.minimum(low, lottery), np.maximum(high, lottery)]),
        np.maximum(low - lottery, lottery - high) > 0.005,
        lotteries.mean(axis=0),
        _loss_interval(margins, tails),
        np.outer(contenders, contenders + lottery),
    )


def _loss_interval(margins: Floats, tails: list[float]) -> Floats:
    """Return [2], from drawn margins [draws, labels] of each label over the lottery.

    In every draw some label is ahead by luck, even if all are alike. So the low end is the most
    that one label surely gains, with Bonferroni's allowance for their number.
    """
    from scipy.special import ndtri

    deviations = ndtri(tails[0] / margins.shape[1])
    low = (margins.mean(axis=0) + deviations * margins.std(axis=0)).max()
    return np.array([low, np.quantile(margins.max(axis=1), tails[1])]).clip(min=0)


def worth_comparing(results: Results, relevance: Floats, most: int) -> Ints:
    """Return [pairs, 2]: different pairs, by how much turns on them and how seldom they met."""
    pairs = np.triu_indices(len(relevance), 1)
    worth = ((relevance + relevance.T) / (results.counts + 1))[pairs]
    return np.transpose(pairs)[np.argsort(-worth, kind="stable")[:most]]


def held_out_loss(results: Results, margin: str, seed: int | None) -> float:
    """Return the mean rate by which a random half's lottery is beaten on the other half.

    That half's rates are shrunk. Otherwise the loss would be that of the luckiest single win.

    margin: the kind that the lottery is found under.
    """
    rng, losses = np.random.default_rng(seed), []
    for _ in range(SPLITS):
        wins, ties = (rng.binomial(each.astype(int), 0.5) for each in results)
        ties = np.triu(ties) + np.triu(ties).T
        half, rest = Results(wins, ties), Results(results.wins - wins, results.ties - ties)
        for seen, unseen in ((half, rest), (rest, half)):
            found = least_norm_lottery(margins_of(seen, margin))
            losses.append((PairPosterior(unseen).mean() @ found).max())
    return max(float(np.mean(losses)), 0.0)
