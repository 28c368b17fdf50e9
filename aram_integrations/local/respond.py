"""Decode a prepared call, and send its chunks and its reply."""

from __future__ import annotations

from bisect import bisect_left
from typing import Any, Literal

from aram_integrations.backbones.segment import Passes
from aram_integrations.backend import Job
from aram_integrations.constraints import may_be_call, read_output
from aram_integrations.decoding.task import Answer
from aram_integrations.decoding.text import certain, cut
from aram_integrations.explain.measure import measure
from aram_integrations.local.call import Call
from aram_integrations.reply import Chunk, Reply


def respond(call: Call, job: Job) -> Passes[None]:
    """Do all of one request's work."""
    stream = _Stream(call, job)
    answer = yield from call.guidance.answer(call.task, stream.watch)
    reply = _reply(call, answer)
    if call.request.options.explain:
        reply.report.update((yield from measure(call, answer, reply.output_tokens)))
    job.send(Chunk(text=reply.text[stream.sent :], reply=reply))


class _Stream:
    """Sends text as soon as it is sure to be part of the reply."""

    def __init__(self, call: Call, job: Job) -> None:
        self._call, self._job = call, job
        self.sent = 0

    def watch(self, answer: Answer) -> None:
        call, canvas = self._call, answer.canvas
        text = certain(call.task.codec.answer_text(canvas.settled), call.stops)
        new = "" if may_be_call(call.request, text) else text[self.sent :]
        self.sent += len(new)
        shown = None
        if call.request.options.trace or call.request.options.explain:
            decode = call.task.codec.decode
            shown = tuple(None if t == canvas.mask_id else decode([t]) for t in canvas.tokens)
        if new or shown:
            self._job.send(Chunk(text=new, canvas=shown))


def _reply(call: Call, answer: Answer) -> Reply:
    tokens = answer.canvas.settled
    text, calls = read_output(call.request, call.task.codec.answer_text(tokens))
    text, stopped = cut(text, call.stops)
    if stopped:
        enough = bisect_left(
            range(len(tokens)),
            True,
            key=lambda n: call.task.codec.answer_text(tokens[:n]).startswith(text),
        )
        tokens = tokens[:enough]
    finish: Literal["stop", "length", "tool_calls"] = "length"
    if calls:
        finish = "tool_calls"
    elif stopped or answer.canvas.end is not None or call.request.has_format:
        finish = "stop"
    return Reply(
        text=text,
        tool_calls=calls,
        finish_reason=finish,
        input_tokens=len(call.task.conditional),
        output_tokens=len(tokens),
        report=_report(call, answer, tokens),
    )


def _report(call: Call, answer: Answer, tokens: list[int]) -> dict[str, Any]:
    request = call.request
    report = {
        "model": call.model.name,
        "guidance": call.guidance.name,
        "guidance_settings": str(call.guidance),
        "approximations": call.approximations,
        "steps": len(answer.steps),
        "context_source": request.context.source if request.context else "none",
        "token_ids": tokens,
    }
    if request.options.trace or request.options.explain:
        report["trace"] = [
            vars(step) | {"block": [step.block.start, step.block.stop]} for step in answer.steps
        ]
    if request.options.trace:
        report |= {"conditional_prompt": call.conditional_prompt, "prior_prompt": call.prior_prompt}
    return report
