"""The package as a whole: what it imports, compiles and exports."""

import inspect
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import ssbrl

ROOT = Path(__file__).parents[1]
WORK = """
import gymnasium as gym, ssbrl
for name, kind in [("Millionaire", ssbrl.SSBQLearning), ("GarnetMG", ssbrl.LSPI)]:
    env = gym.make(f"ssbrl/{name}-v0")
    ssbrl.solve(env)
    ssbrl.train(kind(env), env, steps=1_000)
"""


def python(code, **variables):
    options = {"env": os.environ | variables, "capture_output": True, "text": True, "check": True}
    return subprocess.run([sys.executable, "-c", code], **options).stdout


def test_neither_import_nor_training_loads_the_heavy_libraries():
    loaded = python(WORK + "import sys; print(*sys.modules)").split()
    assert "numba" in loaded
    assert {"torch", "pandas", "matplotlib", "joblib", "sklearn", "lightgbm"}.isdisjoint(loaded)


def test_the_import_leaves_most_of_scipy_for_later():
    # An older scipy.sparse loads scipy.linalg itself.
    code = "import scipy.sparse, sys; before = {*sys.modules}; import ssbrl"
    loaded = python(f"{code}; print(*sys.modules.keys() - before)").split()
    assert {"scipy.linalg", "scipy.optimize", "scipy.special", "scipy.stats"}.isdisjoint(loaded)


def test_a_second_process_compiles_nothing():
    watched = f"""
from numba.core import event
with event.install_recorder("numba:compile") as compilations:
    exec({WORK!r})
    import numba; numba.njit(lambda: 0)()
print({{each.data["dispatcher"].py_func.__name__ for _, each in compilations.buffer}})
"""
    python(WORK)
    assert python(watched).strip() == "{'<lambda>'}"


def test_every_public_argument_with_a_default_is_keyword_only():
    public = [getattr(ssbrl, name) for name in ssbrl.__all__]
    public += [
        member
        for each in filter(inspect.isclass, list(public))
        for name, member in inspect.getmembers(each, inspect.isroutine)
        if name[0] != "_" and name != "predict" and getattr(member, "__module__", None)
    ]
    checked = [
        each
        for each in public
        if each.__module__.startswith("ssbrl") and each not in (ssbrl.NoModelError, ssbrl.End)
    ]
    culprits = [
        (each.__qualname__, name)
        for each in checked
        for name, p in inspect.signature(each).parameters.items()
        if p.default is not p.empty and p.kind is not p.KEYWORD_ONLY
    ]
    assert culprits == []


def test_every_export_is_in_the_manual():
    page = (ROOT / "docs/interface.md").read_text()
    assert [name for name in ssbrl.__all__ if f"`{name}" not in page] == []


def test_every_folder_of_source_is_packaged():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [
        file.parent.relative_to(ROOT)
        for top in ("ssbrl", "envs", "agents")
        for file in (ROOT / top).rglob("__init__.py")
    ]
    assert {
        "ssbrl." + ".".join(each.parts).removeprefix("ssbrl.")
        for each in folders
        if each.name != "ssbrl"
    } == set(listed) - {"ssbrl"}


def test_a_cached_kernel_notices_a_change_to_a_kernel_in_another_file(tmp_path):
    header = "from ssbrl.compiled import inline_kernel, kernel\n"
    (tmp_path / "outer.py").write_text(
        header + "from inner import one\n@kernel\ndef run(): return one()"
    )
    for answer in ("1", "22"):
        (tmp_path / "inner.py").write_text(header + f"@inline_kernel\ndef one(): return {answer}")
        assert (
            python("import outer; print(outer.run())", PYTHONPATH=str(tmp_path)).strip() == answer
        )


@pytest.mark.parametrize("is_writable", [True, False])
def test_kernels_are_never_cached_beside_their_source(tmp_path, is_writable):
    (source := tmp_path / "source").mkdir()
    (source / "sum.py").write_text("import ssbrl\n@ssbrl.compiled.kernel\ndef two(): return 1 + 1")
    home = tmp_path / "home"
    if not is_writable:
        home.touch()  # A file in the place of a folder stops even the superuser.
    places = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(home), "HOME": str(home)}
    code = f"import sys; sys.path.append({str(source)!r}); import sum; print(sum.two())"
    assert python(code, **places) == "2\n"
    assert not list(source.rglob("*.nb?"))
    assert any(tmp_path.rglob("*.nbi")) == is_writable


def test_without_the_compiler_a_kernel_runs_as_python_or_names_the_variable():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        lottery = "import ssbrl; print(ssbrl.Preference.dominance([0, 1]).maximal_lottery())"
        python(lottery + WORK, NUMBA_DISABLE_JIT="1")
    assert failure.value.stdout == "[0. 1.]\n"
    assert "NUMBA_DISABLE_JIT forbids" in failure.value.stderr


def test_a_cached_kernel_outlives_the_renaming_of_a_class(tmp_path):
    for name in ("Old", "Newer"):
        (tmp_path / "pair.py").write_text(
            "import collections, ssbrl\n"
            f"Pair = {name} = collections.namedtuple('{name}', 'x y')\n"
            "@ssbrl.compiled.kernel\ndef total(pair): return pair.x + pair.y"
        )
        code = "import pair; print(pair.total(pair.Pair(1, 2)))"
        assert python(code, PYTHONPATH=str(tmp_path)) == "3\n"
