"""Our loop against a plain Algorithm 1: a 500-token prompt, a 110-token prior, 32 tokens."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from aram_integrations import unload
from aram_integrations.langchain import ChatARAM
from aram_integrations.models.checkpoint import open_checkpoint
from aram_integrations.models.hardware import choose_device, choose_dtype
from benchmarks.shapes import SHAPES, build, prompt_of
from benchmarks.timing import medians
from tests.naive import algorithm_1, stock_model

# The plain loop and the repeated prompt both assume full attention.
FULL_ATTENTION = [name for name, (family, _) in SHAPES.items() if family in ("llada", "dream")]


def compare(folder: Path, dtype: str | None, repeats: int) -> None:
    """Print each variant's time through `ChatARAM.invoke`, and its ratio to the plain loop's."""
    question, passages, prompts = prompt_of(folder, 500, 110)
    checkpoint, device = open_checkpoint(str(folder)), choose_device(None)
    stock = stock_model(checkpoint, choose_dtype(dtype, device), device)
    llm = ChatARAM(model=folder, dtype=dtype, max_tokens=32)
    ask = partial(llm.invoke, question, context=passages)
    jobs = {
        "plain loop, 32 steps": partial(
            algorithm_1, stock, *prompts, checkpoint.tokenizer.mask_id, 32, 0.1
        ),
        "exact, 32 steps": partial(ask, exact=True),
        "default, 32 steps": ask,
        "default, 8 steps": partial(ask, steps=8),
        "plain RAG, 8 steps": partial(ask, steps=8, guidance="rag"),
        "8 bits, 8 steps": partial(ask, steps=8, quantization="8bit"),
        "delayed, 8 steps": partial(ask, steps=8, kv_cache="delayed"),
        "both, 8 steps": partial(ask, steps=8, kv_cache="delayed", quantization="8bit"),
    }
    seconds = medians(jobs, repeats)
    print(f"{folder.name} on {device} in {stock.dtype}, prompts of {list(map(len, prompts))}")
    for name, own in seconds.items():
        print(f"  {name:22} {own:8.3f} s {seconds['plain loop, 32 steps'] / own:6.1f}×")
    print(f"  ARAM / plain RAG: {seconds['default, 8 steps'] / seconds['plain RAG, 8 steps']:.2f}")
    unload()


def main() -> None:
    """Run the comparison on one shape."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=FULL_ATTENTION, default="small")
    parser.add_argument("--dtype")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="Keep the random checkpoint in this folder.")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        compare(build(args.shape, args.keep or Path(scratch)), args.dtype, args.repeats)


if __name__ == "__main__":
    main()
