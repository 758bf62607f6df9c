"""The tabular learners under WithOutcomes, where the time and the return bear on the outcome."""

import pickle
from collections import namedtuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl import End, ModelBasedSSB, Preference, SSBQLearning, WithOutcomes
from ssbrl.agents.tabular import inner_model
from ssbrl.preferences import met

NO_YES, TOTALS = Preference.dominance([0, 1]), Preference.dominance(range(4))
BOTH = ("time", "return")


class Simulator(gym.Env):
    """rule(state, action, time, rng) gives the next state, the reward and whether it terminates."""

    def __init__(self, rule, states, actions):
        self.rule = rule
        self.observation_space, self.action_space = map(spaces.Discrete, (states, actions))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.time = self.earned = 0
        return 0, {}

    def step(self, action):
        self.state, reward, is_over = self.rule(self.state, int(action), self.time, self.np_random)
        self.time, self.earned = self.time + 1, self.earned + reward
        return self.state, reward, is_over, False, {"earned": self.earned}


def total(episode):
    return episode.total_reward


def higher(x, y):
    return (x > y) - (x < y)


def day(stock, order, asked):
    held = min(stock + order, 3)
    return held - min(held, asked), 3 * min(held, asked) - order - (held > asked)


def shop(observe=BOTH, preference=higher):
    inner = Simulator(lambda s, a, _, rng: (*day(s, a, int(rng.random() * 3)), False), 4, 3)
    return WithOutcomes(
        inner, total, preference, observe=observe, horizon=6, returns=range(-30, 40)
    )


def shop_loss(policy):
    """Return the exploitability in the shop's own model, which owes nothing to any unrolling."""

    def step(state, order):
        stock, time, earned = state
        days = [day(stock, order, asked) for asked in range(3)]
        return [
            (1 / 3, End(earned + x) if time == 5 else (s, time + 1, earned + x)) for s, x in days
        ]

    preference = Preference.dominance(range(-30, 40), labels=range(-30, 40))
    model = ssbrl.OutcomeMDP.from_step((0, 0, 0), step, 3, preference)
    return ssbrl.exploitability(model, policy.distribution(np.add(model.states, [0, 0, 30])))


def paying(outcome=total, preference=TOTALS, **options):
    """Three steps that each pay their action."""
    inner = Simulator(lambda s, a, *_: (s + 1, a, s == 2), 4, 2)
    return WithOutcomes(inner, outcome, preference, **options)


def gamble(**options):
    """Twice, take 1 or toss for 0 or 3. To end on 3 or 4, one must see the first toss."""
    step = lambda _, a: [(0.5, 0, 0), (0.5, 0, 3)] if a else [(1, 0, 1)]  # noqa: E731
    inner = ssbrl.ModelEnv(ssbrl.MarkovGame.from_step(0, step, 2, 0.9))
    return WithOutcomes(inner, lambda end: end.total_reward in (3, 4), NO_YES, horizon=2, **options)


def trained(env, steps, kind=ModelBasedSSB, seed=0, **options):
    ssbrl.train(agent := kind(env), env, steps=steps, seed=seed, eval_every=steps, **options)
    return agent


def earned(env, agent, episodes=20):
    return ssbrl.evaluate(env, agent.policy, episodes=episodes, seed=0).reward.mean


@pytest.mark.parametrize(
    "wrap",
    [
        lambda make: make(),
        lambda make: TransformReward(make(), lambda reward: reward),
        lambda make: gym.vector.SyncVectorEnv([make] * 3),
        lambda make: gym.vector.AsyncVectorEnv([make] * 2, context="fork"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fewer_steps_than_there_are_choices_to_make_suffice(wrap):
    agent = trained(env := wrap(shop), 1_500)
    env.close()
    assert shop_loss(agent.policy) < 0.04 < shop_loss(trained(shop(), 20).policy)


def test_a_function_gives_an_exact_model_its_outcomes():
    inner = ssbrl.ModelEnv(
        ssbrl.MarkovGame.from_step(
            0, lambda s, a: [(1 / 3, *day(s, a, k)) for k in range(3)], 3, 0.9
        )
    )
    options = {"observe": BOTH, "horizon": 6, "returns": range(-30, 40)}
    order = inner.model.states
    env = WithOutcomes(
        inner, lambda e: {"total": e.total_reward}, ssbrl.Priorities(["total"]), **options
    )
    table = ssbrl.solve(env).policy.probabilities.reshape(4, -1, 3)[np.argsort(order)]
    policy = ssbrl.TabularPolicy(table.reshape(-1, 3), observation_space=env.observation_space)
    assert shop_loss(policy) < 1e-6
    assert ssbrl.exploitability(env, None) == pytest.approx(shop_loss(ModelBasedSSB(shop()).policy))


class Dive(gym.Env):
    """Down is a treasure that grows with the distance from the shore. Each step takes time."""

    observation_space, action_space = spaces.Box(0, 12, (1,), np.int32), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return np.int32([0]), {}

    def step(self, action):
        self.place = min(max(self.place + action - 1, 0), 12)
        reward = np.float32([(action == 1) * (self.place + 0.5), -1])
        return np.int32([self.place]), reward, bool(action == 1), False, {}


Haul = namedtuple("Haul", ["treasure", "time"])


def by_field(x, y):
    return higher((x.treasure, x.time), (y.treasure, y.time))


def dive(observe=(), is_named=False):
    if is_named:
        return WithOutcomes(Dive(), lambda e: Haul(*e.total_reward.tolist()), by_field, horizon=30)
    return WithOutcomes(Dive(), total, ssbrl.Priorities([0, 1]), horizon=30, observe=observe)


@pytest.mark.parametrize("observe", [(), "time"])
def test_priorities_over_vector_rewards_find_the_farthest_treasure_soonest(observe):
    policy = trained(env := dive(observe), 2_000).policy
    ends = ssbrl.evaluate(env, policy, episodes=100, seed=0).outcomes
    assert_array_equal(ends, [[12.5, -13]] * 100)


@pytest.mark.parametrize("same_start", [False, True])
def test_outcomes_that_are_met_one_by_one_give_the_mix_that_a_cycle_needs(same_start):
    hands = Simulator(lambda _, a, *rest: (1 + a, 0, True), 4, 3)
    beats = lambda x, y: (x[0] - y[0] + 1) % 3 - 1  # noqa: E731
    env = WithOutcomes(hands, lambda end: [end.observation], beats, same_start=same_start)
    assert_allclose(trained(env, 600).policy.distribution(0), 1 / 3, atol=0.01)


def test_too_many_outcomes_are_refused(monkeypatch):
    monkeypatch.setattr(met, "MOST_COMPARED", 20)
    env = WithOutcomes(Simulator(lambda *x: (0, x[3].random(), True), 1, 1), total, higher)
    with pytest.raises(ValueError, match="more than 20 distinct outcomes.*DeepSSB"):
        trained(env, 100)


@pytest.mark.parametrize("preference", [TOTALS, higher])
def test_a_return_that_is_not_observed_is_still_earned(preference):
    env = paying(preference=preference)
    assert earned(env, trained(env, 200)) == 3


@pytest.mark.parametrize(
    ("kind", "env"),
    [
        (SSBQLearning, paying),
        (SSBQLearning, lambda **more: paying(lambda end: end.info["earned"], **more)),
        (ModelBasedSSB, lambda **more: paying(lambda end: end.info["earned"], **more)),
        (ModelBasedSSB, lambda **more: paying(record=True, **more)),
    ],
)
def test_a_learner_that_cannot_do_without_the_return_stops_and_its_remedy_works(kind, env):
    with pytest.raises(ValueError, match='observe=.*"return".*returns='):
        trained(env(), 6_000, kind)
    seeing = env(observe="return", returns=range(4))
    assert earned(seeing, trained(seeing, 6_000, kind), 100) > 2.7


@pytest.mark.parametrize("kind", [ModelBasedSSB, SSBQLearning])
@pytest.mark.parametrize("wrap", [gym.Wrapper, lambda env: env])
def test_where_no_policy_can_do_without_the_return_every_learner_stops(kind, wrap):
    with pytest.raises(ValueError, match=r'observe=\("time", "return"\)'):
        trained(wrap(gamble(observe="time")), 3_000, kind)
    seeing = gamble(observe=BOTH, returns=range(4))
    assert ssbrl.exploitability(seeing, trained(wrap(seeing), 3_000, kind).policy) < 0.1


@pytest.mark.parametrize("kind", [ModelBasedSSB, SSBQLearning])
@pytest.mark.parametrize("wrap", [gym.Wrapper, lambda env: env])
def test_a_deadline_that_is_not_observed_stops_a_learner_only_if_it_matters(kind, wrap):
    def step(_, action):  # Patience is safe, and so best until the last step.
        return [(0.5, End(), 1), (0.5, End(), 0)] if action else [(0.2, End(), 1), (0.8, 0, 0)]

    inner = ssbrl.ModelEnv(ssbrl.MarkovGame.from_step(0, step, 2, 0.9))
    tight, loose = (wrap(WithOutcomes(inner, total, NO_YES, horizon=x)) for x in (4, 30))
    with pytest.raises(ValueError, match=r'observe=\("time",\)'):
        trained(tight, 5_000, kind)
    assert trained(loose, 5_000, kind).policy.distribution(0)[0] > 0.8


def test_a_users_own_loop_is_warned():
    agent, (state, _) = SSBQLearning(env := paying(), seed=0), env.reset()
    for _ in range(3_000):
        following, *results = env.step(action := agent.act(state))
        agent.observe(state, action, results[0], following, *results[1:])
        state = env.reset()[0] if results[1] else following
    with pytest.warns(RuntimeWarning, match="observe="):
        _ = agent.policy


@pytest.mark.parametrize(
    ("rule", "past"),
    [
        (
            lambda s, a, t, rng: (0, int(rng.random() < 0.3 + 0.4 * (a == t % 2)), False),
            "steps so far",
        ),
        (lambda s, a, t, rng: (int(t == 2 and rng.random() < 0.3), a, False), "still predicts"),
    ],
)
def test_an_inner_env_that_is_not_markov_is_refused(rule, past):
    env = WithOutcomes(Simulator(rule, 2, 2), total, higher, observe="time", horizon=6)
    with pytest.raises(ValueError, match=f"not Markov.*{past}"):
        trained(env, 2_000)


@pytest.mark.parametrize(
    "options", [{}, {"observe": "time", "horizon": 3}, {"observe": "time", "horizon": 9}]
)
def test_an_env_may_end_by_its_own_clock(options):
    inner = Simulator(lambda s, a, t, _: (0, a, t == 2), 1, 2)
    env = WithOutcomes(inner, lambda end: end.total_reward * end.terminated, TOTALS, **options)
    assert earned(env, trained(env, 300)) == 3


def test_the_last_step_by_such_a_clock_may_be_special():
    inner = Simulator(lambda s, a, t, _: (0, a != (t == 2), t == 2), 1, 2)
    env = WithOutcomes(inner, total, TOTALS, observe="time", horizon=3)
    assert earned(env, trained(env, 300)) == 3


def test_an_env_may_be_cut_by_a_time_limit_of_its_own():
    class Limited(Simulator):
        def step(self, action):
            return *super().step(action)[:3], self.time == 3, {}

    inner = Limited(lambda s, a, *_: (0, a, False), 1, 2)
    env = WithOutcomes(inner, lambda end: end.total_reward * end.truncated, TOTALS)
    assert earned(env, trained(env, 300)) == 3


@pytest.mark.parametrize("change", ["reward", "observation", "function"])
def test_endings_that_the_rules_do_not_foresee_are_learnt_as_they_come(change):
    env = inner = paying(observe="return", returns=range(4))
    if change == "reward":
        env = TransformReward(inner, lambda reward: -reward)
    elif change == "observation":
        env = TransformObservation(inner, lambda seen: 3 - seen, inner.observation_space)
    else:
        env = paying(lambda _: inner.unwrapped.earned, observe="return", returns=range(4))
        inner = env
    assert earned(env, trained(env, 300)) == (-3 if change == "reward" else 3)


def test_rewards_that_never_repeat_are_rounded():
    inner = Simulator(lambda s, a, _, rng: (0, rng.normal(a, 1), False), 1, 2)
    env = WithOutcomes(inner, lambda end: end.total_reward > 2, NO_YES, horizon=4)
    assert trained(env, 2_000).policy.distribution(0)[1] == 1


def test_a_model_that_is_too_large_serves_as_far_as_it_reaches(monkeypatch):
    monkeypatch.setattr(inner_model, "MOST_STATES", 200)
    assert earned(dive(), trained(dive(), 1_000)) == 12.5 - 13
    lasting = WithOutcomes(Dive(), lambda end: end.length, higher, horizon=30)
    with pytest.raises(ValueError, match="too many combinations"):
        trained(lasting, 1_000)


@pytest.mark.parametrize(
    "make",
    [shop, dive, lambda: dive(is_named=True), lambda: gamble(observe=BOTH, returns=range(4))],
)
def test_a_run_resumes_and_its_files_need_no_outcome_function(make, tmp_path):
    whole = trained(make(), 700)
    for steps in (401, 700):
        resumed = trained(make(), steps, checkpoint=tmp_path / "run")
    loaded = ssbrl.load(tmp_path / "run", preference=whole.preference)
    for agent in (resumed, loaded, pickle.loads(pickle.dumps(whole))):
        agent.forget_policies()
        assert_array_equal(agent.visits, whole.visits)
        assert_allclose(agent.policy.probabilities, whole.policy.probabilities)


def test_a_box_of_whole_numbers_is_told_that_it_needs_returns_too():
    def boxed(**options):
        inner = TransformObservation(paying().env, np.atleast_1d, spaces.Box(0, 3, (1,), int))
        return WithOutcomes(inner, total, higher, observe="return", **options)

    with pytest.raises(ValueError, match="needs returns=.*range.-100, 100"):
        ModelBasedSSB(boxed())
    ssbrl.train(agent := ModelBasedSSB(env := boxed(returns=range(-100, 100))), env, steps=300)
    assert ssbrl.evaluate(env, agent.policy, episodes=2).reward.mean == 3
