"""DeepMinimax on soccer and on Pursuit, with and without the softening of Pérolat et al. (2016)."""

import time

import gymnasium as gym
import numpy as np

import ssbrl
from benchmarks.harness import Result
from ssbrl.agents.deep.backups import Backups
from ssbrl.envs.pursuit import HEADINGS

SEED = 50_000
EPISODES = 1_000


def residual(backups: Backups, network):
    """Return the weighted mean square of Q(s, a, b) - r - gamma E v(s') over a log's rows."""
    log = backups._log
    q = network.plain(backups.sizes)(backups._features)[log.owners, log.pairs]
    return backups._weights @ (q - backups._targets(network, np.arange(len(q)))) ** 2


class Softened(ssbrl.DeepMinimax):
    """Halves each iteration's change of weights until it lowers the Bellman residual.

    If none does it takes the shortest, a sixteenth, since refusing them all stalls it at once.
    """

    def _iterated(self, network, backups: Backups):
        target, error = super()._iterated(network, backups)
        start = network.in_unit(target.unit, backups.sizes)
        before = residual(backups, start)
        for size in 0.5 ** np.arange(5):
            layers = [
                tuple(old + size * (new - old) for old, new in zip(*pair, strict=True))
                for pair in zip(start.layers, target.layers, strict=True)
            ]
            if residual(backups, trial := target._replace(layers=layers)) < before:
                break
        return trial, error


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


def soccer(kind, steps, rounds):
    """Return the exploitability, and the CPU seconds of training."""
    model = ssbrl.from_openspiel("markov_soccer", discount=0.9)
    cells = np.array([list(board.replace("\n", "")) for board in model.states])
    planes = np.hstack([cells == piece for piece in "aAbBO"])
    env, began = ssbrl.ModelEnv(model), time.process_time()
    is_table = kind is ssbrl.ModelBasedMinimax
    agent = kind(env) if is_table else kind(env, features=planes.__getitem__)
    history = ssbrl.train(agent, env, steps=steps, rounds=rounds, seed=SEED, progress=False)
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
    loss, seconds = soccer(ssbrl.DeepMinimax, 10**5, 10)
    yield Result("Soccer, 100,000 steps in ten rounds", loss, "", f"{seconds:.0f} s", at_most=0.1)
    for steps in (20_000, 10**5):
        for kind in (ssbrl.DeepMinimax, Softened, ssbrl.ModelBasedMinimax):
            loss, seconds = soccer(kind, steps, 1)
            name = f"Soccer, {steps:,} random steps: {kind.__name__}"
            yield Result(name, loss, "", f"{seconds:.0f} s")

    env = gym.make("ssbrl/Pursuit-v0")
    agent = ssbrl.DeepMinimax(env)
    ssbrl.train(agent, env, steps=50_000, rounds=5, seed=SEED, progress=False)
    for (pursuer, evader), mean in pursuit_table(agent, env).items():
        yield Result(f"Pursuit: the {pursuer} pursuer's return from the {evader} evader", mean, "")
