"""Train the starter's adapter. Run the same command again to resume a stopped run."""

from __future__ import annotations

import argparse
import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from transformers import AutoTokenizer

from aram_integrations.backbones.codec import Codec
from aram_integrations.backbones.starter import BASE, BASE_REVISION, STARTER
from training.batches import KINDS, LIGHT_LONGEST, LONGEST, Batch, Rounds
from training.cases import Decks
from training.corpus import Corpus
from training.network import LIGHT_LORA, LORA, Network

WARM_UP = 100
# `--minutes` times these steps. The learning rate decays only after them, so it does not depend
# on the number of steps before that is known.
TIMED = range(64, 192)


def learning_rate(step: int, steps: int, peak: float) -> float:
    """Rise, hold, then fall linearly to zero."""
    if step < TIMED.stop:
        return peak * min(1.0, (step + 1) / WARM_UP)
    return peak * (steps - step) / (steps - TIMED.stop)


class Progress:
    """Sums losses on the device, and waits for it only when asked for a line."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.sums = torch.zeros(len(KINDS) + 1, 2, device=network.device)  # loss, positions
        self.examples = self.tokens = 0
        self.started = time.monotonic()

    def add(self, batch: Batch, losses: Tensor) -> None:
        """Count one step."""
        entries = torch.stack([losses, torch.ones_like(losses)], dim=1)
        self.sums.index_add_(0, self.network.tensor(batch.kinds), entries)
        self.examples += len(batch.lengths)
        self.tokens += int(batch.lengths.sum())

    def seconds(self) -> float:
        """Return the time taken, once the device has caught up."""
        self.sums.cpu()
        return time.monotonic() - self.started

    def line(self) -> str:
        """Return the totals, and each kind's loss per token since the last line."""
        seconds, sums = self.seconds(), zip([*KINDS, "fill"], self.sums.tolist(), strict=True)
        losses = " ".join(f"{kind} {total / n:.2f}" for kind, (total, n) in sums if n)
        self.sums.zero_()
        speed = self.tokens / seconds
        return f"{seconds:.0f} s, {self.examples} examples, {speed:,.0f} tokens/s | {losses}"


class Run:
    """A training run, at the step where its checkpoint left it."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.checkpoint = options, options.out / "checkpoint.pt"
        options.out.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(options.seed)
        self.network = Network(
            options.base, torch.device(options.device), LIGHT_LORA if options.light else LORA
        )
        self.optimizer = torch.optim.AdamW(
            self.network.weights, betas=(0.9, 0.98), weight_decay=0.01, fused=True
        )
        self.settings = {
            "examples": hashlib.sha256(options.examples.read_bytes()).hexdigest(),
            **{
                name: getattr(options, name)
                for name in ("seed", "light", "batch_size", "learning_rate")
            },
        }
        self.step, self.steps = 0, options.steps
        if self.checkpoint.exists():
            self._resume()

    def train(self) -> None:
        """Take the remaining steps, then write the adapter."""
        batches, progress, timed_from = self._batches(), Progress(self.network), 0.0
        while self.steps is None or self.step < self.steps:
            if self.steps is None and self.step == TIMED.start:
                timed_from = progress.seconds()
            batch = next(batches)
            progress.add(batch, self._take_step(batch))
            if self.steps is None and self.step == TIMED.stop:
                now = progress.seconds()
                left = max(0.0, 60 * self.options.minutes - now)
                self.steps = self.step + int(left * len(TIMED) / (now - timed_from))
                print(f"--steps {self.steps} repeats this run.", flush=True)
            if self.step % self.options.report_every == 0 or self.step == self.steps:
                print(f"step {self.step}: {progress.line()}", flush=True)
            if self.steps is not None and self.step % self.options.save_every == 0:
                self._save()
        self.network.save_adapter(self.options.out)
        self.checkpoint.unlink(missing_ok=True)

    def _batches(self) -> Iterator[Batch]:
        options = self.options
        tokenizer = AutoTokenizer.from_pretrained(options.base, revision=BASE_REVISION)
        decks = Decks(Corpus.load(options.examples), options.seed)
        longest = LIGHT_LONGEST if options.light else LONGEST
        rounds = Rounds(decks, Codec(tokenizer, STARTER), options.batch_size, longest)
        first, done = divmod(self.step, rounds.steps_each)
        loader = DataLoader(
            rounds, None, sampler=count(first), num_workers=options.workers, collate_fn=list
        )
        return islice(chain.from_iterable(loader), done, None)

    def _take_step(self, batch: Batch) -> Tensor:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.step, self.steps or 0, self.options.learning_rate)
        losses = self.network.losses(batch)
        # Short examples come in larger batches. The root keeps each step's noise about equal.
        size = (len(batch.lengths) * self.options.batch_size) ** 0.5
        ((losses * self.network.tensor(batch.weights)).sum() / size).backward()
        torch.nn.utils.clip_grad_norm_(self.network.weights, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.step += 1
        return losses.detach()

    def _save(self) -> None:
        state = {"settings": self.settings, "step": self.step, "steps": self.steps}
        state |= {"weights": self.network.weights, "optimizer": self.optimizer.state_dict()}
        partial = self.checkpoint.with_suffix(".partial")
        torch.save(state, partial)
        partial.replace(self.checkpoint)
        self.network.save_adapter(self.options.out)

    def _resume(self) -> None:
        state = torch.load(self.checkpoint, map_location=self.network.device)
        if state["settings"] != self.settings or self.steps not in (None, state["steps"]):
            raise SystemExit(
                f"{self.checkpoint} is from a run of {state['steps']} steps with other settings: "
                f"{state['settings']}. Use those, or another --out."
            )
        self.step, self.steps = state["step"], state["steps"]
        for weight, saved in zip(self.network.weights, state["weights"], strict=True):
            weight.data.copy_(saved.data)
        self.optimizer.load_state_dict(state["optimizer"])
        print(f"Resuming at step {self.step} of {self.steps}.", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--examples", type=Path, required=True, help="the file from training.prepare")
    add("--out", type=Path, required=True, help="the folder for the adapter and the checkpoint")
    add("--base", default=BASE, help="a hub id or folder")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--steps", type=int, help="how many steps to take")
    length.add_argument("--minutes", type=float, help="take as many steps as fit this time")
    add("--light", action="store_true", help="short examples and fewer layers, for a CPU")
    add("--seed", type=int, default=0)
    add("--batch-size", type=int, default=48, help="examples a step, on average")
    add("--learning-rate", type=float, default=5e-4)
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--workers", type=int, default=min(8, (os.cpu_count() or 1) // 2))
    add("--report-every", type=int, default=192, help="steps between lines of progress")
    add("--save-every", type=int, default=512, help="steps between checkpoints")
    Run(parser.parse_args(arguments)).train()


if __name__ == "__main__":
    main()
