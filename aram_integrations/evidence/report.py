"""The parts of a report that ask the model about its answer, once that is final."""

from collections.abc import Mapping, Sequence
from math import exp
from statistics import fmean
from typing import Any

from aram_integrations.decoding.canvas import Canvas
from aram_integrations.decoding.task import Task
from aram_integrations.decoding.text import cut
from aram_integrations.evidence.conflicts import PASSAGES_AT_ONCE, conflict, disagreement, read_each
from aram_integrations.evidence.probes import Guess, guesses, prior_guesses
from aram_integrations.evidence.quotes import Quoter, claims, grounding
from aram_integrations.evidence.readings import read_with
from aram_integrations.evidence.support import question_gain, support
from aram_integrations.evidence.words import SHORT_ANSWER, word_groups, words
from aram_integrations.models.passes import Passes, together
from aram_integrations.options import DecodingOptions
from aram_integrations.types.messages import Passage
from aram_integrations.types.reply import Reply

# Below this, an answer whose words a passage holds was still not read from it.
CITABLE = 0.1
_TEMPLATE_TOKENS = 512


def is_wanted(options: DecodingOptions) -> bool:
    """Whether the options ask for any evidence."""
    return options.min_support is not None or options.cite or _compares(options)


def _compares(options: DecodingOptions) -> bool:
    return options.compare or options.explain


def extra_positions(options: DecodingOptions, task: Task) -> int:
    """Return the most cache positions that the evidence holds at once."""
    both = len(task.conditional) + len(task.prior) + 2 * task.grid.length
    return is_wanted(options) * both + _compares(options) * PASSAGES_AT_ONCE * _TEMPLATE_TOKENS


def evidence(
    task: Task,
    answer: Canvas,
    reply: Reply,
    options: DecodingOptions,
    passages: Sequence[Passage],
    stops: Sequence[str],
) -> Passes[dict[str, Any]]:
    """Return the report's keys that `min_support`, `cite`, `compare` and `explain` add."""
    quoter = Quoter(task.tokenizer, task.question, task.passages)
    report: dict[str, Any] = {"support": None}
    sources = {}
    # A ReAct agent writes its calls as text.
    is_call = reply.tool_calls or (options.regex and "\nAction Input:" in reply.text)
    if task.has_context and passages and not is_call:
        found = claims(reply.text, is_json=options.json_schema is not None)
        # A label or a format's own wording is not expected in the passages.
        fixed = options.choices is not None or options.regex is not None
        sources = {span: quoter.source(text, loosely=fixed) for span, text in found}
        gain = yield from question_gain(task)
        report["support"] = support(task, answer, list(sources.values()), gain)
    if options.cite:
        report["citations"] = [
            {"start": start, "end": end, "passage": source.passage}
            | {"id": passages[source.passage].id, "quote": source.quote}
            for (start, end), source in sources.items()
            if source.quote and grounding([source]) >= 0.5 and report["support"] >= CITABLE
        ]
    if options.explain:
        report |= yield from _explanation(task, answer, reply.output_tokens, passages, stops)
    if _compares(options):
        readings = yield from read_each(task, quoter)
        report["disagreement"] = disagreement(readings, task.passages, quoter)
    return report


def _explanation(
    task: Task, answer: Canvas, length: int, passages: Sequence[Passage], stops: Sequence[str]
) -> Passes[dict[str, Any]]:
    """Explain the first `length` tokens of `answer`."""
    memory: Any = answer
    prior: Any = {}
    if task.has_context:
        jobs: list[Passes[Any]] = [read_with(task, task.prior), prior_guesses(task, answer)]
        memory, prior = yield from together(*jobs)
    tokens = _tokens(task, answer, length, prior)
    supports = yield from _likelihoods(task, answer, tokens)
    return {
        "memory_answer": cut(task.tokenizer.answer_text(memory.settled), stops)[0],
        "conflict": task.has_context and (yield from conflict(task, answer, memory)),
        "tokens": tokens,
        "passages": [
            passage.model_dump() | {"support": own}
            for passage, own in zip(passages, supports, strict=True)
        ],
    }


def _tokens(
    task: Task, answer: Canvas, length: int, prior: Mapping[int, Guess]
) -> list[dict[str, Any]]:
    """Describe each token. A word is the passages' if they hold it, and memory would differ."""
    ids, where = answer.settled[:length], answer.committed_at()
    pieces = task.tokenizer.pieces(ids)
    in_passages = {word for text in task.passages for word in words(text)}
    described = []
    for group in word_groups(pieces):
        held = task.passages and in_passages.issuperset(words("".join(pieces[n] for n in group)))
        remembered = all(n not in prior or prior[n].best == ids[n] for n in group)
        source = "memory" if not held else "both" if remembered else "passages"
        for n in group:
            number, index = where[n]
            step = answer.steps[number]
            columns = {"scale": step.scale, "signal": step.signal, "noise": step.noise}
            values = {name: column and column[index] for name, column in columns.items()}
            described.append(
                {"id": ids[n], "text": pieces[n], "step": number, **values, "source": source}
            )
    return described


def _likelihoods(task: Task, answer: Canvas, tokens: list[dict[str, Any]]) -> Passes[list[float]]:
    """Return how likely the answer is with each passage alone."""
    hidden = list(range(len(tokens)))
    if len(hidden) > SHORT_ANSWER:  # No prompt could predict the wording of prose.
        hidden = [n for n in hidden if tokens[n]["source"] == "passages"] or hidden
    shown, likelihoods = answer.tokens[: len(answer.settled) + 1], []
    for index in range(len(task.passages)):
        found = yield from guesses(task, task.prompt_with([index]), shown, hidden)
        likelihoods.append(exp(fmean(guess.own for guess in found)) if found else 0.0)
    return likelihoods
