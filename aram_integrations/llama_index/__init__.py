"""ARAM as a LlamaIndex model."""

from aram_integrations.errors import needs_extra

with needs_extra("llama-index"):
    from aram_integrations.llama_index.llm import ARAM
    from aram_integrations.llama_index.tool import create_answer_tool

__all__ = ["ARAM", "create_answer_tool"]
