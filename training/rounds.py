"""Compose, tokenise and mask examples a round at a time, and deal them into steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aram_integrations.backbones.codec import Codec
from aram_integrations.backbones.starter import STARTER
from aram_integrations.options import AnswerStyle
from aram_integrations.prompting import write_turns
from training import agents, plain, structured
from training.canvas import Canvas, paint
from training.case import Example
from training.cases import Cases, Decks
from training.tree import Tree, grow

Compose = Callable[[Cases], Example | Sequence[Example]]

# How many trees of each kind a round holds.
MIXTURE: dict[Compose, int] = {
    plain.read_article: 105,
    plain.read_queries: 200,
    plain.read_invented: 36,
    plain.read: 42,
    plain.read_long: 2,
    plain.recall: 50,
    plain.recall_despite_passages: 60,
    plain.follow_up: 4,
    plain.refine: 12,
    plain.rewrite: 16,
    plain.greet: 3,
    agents.call: 28,
    agents.call_twice: 5,
    agents.answer_after_call: 20,
    agents.no_call: 6,
    agents.react: 9,
    structured.answer_in_json: 22,
    structured.judge_passages: 4,
    structured.search_then_json: 4,
    structured.extract: 12,
    structured.route: 14,
    structured.choose: 6,
}
STEPS_A_ROUND = 100
# A tree with more branches than this is scaled down, so that one passage does not rule a step.
USUAL_BRANCHES = 3


@dataclass(frozen=True)
class Item:
    """A tree, and the name of the function that composed it."""

    kind: str
    tree: Tree


def deal(decks: Decks, codec: Codec, number: int) -> list[list[Item]]:
    """Return one round's steps. They hold about as many tokens each, longest tree first."""
    cases = Cases(decks, number)
    items = [
        Item(compose.__name__, _tree(cases, codec, compose))
        for compose, count in MIXTURE.items()
        for _ in range(count)
    ]
    steps: list[list[Item]] = [[] for _ in range(STEPS_A_ROUND)]
    for item in sorted(items, key=lambda item: -len(item.tree)):
        min(steps, key=lambda step: sum(len(other.tree) for other in step)).append(item)
    cases.rng.shuffle(steps)
    return steps


def _tree(cases: Cases, codec: Codec, compose: Compose) -> Tree:
    drawn = compose(cases)
    examples = [drawn] if isinstance(drawn, Example) else drawn
    style: AnswerStyle = "short" if cases.chance(0.85) else "prose"

    def tokenised(number: int, example: Example) -> tuple[list[int], Canvas]:
        request = example.request
        _, prompt = codec.render(write_turns(request, STARTER.question, style)[0])
        answer = codec.encode(STARTER.answer_prefix + example.reply)
        roomy = bool(request.tools or request.options.json_schema or request.options.choices)
        canvas = paint(cases.rng, answer, codec.end_ids[0], structured=roomy, snug=number > 0)
        return prompt, replace(canvas, weights=[w * example.weight for w in canvas.weights])

    tree = grow([tokenised(*pair) for pair in enumerate(examples)], codec.mask_id)
    scale = min(1.0, USUAL_BRANCHES / int(tree.branches.max())) ** 0.5
    return replace(tree, weights=tree.weights * scale)
