import json
from collections import Counter
from random import Random

import jsonschema
import numpy as np
import pytest
from llama_index.core.agent.react.output_parser import ReActOutputParser

from aram_integrations.prompting.tool_format import CALL
from training import agents
from training.batches import MIXTURE, ROUND, Rounds
from training.canvas import paint
from training.cases import CLOSED_PASSES, Cases, Decks
from training.prepare import HeldOut, Source, build


@pytest.fixture
def cases(corpus):
    return Cases(Decks(corpus, seed=0), 0)


def test_evaluation_rows_are_left_out():
    held = Source(question="Who dug the canal?", answers=["Ida"], passages=["Canal: Ida dug it."])
    rows = [
        Source(question="who dug the canal", answers=["Someone"]),
        Source(question="Who first dug the canal?", answers=["ida"]),
        Source(question="What did she do?", answers=["dug"], passages=["Ida dug it."]),
        Source(question="Who lit the lamp?", answers=["Ida"], passages=["Ida lit the lamp."]),
    ]
    assert [row.question for row in build([rows], HeldOut([held])).rows] == ["Who lit the lamp?"]


def test_captured_prompts_keep_their_slots(corpus):
    needs = {"answer": "context question", "refine": "context existing", "rewrite": "history"}
    for purpose, slots in needs.items():
        for layout in corpus.layouts[purpose]:
            assert all(f"${{{slot}}}" in str(layout) for slot in slots.split())


def test_helpful_passages_hold_the_answer_even_when_it_is_swapped(cases, corpus):
    truth = {row.question: row.answer for row in corpus.rows}
    drawn = [cases.helpful() for _ in range(300)]
    for case in drawn:
        assert case.answer in ("yes", "no") or any(case.answer in text for text in case.passages)
    assert any(truth.get(case.question, case.answer) != case.answer for case in drawn)


def test_closed_book_rows_are_not_drilled(corpus):
    decks = Decks(corpus, seed=0)
    rounds = [Cases(decks, number) for number in range(6)]
    seen = Counter(cases.closed().answer for cases in rounds for _ in range(250))
    assert {seen[row.answer] for row in corpus.rows if not row.gold} == {CLOSED_PASSES}


@pytest.mark.parametrize("compose", MIXTURE, ids=lambda compose: compose.__name__)
def test_replies_are_what_the_decoder_would_allow(cases, compose):
    for _ in range(40):
        example = compose(cases)
        request, reply = example.request, example.reply
        assert reply.strip()
        assert "${" not in "".join(message.content for message in request.messages)
        tools = {tool.name: tool for tool in request.callable_tools}
        assert len(tools) == len(request.callable_tools)
        if reply.startswith(CALL) or request.tool_choice != "auto":
            for line in reply.split("\n"):
                name, arguments = line.removeprefix(CALL).split(" ", 1)
                jsonschema.Draft202012Validator(tools[name].parameters).validate(
                    json.loads(arguments)
                )
        if schema := request.options.json_schema:
            assert list(json.loads(reply)) == list(schema["properties"])
            jsonschema.Draft202012Validator(schema).validate(json.loads(reply))
        assert reply in (request.options.choices or [reply])


def test_llama_index_reads_the_react_steps(cases):
    steps = [ReActOutputParser().parse(agents.react(cases).reply) for _ in range(40)]
    assert {step.is_done for step in steps} == {True, False}


def test_a_canvas_is_the_answer_then_end_tokens_and_the_fill_weighs_little():
    rng, blank = Random(0), 0
    for _ in range(2000):
        answer = list(range(1, rng.randint(2, 9)))
        canvas = paint(rng, answer, 0, structured=False)
        assert canvas.tokens == (answer + [0] * 256)[: len(canvas.tokens)]
        assert any(canvas.weights[: len(answer) + 1])
        assert sum(canvas.weights[len(answer) :]) < 6.001
        blank += all(canvas.weights)
    assert 900 < blank < 1400


def test_a_round_depends_on_its_seed_and_number_and_masks_only_the_canvas(corpus, tiny_codec):
    rounds = Rounds(Decks(corpus, seed=0), tiny_codec, batch_size=48)
    batches, other, again = rounds[1], rounds[0], rounds[1]
    assert all(np.array_equal(a.tokens, b.tokens) for a, b in zip(batches, again, strict=True))
    assert not np.array_equal(batches[0].tokens, other[0].tokens)
    assert sum(len(batch.lengths) for batch in batches) == ROUND
    assert max(batch.tokens.size for batch in batches) < 3 * min(b.tokens.size for b in batches)
    for batch in batches:  # The passages hold "[MASK]" as text.
        assert np.array_equal(np.flatnonzero(batch.tokens == tiny_codec.mask_id), batch.positions)
        assert tiny_codec.mask_id not in batch.targets
