"""What SSB Q-learning and ordinary Q-learning share."""

from ssbrl import checks
from ssbrl.agents.tabular.agent import TabularAgent
from ssbrl.agents.tabular.q_table import PAIR, new_table, rank_range
from ssbrl.aliases import Floats, Ints
from ssbrl.interaction.pcg import stream_of
from ssbrl.interaction.signature import Source
from ssbrl.io.archive import Tree


class QLearner(TabularAgent):
    def __init__(
        self, env: Source, discount: float | None, epsilon: float, exponent: float, seed: int | None
    ) -> None:
        self._epsilon = checks.number("epsilon", epsilon, low=0, high=1)
        self._step_exponent = checks.number("step_exponent", exponent, low=0, high=1, above=True)
        super().__init__(env, discount, seed)
        self._table = new_table(self._mask, self._step_exponent)
        self.reseed(self.seed)

    @property
    def q(self) -> Floats:
        """[observations, actions]"""
        return self._table.pairs["q"].copy()

    @property
    def visits(self) -> Ints:
        """[observations, actions]: how often each has been updated."""
        return self._table.pairs["visits"].copy()

    def reseed(self, seed: int | None) -> None:
        super().reseed(seed)
        self._table.stream[:] = stream_of(self.rng)

    def _masks_changed(self, start: int, stop: int) -> None:
        super()._masks_changed(start, stop)
        rank_range(self._table, start, stop)

    def get_settings(self) -> Tree:
        rates = {"epsilon": self._epsilon, "step_exponent": self._step_exponent}
        return {"env": self.signature, **rates, "seed": self.seed}

    def get_state(self) -> Tree:
        fields = {name: self._table.pairs[name].copy() for name in PAIR.names or ()}
        return super().get_state() | fields | {"stream": self._table.stream}

    def set_state(self, state: Tree) -> None:
        for name in PAIR.names or ():
            self._table.pairs[name] = state[name]
        self._table.stream[:] = state["stream"]
        checks.indices("visits", state["visits"], 2**62)
        super().set_state(state)
