"""Episodes that are compared only with those of the same start."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssbrl
from ssbrl import End, MixturePolicy, OutcomeMDP, Preference, TabularPolicy
from tests.oracles import random_outcome_problem, random_policy

RANKS = Preference.dominance(range(5))
CASES = {"mild": 0.5, "severe": 0.5}


def treat(case, action):
    if case == "mild":
        return [(1, End(2))]
    return [(0.6, End(0)), (0.4, End(4))] if action else [(1, End(1))]


def test_pooling_patients_picks_the_treatment_that_loses_among_like_ones():
    pooled = ssbrl.solve(OutcomeMDP.from_step(CASES, treat, 2, RANKS))
    model = OutcomeMDP.from_step(CASES, treat, 2, RANKS, same_start=True)
    solution = ssbrl.solve(model)
    assert pooled.policy.probabilities[1].tolist() == [0, 1]
    assert solution.policy.probabilities[1].tolist() == [1, 0]
    assert_allclose(solution.outcomes, [0, 0.5, 0.5, 0, 0])
    assert ssbrl.exploitability(model, pooled.policy) == pytest.approx(0.1)
    assert ssbrl.best_response(model, pooled.policy).probabilities[1].tolist() == [1, 0]
    with pytest.raises(ValueError, match="Pass the policy"):
        ssbrl.exploitability(model, solution.outcomes)


@pytest.mark.parametrize("cyclic", [False, True])
def test_the_loss_is_the_mean_over_starts_of_the_loss_from_each(cyclic):
    for seed in (1, 2, 4, 5, 7):
        problem = random_outcome_problem(seed, cyclic=cyclic)
        options = {"start": problem.start, "mask": problem.mask, "same_start": True}
        model = OutcomeMDP(problem.transitions, Preference(problem.phi), **options)
        tables = [random_policy(np.random.default_rng(k), problem.mask) for k in (0, 1)]
        mixture = MixturePolicy(map(TabularPolicy, tables), [0.3, 0.7])
        alone = [problem._replace(start=start) for start in np.eye(len(problem.start))]
        losses = [p.loss(0.3 * p.outcomes(tables[0]) + 0.7 * p.outcomes(tables[1])) for p in alone]
        assert ssbrl.exploitability(model, mixture) == pytest.approx(problem.start @ losses)


@pytest.mark.parametrize("method", [None, "lp"])
def test_each_prompt_gets_the_lottery_over_its_own_answers(method):
    upper = np.triu(np.random.default_rng(0).normal(size=(60, 60)), 1)
    phi, prompts = upper - upper.T, {prompt: (prompt + 1) / 210 for prompt in range(20)}
    model = OutcomeMDP.from_step(
        prompts, lambda p, a: [(1, End(3 * p + a))], 3, Preference(phi), same_start=True
    )
    solution = ssbrl.solve(model, method=method)
    for prompt, mix in enumerate(solution.policy.probabilities[:20]):
        own = slice(3 * prompt, 3 * prompt + 3)
        assert (phi[own, own] @ mix).max() < 1e-9
        assert_allclose(solution.outcomes[own], prompts[prompt] * mix, atol=1e-12)


def through_one_ward(preference, remembers=False):
    """Most of each case ends at once. The others meet in one state, and choose between 2 and 3."""

    def step(state, action):
        if state in (0, 1):
            return [(0.9, End(state)), (0.1, ("ward", state) if remembers else "ward")]
        return [(1, End(2 + action))]

    return OutcomeMDP.from_step({0: 0.5, 1: 0.5}, step, 2, preference, same_start=True)


def test_a_policy_that_must_remember_its_start_is_refused_with_the_remedy():
    beats = np.zeros((4, 4))
    beats[2, 0] = beats[3, 1] = 1
    preference = Preference(beats - beats.T)
    for call in (ssbrl.solve, lambda model: ssbrl.best_response(model, None)):
        with pytest.raises(ValueError, match="'ward'.*observe=\"start\""):
            call(through_one_ward(preference))
    assert ssbrl.exploitability(through_one_ward(preference), None) == pytest.approx(0.045)
    assert ssbrl.solve(through_one_ward(preference, remembers=True)).gap < 1e-12


def test_starts_may_meet_where_they_want_the_same():
    solution = ssbrl.solve(through_one_ward(Preference.dominance(range(4))))
    assert_allclose(solution.outcomes, [0.45, 0.45, 0, 0.1])


def test_another_preference_is_seen():
    model = OutcomeMDP.from_step(CASES, treat, 2, RANKS, same_start=True)
    risky = [[1, 0], [0, 1]]
    assert ssbrl.exploitability(model, risky) == pytest.approx(0.1)
    model = model.preferring(Preference.dominance(range(5, 0, -1)))
    assert ssbrl.exploitability(model, risky) == 0
