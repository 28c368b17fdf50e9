"""Compose, tokenise and mask examples, a round at a time, and batch them by length."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Dataset

from aram_integrations.backbones.codec import Codec
from aram_integrations.backbones.starter import STARTER
from aram_integrations.options import AnswerStyle
from aram_integrations.prompting import write_turns
from training import agents, plain, structured
from training.canvas import Canvas, paint
from training.case import Example
from training.cases import Cases, Decks

# How many examples of each kind a round holds.
MIXTURE: dict[Callable[[Cases], Example], int] = {
    plain.read: 522,
    plain.read_long: 12,
    plain.recall: 120,
    plain.recall_despite_passages: 50,
    plain.follow_up: 6,
    plain.refine: 32,
    plain.rewrite: 26,
    plain.greet: 3,
    agents.call: 62,
    agents.call_twice: 10,
    agents.answer_after_call: 42,
    agents.no_call: 13,
    agents.react: 24,
    structured.answer_in_json: 38,
    structured.judge_passages: 6,
    structured.search_then_json: 8,
    structured.extract: 14,
    structured.route: 26,
    structured.choose: 10,
}
KINDS = [compose.__name__ for compose in MIXTURE]
ROUND = sum(MIXTURE.values())
LONGEST = STARTER.trained_length or 0
LIGHT_LONGEST = 470
REDRAWS = 20
# Attention kernels want aligned rows.
ALIGNMENT = 16


@dataclass(frozen=True)
class Item:
    """One example as tokens. `kind` indexes `KINDS`."""

    kind: int
    prompt: list[int]
    canvas: Canvas

    def __len__(self) -> int:
        return len(self.prompt) + len(self.canvas.tokens)


@dataclass(frozen=True)
class Batch:
    """Padded examples. The arrays after `lengths` have one entry for each masked position."""

    tokens: NDArray[np.int64]  # (examples, width)
    lengths: NDArray[np.int64]
    positions: NDArray[np.int64]  # into the flattened tokens
    targets: NDArray[np.int64]
    weights: NDArray[np.float32]
    kinds: NDArray[np.int64]  # len(KINDS) stands for the fill after the first end token


class Rounds(Dataset[list[Batch]]):
    """Round `n`'s batches, which hold about the same number of tokens each."""

    def __init__(self, decks: Decks, codec: Codec, batch_size: int, longest: int = LONGEST) -> None:
        self.decks, self.codec, self.longest = decks, codec, longest
        self.steps_each = max(1, ROUND // batch_size)

    def __getitem__(self, number: int) -> list[Batch]:
        cases = Cases(self.decks, number)
        items = [
            self._item(cases, kind, compose)
            for kind, (compose, count) in enumerate(MIXTURE.items())
            for _ in range(count)
        ]
        groups = split_evenly(sorted(items, key=len), self.steps_each)
        cases.rng.shuffle(groups)
        return [self._batch(group) for group in groups]

    def _item(self, cases: Cases, kind: int, compose: Callable[[Cases], Example]) -> Item:
        """Draw an example within `longest`. A kind that never fits gets its shortest of a few."""
        drawn = [self._draw(cases, kind, compose)]
        while len(drawn[-1]) > self.longest and len(drawn) < REDRAWS:
            drawn.append(self._draw(cases, kind, compose))
        return min(drawn, key=len)

    def _draw(self, cases: Cases, kind: int, compose: Callable[[Cases], Example]) -> Item:
        example = compose(cases)
        request = example.request
        style: AnswerStyle = "short" if cases.chance(0.85) else "prose"
        _, prompt = self.codec.render(write_turns(request, STARTER.question, style)[0])
        answer = self.codec.encode(STARTER.answer_prefix + example.reply)
        roomy = bool(request.tools or request.options.json_schema or request.options.choices)
        canvas = paint(cases.rng, answer, self.codec.end_ids[0], structured=roomy)
        return Item(kind, prompt, canvas)

    def _batch(self, items: Sequence[Item]) -> Batch:
        lengths = np.array([len(item) for item in items])
        shape = len(items), -(-lengths.max() // ALIGNMENT) * ALIGNMENT
        tokens = np.full(shape, self.codec.tokenizer.pad_token_id)
        weights, kinds = np.zeros(shape, np.float32), np.full(shape, len(KINDS))
        for row, item in enumerate(items):
            start = len(item.prompt)
            tokens[row, : len(item)] = item.prompt + item.canvas.tokens
            weights[row, start : len(item)] = item.canvas.weights
            kinds[row, start : start + item.canvas.answer_length + 1] = item.kind
        positions = np.flatnonzero(weights)
        return Batch(
            tokens=np.where(weights > 0, self.codec.mask_id, tokens),
            lengths=lengths,
            positions=positions,
            targets=tokens.ravel()[positions],
            weights=weights.ravel()[positions],
            kinds=kinds.ravel()[positions],
        )


def split_evenly(items: Sequence[Item], count: int) -> list[list[Item]]:
    """Cut items, shortest first, into `count` runs with about as many tokens each."""
    waiting, tokens, groups = list(items), sum(map(len, items)), []
    for left in range(count, 0, -1):
        budget, group = tokens / left, [waiting.pop()]
        # The longest comes first, so it sets the padded width. The last run takes the rest.
        while len(waiting) >= left and (left == 1 or (len(group) + 1) * len(group[0]) <= budget):
            group.append(waiting.pop())
        tokens -= sum(map(len, group))
        groups.append(group)
    return groups
