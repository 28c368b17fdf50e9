"""Reports, citations, counts and several answers, as each framework delivers them."""

from functools import partial

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    get_buffer_string,
    trim_messages,
)
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompt_values import StringPromptValue
from langchain_core.runnables import RunnableParallel
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage, CitationBlock
from llama_index.core.tools import QueryEngineTool

from aram_integrations import Engine, OptionError, collect_reports
from aram_integrations.langchain import ARAMLLM, ChatARAM
from aram_integrations.llama_index import ARAM
from tests.frameworks.corpus import ANSWER, PASSAGES, QUESTION, Builder, index

both = pytest.mark.parametrize("kind", [ChatARAM, ARAMLLM])


def documents(name):
    return [Document(PASSAGES[0], id=name, metadata={"source": f"https://mill.example/{name}"})]


@pytest.mark.parametrize("kind", [ChatARAM, ARAMLLM, ARAM])
def test_unknown_guidance_is_refused_at_once(kind):
    with pytest.raises(OptionError, match="Unknown guidance"):
        kind(guidance="arm")


@both
async def test_reports_are_collected_behind_a_parser(options, reports, kind):
    chain = kind(**options) | StrOutputParser()
    with collect_reports() as collected:
        chain.invoke(QUESTION)
        list(chain.stream(QUESTION))
        chain.batch([QUESTION] * 2)
        RunnableParallel(a=chain, b=chain).invoke(QUESTION)
        await chain.ainvoke(QUESTION)
        assert [text async for text in chain.astream(QUESTION)]
    assert collected == reports
    assert len(collected) == 8


async def test_reports_are_collected_from_engines_and_agents(llm, reports):
    search = QueryEngineTool.from_defaults(index().as_query_engine(), name="search")
    with collect_reports() as collected:
        assert str(index().as_query_engine(streaming=True).query(QUESTION)) == ANSWER
        for mode in ("context", "condense_question", "simple"):
            list(index().as_chat_engine(mode).stream_chat(QUESTION).response_gen)
            response = await index().as_chat_engine(mode).astream_chat(QUESTION)
            assert [text async for text in response.async_response_gen()]
        await FunctionAgent(tools=[search], llm=llm).run(QUESTION)
    assert collected == reports
    assert len(collected) >= 10


@pytest.mark.usefixtures("citing")
@pytest.mark.parametrize("version", ["v0", "v1"])
def test_langchain_citations(options, version):
    chat = ChatARAM(**options, output_version=version, block_size=4).bind(context=documents("a"))
    first, *rest = chat.stream(QUESTION)
    for reply in (chat.invoke(QUESTION), first + rest, chat.invoke(QUESTION, stream=True)):
        [block] = reply.content_blocks
        assert block["text"] == reply.text == StrOutputParser().invoke(reply) == ANSWER
        assert block["annotations"] == [
            {
                "type": "citation",
                "start_index": 0,
                "end_index": len(ANSWER),
                "cited_text": PASSAGES[0],
                "title": "https://mill.example/a",
                "url": "https://mill.example/a",
                "extras": {"passage": 0, "passage_id": "a"},
            }
        ]
        assert version == "v1" or reply.content == ANSWER
        cited, plain = (
            chat.invoke([QUESTION, said, "Sure?"]) for said in (reply, AIMessage(ANSWER))
        )
        assert cited.usage_metadata == plain.usage_metadata


@pytest.mark.usefixtures("citing")
def test_llama_index_citations(llm):
    nodes, turn = index().as_retriever(similarity_top_k=1).retrieve(QUESTION), ChatMessage(QUESTION)
    *_, streamed = llm.stream_chat([turn], context=nodes)
    for message in (llm.chat([turn], context=nodes).message, streamed.message):
        [block] = [block for block in message.blocks if isinstance(block, CitationBlock)]
        assert (message.content, block.cited_content.text) == (ANSWER, nodes[0].text)
        assert (block.source, block.title) == (nodes[0].node_id, nodes[0].metadata["source"])
        plain = ChatMessage(role="assistant", content=ANSWER)
        assert llm.chat([turn, message, turn]).raw == llm.chat([turn, plain, turn]).raw
    response = index().as_query_engine(llm=llm.model_copy(update={"trace": False})).query(QUESTION)
    assert str(response) == ANSWER
    assert response.metadata["aram"]["citations"][0]["id"] == response.source_nodes[0].node_id
    comparing = llm.model_copy(update={"trace": False, "cite": False, "compare": True})
    assert "disagreement" in index().as_query_engine(llm=comparing).query(QUESTION).metadata["aram"]
    chat = index().as_chat_engine("context")
    assert ["".join(chat.stream_chat(QUESTION).response_gen), str(chat.chat(QUESTION))] == [
        ANSWER
    ] * 2


@pytest.mark.parametrize("kind", [ChatARAM, partial(ChatARAM, output_version="v1"), ARAMLLM])
@pytest.mark.usefixtures("citing")
async def test_the_cache_ignores_ids_and_returns_the_callers(options, reports, kind):
    model = kind(**options, explain=True, cache=InMemoryCache())
    with collect_reports() as collected:
        first = model.invoke(QUESTION, context=documents("a"))
        second = model.invoke(QUESTION, context=documents("b"))
        await model.ainvoke(QUESTION, context=documents("c"))
    assert len(reports) == 1
    for name, report in zip("abc", collected, strict=True):
        assert report["passages"][0]["id"] == report["citations"][0]["id"] == name
        assert report["passages"][0]["metadata"] == documents(name)[0].metadata
    if kind is not ARAMLLM:
        assert "mill.example/a" in repr(first)
        assert "mill.example/a" not in repr(second)
        assert second.content_blocks[0]["annotations"][0]["url"].endswith("/b")


def test_the_count_is_the_calls_input_tokens(chat, options):
    history = [SystemMessage("Be brief."), *[HumanMessage(QUESTION), AIMessage(ANSWER)] * 9]
    history.append(HumanMessage(QUESTION))
    for model, tools in ((chat, None), (chat.bind_tools([Builder]), [Builder])):
        used = model.invoke(history).usage_metadata["input_tokens"]
        assert chat.get_num_tokens_from_messages(history, tools) == used
    kept = trim_messages(history, max_tokens=300, token_counter=chat, include_system=True)
    assert 2 < len(kept) < len(history)
    assert chat.invoke(kept, context_window=300 + chat.max_tokens).text
    assert chat.get_num_tokens_from_messages([]) == 0
    plain = ARAMLLM(**options)
    usage = plain.generate([get_buffer_string(history)]).llm_output["token_usage"]
    assert plain.get_num_tokens_from_messages(history) == usage["prompt_tokens"]


@pytest.mark.parametrize("streaming", [False, True])
async def test_n_as_evaluation_libraries_set_it(scripted, streaming):
    options = {"model": scripted(lambda _: dict.fromkeys("abcdefgh", 1)), "max_tokens": 2}
    options |= {"temperature": 1, "seed": 1}
    expected = [answer.text for answer in Engine(**options).generate("Who?", n=4).answers]
    assert len(set(expected)) > 1
    for kind in (ChatARAM, ARAMLLM):
        model, prompts = kind(**options, streaming=streaming), [StringPromptValue(text="Who?")]
        asked = model.generate_prompt(prompts, n=4)
        model.n = 4
        for result in (asked, await model.agenerate_prompt(prompts)):
            assert [generation.text for generation in result.generations[0]] == expected
    reply = ARAM(**options).complete("Who?", n=4)
    assert [reply.text, *reply.additional_kwargs["alternatives"]] == expected
