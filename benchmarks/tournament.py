"""A judge's chosen verdicts against random ones, and how often a lottery's intervals hold.

The contestants' log odds of winning add up normal skills, a cycle of styles, or an upset for each
pair. A loss is the true margin of the best contestant over the mix. In an uneven file, some
contestants appear far more often than others. The intervals are tried on 150 files of each kind,
with 5 to 30 labels and 100 to 20,000 random comparisons.
"""

import time

import numpy as np

import ssbrl
from benchmarks.harness import Result, timed
from ssbrl.preferences.margins import default_margin, margins_of
from ssbrl.preferences.uncertainty import uncertainty
from ssbrl.readers.results import Comparisons, Results

SEEDS = range(1_000, 1_100)
LATENCY = 0.02
# The standard deviations, in log odds, of skills, of a cycle of styles, and of single pairs.
KINDS = {
    "skills and cycles": (1, 1, 0),
    "skills and upsets": (1, 0, 1.4),
    "skills only": (1, 0, 0),
    "upsets only": (0, 0, 1.4),
}
FILES = ((5, 100), (5, 5_000), (12, 600), (30, 1_000), (20, 20_000))  # labels, comparisons


def tournament(kind, size, rng):
    """Return the true margins, each the chance of a win less that of a loss."""
    skill, style, pair = KINDS[kind]
    skills, attack, defence = rng.normal(size=(3, size))
    odds = skill * skills[:, None] + style * np.outer(attack, defence)
    odds += pair * rng.normal(size=(size, size)) / 2**0.5
    return np.tanh((odds - odds.T) / 2)


def random_results(phi, verdicts, rng, unevenness=0.0):
    """Return the results of random pairs. The log of a label's popularity has that deviation."""
    left = rng.integers(len(phi), size=verdicts)
    right = (left + rng.integers(1, len(phi), size=verdicts)) % len(phi)
    if unevenness:
        popularity = rng.lognormal(0, unevenness, len(phi))
        left, right = rng.choice(len(phi), (2, verdicts), p=popularity / popularity.sum())
    signs = np.where(rng.random(verdicts) < (1 + phi[left, right]) / 2, 1, -1)
    return Results.of(len(phi), left, right, signs)


def losses(kind, seed):
    """Return the true loss of 1,000 chosen verdicts, and of 4,000 random ones read two ways."""
    rng = np.random.default_rng(seed)
    phi = tournament(kind, 30, rng)
    wins = random_results(phi, 4_000, rng).wins
    judge = ssbrl.Judge(
        lambda x, y: rng.random() < (1 + phi[x, y]) / 2, labels=range(30), budget=1_000, seed=seed
    )
    found = [judge, *(ssbrl.Preference.from_wins(wins, margin=m) for m in ("rate", "shrunk"))]
    return [(phi @ each.maximal_lottery()).max() for each in found]


def served(seed, workers, latency):
    """Return the seconds that a slow judge takes over 1,000 verdicts, and the true loss."""
    rng = np.random.default_rng(seed)
    phi = tournament("skills and cycles", 30, rng)

    def ask(x, y):
        time.sleep(latency * rng.uniform(0.5, 1.5))
        return rng.random() < (1 + phi[x, y]) / 2

    judge = ssbrl.Judge(ask, labels=range(30), seed=seed, workers=workers)
    seconds, lottery = timed(judge.maximal_lottery, repeats=1)
    return seconds, (phi @ lottery).max()


def sparse_losses(kind, seed):
    """Return the true loss of 1,000 uneven comparisons: by default, by rate and when shrunk."""
    rng = np.random.default_rng(seed)
    phi = tournament(kind, 30, rng)
    results = random_results(phi, 1_000, rng, unevenness=1.0)
    found = Comparisons(list(range(30)), results, [], [], {"winner": 0, "loser": 1})
    matrices = (margins_of(results, each) for each in (default_margin(found), "rate", "shrunk"))
    return [(phi @ ssbrl.Preference(each).maximal_lottery()).max() for each in matrices]


def coverage(kind, size, verdicts, seed):
    """Return whether the intervals hold the weights, those that are not 0, and the loss."""
    rng = np.random.default_rng(seed)
    phi = tournament(kind, size, rng)
    results = random_results(phi, verdicts, rng)
    lottery = ssbrl.Preference.from_wins(results.wins).maximal_lottery()
    sure, truth = uncertainty(results, lottery, rng), ssbrl.Preference(phi).maximal_lottery()
    holds = (sure.weights[:, 0] - 1e-9 <= truth) & (truth <= sure.weights[:, 1] + 1e-9)
    loss = (phi @ lottery).max()
    return holds.mean(), holds[truth > 0].mean(), sure.loss[0] - 1e-9 <= loss <= sure.loss[1] + 1e-9


def run(seeds=SEEDS):
    for kind in KINDS:
        chosen, rate, shrunk = np.mean([losses(kind, seed) for seed in seeds], axis=0)
        name = f"{kind}: loss, 1,000 chosen / 4,000 random"
        detail = f"{chosen:.3f} against {rate:.3f} ({shrunk:.3f} if shrunk)"
        aim = 0.5 if kind == "skills and cycles" else None
        yield Result(name, chosen / rate, "x", detail, at_most=aim)
    # Losses vary widely, so these take more seeds. One worker's do not depend on the latency.
    more = range(seeds[0], seeds[0] + 4 * len(seeds))
    loss = np.mean([served(seed, 8, LATENCY / 5)[1] for seed in more])
    alone = np.mean([served(seed, 1, 0)[1] for seed in more])
    detail = f"{loss:.3f} against {alone:.3f}"
    yield Result("Eight workers / one: loss", loss / alone, "x", detail, at_most=1.2)
    seconds, slow = (served(seeds[0], workers, LATENCY)[0] for workers in (8, 1))
    detail = f"{seconds:.1f} s against {slow:.1f} s, at {LATENCY} s a call"
    yield Result("Eight workers / one: time", seconds / slow, "x", detail, at_most=0.25)
    for kind in KINDS:
        default, rate, shrunk = np.mean([sparse_losses(kind, seed) for seed in seeds], axis=0)
        name = f"{kind}: loss, default margins / the better kind"
        detail = f"{default:.3f} against {rate:.3f} by rate and {shrunk:.3f} if shrunk"
        yield Result(name, default / min(rate, shrunk), "x", detail, at_most=1.15)
    for kind in KINDS:
        held = np.mean(
            [coverage(kind, *file, seed) for file in FILES for seed in seeds[:30]], axis=0
        )
        detail = f"{held[1]:.0%} of those above 0, and {held[2]:.0%} of losses"
        yield Result(
            f"{kind}: weights in their 95% interval", 100 * held[0], "%", detail, at_least=95
        )
