"""The global span handler, which sees retrieved nodes before they are flattened into a string.

It keeps nothing itself: what it learns belongs to the calling thread or task.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from inspect import BoundArguments
from typing import Any

from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.llms.types import TextBlock
from llama_index.core.base.response.schema import PydanticResponse, Response
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.tools import BaseTool, ToolOutput
from llama_index_instrumentation import get_dispatcher

from aram_integrations.frameworks.traces import Notes, begin_retrieval, note_retrieval_result
from aram_integrations.llama_index.packing import fit
from aram_integrations.prompts.context.passages import documents_in, read_documents
from aram_integrations.types.messages import Passage

# The nodes behind a tool's result. An agent runs its tools and its model in different tasks.
tool_passages: Notes[list[Passage]] = Notes()


@dataclass
class _Scope:
    """A running tool or synthesizer, and what has happened inside it."""

    span: str
    parent: _Scope | None
    retrieves: bool = False
    passages: list[Passage] = field(default_factory=list)
    report: dict[str, Any] | None = None


_scope: ContextVar[_Scope | None] = ContextVar("aram_scope", default=None)


class Watcher(NullSpanHandler):
    """Watches retrievers, synthesizers and tools."""

    def span_enter(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, *_: Any, **__: Any
    ) -> None:
        arguments = bound_args.arguments
        if isinstance(instance, BaseSynthesizer):
            fit(instance)
        synthesizes = isinstance(instance, BaseSynthesizer) and "nodes" in arguments
        if synthesizes:  # These are the nodes as the prompt has them, after any reranking.
            _retrieved(arguments["query"], arguments["nodes"])
        if synthesizes or isinstance(instance, BaseTool):
            _scope.set(_Scope(id_, _scope.get()))

    def span_exit(
        self,
        id_: str,
        bound_args: BoundArguments,
        instance: Any = None,
        result: Any = None,
        **_: Any,
    ) -> None:
        if isinstance(instance, BaseRetriever) and "str_or_query_bundle" in bound_args.arguments:
            _retrieved(bound_args.arguments["str_or_query_bundle"], result)
        scope = _leave(id_)
        if scope and scope.retrieves and isinstance(result, ToolOutput) and not result.is_error:
            note_retrieval_result(result.tool_name, result.content)
            for block in result.blocks:
                if isinstance(block, TextBlock):
                    tool_passages.attach(block.text, scope.passages, block)
        if scope and scope.report and isinstance(result, Response | PydanticResponse):
            result.metadata = {**(result.metadata or {}), "aram": scope.report}

    def span_drop(self, id_: str, *_: Any, **__: Any) -> None:
        _leave(id_)


@cache
def install() -> None:
    """Add a `Watcher` to LlamaIndex's root dispatcher."""
    get_dispatcher().add_span_handler(Watcher())


def offer_report(report: dict[str, Any]) -> None:
    """Put a report that holds something asked for on the response of the query engine around."""
    asked = {"trace", "citations", "abstained", "disagreement"}
    if (scope := _scope.get()) and report.keys() & asked:
        scope.report = report


def _retrieved(query: object, nodes: object) -> None:
    found = documents_in(nodes)
    begin_retrieval(str(query)).finish(found)
    scope = _scope.get()
    while scope:
        scope.retrieves = True
        scope.passages += read_documents(found)
        scope = scope.parent


def _leave(span: str) -> _Scope | None:
    if (scope := _scope.get()) and scope.span == span:
        _scope.set(scope.parent)
        return scope
    return None
