"""A policy from a small log: solve many games that could have produced it, and hedge over them.

The greedy policy of one estimate trusts its errors, and the opponent exploits them. This learner
draws games k from a posterior, solves each for Q_k, and in each state plays the x that minimises
the mean regret V_k(s) - min_b x' Q_k(s, ., b).
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ssbrl import checks
from ssbrl.agents.linear.least_regret import least_regret
from ssbrl.agents.model_based.posterior import Posterior
from ssbrl.aliases import Floats
from ssbrl.data.tally import Tally
from ssbrl.interaction.signature import Source, signature_of
from ssbrl.io.archive import Tree
from ssbrl.policies import TabularPolicy, normalised
from ssbrl.solvers.minimax import optimum
from ssbrl.spaces import is_finite
from ssbrl.training.batch import Batch, BatchAgent, choice_shape, table_policy
from ssbrl.training.registry import built_in
from ssbrl.training.run import Row

TOLERANCE, MAX_BACKUPS = 1e-8, 2_000


@built_in(steps=10_000)
class ModelBasedMinimax(BatchAgent):
    """Learns a minimax policy from a log over finite states, hedging over what it leaves uncertain.

    source: an env, a model or Transitions, which gives the spaces and perhaps the discount.
    discount: by default the source's. It may be 1 only if every policy ends.
    unseen: "avoid" keeps both players off the actions that a state's log never shows. With "allow"
        such an action is expected to behave like the logged ones.
    seed: fixes the games that are drawn.

    Each iteration draws and solves one game. Each call of `train` fits its own log afresh.

    >>> log = ssbrl.Transitions([0] * 20, [0, 1] * 10, [0.0, 1.0] * 10, [0] * 20, discount=0.5)
    >>> history = ssbrl.train(agent := ssbrl.ModelBasedMinimax(log), log, seed=0)
    >>> agent.policy.probabilities.tolist()
    [[0.0, 1.0]]
    """

    learns_values = True

    def __init__(
        self,
        source: Source,
        *,
        discount: float | None = None,
        unseen: str = "avoid",
        seed: int | None = None,
    ) -> None:
        if not is_finite(observed := signature_of(source).observation_space):
            raise ValueError(
                f"ModelBasedMinimax needs finite observations, but this source has {observed}. "
                "Bin them, or use LSPI with features."
            )
        self._unseen = checks.one_of("unseen", unseen, ("avoid", "allow"))
        super().__init__(source, discount=discount, seed=seed)
        states, *widths = choice_shape(self.signature)
        self._strategies = [np.full((states, width), 1 / width) for width in widths]
        self._hedge: Callable[[int], Floats] | None = None  # works out a strategy during a run

    def fit(self, log: Batch) -> Iterator[Row]:
        """Yield a row of the history for each game drawn from `log`. `train` calls this."""
        if not (kept := self.fit_state):
            kept |= {"seed": int(self.rng.integers(2**63)), "q": []}
        posterior = Posterior(log, self.discount, self._unseen)
        tally = log if isinstance(log, Tally) else log.tally
        try:
            while True:
                game = posterior.draw(kept["seed"], len(kept["q"]))
                solution = optimum(game, tol=TOLERANCE, most=MAX_BACKUPS)
                kept["q"].append(game.q(solution.values)[:-1])
                self._hedge = partial(_hedged, posterior, tally, kept["q"])
                value = float(solution.values[:-1].mean() * posterior.scale)
                yield {"value": value, "status": "converged" if posterior.is_certain else "running"}
        finally:
            self._strategies, self._hedge = [self._strategy(0), self._strategy(1)], None

    def _strategy(self, player: int) -> Floats:
        return self._strategies[player] if self._hedge is None else self._hedge(player)

    def make_policy(self, player: int) -> TabularPolicy:
        return table_policy(self.signature, self._strategy(player), player)

    def get_settings(self) -> Tree:
        return super().get_settings() | {"unseen": self._unseen}

    def get_state(self) -> Tree:
        return super().get_state() | {"strategies": [self._strategy(0), self._strategy(1)]}

    def set_state(self, state: Tree) -> None:
        for table, saved in zip(self._strategies, state["strategies"], strict=True):
            table[:] = saved
        self._hedge = None
        super().set_state(state)


def _hedged(posterior: Posterior, tally: Tally, drawn: list[Floats], player: int) -> Floats:
    """Return [observations, actions] from each game's Q. It is uniform in unlogged states."""
    q, masks = np.stack(drawn, axis=1), [mask[:-1] for mask in posterior.masks]
    if player == 1:
        q, masks = np.negative(q, out=q).swapaxes(2, 3), masks[::-1]
    table = normalised(tally.choices("allow")[player].astype(float), True)
    table[posterior.logged] = least_regret(q, *masks)
    return table
