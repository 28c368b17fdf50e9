"""Prompts as people write them. «These marks» enclose what the prior must replace."""

import re

import pytest

from aram_integrations.context.layout import find_by_layout
from aram_integrations.inputs import as_messages

A = "The great kiln was built by Ada Penhallow in 1868."
B = "The ferry leaves from Dunmarrow.\nIt does not sail on Tuesdays."
FAQ = "Harbour FAQ\n\nQuestion: When is the regatta?\nAnswer: In September."
Q = "Who built the kiln?"
P = f"{A}\n\n{B}"

FOUND = [
    # Labels
    f"Context: «{A}»\nQuestion: {Q}\nAnswer:",
    f"CONTEXT:\n«{P}»\n\nQUESTION:\n{Q}",
    f"context : «{A}»\nquery : {Q}",
    f"Documents:\n«{P}»\n\nQ: {Q}\nA:",
    f"**Sources:**\n«{P}»\n\n**Question:** {Q}",
    f"**Relevant passages**:\n«{P}»\n\n**User question**: {Q}\n\n**Answer**:",
    f"Retrieved context (may be incomplete):\n«{P}»\n\nUser: {Q}\nAssistant:",
    f"Context from the knowledge base:\n«{P}»\n\nCustomer question: {Q}",
    f"Top 3 search results:\n«{P}»\n\nQuery: {Q}",
    f"Company documents:\n«{P}»\n\n{Q}",
    f"Wikipedia passages: «{P}»\n\nQuestion: {Q}",
    f"Notes: «{P}»\nQ: {Q}\nA:",
    f"Background information:\n«{P}»\n\nQuestion: {Q}",
    f"Passage: «{A}»\nQuestion: {Q}",
    f"Article:\n«{P}»\n\nQuestion: {Q}",
    f"CONTEXT\n«{P}»\n\nQUESTION\n{Q}",
    f"[Context]\n«{P}»\n\n[Question]\n{Q}",
    f"[CONTEXT] «{A}»\n[QUESTION] {Q}",
    f"    Context:\n    «{P}»\n\n    Question:\n    {Q}\n\n    Answer:\n    ",
    f"\ufeffContext: «{A}»\nQuestion: {Q}",
    "Kontext:\n«Der Ofen wurde 1868 gebaut.»\n\nFrage: Wann wurde der Ofen gebaut?",
    "上下文\uff1a«这座窑建于1868年。»\n问题\uff1a窑是什么时候建的\uff1f",
    # Lead-ins
    f"Answer from nothing but the following context:\n«{P}»\n\nQuestion: {Q}\n",
    f"Here are some documents that may help:\n\n«{P}»\n\nNow answer this question: {Q}",
    f"Use the context below to answer the question:\n«{P}»\n\n{Q}",
    f"You are a guide. Answer the question using these passages: «{P}»\nQuestion: {Q}",
    f"Answer the question based on the context:\n«{P}»\n\nQuestion: {Q}",
    f"Use the following information to answer:\n«{P}»\n\nQuestion: {Q}",
    f"Given this information:\n«{P}»\n\n{Q}",
    f"Summarize the following documents:\n\n«{P}»",
    f"Use the following context to answer the question:\n\nContext: «{P}»\n\nQuestion: {Q}",
    f"Answer from the following context:\nIf it is not there, say so.\n\n«{P}»\n\nQ: {Q}",
    f"Answer from the following context:\n\nQuestion: {Q}\n\nContext: «{P}»\n\nAnswer:",
    f"Use the passages below to answer.\nKeep it short.\n\n«{P}»\n\nQuestion: {Q}",
    f"Read the following excerpts.\n\nNever guess.\n\n«{P}»\n\n{Q}",
    f"Answer using the provided context.\n\n«{P}»\n\nQuestion: {Q}",
    f"«{P}»\n\nBased on the context above, answer: {Q}",
    f"«{P}»\n\n---\n\nAnswer the question from the above documents: {Q}",
    f"Context:\n«{P}»\n\nGiven the context, answer the question: {Q}",
    # One line
    f"Answer briefly. Context: «{A}» Question: {Q} Answer:",
    f"question: {Q} context: «{A}»",
    "context: «the kiln is old» question: how old is the kiln",
    f"Context: «{A}» {Q}",
    f"Context: «{A}» Answer in one word. Question: {Q}",
    f"Using this data: «{A}» Respond to this prompt: {Q}",
    f"Given the following context: «the kiln is Ada's», answer the question: {Q}",
    # The question first
    f"Question: {Q}\nContext: «{P}»\nAnswer:",
    f"Question: {Q} \nContext: «{A}\n\n{FAQ}» \nAnswer:",
    f"Question: {Q}\n\nDocuments:\n«{FAQ}\n\nQuestion: Is parking free?\nIt is.»",
    f"{Q}\n\nContext:\n«{P}»",
    f"{Q}\n\nContext:\n«{A}\n\n{FAQ}»",
    f"{Q}\n\nUse these sources:\n«{P}»\n\nKeep the answer short.",
    f"Question: {Q}\n\nContext:\n«{P}»\n\nQuestion: {Q}\nAnswer:",
    f"Answer this question: {Q}\n\nContext:\n«{P}»",
    # What follows the passages
    f"Context:\n«{P}»\n\n{Q}",
    f"Context:\n«{P}»\n{Q}",
    f"Context:\n«{P}»\n\nTell me who built the kiln.",
    f"Context:\n«{P}»\n\nwho built the kiln",
    f"Context:\n«{P}»\n\nI am writing a guide.\n{Q}\nAnswer:",
    f"Context:\n«{P}»\n\n{Q}\n\nAnswer in one sentence.",
    f"Context:\n«{P}»\n\nIf you don't know, say so.\nBe concise.\n\nQuestion: {Q}",
    f"Context:\n«{P}»\nAnswer only from the context.\nQuestion: {Q}",
    f"Context:\n«{P}»\n\nUse only the text above.\nPirate voice, please.\n\nQuestion: {Q}",
    f"Context:\n«{P}»\n\nInstructions:\n- Rhyme.\n- Cite your sources.\n\nQuestion: {Q}",
    f"Context:\n«{P}»\n\nRules:\n1. Speak like a pirate.\n2. No emoji.\n\nQuestion: {Q}",
    f"Context:\n«{P}»\n\nChat history:\nHuman: Hello\nAI: Hi\n\nQuestion: {Q}",
    f"Context:\n«{P}»\n\nHistory:\nUser: Hello\nAssistant: Hi\n\nQuestion: {Q}",
    f"Context:\n«{P}»\n\nUser: Hello\nAssistant: Hi\nUser: {Q}\nAssistant:",
    f"Context:\n«{P}»\n\nHere is the conversation so far:\nuser: Hi\nbot: Hi\n\nQuestion: {Q}",
    f"Chat history:\nUser: Hello\nAssistant: Hi\n\nContext:\n«{P}»\n\nQuestion: {Q}",
    f"Context:\n«{P}»\n\nQuestion: {Q}\nAnswer: Let's think step by step.",
    f"Context:\n«{P}»\n\nQuestion: {Q}\n\nReply as:\nQuestion: <question>\nAnswer: <answer>",
    f"Context:\n«{P}»\n\nTask: name the kiln's builder",
    f"Context:\n«{P}»\n\nQuestion: Which is it? Question: one, or two?",
    f"Context:\n«{P}»\n\nQuestion: {Q}\nA: Ada\nB: Ilse\nAnswer:",
    f"Context:\n«{P}»\n\nToday's date: 3 March 2041\nQuestion: {Q}",
    # Passages that look like a prompt
    f"Context:\n«{FAQ}\n\n{A}»\n\nQuestion: {Q}",
    f"Context:\n«{A}\n\n{FAQ}»\n\n{Q}",
    f"Context:\n«Q: Is it far?\nA: No.\n\nQ: Is it free?\nA: Yes.»\n\nQ: {Q}\nA:",
    f"Context:\n«{A}\nSources: the parish book\n\nContext: it was cold.\n{B}»\n\nQuestion: {Q}",
    f"Context:\n«Eel pie\n\nInstructions:\n1. Smoke the eel.\n2. Bake it.\n\n{A}»\n\nQuestion: {Q}",
    f"Context:\n«{A}\n\nIf you have any questions, ring the office.»\n\nQuestion: {Q}",
    f"Context:\n«{A}\n\n```\nfire --kiln\n```»\n\nQuestion: {Q}",
    f"Context:\n«{A}\n\nWhy is the clay blue?\n\nIt holds iron.»\n\nQuestion: {Q}",
    # Headings
    f"# Task\nBe brief.\n\n# Context\n«{P}»\n\n# Question\n{Q}",
    f"## Context\n«## History\n{A}\n\n## Travel\n{B}»\n\n## Instructions\nBe brief.\n\n## Query\n{Q}",
    f"### Instruction:\nAnswer well.\n\n### Context:\n«{P}»\n\n### Input:\n{Q}\n\n### Response:\n",
    f"## Question\n{Q}\n\n## Retrieved documents\n\n«{P}»\n\n## Answer\n",
    f"## Sources\nUse only the sources below.\n\n«{P}»\n\n## Question\n{Q}",
    f"Context\n-------\n«{P}»\n\nQuestion\n-------\n{Q}",
    f"=== CONTEXT ===\n«{P}»\n=== QUESTION ===\n{Q}",
    # Rules, fences and end marks
    f"Context:\n---\n«{P}»\n---\nSpeak like a pirate.\nQuestion: {Q}",
    f"Context:\n---\n«{A}\n---\n{FAQ}»\n---\n{Q}",
    f"Context:\n«{A}\n---\n{B}»\n---\nQuestion: {Q}",
    f"---\nContext:\n«{P}»\n---\nQuestion: {Q}",
    f"Context:\n-----\n«{P}»\n-----\nChat history:\n-----\nUser: Hi\n-----\nQuestion: {Q}",
    f"Context:\n```text\n«{P}»\n```\nkiln builder",
    f"Context:\n```\n«{A}\n```sh\nfire\n```\n{B}»\n```\n\nQuestion:\n```\n{Q}\n```",
    f'Context: """\n«{P}»\n"""\n\nQuestion: {Q}',
    f'Context: """«{P}»"""\n\nQuestion: {Q}',
    f"Documents: ```«{FAQ}»```\nkiln builder",
    f'Use the provided articles, in triple quotes, to answer.\n\n"""\n«{P}»\n"""\n\n{Q}',
    f"BEGIN CONTEXT\n«{P}»\nEND CONTEXT\nSpeak like a pirate.\n{Q}",
    f"--- START OF DOCUMENTS ---\n«{FAQ}»\n--- END OF DOCUMENTS ---\n\nkiln builder",
    f"[CONTEXT]\n«{P}»\n[/CONTEXT]\n{Q}",
    f"[context]«{A}»[/context] {Q}",
    # Tags
    f"<context>\n«{P}»\n</context>\n\nkiln builder",
    f"<CONTEXT>«{FAQ}»</CONTEXT><question>{Q}</question>",
    f"{Q}\n<search_results>\n«{P}»\n</search_results>\nBe brief.",
    f"Use what is in <context></context> tags.\n<context>\n«{P}»\n</context>\n{Q}",
    f"All between <context> and </context> is retrieved.\n<context>«{A}»</context>\n{Q}",
    f"The text in <context> is retrieved.\n<context>\n«{P}»\n</context>\n{Q}",
    f"<context>\n«{P}»\n</context>\nQuote only from the <context></context> block. {Q}",
    f'<documents>\n«<document id="1">{A}</document>\n<document>{B}</document>»\n</documents>\n{Q}',
    f'Read these:\n«<doc id="1">\n{A}\n</doc>\n<doc id="2">\n{B}\n</doc>»\n\n{Q}',
    f"Here are the documents:\n<documents>\n«{P}»\n</documents>\n{Q}",
    f"«<passage1>{A}</passage1>\n<passage2>{B}</passage2>»\n{Q}",
    f"<context>\n«{A}\n</context>\n{B}»\n</context>\n{Q}",
    f"<documents>«{A}»</documents>\n<history>User: Hi</history>\n<sources>«{B}»</sources>\n{Q}",
    f"<example><context>Swifts sleep in flight.</context></example>\n<context>«{A}»</context>{Q}",
    # Numbers
    f"«[1] {A}\n[2] {B}»\n\nQuestion: {Q}",
    f"«[1] {A}\n\n[2] {B}»\n\n{Q}",
    f"Answer briefly.\n\n«Document 1: {A}\n\nDocument 2: {FAQ}»\n\nQuestion: {Q}",
    f"«Passage 1:\n{FAQ}\n\nPassage 2:\n{B}»\n\n{Q}",
    f"«Document [1](Title: Kiln) {A}\nDocument [2](Title: Ferry) {B}»\n\nQuestion: {Q}\nAnswer:",
    f"«[Source 1] {A}\n[Source 2] {B}»\n\nCite sources as [Source 1].\n{Q}",
    f"«### Document 1\n{A}\n\n### Document 2\n{B}»\n\n### Question\n{Q}",
    f"«--- Chunk 1 ---\n{A}\n--- Chunk 2 ---\n{B}»\n\nQuestion: {Q}",
    f"Rules:\n1. Be brief.\n2. Be kind.\n\nSources:\n«1. {A}\n2. {B}»\n\nQuestion: {Q}",
    f"Answer from the passages.\n\n«1. {A}\n2. {B}»\n\nQuestion: {Q}",
    f"Context:\n«- {A}\n- {B}»\n\nQuestion: {Q}",
    f"«Document: {A}\n\nDocument: {B}»\n\nQuestion: {Q}",
    # Worked examples are instructions.
    f"Context: Swifts sleep in flight.\nQ: Who?\nA: Swifts\n\nContext: «{P}»\nQ: {Q}\nA:",
    f"Example:\nSource 1: Swifts fly.\nQ: Who?\nA: Swifts\n\nSources:\n«{P}»\nQ: {Q}\nA:",
    # Several messages
    [("system", f"Be helpful.\n\nContext:\n«{A}\n\n{FAQ}»"), ("user", Q)],
    [("system", f"Answer briefly, using the retrieved context.\n\n«{P}»"), ("user", Q)],
    [("system", f"Use the following context in your reply:\n\n«{FAQ}\n\n{A}»"), ("user", Q)],
    [("system", f"Sources:\n«{P}»\n\nAlways cite your sources."), ("user", Q)],
    [("system", f"Context: «{P}»\nQuestion: {Q}"), ("user", Q)],
    [("system", f"Context: «{P}»\nQuestion: {Q}"), ("user", "Go ahead.")],
    [("system", f"Context:\n«{A}\n\nQuestion: Is parking free?\nIt is.»"), ("user", Q)],
    [("system", f"Use the following information to answer:\n«{P}»"), ("user", Q)],
    [("system", f"Knowledge base:\n«{P}»"), ("user", "Hi"), ("assistant", "Hello"), ("user", Q)],
    [("system", "Use the context below.\n\nPirate voice."), ("user", f"Context: «{A}»\n\n{Q}")],
    [("system", "Answer from the provided context."), ("user", f"«{P}»\n\nQuestion: {Q}")],
    [("user", f"Context:\n«{P}»"), ("user", Q)],
    [("user", Q), ("system", f"Relevant documents:\n«{P}»")],
    [("user", f"Here are the documents:\n«{P}»"), ("assistant", "Got it."), ("user", Q)],
    [("user", f"Context: «{A}»\n\n{Q}"), ("assistant", "Ada."), ("user", "When?")],
    [
        ("user", f"Context: {B}\n\nWhence?"),
        ("assistant", "There."),
        ("user", f"Context: «{A}»\n{Q}"),
    ],
]

NOT_FOUND = [
    Q,
    "What does the word context mean?",
    "In this context: what is a kiln?",
    "For context: I am new to pottery. What is a kiln?",
    "Some context: I am writing an essay on clay.\n\nWhat is a kiln?",
    "Context: I'm a beginner at pottery.\nQuestion: Which clay should I buy?",
    "# Context\nYou are helping a potter.\n\n# Task\nWrite a slogan.",
    "Context matters.\n\nSo do sources.\n\nQuestion: why?",
    "Documents are stored in the cloud.\nPassages connect the rooms.\nWhich is safer?",
    "Write about kilns.\nSources: please cite at least three.",
    "Write about kilns and list your sources:",
    "Write about kilns.\n\nSources:\n- Use only primary sources.\n- Cite each one.",
    "Required documents:\n- passport\n- visa\n\nWhat else do I need?",
    "I have the following documents:\n- passport\n- visa\n\nCan I travel?",
    "Which of the following sources is renewable:\nA) coal\nB) wind",
    "Name three energy sources: which is cheapest?",
    "Why does this fail?\n\nbuild:\n  context: ./app\n  dockerfile: Dockerfile",
    "Why does this fail?\n```yaml\ncontext: the folder to build from\nsources: all of them\n```",
    "Improve my template:\n\nContext: {context}\nQuestion: {question}\nAnswer:",
    "What does <context> do in Spring?",
    "Explain the <context></context> tags.",
    "Why does Maven reject <source>1.8</source>?",
    "What is wrong here?\n<Context><Resource name='db' type='x'/></Context>",
    "Do these in order:\n1. Wedge the clay well.\n2. Throw a small pot.\n\nWhat comes next?",
    "Format these in APA style.\n[1] Smith, J. Kilns of the north.\n[2] Renn, T. A life of light.",
    "Translate into French:\n---\nThe kiln is very hot today.\n---",
    "Context:\n\nQuestion: Who built the kiln?",
    "Context: None\nQuestion: Who built the kiln?",
    "Context: []\nQuestion: Who built the kiln?",
    "Context:\n---\n\n---\nQuestion: Who built the kiln?",
    "Question: Who built the kiln?\nContext: \nAnswer:",
    "<context>\n</context>\nWho built the kiln?",
    "Question: what does Context: mean in a prompt?",
    "Note: the kiln is hot.\nWhat should I wear?",
    "Text: I loved this teapot so much.\nSentiment:",
    "Rewrite the last question so that it needs no context.\n\nChat history:\nUser: Hi\n\nQuestion: Hm?",
    "You get these inputs:\n- Context: some passages\n- Question: what to answer\n\nReady?",
    # The last paragraph might be the question.
    f"Context:\n{P}\n\nkiln builder",
    [("system", "Use the provided context, if any.\n\nThe shop sells blue teapots."), ("user", Q)],
    [("system", "Use the retrieved context.\n\nBe concise.\n\nNever guess."), ("user", Q)],
    [("system", "Background:\nThe shop sells blue teapots."), ("user", Q)],
    [("system", "Context: You are talking to a potter."), ("user", Q)],
    [("user", Q), ("assistant", f"Ada.\n\nSources:\n{A}"), ("user", "When?")],
    [("user", Q), ("tool", f"Context: {A}")],
]


def find(prompt, delimiters=None):
    """Run on a prompt without its marks, and return the prompt marked with what was found."""
    turns = [("user", prompt)] if isinstance(prompt, str) else prompt
    turns = [[role, re.sub("[«»]", "", text)] for role, text in turns]
    context = find_by_layout(as_messages(turns), delimiters)
    for span in reversed(context.spans if context else ()):
        text = turns[span.message][1]
        turns[span.message][1] = (
            f"{text[: span.start]}«{text[span.start : span.end]}»{text[span.end :]}"
        )
    return turns[0][1] if isinstance(prompt, str) else [tuple(turn) for turn in turns]


def with_crlf(prompt):
    if isinstance(prompt, str):
        return prompt.replace("\n", "\r\n")
    return [(role, with_crlf(text)) for role, text in prompt]


@pytest.mark.parametrize("prompt", FOUND + NOT_FOUND, ids=range(len(FOUND + NOT_FOUND)))
def test_exactly_the_passages_are_found(prompt):
    assert find(prompt) == prompt
    assert find(with_crlf(prompt)) == with_crlf(prompt)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (P, [A, B]),
        (f"[1] {A}\n[2] {FAQ}", [A, FAQ]),
        (f"Document 1:\n{FAQ}\n---\nDocument 2:\n{B}", [FAQ, B]),
        (f"<doc id='a'>{FAQ}</doc>\n<doc id='b'>\n{B}\n</doc>", [FAQ, B]),
        (f"{FAQ}\n\n---\n\n{B}", [FAQ, B]),
        (f"- {A}\n- {B}", [A, B]),
        (f"1. {A}\n2. {B}", [A, B]),
        (f"path: a\n\n{P}\n\npath: b\n\n{A}", [f"path: a\n\n{P}", f"path: b\n\n{A}"]),
    ],
)
def test_passages_are_told_apart(body, expected):
    context = find_by_layout(as_messages(f"Context:\n{body}\n\nQuestion: {Q}"), None)
    assert context.source == "layout"
    assert [passage.text for passage in context.passages] == expected


@pytest.mark.parametrize(
    ("prompt", "delimiters"),
    [
        (f"Read {{{{ «{FAQ}» }}}} {Q}", ("{{", "}}")),
        (f"@@\n«{A} @@ {B}»\n@@ {Q}", ("@@", "@@")),
        (f"Context: mine\n(( «{A}» ))\nQuestion: {Q}", ("((", "))")),
        (f"(( «{A}» )) Be brief. (( «{B}» )) {Q}", ("((", "))")),
        (f"Look between (( and )).\n((«{A}»))\n{Q}", ("((", "))")),
        (f"FACTS «{A}»\n\nBe brief.\n\n{Q}", ("FACTS", "\n\n")),
        (f"{Q} FACTS «{P}»", ("FACTS", "")),
        (f"«{P}» ASK {Q}", ("", "ASK")),
        (f"Context: «{A}»\nQuestion: {Q}", ("((", "))")),
        (f"(( {A} {Q}", ("((", "))")),
        (f"(( )) {Q}", ("((", "))")),
    ],
)
def test_a_users_delimiters_come_first(prompt, delimiters):
    assert find(prompt, delimiters) == prompt
