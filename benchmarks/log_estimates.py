"""How often the 95% intervals from a log hold the truth, how wide they are, and what they cost.

Each trial draws a fresh log. A fixed policy goes through `evaluate`: over counted states it is the
optimum, or 70% the logger and 30% the optimum, and on a table it is a rule. A learnt one comes from
the whole log, by ModelBasedMinimax or on a table FittedQ, and is estimated by `cross_validate`. The
tables have no logged probabilities.
"""

import warnings
from functools import partial

import gymnasium as gym
import numpy as np

import ssbrl
from benchmarks import logged_problems as problems
from benchmarks.cohorts import EFFECTS, Cohort, Duel, Trial
from benchmarks.harness import Result, timed

SEEDS = range(60_000, 60_060)
# A problem, the share of uniform steps in its logger's play, the episodes, and their time limit.
CASES = {
    "sepsis": (lambda: problems.sepsis()[0], None, 2_000, None),
    "wandering MDP, uniform": (partial(problems.wandering, 1), 1.0, 500, None),
    "wandering MDP, near-expert": (partial(problems.wandering, 2), 0.1, 500, None),
    "wandering MDP, tiny log": (partial(problems.wandering, 3, states=5), 0.5, 30, None),
    "40 stages": (partial(problems.staged, 4, stages=40, width=3, actions=2), 0.5, 500, None),
    "discounted, masked, cut off": (partial(problems.paying, 5), 0.5, 300, 8),
    "tennis": (partial(problems.tennis, 6), 0.3, 500, None),
}
# Cohorts of 2,000: their effects, visits and skill, and the widest half-width for a fixed rule.
COHORTS = {
    "one visit": (EFFECTS[:4], 1, 0.0, 0.25),
    "three visits": (EFFECTS[:4], 3, 0.0, 0.5),
    "one visit, skilled logger": (EFFECTS[:4], 1, 3.0, None),
    "three visits, skilled logger": (EFFECTS[:4], 3, 3.0, None),
    "no action matters": (("none",), 1, 0.0, 0.25),
}


def value(model, policy, opponent, *, discount=1.0, limit=None):
    """Return the exact return of two tables, from a dense linear system."""
    states = model.n_states
    joint = (policy[:states, :, None] * opponent[:states, None]).reshape(states, -1)
    moves = model.graph.onward.tocoo()
    step, paid = np.zeros((states, states)), (joint * model.rewards.reshape(states, -1)).sum(axis=1)
    weights = discount * joint.ravel()[moves.row] * moves.data
    np.add.at(step, (moves.row // joint.shape[1], moves.col), weights)
    if limit is not None:
        paid = paid - np.linalg.matrix_power(step, limit) @ paid
    return model.start @ np.linalg.solve(np.eye(states) - step, paid)


def attempt(estimate):
    """Return an estimate, or None if the log cannot support one."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            return estimate()
        except ValueError:
            return None


def trained(agent, log):
    ssbrl.train(agent, log, seed=0, progress=False)
    return agent.policy.probabilities


def rewards_trial(name, seeds):
    build, errors, episodes, limit = CASES[name]
    model, rows = build(), []
    seats = [problems.sepsis()[1]] if errors is None else problems.players(model, errors)
    logger, opponent = [*seats, np.ones((model.n_states, 1))][:2]
    best = problems.players(model, 0)[0]
    fixed = {"near the logger": 0.7 * logger + 0.3 * best, "optimal": best}
    truths = {kind: value(model, each, opponent, limit=limit) for kind, each in fixed.items()}
    worth = partial(value, model, opponent=opponent, discount=model.discount)
    for seed in seeds:
        log, row = problems.logged(model, episodes, *seats, seed=seed, horizon=limit), {}
        for kind, policy in fixed.items():
            found = attempt(partial(ssbrl.evaluate, log, policy))
            row[kind] = (found and found.reward, truths[kind])
        agent = ssbrl.ModelBasedMinimax(log)
        found = attempt(partial(ssbrl.cross_validate, agent, log, seed=seed))
        truth = worth(trained(agent, log))
        row["learnt"] = (found and found.value, truth)
        rows.append(row | {"gain": (found and found.gain, truth - worth(logger))})
    return rows


def outcomes_trial(seeds):
    model, rows = problems.cyclic_outcomes(7), []
    best, preference = ssbrl.solve(model).policy, model.preference
    against = preference.matrix @ ssbrl.outcome_distribution(model, None)
    for seed in seeds:
        log = problems.logged(model, 2_000, seed=seed)
        agent = ssbrl.ModelBasedSSB(log, preference=preference)
        fixed = attempt(partial(ssbrl.compare, log, best, None, preference=preference))
        learnt = attempt(partial(ssbrl.cross_validate, agent, log, seed=seed))
        own, other = (ssbrl.outcome_distribution(model, p) for p in (best, trained(agent, log)))
        margins = (fixed and fixed.margin, own @ against), (learnt and learnt.gain, other @ against)
        rows.append(dict(zip(("optimal", "gain"), margins, strict=True)))
    return rows


class Leaning:
    """Pushes a cart towards where its pole is falling."""

    def predict(self, observation):
        return int(observation[2] + observation[3] > 0), None


def continuous_trial(seeds):
    """Log 5 steps of uniform play at a time, which cost the square of the pole's speed."""
    env = gym.make("CartPole-v1", max_episode_steps=5)
    env = gym.wrappers.TransformReward(env, lambda _: -(env.unwrapped.state[3] ** 2))
    truth = ssbrl.evaluate(env, Leaning(), episodes=20_000, seed=0).reward.mean
    logs = (ssbrl.collect(env, steps=5_000, seed=seed) for seed in seeds)
    found = (attempt(partial(ssbrl.evaluate, log, Leaning())) for log in logs)
    return [{"deterministic": (each and each.reward, truth)} for each in found]


def by_severity(rows):
    return np.where(rows["severity"] > 0, "drug", "rest")


def table_of(problem, frame):
    columns = {"observation": list(problem.columns)}
    return ssbrl.Transitions.from_frame(
        frame, columns=columns | {"episode": "person" if "person" in frame else None}
    )


def cohorts(name, seeds):
    """Yield a fresh cohort for each seed, with its log and its best return."""
    effects, visits, skill, _ = COHORTS[name]
    for seed in seeds:
        cohort = Cohort(seed, effects[seed % len(effects)], visits, skill=skill)
        yield seed, cohort, table_of(cohort, cohort.log(2_000, seed)), cohort.best_return(100_000)


def rule_trial(name, seeds):
    rows = []
    for _, cohort, log, best in cohorts(name, seeds):
        found = attempt(partial(ssbrl.evaluate, log, lambda row: by_severity(row).item()))
        rows.append({"fixed rule": (found and found.reward, best - cohort.loss(by_severity))})
    return rows


def learnt_trial(name, seeds):
    rows = []
    for seed, cohort, log, best in cohorts(name, seeds):
        agent = ssbrl.FittedQ(log)
        found = attempt(partial(ssbrl.cross_validate, agent, log, seed=seed))
        ssbrl.train(agent, log, seed=seed, progress=False)
        loss = cohort.loss(lambda people, agent=agent: agent.policy.predict(people)[0], 5_000)
        single = found and found.single_action
        single_loss = single and cohort.loss(lambda people, x=single: [x] * len(people), 5_000)
        rows.append(
            {
                "learnt": (found and found.value, best - loss),
                "gain": (found and found.gain, cohort.loss(None, 5_000) - loss),
                "gain over one action": (
                    single and found.gain_over_single,
                    (single_loss or 0) - loss,
                ),
            }
        )
    return rows


def duel_trial(seeds):
    """Challenge uniform kicks. The truth is what the rival that was learnt concedes."""
    rows = []
    for seed in seeds:
        duel = Duel(seed)
        found = ssbrl.challenge(table_of(duel, duel.log(4_000, seed)), None, seed=seed)
        kicks = duel.log(20_000, seed + 1)
        goals = np.sum(duel.payoffs(kicks).mean(axis=1) * found.policy.distribution(kicks), axis=1)
        rows.append({"rival": (found.margin, -goals.mean())})
    return rows


def priorities_trial(seeds):
    """Set a rule, and what FittedQ learns, against the logged care of 2,000 patients."""
    trial, rows = Trial(), []
    preference = ssbrl.Priorities(trial.endpoints, lower=trial.endpoints[:2], by={"score": 5})
    patients, scores = trial.scores_against(None)

    def rule(rows):
        return np.where(rows["frailty"] > 0, "gentle", "bold")

    against_none = trial.margin(rule, lambda rows: ["none"] * len(rows))
    for seed in seeds:
        frame = trial.play(None, 2_000, seed)
        observed, outcomes = frame[list(trial.columns)], frame[list(trial.endpoints)]
        log = ssbrl.Transitions(observed, frame.action, None, None, outcomes=outcomes)
        policies = (lambda row: rule(row).item(), lambda _: "none")
        fixed = attempt(partial(ssbrl.compare, log, *policies, preference=preference))
        agent = ssbrl.FittedQ(log, preference=preference)
        learnt = attempt(partial(ssbrl.cross_validate, agent, log, seed=seed))
        ssbrl.train(agent, log, seed=seed, progress=False)
        truth = np.sum(agent.policy.distribution(patients) * scores, axis=1).mean()
        rows.append(
            {
                "fixed rule": (fixed and fixed.margin, against_none),
                "gain": (learnt and learnt.gain, truth),
            }
        )
    return rows


def coverage(name, trial, seeds, widest=None):
    rows = trial(seeds)
    for kind in rows[0]:
        answers = [row[kind] for row in rows if row[kind][0]]
        held = sum(found.low - 1e-9 <= truth <= found.high + 1e-9 for found, truth in answers)
        radius = np.mean([(found.high - found.low) / 2 for found, _ in answers] or [np.nan])
        detail = f"{held} of {len(answers)} answers to {len(rows)} logs, half-width {radius:.3g}"
        # A refusal is no wrong answer, but refusing most logs must not pass.
        covered = 100 * held / max(len(answers), len(rows) / 2)
        yield Result(f"{name}, {kind}: coverage", covered, "%", detail, at_least=90)
        if widest and not kind.startswith("gain"):
            yield Result(f"{name}, {kind}: half-width", radius, "", at_most=widest)
        if name == "no action matters" and kind.startswith("gain"):
            claimed = 100 * sum(found.low > 0 for found, _ in answers) / len(rows)
            yield Result(f"{name}, {kind}: claimed", claimed, "%", at_most=10)


def speed():
    model, clinicians = problems.sepsis()
    log = ssbrl.collect(ssbrl.ModelEnv(model), steps=10**6, policy=clinicians, seed=0)
    agent = ssbrl.ModelBasedMinimax(log)
    fitting, _ = timed(lambda: trained(agent, log))
    for name, work in [
        ("evaluate", lambda: ssbrl.evaluate(log, clinicians)),
        ("cross_validate", lambda: ssbrl.cross_validate(agent, log, seed=0)),
    ]:
        seconds, _ = timed(work)
        detail = f"{seconds:.2f} s against {fitting:.2f} s"
        yield Result(f"{name} on 10^6 steps / training", seconds / fitting, "x", detail)


def growth():
    """Time uniform play under a time limit that is marked as an ending, and ten times both."""
    seconds = []
    for limit in (1_000, 10_000):
        rng, rows = np.random.default_rng(0), np.arange(100 * limit)
        states, actions = rng.integers(50, size=len(rows)), rng.integers(4, size=len(rows))
        log = ssbrl.Transitions(
            states, actions, (states + actions) % 2, None, episodes=rows // limit
        )
        seconds.append(timed(partial(ssbrl.evaluate, log, None))[0])
    detail = f"{seconds[1]:.2f} s against {seconds[0]:.2f} s"
    name = "evaluate under a time limit, 10^6 steps / 10^5"
    yield Result(name, seconds[1] / seconds[0], "x", detail, at_most=15)


def run(seeds=SEEDS):
    for name in CASES:
        widest = 0.06 if name == "sepsis" else None
        yield from coverage(name, partial(rewards_trial, name), seeds, widest)
    for name, (*_, widest) in COHORTS.items():
        yield from coverage(name, partial(rule_trial, name), seeds, widest)
        yield from coverage(name, partial(learnt_trial, name), seeds)
    yield from coverage("prioritised endpoints", priorities_trial, seeds)
    yield from coverage("penalty kicks", duel_trial, seeds)
    yield from coverage("cyclic outcomes", outcomes_trial, seeds)
    yield from coverage("CartPole", continuous_trial, seeds)
    yield from speed()
    yield from growth()
