"""ARAM as LangChain models."""

from aram_integrations.errors import needs_extra

with needs_extra("langchain"):
    from aram_integrations.langchain.chat import ChatARAM
    from aram_integrations.langchain.llm import ARAMLLM
    from aram_integrations.langchain.tool import create_answer_tool

__all__ = ["ARAMLLM", "ChatARAM", "create_answer_tool"]
