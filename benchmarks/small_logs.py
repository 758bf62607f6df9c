"""The policies that the batch learners find in the settings of Pérolat et al. (2016).

An error is the mean `policy_error` over the last 10 of 30 iterations. The paper's best is the
better of softened LSPI and BRMPI. On Figure 2 much of each gain over it only makes up ground, since
uniform play beats three of the paper's four learners.
"""

from functools import partial

import ssbrl
from benchmarks.harness import Result
from ssbrl.experiments import perolat2016 as paper

SEEDS = range(50_000, 50_200)


def without_features(kind, env, features):
    return kind(env)


LEARNERS = {name: name for name in paper.STYLES} | {
    "default LSPI": ssbrl.LSPI,
    "default BRMPI": ssbrl.BRMPI,
    "one-hot LSPI": partial(without_features, ssbrl.LSPI),
    "default ModelBasedMinimax": partial(without_features, ssbrl.ModelBasedMinimax),
}
# By figure: the Garnets and the aim for steadiness, then the aims in percent for the two gains.
AIMS = {"1": (50, 0.25, 8, 4), "2": (50, 0.25, 30, 15), "3": (200, 0.5, 25, 5)}


def scores(figure, seeds):
    settings = {"figure": figure, "learner": LEARNERS, "budget": paper.ITERATIONS}
    result = ssbrl.sweep(paper.errors, settings=settings, seeds=seeds, n_jobs=-1)
    return paper.scores(result).reset_index()


def run(seeds=SEEDS):
    for figure, (garnets, steadiness, tabular_gain, hedged_gain) in AIMS.items():
        rows, title = scores(figure, seeds), f"Figure {figure}"
        error = rows.groupby("learner")["error"].mean()
        change = rows[rows["seed"] < seeds[0] + garnets].groupby("learner")["change"].mean()

        ratio = change["softened LSPI"] / change["Newton-LSPI"]
        detail = f"{change['softened LSPI']:.3f} against {change['Newton-LSPI']:.3f}"
        name = f"{title}: change per iteration, softened / plain LSPI"
        yield Result(name, ratio, "x", detail, at_most=steadiness)
        for plain, softened in (("Newton-LSPI", "softened LSPI"), ("BRMPI", "softened BRMPI")):
            detail = f"{error[softened]:.3f} against {error[plain]:.3f}"
            name, aim = f"{title}: error, {softened} / plain", 1 if figure == "1" else None
            yield Result(name, error[softened] / error[plain], "x", detail, at_most=aim)

        ours, rival = error["default ModelBasedMinimax"], error["one-hot LSPI"]
        name = f"{title}: gain of ModelBasedMinimax over one-hot LSPI"
        paired = rows.pivot(index="seed", columns="learner", values="error")
        spread = (paired["default ModelBasedMinimax"] - paired["one-hot LSPI"]).sem() / rival
        detail = f"{ours:.3f} against {rival:.3f}; standard error {spread:.0%}"
        yield Result(name, 100 * (1 - ours / rival), "%", detail, at_least=0)

        better = min(error["softened LSPI"], error["softened BRMPI"])
        gains = {
            paper.TABULAR: tabular_gain,
            "default LSPI": hedged_gain,
            "default BRMPI": hedged_gain,
        }
        for learner, aim in gains.items():
            name, detail = (
                f"{title}: gain of {learner}",
                f"{error[learner]:.3f} against {better:.3f}",
            )
            yield Result(name, 100 * (1 - error[learner] / better), "%", detail, at_least=aim)
        name, detail = f"{title}: error, ModelBasedMinimax / uniform", f"{error[paper.UNIFORM]:.3f}"
        yield Result(name, error[paper.TABULAR] / error[paper.UNIFORM], "x", detail, at_most=1)
