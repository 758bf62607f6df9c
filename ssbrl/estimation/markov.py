"""Whether a log's counted states are Markov, and what to remember where they are not.

In a Markov state, the past does not predict what follows a choice. So the steps of each choice are
grouped by a fact about their past, and a chi-square test compares the groups' rewards and
successors (after Anderson and Goodman, 1957).
"""

from dataclasses import replace

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.data import Transitions
from ssbrl.estimation.steps import Steps, ranks

TIME, EARNED, LAST_ACTION = "the number of steps so far", "the reward so far", "the last action"
SIGNIFICANCE = 1e-6  # A false alarm can cost the user an answer.
FEWEST_STEPS = 5  # of a group that is tested, or of the endings that mark a time limit
BINS = 8
MOST_TESTED = 200_000  # steps


def check_markov(log: Transitions) -> None:
    """Refuse a log whose past predicts what follows its states."""
    if past := telling_past(log):
        raise ValueError(not_markov(past))


def telling_past(log: Transitions) -> str | None:
    """Name a fact about the past that predicts what follows a state, if the log shows one."""
    if log.episodes is None or not log.is_countable:
        return None
    return _telling_past(_with_last_step_apart(Steps.of(log, 0, 1.0)))


def not_markov(past: str) -> str:
    return (
        f"The log's state is not Markov: after the same observation and action, {past} still "
        "predicts what follows. Add to the observation what it leaves out."
    )


def markov_steps(steps: Steps) -> tuple[Steps | None, str | None]:
    """Return the steps with a memory that makes them Markov, or None; and the past that told."""
    timed = _with_last_step_apart(steps)
    past = _telling_past(timed)
    if past == TIME:
        steps = replace(steps, ends=steps.is_over, limit=None).remembering(steps.time + 1.0)
    elif past == EARNED:
        steps = steps.remembering(steps.earned)
    else:
        return None if past else timed, past
    return markov_steps(steps)[0], past


def _with_last_step_apart(steps: Steps) -> Steps:
    """Find a time limit that the log marks as an ending, and give its step states of its own."""
    is_final = steps.time == steps.time.max()
    closing = is_final & steps.ends
    if closing.sum() < max(FEWEST_STEPS, is_final.sum() - 1) or is_final.all():
        return steps
    counts = steps.counted(steps.actions, int(np.prod(steps.sizes)))
    if np.log(counts.ending[counts.step_choices[closing]]).sum() > np.log(1e-4):
        return steps  # The states explain these endings.
    memory = ranks(steps.memory, np.stack([is_final, np.zeros_like(is_final)]))
    return replace(steps, memory=memory, limit=int(steps.time.max()) + 1)


def _telling_past(steps: Steps) -> str | None:
    from scipy.special import chdtrc

    if not steps.time.any():
        return None
    log, rows = steps.log, slice(MOST_TESTED)
    pairs = ranks(log.action_numbers, log.reply_numbers)
    choices = ranks(ranks(ranks(0, steps.memory[0]), log.states)[rows], pairs[rows])
    # A successor is no number, so each is given two at random, in case one fails to part them.
    followed = ranks(steps.ends, np.where(steps.ends, log.outcome_numbers + 1, log.next_states))
    codes = np.random.default_rng(0).normal(size=(2, followed.max() + 1))[:, followed[rows]]
    residuals = [_centred(each, choices) for each in (steps.rewards[rows], *codes)]
    pasts = {  # The first wins a tie.
        LAST_ACTION: steps.before(pairs + 1)[rows],
        EARNED: _bins(steps.before(steps.earned)[rows]),
        TIME: _bins(steps.time[rows]),
        "the last observation": steps.before(log.states + 1)[rows],
    }
    strengths: dict[str, float] = {}
    for name, past in pasts.items():
        groups = ranks(choices, past)
        for each in residuals:
            statistic, freedom = _chi_square(each, choices, groups)
            if freedom >= 0.5 and chdtrc(freedom, statistic) < SIGNIFICANCE:
                strength = round((statistic - freedom) / np.sqrt(freedom), 6)
                strengths[name] = max(strengths.get(name, 0), strength)
    return max(strengths, key=strengths.__getitem__, default=None)


def _centred(amounts: Floats, choices: Ints) -> Floats:
    residuals = amounts - (np.bincount(choices, amounts) / np.bincount(choices))[choices]
    residuals[np.abs(residuals) <= 1e-9 * np.abs(amounts)] = 0
    return residuals / (np.abs(residuals).max() or 1)


def _bins(amounts: Floats) -> Ints:
    edges = np.unique(np.quantile(amounts, np.linspace(0, 1, BINS + 1), method="lower"))
    return edges.searchsorted(amounts)


def _chi_square(residuals: Floats, choices: Ints, groups: Ints) -> tuple[float, float]:
    """Return how far the groups' means lie from their choices', and the degrees of freedom."""
    sizes, owners = np.bincount(groups), np.empty(groups.max() + 1, dtype=np.int64)
    owners[groups] = choices
    shares = sizes / np.bincount(choices)[owners]
    # A group's own spread counts where it is larger, so that one rare event is no proof.
    usual = shares * np.bincount(choices, residuals**2)[owners]
    variances = np.maximum(usual, np.bincount(groups, residuals**2))
    tested = (sizes >= FEWEST_STEPS) & (variances > 0)
    statistic = np.sum(np.bincount(groups, residuals)[tested] ** 2 / variances[tested])
    return float(statistic), float(np.sum(1 - shares[tested]))
