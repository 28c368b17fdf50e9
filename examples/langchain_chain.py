"""An ordinary LangChain chain over a persistent Chroma store. One line chooses ARAM.

python examples/langchain_chain.py "Who designed the lighthouse?"
"""

import sys
from pathlib import Path

from chromadb import Settings
from langchain_chroma import Chroma
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_huggingface import HuggingFaceEmbeddings

from aram_integrations.langchain import ChatARAM

llm = ChatARAM(model="starter")  # With a GPU: "Dream-org/Dream-v0-Instruct-7B"

store = Chroma(
    "port-averil",
    HuggingFaceEmbeddings(model_name="sentence-transformers/all-MiniLM-L6-v2"),
    persist_directory=".chroma/langchain",
    client_settings=Settings(is_persistent=True, anonymized_telemetry=False),
)
if not store.get(limit=1)["ids"]:
    paths = sorted((Path(__file__).parent / "documents").iterdir())
    texts = [path.read_text(encoding="utf-8") for path in paths]
    store.add_texts(texts, [{"source": path.name} for path in paths])


def join(documents):
    return "\n\n".join(document.page_content for document in documents)


prompt = ChatPromptTemplate.from_template(
    "Answer from the context.\n\nContext:\n{context}\n\nQuestion: {question}"
)
retriever = store.as_retriever(search_kwargs={"k": 2})
chain = {"context": retriever | join, "question": RunnablePassthrough()} | prompt | llm

reply = chain.invoke(" ".join(sys.argv[1:]) or "Who built the great kiln?")
print(reply.text)
print("Passages found by:", reply.response_metadata["aram"]["context_source"])
