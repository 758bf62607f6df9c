"""Public callables document each argument and their result, and their examples run."""

import doctest
import inspect
import re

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
# The package's own hooks, which the manual does not name, and Gymnasium's methods.
INTERNAL = {"from_settings", "set_state", "start_run", "run_on", "make_policy", "reseed"}
INTERNAL |= {"sample", "strategies", "transform_model", "render_state", "double_oracle"}
INTERNAL |= {"check_endings", "fit_between_rounds"}
INTERNAL |= {"fitted_settings", "encoder", "table", "reset", "step"}
EXAMPLES = {each.__qualname__: each for each in PUBLIC.values() if ">>>" in (each.__doc__ or "")}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"gym": gym, "np": np, "ssbrl": ssbrl}
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name].__doc__, names, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


def undocumented(member):
    text = inspect.getdoc(member) or ""
    if member is ssbrl.NoModelError:
        return [] if text else ["itself"]
    signature = inspect.signature(member)
    # An argument is documented by a line that begins with it, alone or in a list, and a colon.
    heads = re.findall(r"^((?:\*{0,2}\w+, )*\*{0,2}\w+):", text, re.M)
    named = set(re.findall(r"\w+", " ".join(heads))) | {"self"}
    missing = [name for name in signature.parameters if name not in named and name[0] != "_"]
    has_result = not inspect.isclass(member) and signature.return_annotation not in (None, "None")
    return missing + ["its result"] * (has_result and not re.search("[Rr]eturn|Yield", text))


def test_every_argument_and_result_is_documented():
    public = {name: each for name, each in PUBLIC.items() if name.partition(".")[2] not in INTERNAL}
    public = {name: each for name, each in public.items() if not name.endswith(".fit")}
    public["fit"] = ssbrl.BatchAgent.fit  # A learner's own tells its rule, not the argument again.
    found = {each.__qualname__: undocumented(each) for each in public.values()}
    assert {name: missing for name, missing in found.items() if missing} == {}
