"""DeepMinimax on soccer and on Pursuit.

Soccer is OpenSpiel's, at a discount of 0.9, and the network sees a flag for each piece in each
cell. Its figures are exact exploitabilities. Pursuit's are means over 1,000 episodes, within 0.06.
"""

import time

import gymnasium as gym
import numpy as np

import ssbrl
from benchmarks.harness import Result
from ssbrl.envs.pursuit import HEADINGS

SEED = 50_000
EPISODES = 1_000


class Chaser:
    """Heads straight for the evader."""

    def predict(self, observation):
        return (HEADINGS @ (observation[2:] - observation[:2])).argmax(), None


class Dodger:
    """Heads for the right side, by whichever of three headings ends farthest from the pursuer."""

    def predict(self, observation):
        onward = np.array([0, 1, 7])
        ends = (observation[2:] + 0.12 * HEADINGS[onward]).clip(0, 1)
        return onward[np.linalg.norm(ends - observation[:2], axis=1).argmax()], None


def soccer(kind, steps, rounds, seed=SEED):
    """Return the exploitability, and the CPU seconds of training."""
    model = ssbrl.from_openspiel("markov_soccer", discount=0.9)
    cells = np.array([list(board.replace("\n", "")) for board in model.states])
    planes = np.hstack([cells == piece for piece in "aAbBO"])
    env, began = ssbrl.ModelEnv(model), time.process_time()
    is_table = kind is ssbrl.ModelBasedMinimax
    agent = kind(env) if is_table else kind(env, features=planes.__getitem__)
    history = ssbrl.train(agent, env, steps=steps, rounds=rounds, seed=seed, progress=False)
    return history["exploitability"][-1], time.process_time() - began


def pursuit_table(agent, env):
    """Return the pursuer's mean return, for each pursuer and each evader."""
    pursuers = {"uniform": None, "heuristic": Chaser(), "learnt": agent.policy}
    evaders = {"uniform": None, "heuristic": Dodger(), "learnt": agent.opponent_policy}
    return {
        (row, column): ssbrl.evaluate(
            env, pursuer, opponent=evader, episodes=EPISODES, seed=SEED + 1
        ).reward.mean
        for row, pursuer in pursuers.items()
        for column, evader in evaders.items()
    }


def run():
    losses, seconds = np.transpose(
        [soccer(ssbrl.DeepMinimax, 10**5, 10, SEED + k) for k in range(4)]
    )
    detail = f"{losses.round(3)}, in {seconds.mean():.0f} s each"
    yield Result("Soccer, 100,000 steps in ten rounds", losses.mean(), "", detail, at_most=0.1)
    for steps in (20_000, 10**5):
        for kind in (ssbrl.DeepMinimax, ssbrl.ModelBasedMinimax):
            loss, seconds = soccer(kind, steps, 1)
            name = f"Soccer, {steps:,} random steps: {kind.__name__}"
            yield Result(name, loss, "", f"{seconds:.0f} s")

    env = gym.make("ssbrl/Pursuit-v0")
    agent = ssbrl.DeepMinimax(env)
    ssbrl.train(agent, env, steps=50_000, rounds=5, seed=SEED, progress=False)
    for (pursuer, evader), mean in pursuit_table(agent, env).items():
        yield Result(f"Pursuit: the {pursuer} pursuer's return from the {evader} evader", mean, "")
