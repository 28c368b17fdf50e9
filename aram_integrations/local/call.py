"""Turn a request into tokens and settings, or refuse it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from aram_integrations.backbones.checkpoint import Checkpoint
from aram_integrations.backbones.hardware import choose_device
from aram_integrations.backend import Request
from aram_integrations.constraints import compile_constraint, may_be_call
from aram_integrations.context.question import question_of
from aram_integrations.decoding.settings import resolve
from aram_integrations.decoding.task import Task
from aram_integrations.decoding.text import cut
from aram_integrations.errors import ARAMWarning, ConstraintError, ContextWindowError, OptionError
from aram_integrations.guidance import Guidance, parse_guidance
from aram_integrations.local import registry
from aram_integrations.options import ModelOptions
from aram_integrations.prompting import Turns, write_turns


@dataclass(frozen=True)
class Call:
    """A request that is ready to run. The prompts are as the chat template rendered them."""

    request: Request
    model: Checkpoint
    guidance: Guidance
    task: Task
    turns: Turns
    conditional_prompt: str
    prior_prompt: str
    stops: tuple[str, ...]
    quantization: str | None

    @property
    def approximations(self) -> list[str]:
        """Name whatever can make the answer differ from the exact one."""
        others = {"verifier": self.task.verifier, f"{self.quantization} weights": self.quantization}
        return self.task.settings.approximations + [name for name, on in others.items() if on]


def prepare(request: Request, model: Checkpoint, where: ModelOptions) -> Call:
    """Write both prompts, check that they fit, and compile any constraint."""
    options, family = request.options, model.family
    guidance = options.guidance or family.guidance
    if isinstance(guidance, str):
        guidance = parse_guidance(guidance, family.tuned_guidance)
    settings = resolve(
        options, family, guidance, structured=request.has_format or bool(request.callable_tools)
    )
    window = options.context_window or model.context_window
    if window > model.longest:
        raise OptionError(f"context_window is {window}, but {model.name} ends at {model.longest}.")

    constraint = compile_constraint(
        request, registry.vocabulary(model), prefix=family.answer_prefix
    )
    if constraint and constraint.shortest > settings.max_tokens:
        raise ConstraintError(
            f"The shortest valid answer has {constraint.shortest} tokens, and max_tokens is "
            f"{settings.max_tokens}. Raise max_tokens."
        )

    turns, prior_turns = write_turns(request, family.question, settings.answer_style)
    text, tokens = _render(model, turns, window, settings.max_tokens)
    prior_text, prior = text, tokens
    if prior_turns != turns:
        prior_text, prior = _render(model, prior_turns, window, settings.max_tokens)
    if len(tokens) + settings.max_tokens > model.trained_length:
        registry.shared(("warned", model.name), lambda: _warn_of_length(model))

    # Stop strings end only free text. Inside a tool call or a JSON value they would break it.
    stops = () if request.has_format else (*(options.stop or ()), *family.end_texts)

    def is_over(settled: Sequence[int]) -> bool:
        if not stops:
            return False
        written = model.codec.answer_text(settled)
        return cut(written, stops)[1] and not may_be_call(request, written)

    task = Task(
        conditional=tokens,
        prior=prior,
        question=question_of(request.messages, request.context),
        passages=[passage.text for passage in request.passages],
        settings=settings,
        codec=model.codec,
        device=choose_device(where.device),
        logit_shift=family.logit_shift,
        constraint=constraint,
        is_over=is_over,
    )
    return Call(request, model, guidance, task, turns, text, prior_text, stops, where.quantization)


def _render(model: Checkpoint, turns: Turns, window: int, budget: int) -> tuple[str, list[int]]:
    """Render a prompt that fits. One that clearly cannot is refused without tokenising it."""
    characters = sum(len(turn["content"]) for turn in turns)
    if len(turns) > window or characters > window * model.codec.longest_token:
        size = f"{characters:,} characters"
    else:
        text, tokens = model.codec.render(turns)
        if len(tokens) + budget <= window:
            return text, tokens
        size = f"{len(tokens):,} tokens"
    raise ContextWindowError(
        f"The prompt has {size}. With {budget:,} tokens for the answer, it does not fit the "
        f"context window of {window:,}. Use fewer or shorter passages, lower max_tokens, or "
        f"raise context_window ({model.longest:,} at most)."
    )


def _warn_of_length(model: Checkpoint) -> bool:
    warnings.warn(
        f"{model.name} was trained on {model.trained_length:,} tokens of prompt and answer. Longer "
        "calls run in full, but their answers may be worse.",
        ARAMWarning,
        stacklevel=1,
    )
    return True
