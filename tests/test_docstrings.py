"""The examples in the docstrings run."""

import doctest
import inspect

import gymnasium as gym
import numpy as np
import pytest

import ssbrl

PUBLIC = {name: getattr(ssbrl, name) for name in ssbrl.__all__}
PUBLIC |= {
    f"{name}.{attribute}": member
    for name, kind in PUBLIC.items()
    if inspect.isclass(kind)
    for attribute, member in inspect.getmembers(kind, inspect.isroutine)
    if attribute[0] != "_" and getattr(member, "__module__", "").startswith("ssbrl")
}
EXAMPLES = {each.__qualname__: each for each in PUBLIC.values() if ">>>" in (each.__doc__ or "")}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"gym": gym, "np": np, "ssbrl": ssbrl}
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name].__doc__, names, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
