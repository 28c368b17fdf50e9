"""Our extension of ARAM, which chooses between two whole answers."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING

from aram_integrations.guidance.aram import AdaptiveSNR
from aram_integrations.guidance.plain import ClosedBook

if TYPE_CHECKING:
    from aram_integrations.backbones.segment import Passes
    from aram_integrations.decoding.task import Answer, Task, Watcher


@dataclass(frozen=True)
class ARAMPlus(AdaptiveSNR):
    """Answer from memory and from the passages, and keep memory's answer if the other is a guess.

    Token by token, a low `beta` cannot tell a useless passage from a useful one that surprises
    the model. Whole answers can: a reading of useless passages is a guess. So the reading gets
    ARAM with a high `beta`, and with each answer's probability as the product of its tokens':

        memory wins if  P(memory) ≥ floor  and  P(reading) < min(ceiling, odds · P(memory))

    The ceiling keeps a passage that clearly contradicts a firm belief from being overruled.
    Those products suit short answers. Tool calls and formats get the reading alone.
    """

    name = "aram-plus"

    beta: float = 2.0
    floor: float = 0.02
    ceiling: float = 0.7
    odds: float = 3.0

    def check(self) -> None:
        super().check()
        self._require(
            0 <= self.floor <= 1 and 0 <= self.ceiling <= 1, "floor and ceiling are from 0 to 1"
        )
        self._require(self.odds >= 0, "odds is 0 or more")

    def answer(self, task: Task, watch: Watcher | None = None) -> Passes[Answer]:
        if not task.has_context or task.constraint:
            return (yield from super().answer(task, watch))
        memory = yield from ClosedBook().answer(task)
        belief = prod(memory.probabilities)
        if belief < self.floor:  # It cannot win, so the reading may stream.
            return (yield from super().answer(task, watch))
        reading = yield from super().answer(task)
        bar = min(self.ceiling, self.odds * belief)
        return memory if prod(reading.probabilities) < bar else reading
