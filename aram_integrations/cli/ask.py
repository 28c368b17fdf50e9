"""`aram ask`: answer questions from a folder of documents or a Chroma store."""

import argparse
import gc
import json
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich.console import Console

from aram_integrations.cli.answer import print_answer, print_evidence
from aram_integrations.cli.flags import add_options, json_object, read_options
from aram_integrations.cli.progress import delay_loading_bars, progress_bar
from aram_integrations.cli.terminal import notify, watch
from aram_integrations.engine import Engine
from aram_integrations.errors import ARAMWarning, ConstraintError, InputError, OptionError
from aram_integrations.explain import Explanation
from aram_integrations.options import DecodingOptions, ModelOptions
from aram_integrations.types.messages import Passage

_DEFAULTS = {"min_support": 0.5, "cite": True, "compare": True}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.epilog = (
        "--min-support 0.5, --cite and --compare are on. "
        "Undo them with --min-support 0, --no-cite and --no-compare."
    )
    add = parser.add_argument
    add("question", metavar="QUESTION", nargs="?", help="Default: each line of standard input.")
    place = parser.add_mutually_exclusive_group(required=True)
    place.add_argument("--docs", metavar="FOLDER", help="A folder of documents, or one file.")
    place.add_argument("--chroma", metavar="PATH_OR_URL", help="A Chroma store. It is not changed.")
    add("--collection", metavar="NAME", help="Which one, if the store has several.")
    add("--where", metavar="JSON_OR_FILE", type=json_object, help="A Chroma metadata filter.")
    add(
        "--embedding-model",
        "--embedding_model",
        metavar="MODEL",
        help="A sentence-transformers model. Default: the store's own, or all-MiniLM-L6-v2.",
    )
    add("--passages", metavar="N", type=int, default=3, help="How many to retrieve. Default: 3.")
    add("--json", action="store_true", help="Print answer, sources and report.")
    add_options(parser, ModelOptions, DecodingOptions, skip={"n"})


def run(args: argparse.Namespace) -> int:
    """Print each answer with its evidence. The status is 1 if a question failed."""
    options = _DEFAULTS | read_options(args, ModelOptions, DecodingOptions)
    engine = Engine(**options | {"min_support": options["min_support"] or None})
    _check(args)
    # Importing torch makes a million lasting objects, and searching them for garbage is slow.
    gc.set_threshold(200_000)
    status = 0
    with _retriever(args) as retrieve:
        if args.question:
            _answer(engine, args.question, retrieve(args.question), args)
            return status
        for question in _questions():
            try:
                _answer(engine, question, retrieve(question), args)
            except (InputError, ConstraintError) as error:
                notify(f"aram: error: {error}")
                status = 1
                if args.json:  # Each question has its line.
                    print(json.dumps({"question": question, "error": str(error)}))
            print(end="" if args.json else "\n", flush=True)
    return status


def _check(args: argparse.Namespace) -> None:
    """Refuse what can be refused before any model loads."""
    if args.question is not None and not args.question.strip():
        raise InputError("The question is empty.")
    if args.passages < 1:
        raise OptionError("--passages must be at least 1.")
    if "" in (args.docs, args.chroma):  # An unset shell variable, which would mean this folder.
        raise OptionError("The path after --docs or --chroma is empty.")
    if args.docs and args.collection:
        raise OptionError("--collection goes with --chroma, not with --docs.")


@contextmanager
def _retriever(args: argparse.Namespace) -> Iterator[Callable[[str], list[Passage]]]:
    from aram_integrations.retrieval import as_filter, open_folder, open_store

    where = as_filter(args.where)
    delay_loading_bars()
    if args.chroma:
        store = open_store(args.chroma, args.collection, args.embedding_model)
    else:
        with progress_bar() as progress:
            store = open_folder(
                args.docs, args.embedding_model, partial(progress, "Indexing files")
            )
    with store:
        yield partial(store.search, top_k=args.passages, where=where)


def _questions() -> Iterator[str]:
    """Yield the lines of standard input that have text. A terminal gets a prompt for each."""
    if typed := sys.stdin.isatty():
        notify("Ask one question a line. An end of file (Ctrl-D, or Ctrl-Z on Windows) quits.")
    while True:
        print("> " * typed, end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if question := line.lstrip("\ufeff").strip():
            yield question


def _answer(
    engine: Engine, question: str, passages: Sequence[Passage], args: argparse.Namespace
) -> None:
    if args.json:
        reply = engine.generate(question, context=passages)
        result = {
            "question": question,
            "answer": reply.text,
            "finish_reason": reply.finish_reason,
            "sources": [{"source": passage.name, **passage.model_dump()} for passage in passages],
            "aram": reply.report,
        }
        print(json.dumps(result, indent=2 if args.question else None))
    elif engine.options.explain:
        console = Console()
        reply = watch(engine.stream(question, context=passages), console)
        console.print(Explanation.of(reply))
    else:
        reply = print_answer(engine.stream(question, context=passages))
        print_evidence(reply, passages)
    if reply.finish_reason == "length":
        message = "The answer ran out of tokens. Raise --max-tokens for the rest."
        warnings.warn(message, ARAMWarning, stacklevel=1)
