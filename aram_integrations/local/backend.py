"""The `Backend` that runs the model in this process."""

from __future__ import annotations

from dataclasses import replace

from aram_integrations.backbones.segment import Network
from aram_integrations.backend import Job, ModelInfo, Request
from aram_integrations.decoding.settings import resolve
from aram_integrations.decoding.task import Task
from aram_integrations.decoding.verifier import Verifier
from aram_integrations.local import registry
from aram_integrations.local.call import prepare
from aram_integrations.local.respond import respond
from aram_integrations.options import DecodingOptions, ModelOptions

# Guidance and sampling hold about this many float32 copies of a block's logits at once.
_LOGIT_COPIES = 8


class LocalBackend:
    """Checks and tokenises a request in the caller's thread, then hands it to the batcher."""

    def __init__(self, options: ModelOptions) -> None:
        self._options = options
        self._checkpoint = registry.checkpoint(options)

    def info(self) -> ModelInfo:
        """Describe the model."""
        model = self._checkpoint
        return ModelInfo(
            name=model.name,
            context_window=model.context_window,
            trained_length=model.trained_length,
            max_tokens=resolve(DecodingOptions(), model.family).max_tokens,
        )

    def encode(self, text: str) -> list[int]:
        """Return the model's tokens for plain text."""
        return self._checkpoint.codec.encode(text)

    def submit(self, request: Request, job: Job) -> None:
        """Start a request. Bad input is refused before any weights load."""
        call = prepare(request, self._checkpoint, self._options)
        call.guidance.prepare(call.task)
        batcher = registry.batcher(self._options)
        if not request.options.exact and (causal := registry.verifier(self._options)):
            _, prompt = causal.codec.render(call.turns)
            verifier = Verifier(causal, prompt)
            call = replace(call, task=replace(call.task, verifier=verifier))
        batcher.submit(respond(call, job), job, _working_bytes(call.task, batcher.network))


def _working_bytes(task: Task, network: Network) -> int:
    """Estimate what a running request holds: its branches' caches, and a block's logits."""
    settings = task.settings
    positions = len(task.conditional) + len(task.prior) + 2 * settings.max_tokens
    caches = 0 if settings.kv_cache == "none" else positions * network.cache_bytes
    block = min(settings.block_size or settings.max_tokens, settings.max_tokens)
    return caches + block * network.vocabulary_size * 4 * _LOGIT_COPIES
