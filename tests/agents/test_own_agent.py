"""Learners written as a user would write them, against public names alone."""

import functools
import io
import sys
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from typing import Generic, TypeVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl.cli import main

MILLIONAIRE = "ssbrl/Millionaire-v0"


class Tries(ssbrl.OnlineAgent):
    """Plays at random, and recommends what it has tried in proportion."""

    def __init__(self, env, *, weight=1.0, seed=None):
        super().__init__(env, seed=seed)
        self.weight = weight
        self.tries = np.ones((env.observation_space.n, self.action_space.n))

    def act(self, observation, *, action_masks=None, lane=0):
        return self.rng.choice(np.flatnonzero(action_masks))

    def observe(self, observation, action, *_, lane=0):
        self.tries[observation, action] += self.weight

    @property
    def policy(self):
        return ssbrl.TabularPolicy(self.tries / self.tries.sum(axis=1, keepdims=True))


class Copier(ssbrl.BatchAgent):
    def __init__(self, source, *, seed=None):
        super().__init__(source, seed=seed)
        self.tries = np.ones((self.observation_space.n, self.action_space.n))

    def fit(self, log):
        for _ in range(3):
            rows = self.rng.integers(len(log), size=50)
            np.add.at(self.tries, (log.observations[rows], log.actions[rows]), 1)
            yield {"total": self.tries.sum()}

    policy = Tries.policy


class Recorder(ssbrl.OnlineAgent):
    def __init__(self, env):
        super().__init__(env)
        self.steps, self.masks = [], []

    def act(self, observation, *, action_masks=None, lane=0):
        self.masks.append(action_masks)
        if self.opponent_space is not None:
            return 1, 0
        return self.rng.uniform(-1, 1, 1) if self.action_space.shape else 0

    def observe(self, *step, lane=0):
        self.steps.append((lane, *step[:6]))

    policy = opponent_policy = None


class IgnoresMasks(Tries):
    def act(self, observation, *, action_masks=None, lane=0):
        return self.rng.integers(self.action_space.n)


class PolicyIgnoresMasks(Tries):
    policy = property(lambda self: np.full(self.tries.shape, 1 / self.action_space.n))


class Unseeded(Tries):
    def act(self, observation, *, action_masks=None, lane=0):
        return np.random.default_rng().choice(np.flatnonzero(action_masks))


class DrawsWhenRead(Tries):
    @property
    def policy(self):
        self.rng.random()
        return super().policy


class HandsOutItself(Tries):
    policy = property(lambda self: self)

    def predict(self, observation, action_masks=None):
        return np.where(action_masks, self.tries[observation] % 7, -1).argmax(), None


class KeepsTheEnv(Tries):
    def __init__(self, env, *, seed=None):
        super().__init__(env, seed=seed)
        self.world = env


class ForgetsOnLoading(Tries):
    def set_attributes(self, attributes):
        super().set_attributes(attributes | {"weight": 0.0})


class ForgetsTheEpisode(Tries):
    def abandon_episodes(self):
        self.streak = 0

    def observe(self, observation, action, *_, lane=0):
        self.streak += 1
        self.tries[observation, action] += self.streak

    def set_attributes(self, attributes):
        super().set_attributes(attributes | {"streak": 0})


class Idle(ssbrl.OnlineAgent):
    pass


@pytest.mark.parametrize("kind", [Tries, Copier, functools.partial(Tries, weight=2)])
def test_a_users_agent_meets_the_contract(kind):
    ssbrl.check_agent(kind, gym.make(MILLIONAIRE), steps=300)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Idle, "training.*must define `act`"),
        (IgnoresMasks, "masks"),
        (PolicyIgnoresMasks, "masks"),
        (Unseeded, "seeding.*self.rng"),
        (DrawsWhenRead, "seeding.*eval_every"),
        (HandsOutItself, "snapshots"),
        (KeepsTheEnv, "saving.*KeepsTheEnv.world.*get_attributes"),
        (ForgetsOnLoading, "saving.*learn something else"),
        (ForgetsTheEpisode, "resuming"),
    ],
)
def test_check_agent_names_the_rule_that_is_broken(kind, message):
    with pytest.raises(AssertionError, match=f"{kind.__name__} breaks the rule of {message}"):
        ssbrl.check_agent(kind, gym.make(MILLIONAIRE), steps=300)


def test_a_subclass_of_ours_keeps_its_own_attributes_and_methods(tmp_path):
    class Counting(ssbrl.QLearning):
        def __init__(self, env):
            super().__init__(env, epsilon=0.3)
            self.mask = 0  # A name that the saved state of its base has too.

        def observe(self, *step, lane=0):
            self.mask += 1
            super().observe(*step, lane=lane)

    env = gym.make(MILLIONAIRE)
    agent = Counting(env)
    assert not ssbrl.train(agent, env, steps=200).compiled
    ssbrl.save(agent, tmp_path / "agent")
    loaded = ssbrl.load(tmp_path / "agent", classes=[Counting])
    assert loaded.mask == 200
    assert_array_equal(loaded.q, agent.q)


def test_attributes_load_with_their_types(tmp_path):
    agent = Tries(gym.make(MILLIONAIRE))
    kept = {
        "by_tuple": {(1, "a"): [np.float32(0.1), np.int8(3), np.bool_(True)], "$array": None},
        "containers": ({1, 2}, frozenset("a"), deque([1], maxlen=3), OrderedDict(b=1, a=2)),
        "counts": (Counter("aab"), defaultdict(float, {3: 1.5})),
        "extremes": [float("inf"), 2**80, "=1+1", ["set", None, []]],
        "space": gym.spaces.Box(0, 1, (2,)),
        "discount": 0.5,
    }
    vars(agent).update(kept, rival=agent.policy)
    ssbrl.save(agent, tmp_path / "agent")
    loaded = ssbrl.load(tmp_path / "agent", classes=[Tries])
    assert {name: repr(getattr(loaded, name)) for name in kept} == {
        name: repr(value) for name, value in kept.items()
    }
    assert_array_equal(loaded.rival.probabilities, agent.rival.probabilities)


@pytest.mark.parametrize(
    "value",
    [object(), lambda: 0, defaultdict(lambda: 1), namedtuple("P", "x")(1), [np.array([None])]],
)
def test_an_attribute_that_would_not_load_whole_is_refused_before_training(value, tmp_path):
    agent = Tries(env := gym.make(MILLIONAIRE))
    agent.extra = value
    with pytest.raises(ValueError, match=r"Tries\.extra.*get_attributes"):
        ssbrl.train(agent, env, steps=100, checkpoint=tmp_path / "run")
    assert (agent.tries == 1).all()


def test_load_asks_for_a_users_class_and_function(tmp_path):
    ssbrl.save(Tries(gym.make(MILLIONAIRE), weight=abs), path := tmp_path / "agent")
    with pytest.raises(ValueError, match=r"classes=\[Tries\]"):
        ssbrl.load(path)
    with pytest.raises(ValueError, match=r"weight=\.\.\."):
        ssbrl.load(path, classes=[Tries])
    assert ssbrl.load(path, classes=[Tries], weight=round).weight is round


def test_a_checkpoint_notices_a_users_other_arguments(tmp_path):
    env, options = gym.make(MILLIONAIRE), {"steps": 50, "checkpoint": tmp_path / "run"}
    ssbrl.train(Tries(env), env, **options)
    ssbrl.train(Tries(env, weight=1.0), env, **options)
    with pytest.raises(ValueError, match=r"other settings \(weight\)"):
        ssbrl.train(Tries(env, weight=2.0), env, **options)


def test_a_run_over_continuous_spaces_resumes_in_mid_episode(tmp_path):
    env, whole = gym.make("Pendulum-v1"), Recorder(gym.make("Pendulum-v1"))
    ssbrl.train(whole, env, steps=30, seed=0)
    for steps in (10, 30):
        ssbrl.train(agent := Recorder(env), env, steps=steps, seed=0, checkpoint=tmp_path / "run")
    assert repr(agent.steps) == repr(whole.steps)
    assert set(agent.masks) == {None}


@pytest.mark.parametrize("form", ["single", "parallel", "native", "sync"])
def test_in_a_game_actions_and_masks_are_pairs(form):
    env = gym.make("ssbrl/GarnetMG-v0", actions=3)
    if form in ("native", "sync"):
        mode = "sync" if form == "sync" else None
        env = gym.make_vec("ssbrl/GarnetMG-v0", 2, mode, actions=3)
    env = ssbrl.to_parallel_env(env) if form == "parallel" else env
    ssbrl.train(agent := Recorder(env), env, steps=6, seed=0)
    assert np.array(agent.masks).tolist() == [[[1, 1, 1]] * 2] * 6
    assert [step[2] for step in agent.steps] == [(1, 0)] * 6


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_each_lane_of_a_vector_env_is_one_true_episode_after_another(mode):
    env = gym.make_vec("CartPole-v1", 3, "sync", {"autoreset_mode": mode, "copy": False})
    ssbrl.train(agent := Recorder(env), env, steps=150, seed=0)
    assert len(agent.steps) == 150
    for _, observation, _, reward, following, terminated, _ in agent.steps:
        assert following[0] == pytest.approx(observation[0] + 0.02 * observation[1], abs=1e-6)
        assert (reward, terminated) == (1, abs(following[2]) > np.radians(12))
    assert {step[0] for step in agent.steps if step[5]} == {0, 1, 2}


def test_the_commands_take_a_users_class(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = "from tests.agents.test_own_agent import Copier, Tries"
    (tmp_path / "my_learners.py").write_text(source)
    options = ["--agent", "my_learners:Tries", "--steps", "200", "--option", "weight=3"]
    assert main(["train", "Millionaire", *options]) == 0
    assert ssbrl.load("millionaire-tries.ssbrl", classes=[Tries]).weight == 3
    (tmp_path / "log.csv").write_text(
        "observation,action,reward,next_observation\n0,1,1,0\n0,0,0,0"
    )
    assert main(["fit", "log.csv", "--agent", "my_learners:Copier"]) == 0
    for name in ("my_learners:Missing", "missing_module:Tries"):
        with pytest.raises(SystemExit):
            main(["train", "Millionaire", "--agent", name])
        assert "issing" in capsys.readouterr().err


def test_a_method_that_would_replace_one_of_ours_is_refused_by_name():
    with pytest.raises(ValueError, match="Binner.get_state would replace.*another name"):
        type("Binner", (Tries,), {"get_state": lambda self, observation: 0})


def test_everyday_names_are_free_for_attributes():
    class Ridge(Copier):
        def __init__(self, source, *, seed=None):
            super().__init__(source, seed=seed)
            self.identity, self.fresh = np.eye(2), True

    ssbrl.check_agent(Ridge, gym.make("ssbrl/GarnetMDP-v0"), steps=50)


def test_a_learners_subclass_resumes_once_it_leaves_out_what_cannot_be_saved(tmp_path):
    class Logged(ssbrl.QLearning, Generic[TypeVar("T")]):
        def __init__(self, env):
            super().__init__(env)
            self.lines = io.StringIO()

    class Tidy(Logged):
        def get_attributes(self):
            return super().get_attributes() | {"lines": None}

    env, path = gym.make("ssbrl/GardnerDice-v0"), tmp_path / "run"
    with pytest.raises(ValueError, match="Cannot save Logged.lines"):
        ssbrl.train(Logged[int](env), env, steps=50, checkpoint=path)
    ssbrl.train(whole := ssbrl.QLearning(env), env, steps=100, seed=0)
    for steps in (50, 100):
        ssbrl.train(agent := Tidy(env), env, steps=steps, seed=0, checkpoint=path)
    assert agent.q.tolist() == whole.q.tolist()


def test_cross_validation_copies_a_subclass_that_forwards_its_arguments():
    class Forwarding(ssbrl.ModelBasedMinimax):
        def __init__(self, *values, **named):
            super().__init__(*values, **named)

    log = ssbrl.collect(env := gym.make("ssbrl/GardnerDice-v0"), steps=300, seed=0)
    ours, theirs = (
        ssbrl.cross_validate(kind(source=log, discount=1), log, folds=2, seed=0).value
        for kind in (ssbrl.ModelBasedMinimax, Forwarding)
    )
    assert ours == theirs
    with pytest.raises(ValueError, match="QLearning learns by playing"):
        ssbrl.cross_validate(ssbrl.QLearning(env), log)
