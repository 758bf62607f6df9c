"""A run on disk: a saved agent, which `load` opens too, with what it takes to go on."""

from ssbrl.errors import NoModelError
from ssbrl.interaction.signature import Source, signature_of
from ssbrl.io import archive
from ssbrl.io.archive import PathLike, Tree
from ssbrl.models.problems import describe, tables_of
from ssbrl.training.agent import Agent
from ssbrl.training.history import History
from ssbrl.training.registry import KINDS
from ssbrl.training.run import Run


class Checkpoint:
    """Reads the file at `path`, if there is one, and refuses it unless it is this run's."""

    def __init__(self, path: PathLike, agent: Agent, source: Source, seed: int | None) -> None:
        self.path, self.agent = archive.writable(path), agent
        settings = {name: archive.digest(value) for name, value in agent.identity().items()}
        self.identity = {"agent": type(agent).__name__, **settings}
        self.identity |= {"source": _fingerprint(source), "train's seed": repr(seed)}
        self.functions = archive.functions_in(agent)  # This refuses what cannot be saved, at once.
        self.run: Tree | None = None
        if self.path.exists():
            saved = archive.read(self.path)
            self._check(saved)
            self.run, self._agent_state = saved["run"], saved["object"]["state"]

    def restore_agent(self) -> None:
        self.agent.set_state(archive.revive(self.path, self._agent_state, KINDS, self.functions))

    def write(self, run: Run, history: History, seed: int | None) -> None:
        progress = {"done": run.done, "state": run.state(), "budget": run.budget, "seed": seed}
        record: Tree = {"identity": self.identity, "rows": history.rows, "status": history.status}
        record["verdict"] = run.verdict
        archive.write(self.path, {"object": self.agent, "run": progress | record})

    def _check(self, saved: Tree) -> None:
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
        if differing:
            culprits = "agent" if "agent" in differing else ", ".join(differing)
            raise ValueError(
                f"The checkpoint {self.path} is from a run with other settings ({culprits}). "
                + remedy
            )


def _fingerprint(source: Source) -> str:
    if hasattr(source, "fingerprint"):
        return str(source.fingerprint())
    try:
        tables = tables_of(source)
        dynamics = [tables.model.fingerprint(), tables.limit, getattr(source, "num_envs", None)]
    except NoModelError:
        dynamics = [describe(source)]
    return archive.digest([signature_of(source), dynamics])
