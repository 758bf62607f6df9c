"""A user's BatchAgent, written with public names only."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl

GAME = "ssbrl/GarnetMDP-v0"


class FittedQ(ssbrl.BatchAgent):
    """Its fit has a local that no checkpoint holds, and it draws random numbers."""

    def __init__(self, source, *, jitter=0.0, seed=None):
        super().__init__(source, seed=seed)
        self.jitter, self.q = jitter, np.zeros((self.observation_space.n, self.action_space.n))

    def fit(self, log):
        at, jitter, residual = (log.observations, log.actions), self.jitter, np.inf
        while residual > 1e-9:
            ahead = self.discount * ~log.terminated * self.q[log.next_observations].max(axis=1)
            before, jitter = self.q.copy(), jitter / 2
            self.q[at] = log.rewards + ahead + jitter * self.rng.normal(size=len(log))
            yield {"residual": (residual := np.abs(self.q - before).max())}

    @property
    def policy(self):
        return ssbrl.TabularPolicy(np.eye(self.action_space.n)[self.q.argmax(axis=1)])


def fitter(fit, policy=None):
    return type("Fitter", (ssbrl.BatchAgent,), {"fit": fit, "policy": policy})


def chain():
    return ssbrl.Transitions([0, 1], [0, 0], [0, 1], [1, 1], terminated=[False, True], discount=0.5)


def test_returning_converges_with_a_row_and_a_callback_for_each_yield():
    seen = []
    history = ssbrl.train(agent := FittedQ(chain()), chain(), callbacks=lambda _, r: seen.append(r))
    assert history.status == "converged"
    assert_array_equal(history["iterations"], [1, 2, 3])
    assert_array_equal(history["residual"], [1, 0.5, 0])
    assert seen == history.rows
    assert_allclose(agent.q, [[0.5], [1]])
    sparse = ssbrl.train(FittedQ(chain()), chain(), eval_every=2)
    assert_array_equal(sparse["iterations"], [2, 3])
    assert ssbrl.train(FittedQ(chain()), chain(), iterations=2).status == "finished"


@pytest.mark.parametrize(
    ("fit", "status", "rows"),
    [
        (lambda self, log: None, "converged", [{}]),
        (lambda self, log: self, "converged", [{}]),
        (lambda self, log: {"loss": 2}, "converged", [{"loss": 2}]),
        (lambda self, log: iter([]), "converged", [{}]),
        (lambda self, log: iter([None, {"status": "stalled"}, {}]), "stalled", [{}, {}]),
        (lambda self, log: iter([{"status": "cycled"}] * 9), "cycled", [{}] * 3),
        (lambda self, log: iter([{"status": "cycled"}, {}, {}, {}]), "finished", [{}] * 3),
    ],
)
def test_the_ways_in_which_a_fit_can_end(fit, status, rows, tmp_path):
    log = ssbrl.Transitions([0], [0], [1.0], [0])  # with no discount, which this learner needs not
    for _ in ("run", "resume"):
        history = ssbrl.train(fitter(fit)(log), log, iterations=3, checkpoint=tmp_path / "run")
        assert history.status == status
        assert history.rows == [{"iterations": k, **row} for k, row in enumerate(rows, start=1)]


def test_the_last_row_measures_what_fit_does_after_its_last_yield():
    env = gym.make(GAME, states=10)

    def fit(self, log):
        yield {}
        self.policy = ssbrl.solve(env).policy

    history = ssbrl.train(fitter(fit)(env), env, steps=10)
    assert history["exploitability"] == pytest.approx([0], abs=1e-6)


@pytest.mark.parametrize(("row", "message"), [(0.5, "yield dicts"), ({"status": "ok"}, "stalled")])
def test_a_bad_row_is_refused(row, message):
    with pytest.raises(ValueError, match=message):
        ssbrl.train(fitter(lambda self, log: iter([row]))(chain()), chain())


def test_a_checkpoint_replays_fit_from_where_the_agent_stood(tmp_path):
    env = gym.make(GAME, states=10)

    def trained(*budgets, **options):
        for iterations in budgets:
            ssbrl.train(agent := FittedQ(env, jitter=1, seed=3), env, steps=50, seed=0)
            history = ssbrl.train(agent, env, steps=80, seed=1, iterations=iterations, **options)
        return agent.q, history.rows

    q, rows = trained(2, 4, 7, checkpoint=tmp_path / "run")
    whole, all_rows = trained(7)
    assert_array_equal(q, whole)
    assert rows == all_rows
    assert "policy_error" in rows[-1]


def test_it_meets_the_contract():
    ssbrl.check_agent(partial(FittedQ, jitter=1), gym.make(GAME, states=10), steps=100)


def test_a_policy_that_only_predicts_is_not_measured():
    class Opaque:
        def predict(self, observation, **options):
            return 0, None

    env = gym.make(GAME, states=10)
    history = ssbrl.train(fitter(lambda self, log: None, Opaque())(env), env, steps=10)
    assert history.columns == ["iterations"]


def test_a_model_is_refused_with_a_remedy_that_works():
    model = ssbrl.model_of(gym.make(GAME, states=10))
    with pytest.raises(ValueError, match=r"ssbrl.sample\(model"):
        ssbrl.train(FittedQ(model), model)
    assert len(ssbrl.train(FittedQ(model), ssbrl.sample(model, 100), iterations=2)) == 2
