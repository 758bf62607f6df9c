"""What the default learners find in a log, beside copying it and solving its counted model.

The problems and both rivals are in logged_problems.py, and every loss is exact. Near-experts play
an equilibrium, but uniformly in a tenth of their steps.
"""

from functools import partial

import numpy as np

import ssbrl
from benchmarks import logged_problems as problems
from benchmarks.harness import Result

SEEDS = range(50_000, 50_020)
PROBLEMS = {
    "wandering MDP": problems.wandering,
    "staged MDP": problems.staged,
    "paying MDP": problems.paying,
    "tennis": problems.tennis,
    "wandering game": partial(problems.wandering, states=20, actions=3, replies=3),
    "staged game": partial(problems.staged, stages=3, width=6, actions=3, replies=3),
    "game of turns": partial(problems.staged, stages=5, actions=3, replies=3, turns=True),
}
LOGGERS = {"near-experts": 0.1, "uniform play": 1.0}
AIMS = {300: 1.5, 3_000: 1.25}
SURVIVAL = {2_000: (0.79, 20), 17_000: (0.82, 10), 200_000: (0.85, 3)}  # the aim, and the logs


def learnt(log):
    ssbrl.train(agent := ssbrl.ModelBasedMinimax(log), log, seed=0, progress=False)
    return agent.policy


def losses(model, log):
    ways = (learnt, problems.copied, problems.counted)
    return [ssbrl.exploitability(model, way(log)) for way in ways]


def against_rivals(name, rows, aim):
    ours, copying, counting = np.mean(rows, axis=0)
    detail = f"{ours:.4f}; copying {copying:.4f}, counting {counting:.4f}"
    return Result(
        f"{name}: loss / rival's", ours / min(copying, counting), "x", detail, at_most=aim
    )


def sepsis(seeds=SEEDS):
    model, clinicians = problems.sepsis()
    best = model.start @ ssbrl.solve(model).values
    for patients, (aim, logs) in SURVIVAL.items():
        drawn = (problems.logged(model, patients, clinicians, seed=seed) for seed in seeds[:logs])
        ours, copying, counting = best - np.mean([losses(model, log) for log in drawn], axis=0)
        detail = f"copying {copying:.3f}, counting {counting:.3f}, optimum {best:.3f}"
        yield Result(f"Sepsis, {patients:,} patients: survival", ours, "", detail, at_least=aim)


def families(seeds=SEEDS):
    for name, make in PROBLEMS.items():
        models = {seed: make(seed) for seed in seeds}
        for logger, errors in LOGGERS.items():
            seats = {seed: problems.players(model, errors) for seed, model in models.items()}
            for episodes, aim in AIMS.items():
                rows = [
                    losses(model, problems.logged(model, episodes, *seats[seed], seed=seed))
                    for seed, model in models.items()
                ]
                yield against_rivals(f"{name}, {episodes:,} episodes of {logger}", rows, aim)


def rare_prize(seeds=SEEDS[:6]):
    models = ((seed, problems.ladder(seed)) for seed in seeds)
    rows = [losses(model, problems.logged(model, 500, seed=k, horizon=125)) for k, model in models]
    yield against_rivals("A rare prize among 37,000 states", rows, 1)


def outcomes(seeds=SEEDS):
    rows = []
    for seed in seeds:
        log = problems.logged(model := problems.cyclic_outcomes(seed), 5_000, seed=seed)
        agent = ssbrl.ModelBasedSSB(log, preference=model.preference)
        ssbrl.train(agent, log, progress=False)
        rows.append([ssbrl.exploitability(model, policy) for policy in (agent.policy, None)])
    ours, logger = np.mean(rows, axis=0)
    name, detail = "ModelBasedSSB, 5,000 episodes: loss / logger's", f"{ours:.4f}; {logger:.4f}"
    yield Result(name, ours / logger, "x", detail, at_most=0.25)


def run():
    for part in (sepsis, families, rare_prize, outcomes):
        yield from part()
