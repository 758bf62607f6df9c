"""Policies over a table's columns: they find them by name, in a DataFrame or a dict."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl.policies import as_policy
from ssbrl.policies.minimax import MinimaxPolicy
from ssbrl.policies.q_functions import Games, QFunction

rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": rng.normal(50, 10, 400),
        "weight": rng.normal(70, 10, 400),
        "stage": rng.integers(2, size=400),
        "visits": rng.integers(3, size=400),
        "sex": rng.choice(["f", "m"], 400),
        "lab": np.where(rng.random(400) < 0.2, np.nan, rng.normal(size=400)),
    }
)
TREATED = rng.integers(2, size=400)
# Tables whose first column decides, in each kind of space: the one to treat, and the one not to.
TABLES = {
    "box": (["age", "weight"], lambda row: row["age"] > 50, 70, 30),
    "grid": (["stage", "visits"], lambda row: row["stage"] == 1, 1, 0),
    "names": (["sex", "stage"], lambda row: row["sex"] == "m", "m", "f"),
    "one name": (["sex"], lambda row: row["sex"] == "m", "m", "f"),
    "mixed": (["age", "sex", "lab"], lambda row: row["age"] > 50, 70, 30),
}


def log_of(columns, rule):
    rewards = np.where(rule(PEOPLE), 1, -1) * TREATED
    actions, rows = np.array(["rest", "treat"])[TREATED], PEOPLE[columns]
    return ssbrl.Transitions(rows, actions, rewards, rows, terminated=np.ones(400), discount=0.9)


class FirstColumnQ(QFunction):
    def games(self, points):
        gain = points[:, 0] - (50 if self.columns.names[0] == "age" else 0.5)
        return Games(np.stack([0 * gain, gain], axis=1)[None, :, :, None])


def policies_for(log, rule):
    yield as_policy(lambda row: "treat" if rule(row) else "rest", log, 0)
    yield MinimaxPolicy(FirstColumnQ(log.observation_space, (log.action_space, None)))
    if "lab" not in log.columns.names:
        features = None if log.is_countable else ssbrl.PolynomialFeatures(degree=1)
        ssbrl.train(agent := ssbrl.LSPI(log, features=features), log)
        yield agent.policy


@pytest.mark.parametrize("kind", TABLES)
def test_a_policy_plays_a_frame_or_a_dict_by_name(kind):
    columns, rule, high, low = TABLES[kind]
    log = log_of(columns, rule)
    new = PEOPLE.iloc[:2, ::-1].assign(**{columns[0]: [high, low]}, note="unused")
    for policy in policies_for(log, rule):
        row = new.iloc[0].to_dict()
        assert_array_equal(policy.distribution(new), [[0, 1], [1, 0]])
        assert_array_equal(policy.distribution(row), np.array([0, 1.0]), strict=True)
        assert policy.distribution(log.observations[:3]).shape == (3, 2)
        assert policy.distribution(log.observations[0]).shape == (2,)
        for each in (policy, ssbrl.MixturePolicy([policy] * 2, [0.5, 0.5])):
            assert each.predict(new)[0].tolist() == ["treat", "rest"]
            assert each.predict(new[:1])[0].tolist() == ["treat"]
            assert each.predict(row)[0] == "treat"
            with pytest.raises(ValueError, match=f"need the column.*{columns[0]}"):
                each.predict(new.drop(columns=columns[0]))


def test_a_function_gets_plain_values_with_blanks_that_it_can_compare():
    seen = []
    policy = as_policy(lambda row: seen.append(row) or "rest", log_of(*TABLES["mixed"][:2]), 0)
    policy.predict(pd.DataFrame({"lab": [None, 2], "sex": [np.nan, "x"], "age": [1, 2], "id": 7}))
    assert str(seen) == str(
        [{"age": 1, "sex": None, "lab": np.nan}, {"age": 2, "sex": "x", "lab": 2.0}]
    )


@pytest.mark.parametrize("kind", [ssbrl.LSPI, ssbrl.DeepMinimax])
def test_a_learner_that_needs_numbers_points_to_the_one_for_tables(kind):
    with pytest.raises(ValueError, match="FittedQ"):
        kind(log_of(*TABLES["mixed"][:2]))
