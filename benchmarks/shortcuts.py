"""What each shortcut costs in answers, against `exact=True`, and what it saves in time."""

import argparse
import json
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

from aram_integrations import Engine
from aram_integrations.evaluation.metrics import exact_match

VERIFIER = "HuggingFaceTB/SmolLM2-135M-Instruct"
VARIANTS: dict[str, dict[str, Any]] = {
    "exact": {"exact": True},
    "default": {},
    "delayed cache": {"kv_cache": "delayed"},
    "tail kept": {"drop_tail": False},
    "tail kept, refresh 0.3": {"drop_tail": False, "refresh": 0.3},
    "tail kept, refresh 0.5": {"drop_tail": False, "refresh": 0.5},
    "tail kept, no cache": {"drop_tail": False, "kv_cache": "none"},
    "FreeCache, blocks of 8": {"kv_cache": "free", "block_size": 8},
    "verifier": {"verifier": VERIFIER},
    "8 bits": {"quantization": "8bit"},
    "4 bits": {"quantization": "4bit"},
}


def first_rows(files: list[Path], count: int) -> list[dict[str, Any]]:
    """Read `count` rows of each JSON Lines file."""
    lines = (file.read_text("utf-8").splitlines()[:count] for file in files)
    return [json.loads(line) for some in lines for line in some]


def answers(engine: Engine, rows: list[dict[str, Any]]) -> tuple[list[str], float]:
    """Answer the rows one at a time, from three passages. Return the texts and the mean seconds."""
    engine.generate("Warm up?", context=["Yes."])
    start = perf_counter()
    texts = [engine.generate(row["question"], context=row["passages"][:3]).text for row in rows]
    return texts, (perf_counter() - start) / len(rows)


def main() -> None:
    """Print one line for each variant. The others are compared with the first."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", type=Path, nargs="+", help="Rows with question, answers, passages."
    )
    parser.add_argument("--rows", type=int, default=100, help="From each file.")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--max-tokens", type=int, help="Exact decoding takes a pass for each.")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    args = parser.parse_args()
    rows, first = first_rows(args.files, args.rows), None
    for name in args.variants:
        engine = Engine(args.model, max_tokens=args.max_tokens, **VARIANTS[name])
        texts, seconds = answers(engine, rows)
        first = first or texts
        em = fmean(exact_match(text, row["answers"]) for text, row in zip(texts, rows, strict=True))
        same = fmean(a == b for a, b in zip(texts, first, strict=True))
        print(f"{name:24} EM {100 * em:5.1f}  same {same:6.1%}  {seconds:.3f} s", flush=True)


if __name__ == "__main__":
    main()
