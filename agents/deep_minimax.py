"""Fitted minimax-Q with a neural network (Littman 1994; Riedmiller 2005; Fan et al. 2020).

A backup solves the matrix game Q(s', ., .) in logged next states, for its value v(s'), and then
regresses Q(s, a, b) on r + gamma v(s'). In an MDP the value is a maximum: fitted Q-iteration. In
turns the network gives the mover's payoff for each move, so that both seats teach the same outputs,
and v(s') is their maximum, negated for the second player: negamax. A policy is told only its own
mask, so the network also learns to predict the masks.

An iteration makes four backups, and a fit goes on until the mean target has come to rest. Steps are
not softened as in Pérolat et al. (2016): the Bellman residual has to rise while values spread back
from the rewards, so a line search on it holds the network at its start.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.agents.deep import q_network
from ssbrl.agents.deep.backups import Backups
from ssbrl.agents.deep.boards import board_in
from ssbrl.aliases import Floats
from ssbrl.data import Transitions
from ssbrl.data.counts import Counts
from ssbrl.interaction.signature import Source
from ssbrl.io.archive import Tree
from ssbrl.models.turns import are_turns
from ssbrl.policies import Policy
from ssbrl.policies.minimax import MinimaxPolicy
from ssbrl.policies.network import Network
from ssbrl.policies.q_functions import FeatureFunction, NetworkQ, action_counts, encoded
from ssbrl.spaces import digits, is_finite
from ssbrl.training.batch import Batch, BatchAgent
from ssbrl.training.registry import built_in
from ssbrl.training.run import Plan, Row, Run

BACKUPS = 4  # in an iteration
LEAST_ITERATIONS = 30  # for a new network
REFIT_ITERATIONS = 8
# At rest, the mean target drifts by less than this share of its deviation in as many iterations.
SETTLED, WINDOW = 0.02, 10
MOST_ONE_HOT, MOST_OUTPUTS = 10_000, 10_000


@built_in(steps=50_000)
class DeepMinimax(BatchAgent):
    """Learns a neural Q of a zero-sum game or an MDP, from a log, a model or rounds of self-play.

    source: an env, a model or Transitions, whose observations are finite or a Box.
    features: a function from one observation to a vector. By default a Box is flattened, and each
        component of a finite space is one-hot.
    discount: gamma, by default the source's. It may be 1 only if every policy ends.
    hidden: the widths of the hidden layers. On a board, a small Box of three axes, the first is a
        convolution with a filter for every 16.
    learning_rate: Adam's, at its peak in each iteration.
    updates: the gradient steps in an iteration, each on up to 256 distinct states.
    seed: fixes the first weights and the batches.

    Training needs PyTorch, and goes on from the weights that it has. Its policies need only NumPy.

    >>> log = ssbrl.Transitions(
    ...     [0] * 4, [0, 0, 1, 1], [3, -1, -1, 1], [0] * 4, opponent_actions=[0, 1, 0, 1]
    ... )
    >>> agent = ssbrl.DeepMinimax(log, discount=0.5)
    >>> history = ssbrl.train(agent, log, iterations=5, seed=0)
    >>> agent.policy.distribution(0).round(2)
    array([0.33, 0.67])
    """

    learns_values = True
    default_iterations = 1_000

    def __init__(
        self,
        source: Source,
        *,
        features: FeatureFunction | None = None,
        discount: float | None = None,
        hidden: Sequence[int] = (128, 128),
        learning_rate: float = 3e-3,
        updates: int = 64,
        seed: int | None = None,
    ) -> None:
        super().__init__(source, discount=discount, seed=seed)
        self._seats = (self.action_space, self.opponent_space)
        self._sizes = action_counts(self._seats)
        _check_problem(self.observation_space, self._sizes, features)
        if not isinstance(hidden, list | tuple) or not hidden:
            raise ValueError(f"hidden must list widths, as in (64, 64), but got {hidden!r}.")
        self._features = features
        self._hidden = tuple(checks.whole_number("A width in hidden", each) for each in hidden)
        self._learning_rate = checks.number("learning_rate", learning_rate, low=0, above=True)
        self._updates = checks.whole_number("updates", updates)
        self._network: Network | None = None
        self._board = board_in(self.observation_space) if features is None else None
        self._in_turns = self._by_mover = self._stops_itself = False

    def fit(self, log: Batch) -> Iterator[Row]:
        """Yield a row of the history after each few backups on `log`. `train` calls this."""
        counts = log.counts if isinstance(log, Transitions) else Counts.of_model(log)
        states = counts.states
        if isinstance(log, Transitions) and not log.is_countable:
            states = log.observations_of(states)
        features = encoded(self._features, self.observation_space, states)
        self._in_turns = are_turns(*(mask[counts.owners] for mask in counts.masks))
        if self._network is None or (self._by_mover and not are_turns(*counts.masks)):
            # A log without masks for its next states may not tell who moves in them.
            self._by_mover = self.opponent_space is not None and are_turns(*counts.masks)
            _check_outputs(self._outputs)
            self._network = q_network.drawn(
                features, self._board, self._hidden, self._outputs, self.rng
            )
            self.fit_state["least"] = LEAST_ITERATIONS
        elif not self.fit_state:
            self._network = q_network.for_features(self._network, features, self._board)
        self.fit_state["is_scaled"] = True
        backups = Backups(log, counts, features, self.discount, self._by_mover)
        while True:
            self._network, error, targets = self._iterated(self._network, backups)
            yield {"residual": error, "status": self._status(targets)}

    def fit_between_rounds(self, log: Transitions) -> Row:
        """Take a few iterations on `log`, and return the last one's row."""
        checks.optional_library("torch", "torch")
        rows = enumerate(self.fit(log), 1)
        done, row = next(each for each in rows if each[0] >= self._fewest_iterations)
        return {"iterations": done, "residual": row["residual"]}

    @property
    def _fewest_iterations(self) -> int:
        """Those of a refit. A best action needs Q only in order, but a mix needs its very size."""
        return LEAST_ITERATIONS if self._outputs[1] > 1 else REFIT_ITERATIONS

    @property
    def _outputs(self) -> tuple[int, int]:
        """The shape of the network's Q."""
        return (max(self._sizes), 1) if self._by_mover else self._sizes

    def _status(self, targets: Floats) -> str:
        """Say whether the mean value has come to rest, as it does not while a reward spreads."""
        means = self.fit_state.setdefault("means", [])
        means.append(float(targets.mean()))
        least = self.fit_state.get("least", max(self._fewest_iterations, WINDOW))
        if not self._stops_itself or len(means) < least:
            return "running"
        drift = abs(means[-1] - means[-WINDOW])
        return "converged" if drift <= SETTLED * targets.std() else "running"

    def _iterated(self, network: Network, backups: Backups) -> tuple[Network, float, Floats]:
        """Return the network after an iteration, and its last backup's error and targets."""
        from ssbrl.agents.deep.regression import Regression, learning_on_one_thread

        regression = None
        with learning_on_one_thread():
            for updates in np.array_split(range(self._updates), min(BACKUPS, self._updates)):
                batches = backups.batches(network, len(updates), self.rng)
                if regression is None:
                    unit = math.sqrt(np.mean([x.weights @ x.targets**2 for x in batches]))
                    regression = Regression(
                        network,
                        self._board,
                        self._outputs,
                        unit or 1.0,
                        self._learning_rate,
                        self._updates,
                    )
                errors = [regression.update(batch) for batch in batches]
                network = regression.network()
                if not np.isfinite(errors).all():
                    raise ValueError(
                        f"Training diverged. Lower learning_rate from {self._learning_rate:g}."
                    )
        return network, math.sqrt(np.mean(errors)), np.concatenate([x.targets for x in batches])

    def check_endings(self, log: Transitions) -> None:
        """Also refuse a loop that costs nothing, whose tie with leaving it a network misjudges."""
        super().check_endings(log)
        is_game = self.opponent_space is not None
        if log.is_countable and log.counts.endless((log.counts.rewards >= 0) | is_game).any():
            raise ValueError(
                "With a discount of 1 every policy must end, but this log shows a loop that can be "
                "played for ever. Pass one below 1, as in discount=0.99, or use ModelBasedMinimax."
            )

    def start_run(self, source: Source, plan: Plan) -> Run:
        checks.optional_library("torch", "torch")  # Before any step is spent.
        self._stops_itself = plan.iterations is None
        return super().start_run(source, plan)

    def make_policy(self, player: int) -> Policy:
        network, observed = self._network, self.observation_space
        if network is not None and not self._by_mover:
            q = NetworkQ(self._features, network.saved, observed, self._seats)
            return MinimaxPolicy(q, player=player, in_turns=self._in_turns)
        own = network and q_network.for_moves(network, self._sizes[player]).saved
        return MinimaxPolicy(NetworkQ(self._features, own, observed, (self._seats[player], None)))

    def get_settings(self) -> Tree:
        names = ("features", "hidden", "learning_rate", "updates")
        return super().get_settings() | {name: getattr(self, f"_{name}") for name in names}

    def get_state(self) -> Tree:
        network = self._network and self._network.saved
        return super().get_state() | {
            "network": network,
            "in_turns": self._in_turns,
            "by_mover": self._by_mover,
            "on_board": self._board is not None,
        }

    def set_state(self, state: Tree) -> None:
        super().set_state(state)
        self._network = state["network"] and q_network.restored(state["network"], self._sizes)
        self._in_turns, self._by_mover = bool(state["in_turns"]), bool(state.get("by_mover"))
        if self._network is not None and not state.get("on_board"):
            self._board = None
        self.make_policy(0)  # It checks the network.


def _check_outputs(sizes: tuple[int, int]) -> None:
    if math.prod(sizes) > MOST_OUTPUTS:
        raise ValueError(
            f"DeepMinimax takes at most {MOST_OUTPUTS:,} pairs of actions, or as many moves in "
            f"turns, but this problem has {sizes[0]:,} x {sizes[1]:,}. Offer fewer actions."
        )


def _check_problem(
    observed: spaces.Space[object], sizes: tuple[int, int], features: object
) -> None:
    if not (is_finite(observed) or isinstance(observed, spaces.Box)):
        raise ValueError(
            f"DeepMinimax takes finite observations or a Box, but got {observed}. For a table with "
            "text or blanks use FittedQ; for an env, gymnasium.wrappers.FlattenObservation."
        )
    if not (features is None or callable(features)):
        raise ValueError(
            "DeepMinimax's features must be a function from one observation to a vector, or None "
            f"to flatten it, but got a {type(features).__name__}."
        )
    _check_outputs((max(sizes), 1))  # Only a log can show whether the players take turns.
    width = sum(size for size, _ in digits(observed)) if is_finite(observed) else 0
    if features is None and width > MOST_ONE_HOT:
        raise ValueError(
            f"One-hot observations would need {width:,} inputs, past the limit of "
            f"{MOST_ONE_HOT:,}. Pass features, a function from an observation to a short vector."
        )
