"""A causal chat model through `ChatARAM`: guided answers, later turns, concurrency and features.

    python -m benchmarks.manuals rows.jsonl
    python -m benchmarks.chat rows.jsonl

No timed call finds its passages in the prefix cache. The few dozen tokens that open every prompt
do stay there, as they would in use.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import torch
from langchain_core.messages import AIMessage
from transformers import AutoModelForCausalLM

from aram_integrations.backends.local.registry import LAPTOP_MODEL
from aram_integrations.langchain import ChatARAM
from aram_integrations.models.checkpoint import open_checkpoint
from aram_integrations.models.hardware import choose_device, choose_dtype
from benchmarks.shapes import both_prompts
from benchmarks.timing import Total, totals

PARTS = ["answers", "turns", "concurrent", "features"]
FEATURES: dict[str, dict[str, Any]] = {
    "default": {},
    "min_support": {"min_support": 0.5},
    "cite": {"cite": True},
    "compare": {"compare": True},
    "explain": {"explain": True},
    "aram-plus": {"guidance": "aram-plus"},
    "plain RAG": {"guidance": "rag"},
}
CONCURRENT, ALONE = 16, 2
SAME_LENGTH = "generate, 8 bits' length"


class Row(NamedTuple):
    """A question with three passages."""

    question: str
    passages: list[str]


def read_rows(file: Path) -> list[Row]:
    """Read JSON Lines with a question and passages. No two rows start with the same passage."""
    rows = map(json.loads, file.read_text("utf-8").splitlines())
    return [*{r["passages"][0]: Row(r["question"], r["passages"][:3]) for r in rows}.values()]


def written(reply: AIMessage) -> int:
    """Count an answer's tokens, with its end token."""
    ended = reply.response_metadata["finish_reason"] == "stop"
    return reply.usage_metadata["output_tokens"] + ended


def show(found: dict[str, Total], base: str) -> None:
    """Print each job's totals, and how many times as fast as `base` it is."""
    for name, own in found.items():
        print(
            f"  {name:25} {own.seconds:7.2f} s {own.tokens:5} tokens  "
            f"{found[base].seconds / own.seconds:5.2f}× by the call, "
            f"{own.rate / found[base].rate:5.2f}× by the token",
            flush=True,
        )


class Answerers:
    """ARAM and transformers' unguided greedy decoding, from the same conditional prompt."""

    def __init__(self, model: str, max_tokens: int) -> None:
        self._llm, device = ChatARAM(model=model, max_tokens=max_tokens), choose_device(None)
        self._checkpoint = open_checkpoint(model)
        self._stock = AutoModelForCausalLM.from_pretrained(model, dtype=choose_dtype(None, device))
        self._stock.to(device)
        self.length = 0
        """How many tokens ARAM last wrote in 8 bits."""
        self.jobs: dict[str, Callable[[Row], int]] = {
            "generate": partial(self._generate, max_new_tokens=max_tokens),
            "ARAM, whole weights": self._guided,
            "ARAM, 8 bits": self._guided_in_8_bits,
            SAME_LENGTH: self._generate_as_many,
        }

    def prompt(self, row: Row) -> list[int]:
        """Return the tokens of the conditional prompt."""
        return both_prompts(self._checkpoint, *row)[0]

    def compare(self, rows: list[Row]) -> dict[str, Total]:
        """Print and return each job's totals. The first row warms up."""
        found = totals(self.jobs, rows)
        print(f"Answers to prompts of {[len(self.prompt(row)) for row in rows[1:]]} tokens")
        show(found, "generate")
        ratio = found[SAME_LENGTH].seconds / found["ARAM, 8 bits"].seconds
        print(f"  At equal lengths, 8 bits are {ratio:.2f}× as fast as generate")
        return found

    def _guided(self, row: Row, **options: Any) -> int:
        return written(self._llm.invoke(row.question, context=row.passages, **options))

    def _guided_in_8_bits(self, row: Row) -> int:
        self.length = self._guided(row, quantization="8bit")
        return self.length

    def _generate(self, row: Row, **lengths: int) -> int:
        ids = torch.tensor([self.prompt(row)], device=self._stock.device)
        mask = torch.ones_like(ids)
        output = self._stock.generate(ids, attention_mask=mask, do_sample=False, **lengths)
        return output.shape[1] - ids.shape[1]

    def _generate_as_many(self, row: Row) -> int:
        return self._generate(row, min_new_tokens=self.length, max_new_tokens=self.length)


def first_token(llm: ChatARAM, messages: list[Any], passage: str) -> tuple[float, str]:
    """Return the seconds until the stream's first chunk, and the whole answer."""
    start, chunks = perf_counter(), llm.stream(messages, context=[passage])
    first = next(chunks)
    return perf_counter() - start, sum(chunks, first).text


def time_turns(llm: ChatARAM, rows: list[Row], prefix: int, repeats: int) -> None:
    """Time two turns under a long system prompt. Each has a new question and 128-token passage."""
    tokenizer = open_checkpoint(llm.model).tokenizer

    def cut(texts: list[str], length: int) -> str:
        return tokenizer.decode([*islice(cycle(tokenizer.encode("\n\n".join(texts))), length)])

    manual, turns = cut([row.passages[-1] for row in rows], prefix), cycle(rows)
    llm.invoke("Warm up?", context=["Yes."])
    seconds: list[list[float]] = [[], []]
    for number in range(repeats):
        messages = [("system", f"{number}. {manual}")]
        for times in seconds:
            question, passages = next(turns)
            messages.append(("user", question))
            waited, answer = first_token(llm, messages, cut(passages, 128))
            messages.append(("assistant", answer))
            times.append(waited)
    first, later = map(median, seconds)
    print(f"First token after a prefix of {prefix} tokens")
    print(f"  first turn {first:.2f} s, second turn {later:.2f} s: {first / later:.2f}× as fast")


def time_concurrent(llm: ChatARAM, rows: list[Row], repeats: int) -> None:
    """Time long answers to short prompts with no passages. A few stand for those asked in turn."""
    numbers, questions = count(), cycle(row.question for row in rows)

    def ask(size: int, max_tokens: int | None, *, at_once: int) -> int:
        prompts = [f"{next(numbers)}. Write a long essay on: {q}" for q in islice(questions, size)]
        return sum(
            map(written, llm.batch(prompts, {"max_concurrency": at_once}, max_tokens=max_tokens))
        )

    jobs = {
        f"{ALONE}, one at a time": partial(ask, ALONE, at_once=1),
        f"{CONCURRENT} at once": partial(ask, CONCURRENT, at_once=CONCURRENT),
    }
    found = totals(jobs, [2, *[llm.max_tokens] * repeats])
    print("Concurrent answers")
    for name, own in found.items():
        print(f"  {name:17} {own.seconds:7.2f} s {own.tokens:5} tokens, {own.rate:.1f} a second")
    alone, together = found.values()
    print(f"  {together.rate / alone.rate:.2f}× the tokens a second")


def time_features(llm: ChatARAM, rows: list[Row]) -> None:
    """Time declining, citing and explaining against a default call. The first row warms up."""

    def ask(number: int, options: dict[str, Any], row: Row) -> int:
        first, *others = row.passages  # The number keeps one job from using another's prefix.
        return written(llm.invoke(row.question, context=[f"{number}. {first}", *others], **options))

    jobs = {name: partial(ask, n, options) for n, (name, options) in enumerate(FEATURES.items())}
    found = totals(jobs, rows)
    print("Features")
    for name, own in found.items():
        longer = own.seconds / found["default"].seconds
        print(f"  {name:12} {own.seconds:7.2f} s {own.tokens:5} tokens  {longer:.2f}× as long")


def main() -> None:
    """Run the chosen parts."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=Path, help="JSON Lines with a question and passages.")
    parser.add_argument("--model", default=LAPTOP_MODEL)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--max-tokens", type=int, default=64)
    parser.add_argument("--prefix", type=int, default=2000, help="The system prompt's tokens.")
    parser.add_argument("--quantization", help="For every part but the answers, which time both.")
    args = parser.parse_args()
    rows, repeats = read_rows(args.rows), args.repeats
    if len(rows) <= repeats:
        parser.error(f"{repeats} repeats need {repeats + 1} rows with different passages.")
    chat = partial(ChatARAM, model=args.model, quantization=args.quantization)
    dtype = choose_dtype(None, device := choose_device(None))
    print(f"{args.model} on {device} in {dtype}, {torch.get_num_threads()} threads")
    if "answers" in args.parts:
        Answerers(args.model, args.max_tokens).compare(rows[: repeats + 1])
    if "turns" in args.parts:
        time_turns(chat(max_tokens=min(args.max_tokens, 16)), rows, args.prefix, repeats)
    if "concurrent" in args.parts:
        time_concurrent(chat(max_tokens=args.max_tokens), rows, repeats)
    if "features" in args.parts:
        time_features(chat(max_tokens=args.max_tokens), rows[: repeats + 1])


if __name__ == "__main__":
    main()
