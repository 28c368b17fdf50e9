"""Find where the passages sit in a call's messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aram_integrations.messages import Context, Message, Passage
from aram_integrations.options import ContextOptions


def find_context(
    messages: Sequence[Message], given: Any, options: ContextOptions
) -> Context | None:
    """Return the call's context. `given` is the `context` argument."""
    if given is None or isinstance(given, Context):
        return given
    items = [given] if isinstance(given, str) else given
    passages = (item if isinstance(item, Passage) else Passage(text=item) for item in items)
    return Context(source="argument", passages=tuple(passages))
