"""Three dice that beat one another in a circle (Gilbert et al., 2016, Example 1)."""

from collections.abc import Hashable, Iterator, Sequence, Sized

from ssbrl import checks, plots
from ssbrl.envs.model_env import ModelEnv
from ssbrl.models import End, OutcomeMDP
from ssbrl.preferences import Preference

DICE = ((1, 4, 4, 4, 4, 4), (3, 3, 3, 3, 3, 6), (2, 2, 2, 5, 5, 5))
FIRST, SECOND = "A, or go on", "B or C"


class GardnerDice(ModelEnv):
    """Action 0 throws A, or 1 goes on; then 0 throws B, or 1 throws C. The higher face wins.

    dice: the equally likely faces of A, B and C. The face is also the reward.
    """

    def __init__(
        self, *, dice: Sequence[Sequence[int]] = DICE, render_mode: str | None = None
    ) -> None:
        if not _is_list(dice) or len(dice) != 3 or not all(map(_is_list, dice)):
            raise ValueError(f"dice must list the faces of three dice, but got {dice!r}.")
        self._dice = [[checks.whole_number("A face", face) for face in die] for die in dice]
        faces = sorted({face for die in self._dice for face in die})
        preference = Preference.dominance(faces, labels=faces)
        model = OutcomeMDP.from_step(FIRST, self._step, 2, preference)
        super().__init__(model, render_mode=render_mode)

    def _step(self, state: str, action: int) -> Iterator[tuple[float, Hashable, float]]:
        if state == FIRST and action == 1:
            yield 1.0, SECOND, 0.0
            return
        die = self._dice[0 if state == FIRST else 1 + action]
        for face in sorted(set(die)):
            yield die.count(face) / len(die), End(face), face

    def _describe(self, state: int) -> str:
        if state < 2:
            return f"Throw {self.model.states[state]}?"
        return f"Threw a {self.preference.labels[state - 2]}"

    def _picture(self, ax: "plots.Axes", state: int) -> None:
        thrown = self.preference.labels[state - 2] if state >= 2 else None
        for number, die in enumerate(self._dice):
            bottom, width = 4.7 - 2 * number, 9.6 / len(die)
            on_offer = state == min(number, 1)
            plots.label(ax, 1, bottom + 0.8, "ABC"[number], fontsize=16)
            for place, face in enumerate(die):
                colour = plots.ORANGE if face == thrown else plots.BLUE if on_offer else plots.PALE
                text = str(face) if width > 0.2 * len(str(max(die))) else ""
                plots.tile(ax, (1.8 + place * width, bottom, width, 1.6), text, colour)
        self._caption(ax, state)


def _is_list(values: object) -> bool:
    return isinstance(values, Sized) and len(values) > 0
