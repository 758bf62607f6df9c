"""What the three learners from logs share."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssbrl
from ssbrl.experiments import perolat2016 as paper

pytestmark = pytest.mark.parametrize("kind", [ssbrl.LSPI, ssbrl.BRMPI, ssbrl.ModelBasedMinimax])


def fit(kind, log, **options):
    ssbrl.train(agent := kind(log, discount=0.9, **options), log, seed=0)
    return agent


def costs():
    """Flying was never tried from home, and nothing was ever tried in the city."""
    rows = [("home", "walk", -3, "park"), ("home", "bus", -1, "park"), ("park", "fly", -1, "city")]
    return ssbrl.Transitions(*zip(*rows, strict=True))


def test_an_action_never_logged_is_not_chosen(kind):
    policy = fit(kind, costs()).policy
    assert policy.predict("home")[0] == "bus"
    assert policy.predict("park")[0] == "fly"
    assert_allclose(policy.distribution("city"), 1 / 3)
    with pytest.raises(ValueError, match="Unknown observation 'moon'"):
        policy.predict("moon")


def test_unseen_allow_lets_an_untried_action_win(kind):
    rows = [("a", "bad", -9, "a"), ("b", "good", 0, "b"), ("b", "bad", -9, "b")]
    log = ssbrl.Transitions(*zip(*rows, strict=True))
    assert fit(kind, log, unseen="allow").policy.predict("a")[0] == "good"
    assert fit(kind, log).policy.predict("a")[0] == "bad"


def test_rewards_that_are_all_zero_give_a_valid_policy(kind):
    env = gym.make("ssbrl/GarnetMG-v0", sparsity=0)
    history = ssbrl.train(agent := kind(env), env, steps=500, seed=0, iterations=3)
    assert_allclose(agent.policy.probabilities.sum(axis=1), 1)
    assert history["exploitability"][-1] == 0


def test_masks_are_obeyed(kind):
    env = gym.make("ssbrl/Millionaire-v0")
    ssbrl.train(agent := kind(env, unseen="allow"), env, steps=3_000, seed=0, iterations=3)
    mask, visited = (
        env.unwrapped.model.mask,
        np.unique(ssbrl.collect(env, steps=3_000, seed=0).observations),
    )
    assert not agent.policy.probabilities[visited][~mask[visited]].any()


def test_on_the_papers_mdps_it_beats_the_uniform_policy(kind):
    learner = paper.TABULAR if kind is ssbrl.ModelBasedMinimax else kind
    ours, uniform = (
        np.mean([paper.errors(seed, "1", each, 10)[-1]["policy_error"] for seed in range(4)])
        for each in (learner, paper.UNIFORM)
    )
    assert ours < 0.95 * uniform


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no discount of its own"),
        ({"discount": 1.5}, "discount must be"),
        ({"discount": np.nan}, "discount must be"),
        ({"discount": 1}, "every policy must end"),
        ({"discount": 0.9, "unseen": "never"}, "unseen must be one of"),
    ],
)
def test_bad_settings_are_refused_before_any_work(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(ssbrl.Transitions([0], [0], [1.0], [0]), **options)


def test_the_budget_must_suit_the_source(kind):
    env = gym.make("ssbrl/GarnetMG-v0")
    with pytest.raises(ValueError, match="pass steps="):
        ssbrl.train(kind(env), env)
    with pytest.raises(ValueError, match="the budget is iterations"):
        ssbrl.train(kind(env), ssbrl.sample(env, 10), steps=10)


def test_a_further_log_is_read_in_the_agents_spaces(kind):
    agent = kind(costs(), discount=0.9)
    ssbrl.train(agent, ssbrl.Transitions(["park"], ["walk"], [1.0], ["park"]))
    assert agent.policy.predict("park")[0] == "walk"
    with pytest.raises(ValueError, match="Unknown observation 'moon'"):
        ssbrl.train(agent, ssbrl.Transitions(["moon"], ["walk"], [1.0], ["park"]))
    agent = kind(gym.make("ssbrl/GarnetMG-v0"))
    ssbrl.train(agent, ssbrl.Transitions([3], [1], [1.0], [3], opponent_actions=[0]))
    assert agent.policy.predict(3)[0] == 1
    with pytest.raises(ValueError, match="built for the opponent space"):
        ssbrl.train(agent, ssbrl.Transitions([3], [1], [1.0], [3]))
