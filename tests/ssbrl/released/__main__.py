import json
from pathlib import Path

import ssbrl
from ssbrl.io.archive import VERSION
from tests.ssbrl.released import (
    CHECKPOINTS,
    OBJECTS,
    exit_judge,
    fingerprint,
    silent_on_the_right,
    swept,
    word_judge,
)

folder = Path(__file__).parent / f"version-{VERSION}"
folder.mkdir(exist_ok=True)
record = folder / "behaviour.json"
behaviour = json.loads(record.read_text()) if record.exists() else {}
# A released file is never written again.
for name in sorted((OBJECTS | CHECKPOINTS).keys() - behaviour.keys()):
    path = folder / f"{name}.ssbrl"
    if name in CHECKPOINTS:
        saved = CHECKPOINTS[name](1, path)
    else:
        ssbrl.save(saved := OBJECTS[name](), path)
    behaviour[name] = fingerprint(saved).round(7).tolist()
record.write_text(json.dumps(behaviour) + "\n")

if not (folder / "sweep").exists():
    swept(folder / "sweep")
if not (path := folder / "verdicts-on-labels.csv").exists():
    exit_judge(path=path, seed=0).maximal_lottery()
if not (path := folder / "verdicts-on-features.csv").exists():
    word_judge(path=path, seed=0).spend_on_pairs(["café", "a", "bb"], ["a", "bb", "café"])
if not (path := folder / "verdicts-without-answers.csv").exists():
    silent_on_the_right(path=path, seed=0).maximal_lottery()
