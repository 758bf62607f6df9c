"""Simulated tables of people, with exact answers that owe nothing to ssbrl.

A policy here is a function from a DataFrame of people to the name of an action for each.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

Rule = Callable[[pd.DataFrame], Any]

REGIONS = ["north", "south", "east", "west", "coast", "hills"]
LABS = [f"lab_{number}" for number in range(8)]
EFFECTS = ("linear", "steps", "curved", "constant", "none")
TRAITS = 4 + len(LABS)


def drawn(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a column for each row of chances."""
    return (chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)


def positions(names: np.ndarray, chosen: Any) -> np.ndarray:
    found = pd.Index(names).get_indexer(np.asarray(chosen))
    if found.min() < 0:
        raise ValueError(f"A policy must choose among {list(names)}.")
    return found


class Cohort:
    """Patients who are seen at one visit or several. The sicker tend to get stronger care.

    A visit pays the patient's prognosis, less the prognosis that it leads to, less the regret of
    the action. The sum telescopes, so a policy's loss is the sum of its regrets, while the reward
    of a single visit misleads. A fifth of `lab_0` is blank.

    effects: how the best action depends on the patient, one of EFFECTS.
    skill: how strongly the logger leans to the best action.
    """

    columns = ("visit", "age", "sex", "region", "severity", *LABS)

    def __init__(
        self,
        seed: int,
        effects: str = "linear",
        visits: int = 1,
        actions: int = 3,
        skill: float = 0.0,
        noise: float = 1.5,
    ) -> None:
        rng = np.random.default_rng(seed)
        self.effects, self.visits, self.skill, self.noise = effects, visits, skill, noise
        names = ["drug", "rest", "surgery", "therapy", *(f"trial_{k:02}" for k in range(actions))]
        self.actions = np.array(names[:actions])
        self.strength = rng.permutation(np.linspace(-1, 1, actions))
        self.outlook = rng.normal(0, 0.6, TRAITS)
        self.by_region = rng.normal(size=len(REGIONS))
        # Each action's effect depends on three traits, each with a sign and a threshold.
        self.modifiers = np.array([rng.choice(TRAITS, 3, replace=False) for _ in range(actions)])
        self.signs = rng.choice([-1, 1], (actions, 3))
        self.thresholds = rng.normal(0, 0.4, (actions, 3))

    def log(self, people: int, seed: int) -> pd.DataFrame:
        """Return the logger's visits: the columns, `person`, `action` and `reward`."""
        return self.play(None, people, seed).drop(columns=["regret", "probability"])

    def loss(self, policy: Rule | None, people: int = 20_000) -> float:
        """Return how far a policy's mean return is below the best. None is the logger."""
        return self.play(policy, people, seed=12345).regret.sum() / people

    def best_return(self, people: int = 400_000) -> float:
        traits = self._traits(self._arrivals(people, np.random.default_rng(54321)))
        return self._prognosis(traits, traits[:, 0]).mean()

    def play(self, policy: Rule | None, people: int, seed: int) -> pd.DataFrame:
        """Return a log, with each action's `regret` and `probability`. None is the logger."""
        rng, everyone, visits = np.random.default_rng(seed), np.arange(people), []
        patients = self._arrivals(people, rng)
        for visit in range(self.visits):
            seen = patients.assign(visit=visit)[list(self.columns)]
            traits = self._traits(seen)
            gains = self._gains(traits)
            if policy is None:
                chances = self._logger(traits, gains)
                chosen = drawn(chances, rng)
            else:
                chosen = positions(self.actions, policy(seen))
                chances = np.ones_like(gains)
            regret = gains.max(axis=1) - gains[everyone, chosen]
            severity = 0.7 * traits[:, 0] - 0.4 * self.strength[chosen]
            reward = self._prognosis(traits, traits[:, 0]) - regret
            if visit + 1 < self.visits:
                reward -= self._prognosis(traits, severity)
            reward += rng.normal(0, self.noise / np.sqrt(self.visits), people)
            done = {"person": everyone, "action": self.actions[chosen], "reward": reward}
            visits.append(seen.assign(**done, regret=regret, probability=chances[everyone, chosen]))
            patients["severity"] = severity + rng.normal(0, 0.6, people)
        return pd.concat(visits).sort_values(["person", "visit"], ignore_index=True)

    def _arrivals(self, people: int, rng: np.random.Generator) -> pd.DataFrame:
        labs = pd.DataFrame(50 + 10 * rng.normal(size=(people, len(LABS))), columns=LABS).round(1)
        labs.loc[rng.random(people) < 0.2, "lab_0"] = np.nan
        return labs.assign(
            age=rng.integers(25, 86, people),
            sex=rng.choice(["F", "M"], people),
            region=rng.choice(REGIONS, people),
            severity=rng.normal(size=people),
        )

    def _traits(self, patients: pd.DataFrame) -> np.ndarray:
        """Return severity, age, sex, region and the labs, each on a scale of about 1."""
        age, sex = (patients.age - 55) / 17, np.where(patients.sex == "F", 1, -1)
        region = self.by_region[pd.Index(REGIONS).get_indexer(patients.region)]
        labs = ((patients[LABS] - 50) / 10).fillna(0.5)
        return np.column_stack([patients.severity, age, sex, region, labs])

    def _logger(self, traits: np.ndarray, gains: np.ndarray) -> np.ndarray:
        need = 0.8 * traits[:, 0] + 0.5 * (traits[:, 1] > 0)
        leaning = softmax(np.outer(need, self.strength) + self.skill * gains, axis=1)
        return 0.9 * leaning + 0.1 / len(self.actions)

    def _prognosis(self, traits: np.ndarray, severity: np.ndarray) -> np.ndarray:
        curved = np.sin(2 * traits[:, 1]) + 0.5 * traits[:, 2] * traits[:, 5]
        return traits[:, 1:] @ self.outlook[1:] / 2 + curved - 1.5 * severity

    def _gains(self, traits: np.ndarray) -> np.ndarray:
        """Return what each action adds to each patient's return."""
        excess = traits[:, self.modifiers] - self.thresholds  # [patients, actions, 3]
        first, second, third = np.moveaxis(excess, 2, 0)
        if self.effects == "linear":
            return 0.3 * (excess * self.signs).sum(axis=2)
        if self.effects == "steps":
            return 1.2 * self.signs[:, 0] * ((first > 0) - 0.5) * np.where(second > 0, 1.3, -0.3)
        if self.effects == "curved":
            return 0.5 * self.signs[:, 0] * (np.cos(1.5 * first) + np.tanh(second * third))
        size = {"constant": 0.3, "none": 0.0}[self.effects]
        return np.tile(size * self.strength[::-1], (len(traits), 1))


class Trial:
    """One choice of treatment, judged by three endpoints in order of importance.

    To survive beats dying. Next, fewer admissions win, and then a score that is higher by 5 or
    more. "bold" has the best mean score, by helping a few people greatly, and it harms the frail.
    """

    columns = ("age", "frailty", "marker", "site")
    actions = np.array(["bold", "gentle", "none"])
    endpoints = ("died", "admissions", "score")

    def __init__(self, confounded: bool = True, harm: float = 1.0) -> None:
        self.confounded, self.harm = confounded, harm

    @staticmethod
    def margins(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
        """Return 1, 0 or -1 as each row of the first beats, ties or loses to each of the second."""
        died, admissions, score = (
            np.subtract.outer(first[name].to_numpy(), second[name].to_numpy())
            for name in Trial.endpoints
        )
        decided = [died != 0, admissions != 0, np.abs(score) >= 5]
        return np.sign(np.select(decided, [-died, -admissions, score]))

    def play(self, policy: Rule | None, people: int, seed: int) -> pd.DataFrame:
        """Return the columns, `action` and the endpoints. None is the logger."""
        rng = np.random.default_rng(seed)
        age, frailty = rng.integers(40, 90, people), rng.normal(size=people).round(2)
        marker, site = rng.lognormal(size=people).round(2), rng.choice(list("ABCD"), people)
        patients = pd.DataFrame({"age": age, "frailty": frailty, "marker": marker, "site": site})
        # Drawn under any policy, so that all policies meet the same luck afterwards.
        usual = drawn(softmax(self.confounded * np.outer(frailty, [-0.7, 0, 0.7]), axis=1), rng)
        chosen = usual if policy is None else positions(self.actions, policy(patients))
        bold, gentle, responds = chosen == 0, chosen == 1, marker > 1
        risk = -2.3 + 0.7 * frailty + (age - 65) / 30
        risk += bold * self.harm * np.where(frailty > 0, 0.6, -0.6)
        relief = 0.9 * bold * responds + gentle * np.where(responds, 0.3, 0.5 * (frailty >= 0))
        score = 50 - 5 * frailty + 4 * gentle + 60 * bold * (rng.random(people) < 0.15)
        score += rng.normal(0, 8, people)
        return patients.assign(
            action=self.actions[chosen],
            died=(rng.random(people) < expit(risk)).astype(int),
            admissions=rng.poisson(np.exp(-0.5 + 0.3 * frailty - relief)),
            score=score.round(),
        )

    def margin(self, policy: Rule, rival: Rule | None) -> float:
        """Return a policy's wins less its losses against a rival, to within about 0.005."""
        return self._mean_score(policy, *self.scores_against(rival))

    def exploitability(self, policy: Rule) -> float:
        """Return the margin of the best rival who knows which groups of patients respond alike."""
        patients, scores = self.scores_against(policy)
        groups = [np.digitize(patients.frailty, [-1, 0, 1]), patients.marker > 1, patients.age > 65]
        best = pd.DataFrame(scores).groupby(groups).sum().max(axis=1).sum() / len(patients)
        return best - self._mean_score(policy, patients, scores)

    def scores_against(
        self, rival: Rule | None, people: int = 60_000
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Return new patients, and their mean margins over a rival's, [patients, actions]."""
        endpoints, scores = list(self.endpoints), []
        theirs = self.play(rival, people, seed=777).value_counts(endpoints).reset_index()
        for action in self.actions:
            played = self.play(lambda rows, action=action: [action] * len(rows), people, seed=778)
            ours = played[endpoints].drop_duplicates()
            ours["margin"] = self.margins(ours, theirs) @ theirs["count"].to_numpy() / people
            scores.append(played.merge(ours, how="left").margin)
        return played[list(self.columns)], np.column_stack(scores)

    def _mean_score(self, policy: Rule, patients: pd.DataFrame, scores: np.ndarray) -> float:
        return scores[np.arange(len(patients)), positions(self.actions, policy(patients))].mean()


class Duel:
    """A penalty kick, whose best mix of shots depends on the kicker. A goal pays 1."""

    columns = ("foot", "power", "reach", "minute")
    actions = np.array(["centre", "left", "right"])

    def __init__(self, seed: int) -> None:
        self.log_odds = np.random.default_rng(seed).normal(1.2, 0.3, (3, 3)) - 2 * np.eye(3)

    def log(self, kicks: int, seed: int) -> pd.DataFrame:
        """Return the columns, `action`, `opponent_action` and `reward`."""
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"foot": rng.choice(["L", "R"], kicks)}).assign(
            power=rng.normal(size=kicks).round(2),
            reach=rng.normal(size=kicks).round(2),
            minute=rng.integers(1, 91, kicks),
        )
        shot = rng.choice(3, kicks, p=[0.2, 0.4, 0.4])
        dive = rng.choice(3, kicks, p=[0.15, 0.45, 0.4])
        scored = rng.random(kicks) < self.payoffs(rows)[np.arange(kicks), shot, dive]
        return rows.assign(
            action=self.actions[shot], opponent_action=self.actions[dive], reward=1.0 * scored
        )

    def payoffs(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the chances of a goal, [rows, shot, dive]."""
        side = np.where(rows.foot == "L", 1, -1)
        aim = np.column_stack([rows.power, side, -side])[:, :, None]
        saves = rows.reach.to_numpy()[:, None, None] * np.eye(3)
        return expit(self.log_odds + 1.2 * aim - 0.5 * saves)

    def worst_case(self, rows: pd.DataFrame, mixes: np.ndarray) -> float:
        """Return what mixes of shots, [rows, 3], score against a keeper who knows them."""
        return np.einsum("na,nab->nb", mixes, self.payoffs(rows)).min(axis=1).mean()


class Dice:
    """Choose one of three dice, and the higher face wins. Each die beats one and loses to another.

    These are Gardner's dice, but a player's `table` decides which colour is which die. No policy
    that takes one colour at each table is unbeatable.
    """

    columns = ("table", "hour")
    actions = np.array(["blue", "green", "red"])
    faces = np.array([[1, 4, 4, 4, 4, 4], [3, 3, 3, 3, 3, 6], [2, 2, 2, 5, 5, 5]])

    def log(self, throws: int, seed: int) -> pd.DataFrame:
        """Return the columns, `action` and `outcome`."""
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(
            {"table": rng.choice(["A", "B"], throws), "hour": 24 * rng.random(throws)}
        )
        colours = rng.integers(3, size=throws)
        dice = (colours + (rows.table == "B")) % 3
        faces = self.faces[dice, rng.integers(6, size=throws)]
        return rows.assign(action=self.actions[colours], outcome=faces)

    def exploitability(self, rows: pd.DataFrame, mixes: np.ndarray) -> float:
        """Return the best die's margin over mixes of colours, [rows, 3]."""
        shares = np.where((rows.table == "B").to_numpy()[:, None], np.roll(mixes, 1, axis=1), mixes)
        margins = np.sign(np.subtract.outer(self.faces, self.faces)).mean(axis=(1, 3))
        return (margins @ shares.mean(axis=0)).max()
