"""FittedQ on tables, against the logger, plain fitted Q-iteration and econml's policy forest.

The eight kinds of Cohort have linear, stepped, curved or constant effects, under a logger with or
without skill. A loss is the shortfall from the best return. Each size sums its kinds, beside the
best rival of each kind. Times are of the CPU.
"""

import itertools
import time

import gymnasium as gym
import numpy as np
import pandas as pd

import ssbrl
from benchmarks.cohorts import Cohort, Dice, Duel, Trial
from benchmarks.harness import Result, in_fresh_process
from benchmarks.plain_fitted_q import boosting, encoder, plain_fitted_q, ridge

SEEDS = range(500, 508)
KINDS = ("linear", "steps", "curved", "constant")
SIZES = ((1_000, 1), (10_000, 1), (1_000, 4), (10_000, 4))  # people and visits
PEOPLE = 2_000  # on whom a loss is measured


def trained(frame, columns, **options):
    roles = {"observation": list(columns)} | ({"episode": "person"} if "person" in frame else {})
    log = ssbrl.Transitions.from_frame(frame, columns=roles)
    ssbrl.train(agent := ssbrl.FittedQ(log, **options), log, seed=0)
    return agent.policy


def as_function(policy):
    return lambda rows: policy.predict(rows)[0]


def losses(kind, people, visits, skill, seed):
    """Return the losses of FittedQ, the logger, ridge and boosting on one problem."""
    cohort = Cohort(seed, kind, visits, skill=skill)
    frame = cohort.log(people, seed)
    rivals = [plain_fitted_q(cohort, frame, regression) for regression in (ridge, boosting)]
    policies = [as_function(trained(frame, cohort.columns)), None, *rivals]
    return [cohort.loss(policy, PEOPLE) for policy in policies]


def cohorts(people, visits, seeds=SEEDS):
    totals = np.zeros(2)
    for kind, skill in itertools.product(KINDS, (0, 3)):
        ours, *rivals = np.mean([losses(kind, people, visits, skill, x) for x in seeds], axis=0)
        totals += ours, min(rivals)
        name = f"Loss: {kind}, {people:,} people, {visits} visit(s), skill {skill}"
        detail = "logger {:.3f}, ridge {:.3f}, boosting {:.3f}".format(*rivals)
        yield Result(name, ours, "", detail, at_most=1.25 * min(rivals) + 0.02)
    yield Result("Their sum, over that of the best rivals", totals[0] / totals[1], at_most=0.8)


def duels(seeds=SEEDS):
    gaps = []
    for seed in seeds:
        duel = Duel(seed)
        policy, rows = trained(duel.log(4_000, seed), duel.columns), duel.log(PEOPLE, 0)
        values = ssbrl.solve_matrix_games(duel.payoffs(rows))[0]
        gaps.append(values.mean() - duel.worst_case(rows, policy.distribution(rows)))
    yield Result("Exploitability on Duel, from 4,000 kicks", np.mean(gaps), "", at_most=0.04)


def trials(seeds=SEEDS):
    trial = Trial()
    preference = ssbrl.Priorities(trial.endpoints, lower=["died", "admissions"], by={"score": 5})
    roles = {"observation": list(trial.columns), "outcome": list(trial.endpoints)}
    for people, aim in ((2_000, 0.03), (8_000, 0.015)):
        gaps = []
        for seed in seeds:
            log = ssbrl.Transitions.from_frame(trial.play(None, people, seed), columns=roles)
            ssbrl.train(agent := ssbrl.FittedQ(log, preference=preference), log, seed=0)
            gaps.append(trial.exploitability(as_function(agent.policy)))
        yield Result(f"Exploitability on Trial, {people:,} people", np.mean(gaps), "", at_most=aim)


def dice(seeds=SEEDS):
    game, gaps = Dice(), []
    for seed in seeds:
        policy = trained(
            game.log(8_000, seed), game.columns, preference=lambda x, y: np.sign(x - y)
        )
        rows = game.log(PEOPLE, 0)
        gaps.append(game.exploitability(rows, policy.distribution(rows)))
    detail = "the best single die has 0.167"
    yield Result(
        "Exploitability on Dice, from 8,000 throws", np.mean(gaps), "", detail, at_most=0.03
    )


def balancing(seeds=SEEDS):
    env, lengths = gym.make("CartPole-v1"), []
    for seed, discount in zip(seeds, itertools.cycle((0.99, 0.95))):
        log = ssbrl.collect(env, steps=10_000, seed=seed)
        ssbrl.train(agent := ssbrl.FittedQ(log, discount=discount), log, seed=0)
        lengths.append(ssbrl.evaluate(env, agent.policy, episodes=5, seed=0).reward.mean)
    name, detail = "CartPole, from 10,000 random steps", f"at least {min(lengths):.0f}"
    yield Result(name, np.mean(lengths), "", detail, at_least=200)


def policy_forest(cohort, frame):
    from econml.policy import DRPolicyForest

    encode = encoder(frame[list(cohort.columns)])
    actions = pd.Index(cohort.actions).get_indexer(frame.action)
    forest = DRPolicyForest(random_state=0, n_jobs=1).fit(frame.reward, actions, X=encode(frame))
    return lambda rows: cohort.actions[forest.predict(encode(rows))]


def against_econml(seed=SEEDS[0]):
    trained(Cohort(0).log(100, 0), Cohort.columns)  # for the imports
    seconds, loss = np.zeros(2), np.zeros(2)
    kinds = ("linear", "steps", "curved")
    for kind in kinds:
        frame = (cohort := Cohort(seed, kind)).log(10_000, seed)
        times = [time.process_time()]
        ours = as_function(trained(frame, cohort.columns))
        times.append(time.process_time())
        theirs = policy_forest(cohort, frame)
        seconds += np.diff([*times, time.process_time()]) / len(kinds)
        loss += np.array([cohort.loss(ours, PEOPLE), cohort.loss(theirs, PEOPLE)]) / len(kinds)
    name, detail = "Faster than DRPolicyForest, on 10,000 rows", "{:.1f} s against {:.0f} s"
    yield Result(name, seconds[1] / seconds[0], "x", detail.format(*seconds), at_least=5)
    detail = "{:.3f} against {:.3f}".format(*loss)
    yield Result("Loss, over DRPolicyForest's", loss[0] / loss[1], "x", detail, at_most=1)


def seconds_for(rows):
    trained(Cohort(0).log(100, 0), Cohort.columns)
    frame, began = Cohort(0, "steps").log(rows, 0), time.process_time()
    trained(frame, Cohort.columns)
    return time.process_time() - began


def growth():
    (short, _), (long, memory) = (in_fresh_process(seconds_for, rows) for rows in (10**5, 10**6))
    detail = f"{long:.0f} s against {short:.1f} s"
    yield Result("Time for 10^6 rows, over that for 10^5", long / short, "x", detail, at_most=15)
    yield Result("Memory for 10^6 rows", memory, "MB", at_most=3_000)


def run():
    for people, visits in SIZES:
        yield from cohorts(people, visits)
    for part in (duels, trials, dice, balancing, growth, against_econml):
        yield from part()
