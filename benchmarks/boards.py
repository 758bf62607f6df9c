"""DeepMinimax on board games, beside the script in negamax.py.

On connect four both learn from PettingZoo's env. Each then plays OpenSpiel's MCTS, with 100
simulations of one random rollout each and its solver on, taking the seats in turn.
"""

import time

import numpy as np
import pyspiel
from pettingzoo.classic import connect_four_v3

import ssbrl
from benchmarks.harness import Result
from benchmarks.negamax import negamax_dqn

SEEDS = range(50_000, 50_003)
STEPS, GAMES = 200_000, 400


def deep_minimax(make_env, steps, seed):
    agent = ssbrl.DeepMinimax(env := make_env())
    ssbrl.train(agent, env, steps=steps, rounds=10, seed=seed, progress=False)
    seats = (agent.policy, agent.opponent_policy)
    return lambda board, mask: seats[board.sum() % 2].predict(board, action_masks=mask)[0]


def against_mcts(choose, seed):
    """Return the share of games won, and that of wins in one move that were not taken."""
    game, wins, misses = pyspiel.load_game("connect_four"), [], []
    rollouts = pyspiel.RandomRolloutEvaluator(1, seed)
    mcts = pyspiel.MCTSBot(game, rollouts, 2.0, 100, 1_000, True, seed, False)
    for seat in np.arange(GAMES) % 2:
        state = game.new_initial_state()
        while not state.is_terminal():
            if state.current_player() != seat:
                state.apply_action(mcts.step(state))
                continue
            cells = np.array([list(row) for row in str(state).split()])
            board = np.stack([cells == "xo"[seat], cells == "xo"[1 - seat]], axis=2)
            move = int(choose(board.astype(np.int8), state.legal_actions_mask()))
            if winning := [x for x in state.legal_actions() if state.child(x).returns()[seat] > 0]:
                misses.append(move not in winning)
            state.apply_action(move)
        wins.append(state.returns()[seat] > 0)
    return np.mean(wins), np.mean(misses)


def connect_four(learn, seed):
    began = time.process_time()
    choose = learn(connect_four_v3.env, STEPS, seed)
    return time.process_time() - began, *against_mcts(choose, seed)


def against_random_play(name, seed):
    """Return the mean return over both seats, after 20,000 steps in four rounds."""
    agent = ssbrl.DeepMinimax(game := pyspiel.load_game(name))
    ssbrl.train(agent, game, steps=20_000, rounds=4, seed=seed, progress=False)
    seats = enumerate((agent.policy, agent.opponent_policy))
    earned = [ssbrl.evaluate(game, x, player=seat, episodes=200, seed=seed) for seat, x in seats]
    return np.mean([each.reward.mean for each in earned])


def run():
    runs = np.array(
        [[connect_four(x, seed) for x in (deep_minimax, negamax_dqn)] for seed in SEEDS]
    )
    (seconds, wins, misses), (its_seconds, its_wins, its_misses) = runs.mean(axis=0)
    name, each = "Connect four: games won against MCTS", runs[:, :, 1].T.round(2).tolist()
    yield Result(name, wins, "", f"{each[0]}", at_least=max(0.15, its_wins))
    yield Result("The script's", its_wins, "", f"{each[1]}")
    yield Result("Wins in one move that are missed", misses, "", f"the script: {its_misses:.2f}")
    times = f"{seconds:.0f} s against {its_seconds:.0f} s"
    yield Result("CPU time / the script's", seconds / its_seconds, "x", times, at_most=2)
    for game in ("breakthrough(rows=5,columns=5)", "hex(board_size=5)", "othello"):
        returns = [against_random_play(game, seed) for seed in SEEDS]
        aim = 0.6 if "breakthrough" in game else None
        each = f"{np.round(returns, 2).tolist()}"
        yield Result(
            f"{game}: return against random play", np.mean(returns), "", each, at_least=aim
        )
