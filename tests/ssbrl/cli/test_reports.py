import gymnasium as gym
import numpy as np

import ssbrl
from ssbrl.cli.reports import print_report
from ssbrl.cli.text import print_table, shown


def test_a_table_aligns_its_columns_and_shows_no_negative_zero(capsys):
    print_table(["state", "p"], [["a", 0.25], ["longer", -1e-9], ["n", 3]])
    lines = ["state        p", "a       0.2500", "longer  0.0000", "n            3"]
    assert capsys.readouterr().out.splitlines() == lines


def test_control_characters_in_a_name_are_spelt_out():
    assert shown("é\x1b[2J\n\x9b") == r"é\x1b[2J\n\x9b"


def test_the_mean_reward_of_a_mixture_weighs_its_members(capsys):
    model = ssbrl.model_of(gym.make("ssbrl/Millionaire-v0"))
    members = [ssbrl.solve(model).policy, ssbrl.solve(model.as_mdp()).policy]
    print_report(model, {"ssb": members[0], "mix": ssbrl.MixturePolicy(members, [0.25, 0.75])})
    row = next(line for line in capsys.readouterr().out.splitlines() if "mean reward" in line)
    ssb, mix, best = map(float, row.split()[2:])
    assert ssb < best
    assert np.isclose(mix, 0.25 * ssb + 0.75 * best, atol=0.01)
