"""Passages for a question, from a folder of documents or an existing Chroma store."""

from aram_integrations.retrieval.existing import open_store
from aram_integrations.retrieval.folder import open_folder
from aram_integrations.retrieval.store import Store

__all__ = ["Store", "open_folder", "open_store"]
