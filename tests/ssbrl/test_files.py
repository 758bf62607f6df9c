import copy
import inspect
import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl.io import archive
from ssbrl.readers.comparisons import UNANSWERED
from ssbrl.training.registry import KINDS
from tests.ssbrl import released
from tests.ssbrl.released import CHECKPOINTS, OBJECTS, fingerprint, opened, square

RELEASED = sorted((Path(__file__).parent / "released").glob("version-*"))
RUNS = [file for folder in RELEASED for file in sorted(folder.glob("*-run.ssbrl"))]


@pytest.fixture
def path(tmp_path):
    ssbrl.save(ssbrl.TabularPolicy([[0.25, 0.75]]), tmp_path / "policy.ssbrl")
    return tmp_path / "policy.ssbrl"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as box:
        members = {each: box.read(each) for each in box.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as box:
        for each, content in members.items():
            box.writestr(each, content)


def test_the_current_version_has_saved_examples_of_every_kind():
    folder = RELEASED[-1]
    assert folder.name == f"version-{archive.VERSION}"
    manifests = b"".join(
        zipfile.Path(file, "manifest.json").read_bytes() for file in folder.glob("*.ssbrl")
    )
    assert [kind for kind in KINDS.values() if f'"{kind.__name__}"'.encode() not in manifests] == []


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_what_a_release_saved_still_behaves_as_it_did(folder):
    expected = json.loads((folder / "behaviour.json").read_text())
    assert expected
    for name, behaviour in expected.items():
        loaded = opened(folder / f"{name}.ssbrl")
        assert_allclose(fingerprint(loaded), behaviour, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("file", RUNS, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_released_checkpoint_resumes(file, tmp_path):
    name = file.stem
    (tmp_path / "run").write_bytes(file.read_bytes())
    resumed, whole = CHECKPOINTS[name](2, tmp_path / "run"), CHECKPOINTS[name](2, None)
    if name == "vector-run":  # Its episodes begin afresh.
        assert resumed.visits.sum() == whole.visits.sum()
        assert (resumed.visits >= opened(file).visits).all()
    else:  # A network's rounding depends on the processor.
        tolerance = 1e-3 if name.startswith("deep") else 1e-8
        assert_allclose(fingerprint(resumed), fingerprint(whole), atol=tolerance)


def assert_holds(tree, part, place):
    if isinstance(part, dict):
        for key, value in part.items():
            assert key in tree, f"{place} has lost {key}"
            assert_holds(tree[key], value, f"{place}/{key}")
    elif isinstance(part, list | tuple):
        for own, value in zip(tree, part, strict=True):
            assert_holds(own, value, place)
    else:
        assert_array_equal(tree, part, err_msg=place)


def test_loading_loses_nothing_that_a_file_of_this_version_holds(tmp_path):
    for file in RELEASED[-1].glob("*.ssbrl"):
        ssbrl.save(opened(file), tmp_path / "again")
        again, first = (archive.read(each)["object"] for each in (tmp_path / "again", file))
        assert_holds(again, first, file.stem)


@pytest.mark.parametrize("folder", RELEASED[1:], ids=lambda folder: folder.name)
def test_released_verdicts_are_reused(folder, tmp_path):
    path = shutil.copy(folder / "verdicts-on-labels.csv", tmp_path)
    judge = released.exit_judge(path=path)
    assert judge.asked == 9
    for preference in (judge.preference, ssbrl.Preference.read(path)):
        assert preference.labels[preference.maximal_lottery().argmax()] == "bottom left"
    judge = released.word_judge(path=shutil.copy(folder / "verdicts-on-features.csv", tmp_path))
    assert judge.asked == 3
    assert judge("four", "b") > 0


@pytest.mark.parametrize("folder", RELEASED[2:], ids=lambda folder: folder.name)
def test_released_calls_without_an_answer_are_paid_for_and_no_ties(folder, tmp_path):
    filed = released.exit_judge(path=shutil.copy(folder / "verdicts-without-answers.csv", tmp_path))
    ssbrl.load(folder / "judged-without-answers.ssbrl", preference=(saved := released.exit_judge()))
    for judge in (filed, saved):
        signs = judge.get_state()["signs"]
        assert judge.asked == 9 and UNANSWERED in signs and 0 not in signs


@pytest.mark.parametrize("folder", RELEASED[1:], ids=lambda folder: folder.name)
def test_a_released_sweep_is_reused(folder, tmp_path):
    # The end of a file's name follows the function's bytecode, which differs between Pythons.
    fresh = released.swept(tmp_path).to_frame()
    (ours,), (theirs,) = tmp_path.iterdir(), (folder / "sweep").iterdir()
    assert ours.name.partition("-")[0] == theirs.name.partition("-")[0]
    shutil.copy(theirs, ours)
    assert str(released.swept(tmp_path).to_frame()) == str(fresh)
    assert ours.read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize("name", OBJECTS)
def test_every_kind_survives_a_round_trip(name, tmp_path):
    ssbrl.save(original := OBJECTS[name](), tmp_path / "file")
    assert_array_equal(fingerprint(opened(tmp_path / "file")), fingerprint(original))


def test_a_users_class_may_share_its_name_with_a_later_learner(tmp_path):
    kind, log = type("FittedQ", (released.Tallier,), {}), released.doses()
    ssbrl.train(agent := kind(log), log, checkpoint=tmp_path / "run")
    assert ssbrl.load(tmp_path / "run", classes=[kind]).seen == agent.seen
    ssbrl.train(resumed := kind(log), log, checkpoint=tmp_path / "run")
    assert resumed.seen == agent.seen


def test_a_users_function_is_asked_for_by_name(tmp_path):
    ssbrl.save(ssbrl.LSPI(gym.make("ssbrl/GarnetMG-v0"), features=square), tmp_path / "agent")
    with pytest.raises(ValueError, match=r"load\(path, features=...\)"):
        ssbrl.load(tmp_path / "agent")
    with pytest.raises(ValueError, match="does not fit the `features` given"):
        ssbrl.load(tmp_path / "agent", features=lambda state: [1.0] * 7)


def test_a_failed_write_leaves_the_previous_file_whole(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ssbrl.save(ssbrl.TabularPolicy([[1.0]]), path)
    with pytest.raises(ValueError, match="without pickle"):
        ssbrl.save(ssbrl.Preference([[0]], labels=[object()]), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_any_damage_is_reported_or_harmless(path):
    whole, refusals = path.read_bytes(), 0
    flipped = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(len(whole))]
    for content in [*flipped, *(whole[:size] for size in range(0, len(whole), 25))]:
        path.write_bytes(content)
        try:
            assert_array_equal(ssbrl.load(path).probabilities, [[0.25, 0.75]])
        except ValueError as error:
            assert "is damaged, or is not a file that ssbrl saved" in str(error)
            refusals += 1
    assert refusals > len(whole) / 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": %d' % archive.VERSION, b'"version": 99', "version 99.*Upgrade ssbrl"),
        (b'"format": "ssbrl"', b'"format": "other"', "not a file that ssbrl saved"),
        (b"TabularPolicy", b"Popen", "'Popen', which a newer ssbrl may know"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(path, old, new, message):
    rewrite(path, "manifest.json", lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        ssbrl.load(path)


def test_loading_never_unpickles(path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(path.parent / "ran"),)

    np.save(pickled := io.BytesIO(), np.array([Marker()], dtype=object))
    rewrite(path, "0.npy", lambda _: pickled.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        ssbrl.load(path)
    assert not (path.parent / "ran").exists()


def test_arguments_in_the_wrong_order_are_refused(path):
    with pytest.raises(ValueError, match="preferences or logs first"):
        ssbrl.save(path, ssbrl.load(path))


def test_a_flipped_bit_in_a_long_arrays_header_is_damage(path):
    ssbrl.save(ssbrl.TabularPolicy(np.full((5_000, 2), 0.5)), path)
    rewrite(path, "0.npy", lambda member: member.replace(b"2), }", b"2(, }"))
    with pytest.raises(ValueError, match="damaged"):
        ssbrl.load(path)


@pytest.mark.parametrize("kind", [ssbrl.ModelBasedSSB, ssbrl.SSBQLearning])
def test_whatever_a_kernel_indexes_with_is_checked_on_loading(kind, path, monkeypatch):
    env = gym.make("ssbrl/IntransitiveGrid-v0")
    ssbrl.train(agent := kind(env), env, steps=500, seed=0)
    sound = agent.get_state()
    places = [("mask", 0, False), ("visits", (0, 0), -1)]
    if kind is ssbrl.ModelBasedSSB:
        places[1:] = [("edges", (1, field), 10**9) for field in (0, 1, 3)]
        places += [("edges", (1, 3), 1), ("pairs", (0, 0, 2), -1), ("known", 0, 10**9)]
        places += [("book", field, 10**9) for field in (0, 1, 2)]
    for name, at, value in places:
        state = copy.deepcopy(sound)
        state[name][at] = value
        monkeypatch.setattr(agent, "get_state", state.copy)
        ssbrl.save(agent, path)
        with pytest.raises(ValueError, match="damaged"):
            ssbrl.load(path)


def test_a_file_that_is_replaced_keeps_its_mode(path):
    path.chmod(0o600)
    ssbrl.save(ssbrl.TabularPolicy([[1.0]]), path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_manifest_is_strict_json(tmp_path):
    env, options = gym.make("Taxi-v4"), {"steps": 3, "checkpoint": tmp_path / "run"}
    ssbrl.train(ssbrl.QLearning(env), env, **options)
    json.loads(
        zipfile.Path(tmp_path / "run", "manifest.json").read_text(), parse_constant=pytest.fail
    )
    assert np.isnan(ssbrl.train(ssbrl.QLearning(env), env, **options)["mean_return"]).all()


@pytest.mark.skipif(
    "dtype" not in inspect.signature(gym.spaces.Discrete).parameters, reason="an older Gymnasium"
)
def test_a_discrete_space_keeps_its_dtype(path):
    env = gym.make("FrozenLake-v1").unwrapped
    ssbrl.save(ssbrl.QLearning(env), earlier := path.with_name("earlier"))
    env.action_space = gym.spaces.Discrete(4, dtype=np.int32)
    ssbrl.save(ssbrl.QLearning(env), path)
    assert ssbrl.load(path).action_space == env.action_space
    assert ssbrl.train(ssbrl.load(earlier), env, steps=10).status == "finished"
