"""The tabular learners where only episodes of the same start are compared."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl.io import archive

both = pytest.mark.parametrize("kind", [ssbrl.SSBQLearning, ssbrl.ModelBasedSSB])
RANKS = ssbrl.Preference.dominance(range(5))


def treatments(same_start=True):
    """A mild case ends at rank 2. For a severe one, A ends at 1, and B at 0 (60%) or 4."""
    ends = np.array([[[0, 0, 1, 0, 0]] * 2, [[0, 1, 0, 0, 0], [0.6, 0, 0, 0, 0.4]]])
    table = np.dstack([np.zeros((2, 2, 2)), ends])
    return ssbrl.OutcomeMDP(table, RANKS, start=[0.5, 0.5], same_start=same_start)


def branches(seed, starts=4):
    """Each start leads to two states of its own, and those to outcomes that beat each other."""
    rng, states = np.random.default_rng(seed), 3 * starts
    table = np.zeros((states, 3, states + 5))
    table[starts:, :, states:] = rng.dirichlet([0.3] * 5, (2 * starts, 3))
    for start in range(starts):
        table[start, :, starts + 2 * start + np.arange(2)] = rng.dirichlet([1, 1], 3).T
    signs = np.triu(rng.choice([-1, 1], (5, 5)), 1)
    start = np.append(rng.dirichlet([3] * starts), np.zeros(2 * starts))
    return ssbrl.OutcomeMDP(table, ssbrl.Preference(signs - signs.T), start=start, same_start=True)


def meeting(preference):
    """Both starts can reach state 2 and choose rank 1 or 3. The first may also end at rank 2."""
    table = np.zeros((3, 2, 8))
    table[0, :, 2], table[0, :, 5], table[1, :, 2] = 0.1, 0.9, 1
    table[2, 0, 4] = table[2, 1, 6] = 1
    return ssbrl.OutcomeMDP(table, preference, start=[0.5, 0.5, 0], same_start=True)


def trained(kind, model, path, steps, **options):
    env = ssbrl.ModelEnv(model)
    if path == "vector":
        env = gym.vector.SyncVectorEnv([lambda: ssbrl.ModelEnv(model)] * 3)
    agent = kind(env)
    history = ssbrl.train(agent, env, steps=steps, seed=0, compiled=path == "compiled", **options)
    return agent, history


@both
@pytest.mark.parametrize("path", ["compiled", "python", "vector"])
@pytest.mark.parametrize(("same_start", "treatment"), [(True, 0), (False, 1)])
def test_pooling_the_starts_picks_the_other_treatment(kind, path, same_start, treatment):
    steps = 10**6 if path == "compiled" and kind is ssbrl.SSBQLearning else 6_000
    agent, _ = trained(kind, treatments(same_start), path, steps, eval_every=steps)
    assert agent.policy.probabilities[1, treatment] > (0.9 if path == "compiled" else 0.5)


@pytest.mark.parametrize(
    ("kind", "steps"), [(ssbrl.SSBQLearning, 3 * 10**6), (ssbrl.ModelBasedSSB, 10**5)]
)
@pytest.mark.parametrize("seed", range(3))
def test_each_start_gets_its_own_equilibrium(kind, steps, seed):
    _, history = trained(kind, branches(seed), "compiled", steps, eval_every=steps)
    assert history["exploitability"][-1] < 0.03


@both
@pytest.mark.parametrize("path", ["compiled", "python"])
def test_paths_agree_and_a_checkpoint_remembers_the_start_in_mid_episode(kind, path, tmp_path):
    whole, _ = trained(kind, branches(0), "compiled", 600, eval_every=600)
    for steps in (101, 203, 305, 600):
        agent, _ = trained(
            kind, branches(0), path, steps, eval_every=333, checkpoint=tmp_path / "a"
        )
    assert_array_equal(agent.visits, whole.visits)
    assert_array_equal(agent.policy.probabilities, whole.policy.probabilities)


@both
def test_a_saved_start_is_checked(kind, tmp_path):
    agent, _ = trained(kind, branches(0), "compiled", 1)
    agent.get_state = lambda: kind.get_state(agent) | {"lane_starts": [99]}
    archive.write(tmp_path / "agent", {"object": agent})
    with pytest.raises(ValueError, match="start is out of range"):
        ssbrl.load(tmp_path / "agent")


@both
def test_starts_may_meet_unless_the_policy_must_remember_which_it_had(kind):
    agent, _ = trained(kind, meeting(RANKS), "compiled", 5_000, eval_every=5_000)
    assert_allclose(agent.policy.probabilities[2], [0, 1], atol=0.05)
    # Rank 3 beats 1, but 1 beats the first start's 2, and 2 beats 3.
    matrix = RANKS.matrix.copy()
    matrix[[1, 2, 2, 3], [2, 1, 3, 2]] *= -1
    env = ssbrl.ModelEnv(meeting(ssbrl.Preference(matrix)))
    with pytest.raises(ValueError, match='observe="start"'):
        ssbrl.train(kind(env), env, steps=100)
    agent = kind(opaque := gym.Wrapper(env))
    ssbrl.train(agent, opaque, steps=500, seed=0)
    with pytest.warns(RuntimeWarning, match='observe="start"'):
        _ = agent.policy
