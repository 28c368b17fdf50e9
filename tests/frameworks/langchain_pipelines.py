"""Ordinary LangChain pipelines. None knows about ARAM; each is listed with its calls' sources."""

import asyncio
from typing import TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_classic import chains
from langchain_classic.chains.combine_documents import create_stuff_documents_chain
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import create_retriever_tool, tool
from langgraph.graph import END, StateGraph

from tests.frameworks.corpus import (
    HISTORY,
    QUESTION,
    Builder,
    client,
    embed,
    join,
    retriever,
    search,
    store,
)

QUESTION_FIRST = "Reply in a few words.\nQuestion: {question} \nContext: {context} \nAnswer:"
CONTEXT_FIRST = "Rely on nothing but this context:\n{context}\n\nQuestion: {question}\n"
PIPELINES = {}


def pipeline(sources):
    def register(function):
        PIPELINES[function.__name__] = function, sources.split()
        return function

    return register


def chain(llm, layout=QUESTION_FIRST, show=join):
    inputs = {"context": retriever() | show, "question": RunnablePassthrough()}
    return inputs | ChatPromptTemplate.from_template(layout) | llm | StrOutputParser()


def stuffing(llm):
    turns = [("system", "Be brief.\n\n{context}"), ("placeholder", "{chat_history}"), "{input}"]
    return create_stuff_documents_chain(llm, ChatPromptTemplate(turns))


class State(TypedDict):
    question: str
    context: list
    answer: str


def graph(find, answer):
    steps = StateGraph(State)
    steps.add_node("find", lambda state: {"context": find(state["question"])})
    steps.add_node("answer", lambda state: {"answer": answer(state)})
    return (
        steps.set_entry_point("find").add_edge("find", "answer").add_edge("answer", END).compile()
    )


def templated(llm):
    prompt = ChatPromptTemplate.from_template(QUESTION_FIRST)
    return lambda state: llm.invoke(prompt.invoke(state | {"context": join(state["context"])})).text


def agent(llm, **parts):
    return create_agent(llm, **parts).invoke({"messages": QUESTION})["messages"][-1].text


def classic(llm, kind):
    qa = chains.RetrievalQA.from_chain_type(llm, chain_type=kind, retriever=retriever())
    return qa.invoke({"query": QUESTION})["result"]


@pipeline("template")
def question_first(llm):
    return chain(llm).invoke(QUESTION)


@pipeline("template")
def context_first(llm):
    return chain(llm, CONTEXT_FIRST).invoke(QUESTION)


@pipeline("template")
def printed_documents(llm):
    return chain(llm, CONTEXT_FIRST, RunnablePassthrough()).invoke(QUESTION)


@pipeline("template")
def rewritten_passages(llm):
    def bullets(documents):
        return "\n".join(f"* {' '.join(item.page_content.split()[:12])}" for item in documents)

    return chain(llm, show=bullets).invoke(QUESTION)


@pipeline("template")
def foreign_variables(llm):
    prompt = ChatPromptTemplate.from_template("Extraits :\n{extraits}\nDemande : {demande}")
    inputs = {"extraits": retriever() | join, "demande": RunnablePassthrough()}
    return (inputs | prompt | llm | StrOutputParser()).invoke(QUESTION)


@pipeline("template")
def streamed(llm):
    return "".join(chain(llm).stream(QUESTION))


@pipeline("template template")
def batched(llm):
    return " ".join(chain(llm).batch([QUESTION] * 2))


@pipeline("template")
def awaited(llm):
    return asyncio.run(chain(llm).ainvoke(QUESTION))


@pipeline("template")
def awaited_stream(llm):
    async def read():
        return "".join([text async for text in chain(llm).astream(QUESTION)])

    return asyncio.run(read())


@pipeline("template")
def event_stream(llm):
    async def read():
        events = chain(llm).astream_events(QUESTION, version="v2")
        chunks = [e["data"]["chunk"] async for e in events if e["event"] == "on_chat_model_stream"]
        return "".join(chunk.text for chunk in chunks)

    return asyncio.run(read())


@pipeline("template")
def structured(llm):
    return chain(llm.with_structured_output(Builder) | (lambda who: who.name)).invoke(QUESTION)


@pipeline("template")
def retrieval_chain(llm):
    answering = chains.create_retrieval_chain(retriever(), stuffing(llm))
    return answering.invoke({"input": QUESTION})["answer"]


@pipeline("none template")
def history_aware(llm):
    turns = [
        ("system", "Give a standalone question."),
        ("placeholder", "{chat_history}"),
        "{input}",
    ]
    finding = chains.create_history_aware_retriever(llm, retriever(), ChatPromptTemplate(turns))
    answering = chains.create_retrieval_chain(finding, stuffing(llm))
    return answering.invoke({"input": QUESTION, "chat_history": HISTORY})["answer"]


@pipeline("template")
def qa_stuff(llm):
    return classic(llm, "stuff")


@pipeline("template template template")
def qa_map_reduce(llm):
    return classic(llm, "map_reduce")


@pipeline("template template")
def qa_refine(llm):
    return classic(llm, "refine")


@pipeline("none template")
def conversational(llm):
    talk = chains.ConversationalRetrievalChain.from_llm(llm, retriever())
    history = [tuple(text for _, text in HISTORY)]
    return talk.invoke({"question": QUESTION, "chat_history": history})["answer"]


@pipeline("template")
def graph_with_retriever(llm):
    return graph(retriever().invoke, templated(llm)).invoke({"question": QUESTION})["answer"]


@pipeline("template")
def graph_with_search(llm):
    return graph(search, templated(llm)).invoke({"question": QUESTION})["answer"]


@pipeline("template")
def graph_streamed(llm):
    app = graph(retriever().invoke, templated(llm))
    events = app.stream({"question": QUESTION}, stream_mode="messages")
    return "".join(chunk.text for chunk, _ in events)


@pipeline("none tool")
def agent_retriever_tool(llm):
    return agent(llm, tools=[create_retriever_tool(retriever(), "search", "Search the leaflets.")])


@pipeline("none tool")
def agent_artifact_tool(llm):
    @tool("search", response_format="content_and_artifact")
    def find(query: str):
        """Search the leaflets."""
        found = search(query)
        return "\n".join(f"Source: {d.metadata}\n{d.page_content}" for d in found), found

    return agent(llm, tools=[find])


@pipeline("none none")  # Nothing tells this tool from a calculator until the user names it.
def agent_plain_tool(llm):
    @tool("search")
    def find(query: str):
        """Search the leaflets."""
        return join(search(query))

    return agent(llm, tools=[find])


@pipeline("layout")
def agent_dynamic_prompt(llm):
    @dynamic_prompt
    def grounded(request):
        found = join(search(request.state["messages"][-1].text))
        return f"You guide tourists. Draw on the following context:\n\n{found}"

    return agent(llm, middleware=[grounded])


@pipeline("template")
def documents_passed_in(llm):
    return stuffing(llm).invoke({"input": QUESTION, "context": search()})


@pipeline("template")
def chromadb_text_passed_in(llm):
    collection = client().get_collection(store()._collection_name, embedding_function=None)
    [texts] = collection.query([embed(QUESTION)], n_results=2)["documents"]
    answering = ChatPromptTemplate.from_template(CONTEXT_FIRST) | llm
    return answering.invoke({"context": "\n".join(texts), "question": QUESTION}).text


@pipeline("template")
def script_with_template(llm):
    return templated(llm)({"question": QUESTION, "context": retriever().invoke(QUESTION)})


@pipeline("layout")
def script_with_string(llm):
    return llm.invoke(CONTEXT_FIRST.format(context=join(search()), question=QUESTION)).text
