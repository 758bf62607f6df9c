import json
from pathlib import Path

import ssbrl
from ssbrl.archive import VERSION
from tests.ssbrl.released import CHECKPOINTS, OBJECTS, fingerprint

folder = Path(__file__).parent / f"version-{VERSION}"
folder.mkdir()  # Fails if it exists: released files are never written again.
saved = {name: run(1, folder / f"{name}.ssbrl") for name, run in CHECKPOINTS.items()}
for name, build in OBJECTS.items():
    saved[name] = build()
    ssbrl.save(saved[name], folder / f"{name}.ssbrl")
behaviour = {name: fingerprint(each).round(7).tolist() for name, each in saved.items()}
(folder / "behaviour.json").write_text(json.dumps(behaviour) + "\n")
