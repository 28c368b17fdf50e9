"""Ordinary LlamaIndex pipelines. None knows about ARAM; each is listed with its calls' sources.

The model is also `Settings.llm`.
"""

import asyncio

from llama_index.core import PromptTemplate, get_response_synthesizer
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.prompts import RichPromptTemplate
from llama_index.core.query_engine import (
    CitationQueryEngine,
    RouterQueryEngine,
    SubQuestionQueryEngine,
)
from llama_index.core.question_gen import LLMQuestionGenerator
from llama_index.core.tools import QueryEngineTool, RetrieverTool

from tests.frameworks.corpus import HISTORY, QUESTION, Builder, index

NOTES = "Jottings: {context_str}\nAsked: {query_str}\nReply:"
MODES = {
    "compact": "template",
    "refine": "template template",
    "tree_summarize": "template",
    "simple_summarize": "template",
    "accumulate": "template template",
    "compact_accumulate": "template",
    "generation": "none",
    "no_text": "",
    "context_only": "",
}


def ask(**settings):
    return str(index().as_query_engine(**settings).query(QUESTION))


PIPELINES = {
    mode: (lambda llm, mode=mode: ask(response_mode=mode), sources.split())
    for mode, sources in MODES.items()
}


def pipeline(sources):
    def register(function):
        PIPELINES[function.__name__] = function, sources.split()
        return function

    return register


def chat_engine(mode):
    history = [ChatMessage(text, role=role) for role, text in HISTORY]
    return index().as_chat_engine(chat_mode=mode, chat_history=history)


def engine_tool(name="search", about="Search the leaflets about Tarn Mill."):
    return QueryEngineTool.from_defaults(index().as_query_engine(), name=name, description=about)


def agent(kind, llm, *tools):
    async def run():
        return await kind(tools=list(tools), llm=llm).run(QUESTION, max_iterations=4)

    return str(asyncio.run(run()))


def retrieved_text():
    return "\n\n".join(found.text for found in index().as_retriever().retrieve(QUESTION))


@pipeline("template")
def streamed(llm):
    return ask(streaming=True)


@pipeline("template")
def awaited(llm):
    return str(asyncio.run(index().as_query_engine().aquery(QUESTION)))


@pipeline("template")
def awaited_stream(llm):
    async def read():
        response = await index().as_query_engine(streaming=True).aquery(QUESTION)
        return "".join([text async for text in response.async_response_gen()])

    return asyncio.run(read())


@pipeline("template")
def own_template(llm):
    return ask(text_qa_template=PromptTemplate(NOTES))


@pipeline("template")
def renamed_variables(llm):
    names = {"context_str": "jottings", "query_str": "asked"}
    return ask(text_qa_template=PromptTemplate("{jottings}\n{asked}", template_var_mappings=names))


@pipeline("template")
def rewriting_function(llm):
    def numbered(context_str, **_):
        return "\n".join(f"{n} {line}" for n, line in enumerate(context_str.splitlines()))

    return ask(text_qa_template=PromptTemplate(NOTES, function_mappings={"context_str": numbered}))


@pipeline("template")
def jinja_template(llm):
    return ask(text_qa_template=RichPromptTemplate("{{ context_str }}\nAsked: {{ query_str }}"))


@pipeline("template")
def partial_template(llm):
    template = PromptTemplate(NOTES).partial_format(context_str=retrieved_text())
    return llm.predict(template, query_str=QUESTION)


@pipeline("template")
def message_synthesis(llm):
    return ask(multimodal=True)


@pipeline("template")
def citations(llm):
    return str(CitationQueryEngine.from_args(index()).query(QUESTION))


@pipeline("template")
def chat_with_context(llm):
    return str(chat_engine("context").chat(QUESTION))


@pipeline("none template")
def chat_condensed_with_context(llm):
    return str(chat_engine("condense_plus_context").chat(QUESTION))


@pipeline("none template")
def chat_condensed(llm):
    return str(chat_engine("condense_question").chat(QUESTION))


@pipeline("template")
def chat_streamed(llm):
    return "".join(chat_engine("context").stream_chat(QUESTION).response_gen)


@pipeline("none template tool")
def function_agent(llm):
    return agent(FunctionAgent, llm, engine_tool())


@pipeline("none template tool")
def react_agent(llm):
    return agent(ReActAgent, llm, engine_tool())


@pipeline("none tool")
def agent_retriever_tool(llm):
    return agent(
        FunctionAgent, llm, RetrieverTool.from_defaults(index().as_retriever(), name="search")
    )


@pipeline("none template template")
def sub_questions(llm):
    planner = LLMQuestionGenerator.from_defaults(llm=llm)
    engine = SubQuestionQueryEngine.from_defaults(
        [engine_tool()], question_gen=planner, verbose=False
    )
    return str(engine.query(QUESTION))


@pipeline("none template")
def router(llm):
    tools = [engine_tool(), engine_tool("tides", "Look up tide tables.")]
    return str(RouterQueryEngine.from_defaults(tools).query(QUESTION))


@pipeline("template")
def output_class(llm):
    return ask(output_cls=Builder)


@pipeline("template")
def structured_model(llm):
    return ask(llm=llm.as_structured_llm(Builder))


@pipeline("retriever")
def answer_filtering(llm):
    return ask(response_synthesizer=get_response_synthesizer(structured_answer_filtering=True))


@pipeline("retriever")
def script_with_string(llm):
    return llm.complete(NOTES.format(context_str=retrieved_text(), query_str=QUESTION)).text
