"""A run on disk: a saved agent, which `load` opens too, with what it takes to go on."""

import secrets
import time

from ssbrl.data import Transitions
from ssbrl.errors import NoModelError
from ssbrl.interaction.signature import Source, signature_of
from ssbrl.io import archive
from ssbrl.io.archive import PathLike, Tree
from ssbrl.models import Model
from ssbrl.models.problems import describe, tables_of
from ssbrl.training.agent import Agent, all_settings
from ssbrl.training.history import History
from ssbrl.training.registry import KINDS
from ssbrl.training.run import Run

CHECKPOINT_SECONDS = 10.0
_READ_OTHERWISE = (
    " If the log is the same, its states are now counted otherwise than by the earlier release that"
    " wrote this. To go on with those, train ssbrl.load(checkpoint) in place of a new agent."
)


class Checkpoint:
    """Reads the file at `path`, if there is one, and refuses it unless it is this run's."""

    def __init__(
        self, path: PathLike, every: int | None, agent: Agent, source: Source, seed: int | None
    ) -> None:
        self.path, self.every, self.agent = archive.writable(path), every, agent
        settings = {name: archive.digest(value) for name, value in all_settings(agent).items()}
        self.identity = {"agent": type(agent).__name__, **settings}
        self.identity |= {"source": _fingerprint(source), "train's seed": repr(seed)}
        if isinstance(source, Transitions | Model):
            name = "model" if isinstance(source, Model) else "log"
            self.identity[name] = source.fingerprint(complete=True)
        self._functions = archive.functions_in(agent)  # It refuses what cannot be saved, at once.
        # A run without a seed gets one, so that a batch agent can collect the same log again.
        self.seed = secrets.randbits(32) if seed is None else seed
        self._saved: Tree = {}
        self._written_at = time.monotonic()
        if self.path.exists():
            self._saved = archive.read(self.path)
            self._check(self._saved, source)
            self.seed = self._saved["run"]["seed"]

    def restore_agent(self) -> Tree | None:
        """Return the state of the run that is to resume, if there is one."""
        if not self._saved:
            return None
        states = [self._saved[part]["state"] for part in ("object", "run")]
        agent_state, run_state = archive.revive(self.path, states, KINDS, self._functions)
        self.agent.set_state(agent_state)
        return run_state

    def restore_run(self, run: Run, history: History) -> None:
        if not (saved := self._saved.get("run")):
            return
        run.done, run.verdict, history.rows = saved["done"], saved["verdict"], saved["rows"]
        if run.done > run.budget:
            raise ValueError(
                f"The checkpoint has already done {run.done:,} {run.unit}, more than "
                f"{run.budget:,}. With a checkpoint, {run.unit} is the run's total: raise it."
            )
        if run.verdict or run.done == run.budget:
            history.status = run.verdict or run.ending()
        else:
            run.reopen(history.rows)
        if saved["status"] in ("stopped", "cycled") and saved["budget"] == run.budget:
            history.status = saved["status"]

    def write_if_due(self, run: Run, history: History) -> None:
        waited = time.monotonic() - self._written_at
        is_due = run.done % self.every == 0 if self.every else waited >= CHECKPOINT_SECONDS
        if is_due or history.status != "running":
            record: Tree = {"identity": self.identity, "seed": self.seed, "budget": run.budget}
            record |= {"done": run.done, "state": run.state(), "verdict": run.verdict}
            record |= {"rows": history.rows, "status": history.status}
            record["version"] = archive.VERSION
            archive.write(self.path, {"object": self.agent, "run": record})
            self._written_at = time.monotonic()

    def _check(self, saved: Tree, source: Source) -> None:
        remedy = "It was left as it is. Choose another checkpoint path, or delete it to start over."
        if "run" not in saved:
            raise ValueError(f"{self.path} is a saved agent or policy, not a checkpoint. {remedy}")
        calls, path = self.agent.checkpoint_paths, self.path.resolve()
        if path in calls and calls[-1] != path:
            raise ValueError(
                f"The agent has been trained further since it wrote {self.path}, and resuming "
                "would undo that. Pass a new agent, or choose another checkpoint path."
            )
        theirs = saved["run"]["identity"]
        # A setting that a later release adds is absent from earlier files, and is not compared.
        differing = [name for name in theirs if theirs[name] != self.identity.get(name)]
        if differing and "version" not in saved["run"] and isinstance(source, Transitions):
            earlier = _earlier_identities(self.agent, source)
            differing = [name for name in differing if (name, theirs[name]) not in earlier]
            if "log" in differing:
                remedy += _READ_OTHERWISE
        if not differing:
            return
        if "agent" in differing:
            differing = ["agent"]
        settings = saved["object"]["settings"]
        if values := [f"{x}={settings[x]!r}" for x in differing if _is_plain(settings.get(x, ()))]:
            remedy = f"To resume it, pass {', '.join(values)}. {remedy}"
        raise ValueError(
            f"The checkpoint {self.path} is from a run with other settings "
            f"({', '.join(differing)}). {remedy}"
        )


def _earlier_identities(agent: Agent, log: Transitions) -> set[tuple[str, str]]:
    """Return the entries that format version 2 may have made for this same run on a log."""
    entries = set()
    for each in (log, log.within(agent.signature)):
        entries.add(("source", each.earlier_fingerprint()))
        entries.add(("log", each.earlier_fingerprint(complete=True)))
    if agent.discount == 1:  # No log implied that, then.
        entries.add(("discount", archive.digest(None)))
    return entries


def _is_plain(setting: object) -> bool:
    return isinstance(setting, int | float | str | None)


def _fingerprint(source: Source) -> str:
    if hasattr(source, "fingerprint"):
        return str(source.fingerprint())
    try:
        tables = tables_of(source)
        dynamics = [tables.model.fingerprint(), tables.limit, getattr(source, "num_envs", None)]
    except NoModelError:
        dynamics = [describe(source)]
    return archive.digest([signature_of(source), dynamics])
