"""An ordinary LlamaIndex query engine over a persistent Chroma store. One line chooses ARAM.

python examples/llama_index_query_engine.py "How tall is the lighthouse?"
"""

import sys
from pathlib import Path

import chromadb
from llama_index.core import Document, Settings, VectorStoreIndex
from llama_index.embeddings.huggingface import HuggingFaceEmbedding
from llama_index.vector_stores.chroma import ChromaVectorStore

from aram_integrations.llama_index import ARAM

Settings.llm = ARAM(model="starter")  # With a GPU: "GSAI-ML/LLaDA-8B-Instruct"
Settings.embed_model = HuggingFaceEmbedding("sentence-transformers/all-MiniLM-L6-v2")

client = chromadb.PersistentClient(
    ".chroma/llama-index", chromadb.Settings(anonymized_telemetry=False)
)
collection = client.get_or_create_collection("port-averil")
index = VectorStoreIndex.from_vector_store(ChromaVectorStore(collection))
if not collection.count():
    for path in sorted((Path(__file__).parent / "documents").iterdir()):
        text = path.read_text(encoding="utf-8")
        index.insert(Document(text=text, metadata={"source": path.name}))

response = index.as_query_engine().query(" ".join(sys.argv[1:]) or "Who designed the lighthouse?")
print(response)
print("Sources:", ", ".join(node.metadata["source"] for node in response.source_nodes))
