"""`check_agent`: the contract that every learner meets, ours or a user's."""

import inspect
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym

from ssbrl import checks
from ssbrl.aliases import Element, Env, Info
from ssbrl.files import load, save
from ssbrl.interaction.masks import MaskReader
from ssbrl.interaction.seats import as_gymnasium
from ssbrl.interaction.signature import signature_of
from ssbrl.interaction.stream import check_single
from ssbrl.io.archive import digest, functions_in
from ssbrl.policies import CategoricalPolicy
from ssbrl.policies.playing import play
from ssbrl.spaces import Index, is_finite
from ssbrl.training import Agent, History, train
from ssbrl.training.batch import BatchAgent
from ssbrl.training.run import Row

_ITERATIONS, _PLAYED = 4, 200


def check_agent(kind: Callable[..., Agent], env: Env, *, steps: int = 1_000) -> None:
    """Raise AssertionError, naming the first rule that a learner breaks.

    kind: a subclass of OnlineAgent or BatchAgent. For other arguments, pass a functools.partial.
    env: an env that suits it, whose episodes repeat for a seed. One with masks checks the most.
    steps: the length of each of the few runs.

    The rules are training, masks, seeding, snapshots, saving and resuming.

    >>> ssbrl.check_agent(ssbrl.QLearning, gym.make("ssbrl/Millionaire-v0"))
    """
    check_single(env)
    if not callable(kind):
        raise ValueError(f"check_agent takes a class first, but got a {type(kind).__name__}.")
    with tempfile.TemporaryDirectory() as folder:
        rules = _Rules(kind, as_gymnasium(env), checks.whole_number("steps", steps), Path(folder))
        if rules.behaviour(None) != rules.behaviour(None):
            raise ValueError("check_agent needs an env that plays alike for the same seed.")
        for rule in ("training", "masks", "seeding", "snapshots", "saving", "resuming"):
            try:
                getattr(rules, rule)()
            except Exception as error:
                broken = "masks" if isinstance(error, _MaskedError) else rule
                name = getattr(kind, "__name__", "The agent")
                raise AssertionError(f"{name} breaks the rule of {broken}. {error}") from error


class _MaskedError(Exception):
    pass


class _CrashError(Exception):
    pass


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


@dataclass
class _Rules:
    """Each rule is a method."""

    kind: Callable[..., Agent]
    env: Env
    steps: int
    folder: Path

    def training(self) -> None:
        self.trained(source=_Watched(self.env))
        self.agent, self.history = self.trained()
        self.expected = self.behaviour(self.agent)

    def masks(self) -> None:
        list(islice(play(_Watched(self.env), *self.policies(self.agent), 0), self.steps))

    def seeding(self) -> None:
        _require(
            self.repeats(*self.trained()), "Two runs with one seed differ. Draw from self.rng."
        )
        agent, _ = self.trained(eval_every=self.steps)
        _require(
            self.behaviour(agent) == self.expected, "Reading `policy` at eval_every changes it."
        )

    def snapshots(self) -> None:
        agent, _ = self.trained()
        earlier = agent.policy
        before = self.behaviour(earlier)
        self.trained(agent, seed=2)
        _require(self.behaviour(earlier) == before, "Training changed a policy that it handed out.")

    def saving(self) -> None:
        save(self.agent, self.folder / "agent")
        twin = load(self.folder / "agent", classes=[type(self.agent)], **functions_in(self.agent))
        _require(self.behaviour(twin) == self.expected, "The loaded agent has another policy.")
        original, loaded = (self.behaviour(self.trained(x, seed=2)[0]) for x in (self.agent, twin))
        _require(original == loaded, "The loaded agent goes on to learn something else.")

    def resuming(self) -> None:
        unit = self.history.unit
        every = 1 if unit == "iterations" else self.steps // 7 + 1
        options: dict[str, Any] = {"checkpoint": self.folder / "run", "checkpoint_every": every}

        def crash(_: Agent, row: Row) -> None:
            if row[unit] > self.history[unit][-1] / 2:
                raise _CrashError

        with suppress(_CrashError):
            self.trained(**options, callbacks=crash)
        agent, history = self.trained(**options)
        _require(len(history) == len(self.history), "A resumed run has another number of rows.")
        if agent.resumes_exactly:
            _require(self.repeats(agent, history), "A resumed run ends unlike an unbroken one.")

    def repeats(self, agent: Agent, history: History) -> bool:
        has_same_rows = digest(history.rows) == digest(self.history.rows)
        return has_same_rows and self.behaviour(agent) == self.expected

    def trained(self, agent: Agent | None = None, **options: Any) -> tuple[Agent, History]:
        if agent is None:
            is_seeded = "seed" in inspect.signature(self.kind).parameters
            agent = self.kind(self.env, **({"seed": 0} if is_seeded else {}))
        is_batch = isinstance(agent, BatchAgent)
        budget = {"iterations": _ITERATIONS} if is_batch else {"eval_every": self.steps // 4 + 1}
        defaults = {"source": self.env, "steps": self.steps, "seed": 1, "progress": False}
        return agent, train(agent, **{**defaults, **budget, **options})

    def policies(self, agent: object) -> tuple[Any, Any]:
        if not isinstance(agent, Agent):
            return agent, None
        return agent.policy, None if agent.opponent_space is None else agent.opponent_policy

    def behaviour(self, agent: object) -> str:
        """Return a digest of what an agent's policies, or one policy, do in seeded play."""
        policies = self.policies(agent)
        steps = list(islice(play(self.env, *policies, 0), _PLAYED))
        shown = [each for each in policies if isinstance(each, CategoricalPolicy)]
        chances = [each.distribution(step.observation) for each in shown for step in steps]
        return digest([[step[:4] for step in steps], chances])


class _Watched(gym.Wrapper[Element, Element, Element, Element]):
    """Refuses an action that is masked."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        signature, self._read_masks = signature_of(env), MaskReader(env)
        self._seats = (signature.action_space, signature.opponent_space)

    def reset(self, **arguments: Any) -> tuple[Element, Info]:
        observation, info = self.env.reset(**arguments)
        self._masks = self._read_masks(info)
        return observation, info

    def step(self, action: Element) -> tuple[Element, Any, bool, bool, Info]:
        seated = ([action], [self._masks]) if self._seats[1] is None else (action, self._masks)
        for space, taken, mask in zip(self._seats, *seated, strict=False):
            if mask is not None and is_finite(space) and not mask[Index(space)(taken)]:
                raise _MaskedError(f"It took the action {taken}, where the mask was {mask}.")
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._masks = self._read_masks(info, terminated or truncated)
        return observation, reward, terminated, truncated, info
