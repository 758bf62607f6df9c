"""What every learner has: its problem's spaces, its randomness, its policies and a saved form."""

import copy
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from ssbrl import checks
from ssbrl.data import Transitions
from ssbrl.interaction.signature import Source, attribute, signature_of
from ssbrl.io.archive import Savable, Tree
from ssbrl.judges import Judge
from ssbrl.models import Model
from ssbrl.policies import Policy, TabularPolicy
from ssbrl.policies.tabular import observation_names
from ssbrl.training.attributes import from_tree, to_tree
from ssbrl.training.run import Plan, Run

_BOOKKEEPING = {"_constructor_arguments", "__orig_class__"}  # The second is typing's.
_HOOKS = {
    "get_settings",
    "from_settings",
    "get_state",
    "set_state",
    "start_run",
    "run_on",
    "reseed",
}


class Agent(Savable):
    """The base of every learner. To write one, subclass OnlineAgent or BatchAgent.

    source: an env, a vector env, a PettingZoo game, a model or Transitions. It is not kept.
    discount: by default the source's own, or 1 if it has outcomes, and otherwise None.
    seed: seeds `rng`, the generator that the agent draws from.

    It sets `observation_space`, `action_space` (in a game, the first player's), `opponent_space`
    (None outside games), `discount`, `preference` (None without outcomes) and `rng`.
    """

    default_steps: ClassVar[int] = 10_000  # for the command line
    resumes_exactly: ClassVar[bool] = True
    _is_tabular: ClassVar[bool] = False
    _constructor_arguments: Tree | None = None  # of a user's class, less the source

    def __init__(
        self, source: Source, *, discount: float | None = None, seed: int | None = None
    ) -> None:
        signature = signature_of(source)
        self.signature = signature = signature.tabular() if self._is_tabular else signature
        self.observation_space: Any = signature.observation_space
        self.action_space: Any = signature.action_space
        self.opponent_space: Any = signature.opponent_space
        self.preference = signature.preference
        discount = signature.discount if discount is None else discount
        discount = 1 if discount is None and self.preference is not None else discount
        self.discount: Any = (
            None if discount is None else checks.number("discount", discount, low=0, high=1)
        )
        self.seed = checks.optional_seed(seed)
        self.checkpoint_paths: list[Path | None] = []  # of each call of `train` on this object
        self._names = observation_names(source)
        self.learnt_from: tuple[str, ...] = ()  # the fingerprints of the logs that it was fitted to
        self.reads_own_view = bool(attribute(source, "shows_second_view"))
        self._handed_out: dict[int, Policy] = {}
        Agent.reseed(self, self.seed)

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if _is_ours(cls):
            return
        if taken := _HOOKS & {*vars(cls)}:
            raise ValueError(
                f"{cls.__name__}.{min(taken)} would replace a method that ssbrl calls. Give it "
                "another name. To change what is saved, override get_attributes and set_attributes."
            )
        cls.__init__ = _noting_arguments(cls.__init__)  # type: ignore[method-assign]
        for name in ("policy", "opponent_policy"):
            if isinstance(own := vars(cls).get(name), property) and own.fget:
                setattr(cls, name, own.getter(_noting_provenance(own.fget)))

    def __setstate__(self, state: dict[str, object]) -> None:
        # joblib and Dask hand over read-only arrays, and a kernel that writes to one crashes.
        vars(self).update(copy.deepcopy(state, {id(self): self}))

    @property
    def policy(self) -> Any:
        """What has been learnt so far, as a policy that further training leaves unchanged."""
        return self._policy_of(0)

    @property
    def opponent_policy(self) -> Any:
        """The second player's policy. In an MDP that player has a single action."""
        return self._policy_of(1)

    def get_attributes(self) -> dict[str, Any]:
        """Return the attributes that your class added, by name, for `save` and checkpoints.

        Override it, and `set_attributes`, to replace any that is not an array, a number, text, a
        space, an ssbrl policy or a container of those.
        """
        ours = vars(_our_base(type(self)).from_settings(self.get_settings())).keys()
        left_out = (ours | _BOOKKEEPING) - {"discount", "preference"}
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def set_attributes(self, attributes: dict[str, Any]) -> None:
        """Take back saved attributes. As with pickle, `load` has not run your constructor.

        attributes: what `get_attributes` returned.
        """
        vars(self).update(attributes)

    def start_run(self, source: Source, plan: Plan) -> Run:
        """Check a source, and return a Run on it. Nothing is learnt yet."""
        raise NotImplementedError(f"{type(self).__name__} must be an OnlineAgent or a BatchAgent.")

    def make_policy(self, player: int) -> Policy:
        """Return a new policy, without disturbing the run."""
        name = "opponent_policy" if player else "policy"
        raise NotImplementedError(f"{type(self).__name__} must define the property `{name}`.")

    def forget_policies(self) -> None:
        """Forget the policies that were handed out, once learning has outdated them."""
        self._handed_out.clear()

    def reseed(self, seed: int | None) -> None:
        """Restart `rng`, the learner's own randomness, which is apart from the env's."""
        own, handed_out = np.random.SeedSequence(seed, spawn_key=(2,)).spawn(2)
        self.rng, self._policy_rng = np.random.default_rng(own), np.random.default_rng(handed_out)
        self.forget_policies()

    def get_settings(self) -> Tree:
        return {"source": self.signature, "discount": self.discount, "seed": self.seed}

    def get_state(self) -> Tree:
        state: Tree = {"rng": dict(self.rng.bit_generator.state)}
        state |= _provenance(self)
        if _is_ours(type(self)):
            return state
        arguments, faults = self._as_tree(self._constructor_arguments or {})
        # Only `untrained_copy` needs them.
        state["arguments"] = None if faults or self._constructor_arguments is None else arguments
        attributes, faults = self._as_tree(self.get_attributes())
        if faults:
            raise ValueError(faults[0])
        return state | {"attributes": attributes}

    def set_state(self, state: Tree) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.learnt_from = tuple(state.get("learnt_from", ()))
        self.reads_own_view = state.get("reads_own_view", False)
        if state.get("arguments") is not None:
            self._constructor_arguments = _values_of(state["arguments"])
        if "attributes" in state:
            self.set_attributes(_values_of(state["attributes"]))
        self.forget_policies()

    @classmethod
    def from_settings(cls, settings: Tree) -> Self:
        # A user's constructor may look into the env, which the file does not hold.
        agent = cls.__new__(cls)
        _our_base(cls).__init__(agent, **settings)
        return agent

    def _policy_of(self, player: int) -> Policy:
        if player not in self._handed_out:
            policy = self._handed_out[player] = self.make_policy(player)
            policy.rng = self._policy_rng
            vars(policy).update(_provenance(self))
            if isinstance(policy, TabularPolicy):
                policy.names = self._names
        return self._handed_out[player]

    def _as_tree(self, values: Tree) -> tuple[Tree, list[str]]:
        """Return the values that a file can hold, as trees, and a complaint for each other.

        A function that came in by its name is left to `load`.
        """
        given = {"preference": self.signature.preference}
        given |= {name: value for name, value in _with_defaults(self).items() if callable(value)}
        tree, faults = {}, []
        for name, value in values.items():
            try:
                tree[name] = (
                    value if callable(value) and value is given.get(name) else to_tree(value)
                )
            except TypeError as culprit:
                faults.append(
                    f"Cannot save {type(self).__name__}.{name}, which holds {culprit}: only "
                    "arrays, numbers, text and containers of those are saved. Override "
                    "get_attributes and set_attributes to convert it."
                )
        return tree, faults


def untrained_copy(agent: Agent, source: Source, seed: int) -> Agent:
    """Return a new agent for a source, built with the arguments that this one was."""
    name, *options = inspect.signature(kind := type(agent)).parameters
    arguments = agent.get_settings() if _is_ours(kind) else _arguments_of(agent)
    if arguments is None:
        raise ValueError("This agent's arguments could not be saved with it. Build a new one.")
    arguments = {key: _unshared(value) for key, value in arguments.items() if key != name}
    return kind(source, **arguments | ({"seed": seed} if "seed" in options else {}))


def all_settings(agent: Agent) -> Tree:
    """Return what a checkpoint must share with an agent: its settings, and a user's arguments."""
    own = {} if _is_ours(type(agent)) else _with_defaults(agent)
    return {name: _described(value) for name, value in own.items()} | agent.get_settings()


def _unshared(argument: Any) -> Any:
    """Return a copy of an argument that an agent might change, as it would an array of weights."""
    if isinstance(argument, Judge | Transitions | Model):
        return argument
    try:
        return copy.deepcopy(argument)
    except TypeError:  # An open file or a lock, which holds nothing that was learnt.
        return argument


def _with_defaults(agent: Agent) -> Tree:
    parameters = inspect.signature(type(agent)).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    return defaults | (_arguments_of(agent) or {})


def _arguments_of(agent: Agent) -> Tree | None:
    return vars(agent).get("_constructor_arguments")


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("ssbrl.")


def _our_base(kind: type[Agent]) -> type[Agent]:
    return next(filter(_is_ours, kind.__mro__))


def _values_of(tree: Tree) -> Tree:
    return {name: from_tree(value) for name, value in tree.items()}


def _described(value: object) -> object:
    try:
        return to_tree(value)
    except TypeError:
        return type(value).__name__


def _provenance(agent: Agent) -> Tree:
    """Return what a policy has to know of where it was learnt, if anything."""
    known = {"learnt_from": agent.learnt_from, "reads_own_view": agent.reads_own_view}
    return {name: value for name, value in known.items() if value}


def _noting_provenance(getter: Callable[[Agent], Any]) -> Callable[[Agent], Any]:
    @functools.wraps(getter)
    def get(agent: Agent) -> Any:
        if isinstance(policy := getter(agent), Policy):
            vars(policy).update(_provenance(agent))
        return policy

    return get


def _noting_arguments(constructor: Callable[..., None]) -> Callable[..., None]:
    _, source, *others = [*inspect.signature(constructor).parameters, ""]

    @functools.wraps(constructor)
    def construct(agent: Agent, /, *values: object, **named: object) -> None:
        given = dict(zip([source, *others], values, strict=False)) | named
        # Behind *args and **kwargs, the source goes by the name that our classes give it.
        given.pop(next(filter(given.__contains__, (source, "source", "env")), source), None)
        # A function stays itself, since that is how `save` knows it among the attributes.
        given = {
            name: value if callable(value) else _unshared(value) for name, value in given.items()
        }
        vars(agent).setdefault("_constructor_arguments", given)  # The outermost class comes first.
        constructor(agent, *values, **named)
        if "signature" not in vars(agent):
            raise ValueError(f"{constructor.__qualname__} must call super().__init__({source}).")

    return construct
