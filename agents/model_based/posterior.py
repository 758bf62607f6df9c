"""What a log leaves plausible: a posterior over Markov games, whose prior is fitted to the log.

A row is a state with an action for each player. Its successors have a Dirichlet-process prior
(Ferguson, 1973), and its mean reward is Gaussian around its state's, as that is around the log's.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.data import Transitions
from ssbrl.data.tally import Tally
from ssbrl.models import MarkovGame
from ssbrl.models.model import numbered_view
from ssbrl.models.moves import Moves

END = -1  # the successor of a transition that terminates
SURPRISES = 4  # how many successors beyond the logged ones a draw gives each row
CONCENTRATIONS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
BREADTHS = (0.3, 1.0, 3.0, 10.0, 100.0, 1e4)


class Edges(NamedTuple):
    """The distinct transitions of a log, in the order of their rows."""

    rows: Ints
    successors: Ints
    counts: Floats


class Posterior:
    """Its states are those that the log acts in, `logged`, and then one for all the others.

    Nothing tells those others apart, so drawing them apart would only add noise. Rewards are scaled
    to at most 1. A Tally is a known model, of which nothing is uncertain.
    """

    def __init__(self, batch: Transitions | Tally, discount: float, unseen: str) -> None:
        tally = batch if isinstance(batch, Tally) else batch.tally
        self._width = width = tally.shape[1] * tally.shape[2]
        self.logged, owners = np.unique(tally.rows // width, return_inverse=True)
        self.masks = [
            np.vstack([mask[self.logged], np.arange(mask.shape[1]) == 0])
            for mask in tally.choices(unseen)
        ]
        rows = owners * width + tally.rows % width
        self._edges = _edges(tally, rows, self.logged)
        self._is_known = batch is tally
        self.discount = discount
        if discount == 1 and not self._is_known:
            self.discount -= 1 / (10_000 + len(batch))  # A drawn game may have loops.

        self.scale = scale = np.abs(tally.rewards).max() or 1.0
        noise = 0.0 if isinstance(batch, Tally) else _noise(batch, scale)
        self._rewards = RewardBelief(
            rows, tally.rewards / scale, noise / tally.counts, (len(self.logged) + 1, width)
        )
        self._prior = SuccessorPrior(self._edges, len(self.logged), width)

        playable = (self.masks[0][:, :, None] & self.masks[1][:, None, :]).ravel()
        playable[-width:] &= (self._edges.successors == len(self.logged)).any()
        is_complete = np.isin(np.flatnonzero(playable), rows).all()
        is_deterministic = len(self._edges.rows) == len(rows) and self._prior.concentration == 0
        self.is_certain = bool(self._is_known or (is_complete and is_deterministic and not noise))

    def draw(self, seed: int, number: int) -> MarkovGame:
        """Return a game. Draws 2k and 2k + 1 mirror each other's rewards, to cancel noise."""
        rng = np.random.default_rng([seed, number])
        rewards = self._rewards.draw(np.random.default_rng([seed, number // 2, 1]), (-1) ** number)
        states, logged = len(self.logged) + 1, self._edges
        concentration = 0.0 if self._is_known else self._prior.concentration

        owners = np.repeat(np.arange(states * self._width), SURPRISES)
        surprises = rng.gamma(concentration / SURPRISES, size=len(owners))
        is_logged = np.bincount(logged.rows, minlength=states * self._width) > 0
        # Where a row has no data and all its weights underflow, one successor takes it all.
        surprises[::SURPRISES][~is_logged] += 1e-200
        rows = np.concatenate([logged.rows, owners])
        successors = np.concatenate(
            [logged.successors, self._prior.draw(owners // self._width, rng)]
        )
        weights = logged.counts if self._is_known else rng.gamma(logged.counts)
        chances = np.concatenate([weights, surprises])
        chances /= np.bincount(rows, weights=chances)[rows]

        kept = np.flatnonzero(chances > 0)
        kept = kept[np.argsort(rows[kept], kind="stable")]
        rows, successors = rows[kept], successors[kept]
        entries = (successors.clip(min=0), chances[kept], successors == END, rewards[rows])
        moves = Moves.from_lengths(np.bincount(rows), *entries)
        view = numbered_view(states, self.masks[0].shape[1], replies=self.masks[1].shape[1])
        start = np.full(states, 1 / states)
        game = MarkovGame.from_moves(moves, view, start, (self.masks[0], self.masks[1]))
        return game.discounted(self.discount)


class SuccessorPrior:
    """Where a row may lead that it has not been seen to.

    After n transitions, the next is a surprise with chance concentration / (n + concentration). It
    copies one of the k edges that leave the same state, with chance k / (k + breadth), or else
    goes anywhere. Both numbers are the likeliest given the log.
    """

    def __init__(self, edges: Edges, states: int, width: int) -> None:
        from scipy.special import gammaln

        self._successors, owners = edges.successors, edges.rows // width
        self._degrees = np.bincount(owners, minlength=states + 1)
        self._first = np.cumsum(self._degrees) - self._degrees
        # Anywhere is any logged state alike, or the end as often as the log's edges end.
        self._states, self._ending = states, np.mean(edges.successors == END)

        anywhere = np.where(edges.successors == END, self._ending, (1 - self._ending) / states)
        alike = _occurrences(owners * (states + 2) + edges.successors - END) - 1
        siblings = self._degrees[owners] - _occurrences(edges.rows)
        totals = np.bincount(edges.rows, weights=edges.counts)

        def evidence(pair: tuple[float, float]) -> float:
            concentration, breadth = max(pair[0], 1e-9), pair[1]
            shares = concentration * (alike + breadth * anywhere) / (siblings + breadth)
            gains = gammaln(shares + edges.counts) - gammaln(shares)
            costs = gammaln(concentration + totals) - gammaln(concentration)
            # The penalty takes a log at its word until repeats show that it is random.
            return gains.sum() - costs.sum() - np.log1p(concentration)

        pairs = [(each, breadth) for each in CONCENTRATIONS for breadth in BREADTHS]
        self.concentration, self._breadth = max(pairs, key=evidence)

    def draw(self, states: Ints, rng: np.random.Generator) -> Ints:
        """Return a surprise for each of the given states."""
        successors = rng.integers(self._states, size=len(states))
        successors[rng.random(len(states)) < self._ending] = END
        degrees = self._degrees[states]
        positions = (rng.random(len(states)) * (degrees + self._breadth)).astype(int)
        copies = positions < degrees
        successors[copies] = self._successors[(self._first[states] + positions)[copies]]
        return successors


class RewardBelief:
    """Mean rewards, given logged `means` of some rows, with sampling variances `errors`.

    The variances within and between states are estimated by moments. So where the log shows that
    rewards depend on the state alone, an unlogged action is known to pay what the others did.
    """

    def __init__(self, rows: Ints, means: Floats, errors: Floats, shape: tuple[int, int]) -> None:
        states, owners = shape[0], rows // shape[1]
        sizes = np.bincount(owners)
        deviations = means - (np.bincount(owners, weights=means) / sizes)[owners]
        freedom = len(rows) - len(sizes)
        spread = deviations @ deviations / freedom if freedom else means.var()
        # However noisy the rewards, a little of each action's own mean is kept.
        within = max(spread - errors.mean(), errors.mean() / 10, 1e-30)
        between = max(means.var() - spread, 1e-30)

        precisions = 1 / (within + errors)
        state_variances = 1 / (np.bincount(owners, precisions, states) + 1 / between)
        pulls = np.bincount(owners, precisions * (means - means.mean()), states)
        state_means = means.mean() + state_variances * pulls

        trust, logged = np.zeros(shape), np.zeros(shape)
        trust.flat[rows], logged.flat[rows] = within / (within + errors), means
        self._centres = trust * logged + (1 - trust) * state_means[:, None]
        self._shared = (1 - trust) * np.sqrt(state_variances)[:, None]
        self._own = np.sqrt((1 - trust) * within)

    def draw(self, rng: np.random.Generator, sign: int) -> Floats:
        """Return a reward for each row."""
        shocks = self._shared * rng.normal(size=(len(self._own), 1)) + rng.normal(scale=self._own)
        return (self._centres + sign * shocks).ravel()


def _edges(tally: Tally, rows: Ints, logged: Ints) -> Edges:
    """Return a tally's transitions, given the new numbers of its rows."""
    numbers = np.full(tally.shape[0], len(logged))
    numbers[logged] = np.arange(len(logged))
    onward, ending = tally.continuation.tocoo(), 1 - tally.continuation.sum(axis=1)
    ended = np.flatnonzero(ending > 1e-12)
    positions = np.concatenate([onward.row, ended])
    successors = np.concatenate([numbers[onward.col], np.full(len(ended), END)])
    counts = np.concatenate([onward.data, ending[ended]]) * tally.counts[positions]
    order = np.argsort(positions, kind="stable")
    return Edges(rows[positions[order]], successors[order], counts[order])


def _noise(log: Transitions, scale: float) -> float:
    """Return the variance of the scaled rewards among the repeats of a row."""
    tally = log.tally
    flat = np.ravel_multi_index(
        (log.state_numbers, log.action_numbers, log.reply_numbers), tally.shape
    )
    deviations = (log.rewards - tally.rewards[np.searchsorted(tally.rows, flat)]) / scale
    if np.abs(deviations).max() < 1e-10:
        return 0.0  # Only the rounding of the means.
    return float(deviations @ deviations) / (len(log) - len(tally.rows))


def _occurrences(keys: Ints) -> Ints:
    """Return how many of the keys equal each."""
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]
