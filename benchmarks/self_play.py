"""ModelBasedMinimax in ten rounds, against one batch and OpenSpiel's Q-learners, at equal steps."""

import numpy as np
from open_spiel.python.algorithms.tabular_qlearner import QLearner
from open_spiel.python.rl_environment import StepType, TimeStep

import ssbrl
from benchmarks.harness import Result

SEEDS = (50_000, 50_001)
# Each game with its discount, its steps, and the most that ten rounds may lose.
GAMES = {
    "markov_soccer": (0.9, 10**5, 0.08),
    "oshi_zumo(coins=12,size=2,min_bid=1)": (1, 10**5, None),
    "tic_tac_toe": (1, 300_000, 0.05),
    "goofspiel(num_cards=4)": (1, 20_000, None),
}


def ours(game, steps, rounds, seed):
    agent = ssbrl.ModelBasedMinimax(env := ssbrl.ModelEnv(game))
    ssbrl.train(agent, env, steps=steps, rounds=rounds, seed=seed, eval_every=100)
    return agent.policy, agent.opponent_policy


def q_learners(game, steps, seed):
    """Two independent learners at OpenSpiel's defaults. Each sees the steps on which it moves."""
    np.random.seed(seed)  # noqa: NPY002 (they draw from the global generator)
    masks = (game.mask, game.opponent_mask)
    learners = [
        QLearner(seat, mask.shape[1], discount_factor=game.discount)
        for seat, mask in enumerate(masks)
    ]

    def shown(state, earned, kind):
        legal = [np.flatnonzero(mask[state]).tolist() for mask in masks]
        return TimeStep({"info_state": [state] * 2, "legal_actions": legal}, earned, None, kind)

    env, earned = ssbrl.ModelEnv(game), np.zeros(2)
    state, _ = env.reset(seed=seed)
    for _ in range(steps):
        actions, view = [0, 0], shown(state, earned, StepType.MID)
        for seat in (0, 1) if game.to_move is None else [game.to_move[state]]:
            actions[seat], earned[seat] = learners[seat].step(view).action, 0.0
        following, reward, terminated, _, _ = env.step(np.array(actions))
        earned += (reward, -reward)
        if terminated:
            for learner in learners:
                learner.step(shown(state, earned, StepType.LAST))
            following, earned = env.reset()[0], np.zeros(2)
        state = following
    views = [shown(state, earned, StepType.MID) for state in range(game.n_states)]
    return [np.array([each.step(view, True).probs for view in views]) for each in learners]


def loss(game, pairs):
    """Return the mean exploitability of each seat."""
    each = [[ssbrl.exploitability(game, p, player=i) for i, p in enumerate(pair)] for pair in pairs]
    return np.mean(each, axis=0)


def run():
    for name, (discount, steps, most) in GAMES.items():
        game = ssbrl.from_openspiel(name, discount=discount)
        rounds, batch = (loss(game, [ours(game, steps, n, s) for s in SEEDS]) for n in (10, 1))
        rival = loss(game, [q_learners(game, steps, seed) for seed in SEEDS])
        most = batch.mean() / 2 if name.startswith("oshi") else most
        detail = (
            f"by seat {rounds.round(3)}; one batch {batch.round(3)}; OpenSpiel {rival.round(3)}"
        )
        yield Result(f"{name}, {steps:,} steps", rounds.mean(), "", detail, at_most=most)
