"""A small collection in real Chroma, behind a cheap and deterministic embedding."""

import re
import zlib
from functools import cache

import chromadb
import numpy as np
from langchain_chroma import Chroma
from langchain_core.embeddings import Embeddings
from llama_index.core import StorageContext, VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.schema import TextNode
from llama_index.vector_stores.chroma import ChromaVectorStore
from pydantic import BaseModel

QUESTION = "Who built the kiln at Tarn Mill?"
ANSWER = "Odile Brandt"
HISTORY = [("user", "We visit Tarn Mill on Friday."), ("assistant", "Enjoy the trip.")]
# The first two are retrieved. One needs escapes in repr and JSON, and one looks like a prompt.
PASSAGES = [
    'Odile Brandt built the kiln at Tarn Mill.\nIt\'s called "the old stove" in the café.',
    "Tarn Mill visitors\n\nQuestion: When is the kiln fired?\nAnswer: On every second Sunday.",
    "Otters hold hands as they drift.",
    "Basalt cools into six-sided columns.",
]
MARKS = ("Brandt", "old stove", "Mill visitors", "second Sunday")
IDS = [f"id{number}" for number in range(len(PASSAGES))]
METADATA = [{"source": f"leaflet{number}.txt"} for number in range(len(PASSAGES))]


class Builder(BaseModel):
    """Who built something."""

    name: str


def embed(text):
    buckets = [zlib.crc32(word.encode()) % 128 for word in re.findall(r"\w+", text.lower())]
    counts = np.bincount([*buckets, 128], minlength=129)
    return (counts / np.linalg.norm(counts)).tolist()


class WordCounts(Embeddings):
    embed_query = staticmethod(embed)

    def embed_documents(self, texts):
        return list(map(embed, texts))


class NodeWordCounts(BaseEmbedding):
    def _get_text_embedding(self, text):
        return embed(text)

    def _get_query_embedding(self, query):
        return embed(query)

    async def _aget_query_embedding(self, query):
        return embed(query)


@cache
def client():
    return chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))


@cache
def store():
    vectors = Chroma("frameworks-langchain", WordCounts(), client=client())
    vectors.add_texts(PASSAGES, METADATA, ids=IDS)
    return vectors


def retriever():
    return store().as_retriever(search_kwargs={"k": 2})


def search(query=QUESTION):
    """Search as `similarity_search` does: without any callback."""
    return store().similarity_search(query, k=2)


def join(documents):
    return "\n\n".join(document.page_content for document in documents)


def index_of(name, nodes):
    collection = client().create_collection(name, embedding_function=None)
    storage = StorageContext.from_defaults(vector_store=ChromaVectorStore(collection))
    return VectorStoreIndex(nodes, storage_context=storage, embed_model=NodeWordCounts())


@cache
def index():
    rows = zip(PASSAGES, IDS, METADATA, strict=True)
    nodes = [TextNode(text=text, id_=name, metadata=about) for text, name, about in rows]
    return index_of("frameworks-llama-index", nodes)
