import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.formatters import DisplayFormatter
from langchain.agents import create_agent
from llama_index.core import Document, SummaryIndex
from llama_index.core.agent.workflow import FunctionAgent

from aram_integrations import Engine, InputError
from aram_integrations.explain import Explanation
from aram_integrations.langchain import ARAMLLM, ChatARAM
from aram_integrations.llama_index import ARAM
from tests.explain.reports import passage, report, token

QUESTION = "What is the capital?"
CONTEXT = ["Eels are smoked.", "The capital is Lyon."]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def model(scripted):
    return scripted(lambda prompt: "Lyon" if "Lyon" in prompt else "Paris")


def test_a_notebook_displays_a_reply_only_if_it_was_explained(model):
    engine = Engine(model, max_tokens=8)
    explained, _ = DisplayFormatter().format(
        engine.generate(QUESTION, context=CONTEXT, explain=True)
    )
    plain, _ = DisplayFormatter().format(engine.generate(QUESTION, context=CONTEXT))
    assert list(plain) == ["text/plain"]
    text = Page(explained["text/html"]).text
    assert "Conflict." in text
    assert "Paris" in text
    assert text.index(CONTEXT[1]) < text.index(CONTEXT[0])


async def test_every_kind_of_result_is_read(model):
    options = {"model": model, "max_tokens": 8, "explain": True}
    reply = Engine(**options).generate(QUESTION, context=CONTEXT)
    index = SummaryIndex.from_documents([Document(text=text) for text in CONTEXT])
    results = [
        reply,
        reply.report,
        json.loads(json.dumps({"answer": reply.text, "aram": reply.report})),
        ChatARAM(**options).invoke(QUESTION, context=CONTEXT),
        ARAMLLM(**options).generate([QUESTION], context=CONTEXT).generations[0][0],
        create_agent(ChatARAM(**options)).invoke({"messages": [" ".join(CONTEXT)]}),
        ARAM(**options).complete(QUESTION, context=CONTEXT),
        index.as_query_engine(llm=ARAM(**options)).query(QUESTION),
        await FunctionAgent(llm=ARAM(**options)).run(" ".join(CONTEXT)),
    ]
    assert [Explanation.of(result).answer for result in results] == ["Lyon"] * len(results)


@pytest.mark.parametrize(
    ("result", "advice"),
    [
        ("Lyon", "before any output parser"),
        (None, "holds no ARAM report"),
        ([], "holds no ARAM report"),
        ({"context_source": "none"}, "explain=True"),
        (report([token("a", source="elsewhere")]), "damaged. tokens.0.source"),
        (report(passages=[passage("a", float("nan"))]), "damaged. passages.0.support"),
    ],
)
def test_anything_else_is_refused_with_advice(result, advice):
    with pytest.raises(InputError, match=advice):
        Explanation.of(result)


def test_a_space_is_marked_only_inside_a_phrase():
    tokens = [("It is", "both"), (" Ada", "passages"), (" ", "both"), ("Pen", "passages")]
    tokens += [("hallow\n", "passages"), (" Esq", "memory"), (" ", "memory")]
    assert Explanation.of(report([token(*each) for each in tokens])).phrases == [
        ("It is", "both"),
        (" ", "both"),
        ("Ada Penhallow", "passages"),
        ("\n ", "both"),
        ("Esq", "memory"),
        (" ", "both"),
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.text("a \n(\u0301東", max_size=3), st.sampled_from(["passages", "both"]))
    ),
    st.text("aA \n(東"),
)
def test_cutting_loses_no_text(pieces, text):
    explanation = Explanation.of(report([token(*each) for each in pieces], [passage(text)]))
    assert "".join(phrase.text for phrase in explanation.phrases) == explanation.answer
    assert "".join(explanation.split(explanation.passages[0])) == text


def test_a_character_appears_once_all_its_tokens_are_unmasked():
    pieces = [("", 5), ("", 1), ("東", 2), ("e", 0), ("\u0301", 3), ("!", 1)]
    explanation = Explanation.of(report([token(text, step=step) for text, step in pieces]))
    shown = [(each.text, each.step) for each in explanation.visible_tokens]
    assert shown == [("東", 5), ("e\u0301", 3), ("!", 1)]


def test_characters_that_the_tokenizer_splits_are_shown_whole(scripted):
    reply = Engine(scripted(lambda _: "東京 👍")).generate("Where?", max_tokens=16, explain=True)
    assert len(reply.report["tokens"]) > len(reply.text)
    assert [each.text for each in Explanation.of(reply).visible_tokens] == list("東京 👍")


def test_a_passage_shows_the_whole_words_that_the_answer_took():
    made = report([token(" Old Lyon.", "passages")], [passage("Old Lyons, OLD\nLYON")])
    explanation = Explanation.of(made)
    assert explanation.split(explanation.passages[0]) == ["Old Lyons, ", "OLD\nLYON", ""]


def test_text_stays_text_in_every_field():
    def page(text):
        tokens = [token(text, source) for source in ("passages", "memory", "both")]
        passages = [passage(f"See {text}", id=text, source=text, **{text: [text]})]
        fields = dict.fromkeys(("memory_answer", "model", "guidance"), text)
        return Page(Explanation.of(report(tokens, passages, **fields)).html())

    markup = """x"><b onclick='y'>{{ 7 * 7 }}&amp;</style></details><!--x"""
    assert page(markup).elements == page("plain").elements
    assert page(markup).text.count(markup) == page("plain").text.count("plain") - 1  # One repr.


def test_the_html_needs_nothing_and_claims_no_name():
    html = Explanation.of(report([token("a")], [passage("b")])).html()
    elements = Page(html).elements
    assert {name for _, attributes in elements for name in attributes} <= {
        *("class", "style", "title", "dir", "open")
    }
    assert "script" not in {tag for tag, _ in elements}
    assert "url(" not in html
    assert "mathjax_ignore" in elements[0][1]["class"]


def test_the_replay_is_timed_by_each_tokens_step():
    tokens = [token("a", step=2), token("b", step=0, scale=None)]
    elements = Page(Explanation.of(report(tokens)).html()).elements
    shown = [(a["style"], a["title"]) for _, a in elements if a.get("class") == "aram-token"]
    assert shown == [
        ("--step: 3", "Step 3, scale 0.5, signal 0.5, noise 0.5"),
        ("--step: 1", "Step 1"),
    ]


def test_a_saved_page_is_utf8_whatever_a_file_was_called(tmp_path):
    explanation = Explanation.of(report([token("東京")], [passage("b", source="caf\udce9.txt")]))
    explanation.save(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert ("meta", {"charset": "utf-8"}) in page.elements
    assert "東京" in page.text
    assert "caf?.txt" in page.text


def test_importing_loads_no_heavy_library():
    code = "import sys, aram_integrations.explain; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "aram_integrations.explain" in loaded
    assert not {"torch", "matplotlib", "langchain_core", "llama_index"} & set(loaded)
