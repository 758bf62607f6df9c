import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl.data import collection, rollout
from ssbrl.interaction.signature import signature_of
from ssbrl.spaces import Index


def small_game():
    rng = np.random.default_rng(0)
    chances, rewards = rng.dirichlet(np.ones(3), (3, 2, 2)), rng.normal(size=(3, 2, 2))
    return ssbrl.MarkovGame(chances, rewards, 0.9, mask=[[1, 1], [1, 0], [1, 1]]), chances, rewards


@pytest.mark.parametrize("source", ["collect", "sample"])
def test_a_log_follows_the_model_and_its_masks(source):
    game, chances, rewards = small_game()
    if source == "sample":
        log = ssbrl.sample(game, 12_000, seed=0)
    else:
        log = ssbrl.collect(ssbrl.ModelEnv(game), steps=12_000, seed=0)
    rows = (log.observations, log.actions, log.opponent_actions)
    assert (len(log), log.discount, log.coverage().fraction) == (12_000, 0.9, 1)
    assert_allclose(log.rewards, rewards[rows])
    assert_array_equal(log.next_masks, game.mask[log.next_observations])
    counts = np.zeros(chances.shape)
    np.add.at(counts, (*rows, log.next_observations), 1)
    assert not counts[1, 1].any()
    logged = counts[game.mask]
    assert_allclose(logged / logged.sum(axis=-1, keepdims=True), chances[game.mask], atol=0.06)


def test_sample_is_uniform_over_what_is_available():
    counts = ssbrl.sample(small_game()[0], 50_000, seed=1).coverage().counts
    assert_allclose(counts[counts > 0], [5_000] * 10, rtol=0.05)


def test_a_seed_fixes_the_log():
    env = gym.make("CartPole-v1")
    first, again, other = (ssbrl.collect(env, steps=100, seed=seed) for seed in (1, 1, 2))
    assert_array_equal(first.observations, again.observations)
    assert not np.array_equal(first.actions, other.actions)


def test_a_time_limit_neither_terminates_nor_joins_episodes():
    log = ssbrl.collect(gym.make("CartPole-v1", max_episode_steps=3), steps=9, seed=0)
    assert not log.terminated.any()
    joined = (log.next_observations[:-1] == log.observations[1:]).all(axis=1)
    assert joined.tolist() == [True, True, False, True, True, False, True, True]


def test_both_players_follow_their_policies():
    first, second = np.eye(2)[[1, 0, 0]], np.eye(2)[[0, 1, 1]]
    env = ssbrl.ModelEnv(small_game()[0])
    log = ssbrl.collect(env, steps=50, policy=first, opponent=second, seed=0)
    assert_array_equal(log.actions, log.observations == 0)
    assert_array_equal(log.opponent_actions, log.observations != 0)


def test_tuple_observations_become_rows():
    log = ssbrl.collect(gym.make("Blackjack-v1"), steps=50, seed=0)
    assert tuple(log.observations[0]) == gym.make("Blackjack-v1").reset(seed=0)[0]
    assert log.terminated[log.actions == 0].all()


def with_outcomes(name, **options):
    labels = ["short", "long", "cut"]
    return ssbrl.WithOutcomes(
        gym.make(name),
        lambda end: labels[int(end.length > 3) if end.terminated else 2],
        ssbrl.Preference.dominance([0, 1, 2], labels=labels),
        **options,
    )


MODELLED = {
    "outcomes": lambda: gym.make("ssbrl/Millionaire-v0"),
    "outcomes or a time limit": lambda: gym.make("ssbrl/Millionaire-v0", max_episode_steps=2),
    "game": lambda: gym.wrappers.TimeLimit(ssbrl.ModelEnv(small_game()[0]), 7),
    "toy text": lambda: gym.make("FrozenLake-v1", max_episode_steps=9),
    "toy text with masks": lambda: gym.make("Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"),
    "wrapped": lambda: with_outcomes("FrozenLake-v1", horizon=6),
    "wrapped with masks": lambda: with_outcomes("ssbrl/Millionaire-v0", horizon=5, observe="time"),
    "wrapped with the start": lambda: ssbrl.WithOutcomes(
        ssbrl.ModelEnv(ssbrl.MarkovGame(small_game()[1][:, 0], np.zeros((3, 2)), 0.9)),
        lambda end: end.observation,
        ssbrl.Preference.dominance([0, 1, 2]),
        horizon=3,
        observe="start",
        same_start=True,
    ),
    "wrapped with the return": lambda: with_outcomes(
        "FrozenLake-v1", horizon=8, observe=("time", "return", "start"), returns=[0]
    ),
}


@pytest.mark.parametrize("name", MODELLED)
@pytest.mark.parametrize("kind", ["uniform", "array", "table"])
def test_compiled_play_gives_the_log_that_stepping_does(name, kind, monkeypatch):
    signature, rng = signature_of(MODELLED[name]()), np.random.default_rng(0)
    seats = {"policy": signature.action_space, "opponent": signature.opponent_space}
    players = {}
    for seat, space in seats.items():
        if space is not None and kind != "uniform":
            table = rng.dirichlet(np.ones(space.n), Index(signature.observation_space).size)
            players[seat] = table if kind == "array" else ssbrl.TabularPolicy(table)

    def two_logs():
        env = MODELLED[name]()
        return [ssbrl.collect(env, steps=600, seed=seed, **players) for seed in (3, 4)], env

    stepped, stepped_env = two_logs()
    monkeypatch.setattr(rollout, "FEWEST_STEPS", 1)
    monkeypatch.delattr(collection, "_stepped")
    compiled, compiled_env = two_logs()
    assert compiled_env.np_random.random() == stepped_env.np_random.random()
    for one, other in zip(stepped, compiled, strict=True):
        assert one.fingerprint() == other.fingerprint()
        assert one.same_start == other.same_start == signature.same_start
        assert_array_equal(one.episodes, other.episodes)
        assert_array_equal(one.outcomes, other.outcomes)
        assert_allclose(one.probabilities, other.probabilities)


def test_a_wrapper_that_records_is_really_stepped(monkeypatch):
    monkeypatch.setattr(rollout, "FEWEST_STEPS", 1)
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1"))
    log = ssbrl.collect(env, steps=100, seed=0)
    assert (
        list(env.length_queue)
        == log.by_episode.lengths[~log.truncated[log.by_episode.last]].tolist()
    )


def test_outcomes_are_logged_by_label():
    log = ssbrl.collect(with_outcomes("FrozenLake-v1", horizon=50), steps=300, seed=0)
    whole = ~log.truncated[log.by_episode.last]
    assert log.outcomes[log.terminated].tolist() == [
        "long" if length > 3 else "short" for length in log.by_episode.lengths[whole]
    ]


def test_probabilities_are_the_first_players_after_its_mask():
    env, policy = ssbrl.ModelEnv(small_game()[0]), ssbrl.TabularPolicy([[0.25, 0.75]] * 3)
    log = ssbrl.collect(env, steps=100, policy=policy, seed=0)
    assert_array_equal(
        log.probabilities, np.where(log.observations == 1, 1, 0.25 + log.actions / 2)
    )
    mixture = ssbrl.MixturePolicy([policy, policy], [0.5, 0.5])
    assert ssbrl.collect(env, steps=5, policy=mixture).probabilities is None


class Thrifty(gym.Env):
    """Counts to 3 in one array, which is its outcome too. Then it times out, offering nothing."""

    observation_space, action_space = gym.spaces.Box(0, 99), gym.spaces.MultiDiscrete([2])
    same_start = True

    def reset(self, *, seed=None, options=None):
        self.count = np.zeros(1, "f")
        self.info = getattr(self, "info", {"outcome": np.zeros(1)})
        return self.count, {}

    def step(self, action):
        self.count += 1
        self.info["outcome"] += 1
        self.info["action_mask"] = np.full(2, self.count < 3)
        return self.count, 0, False, self.count[0] == 3, self.info


class Flipper:
    action = np.zeros(1, int)

    def predict(self, observation):
        self.action[0] = observation[0] % 2
        return self.action, None


def test_arrays_that_are_reused_are_copied_and_a_time_out_may_offer_nothing():
    log = ssbrl.collect(Thrifty(), steps=6, policy=Flipper())
    assert log.observations.ravel().tolist() == [0, 1, 2] * 2
    assert log.actions.ravel().tolist() == [0, 1, 0] * 2
    assert np.ravel(log.outcome_labels).tolist() == [3, 6]
    assert (log.episodes.tolist(), log.signature.same_start) == ([0, 0, 0, 1, 1, 1], True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ssbrl.collect(gym.make("CartPole-v1"), steps=0), "steps must be"),
        (lambda: ssbrl.collect("CartPole-v1"), "gym.make"),
        (lambda: ssbrl.collect(small_game()[0]), "ModelEnv"),
        (lambda: ssbrl.collect(gym.make("Pendulum-v1")), "actions must be finite"),
        (lambda: ssbrl.collect(gym.make_vec("CartPole-v1", 2)), "single env"),
        (lambda: ssbrl.collect(gym.make("FrozenLake-v1"), opponent=[[1]]), "needs a game"),
        (
            lambda: ssbrl.collect(
                gym.wrappers.TimeAwareObservation(gym.make("CartPole-v1"), flatten=False)
            ),
            "Flatten",
        ),
        (lambda: ssbrl.sample(gym.make("CartPole-v1"), 10), "no model"),
        (lambda: ssbrl.sample(small_game()[0], -1), "n must be"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
