import random
from pathlib import Path

import pytest

from aram_integrations import Engine
from aram_integrations.backends.local import registry
from aram_integrations.guidance import AdaptiveSNR
from aram_integrations.prompts import NO_CONTEXT
from tests.naive import algorithm_1, stock_model

GOLDEN = Path(__file__).parent.parent / "golden"
FAMILIES = ["llada", "dream", "qwen3-mdlm"]
PASSAGES = ["The kiln was built by Ada in 1901.", "It fires at 1200 degrees."]
LONG = "The kiln was built by Ada Marsh in 1901, and it still fires pots every single week."


def golden(name, **options):
    return Engine(GOLDEN / name, dtype="float32", **options)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("beta", "lambda_max"), [(0.1, 1.0), (0.5, 2.0)])
def test_exact_aram_is_algorithm_1(name, beta, lambda_max):
    engine = golden(name, exact=True, max_tokens=32, answer_style="short", trace=True)
    plain = {"unmasking": "confidence", "schedule": "even", "top_p": 1.0, "top_k": 0}
    guidance = AdaptiveSNR(beta, lambda_max)
    report = engine.generate("Who built it?", context=PASSAGES, guidance=guidance, **plain).report
    model = registry.checkpoint(engine.options)
    tokenizer, chat = model.tokenizer.stock, model.tokenizer
    original = type(tokenizer).from_pretrained(model.folder, config=model.config)
    prompts = [
        original.encode(report[f"{branch}_prompt"], add_special_tokens=False)
        for branch in ("conditional", "prior")
    ]
    shift = model.family.logit_shift
    expected = algorithm_1(stock_model(model), *prompts, chat.mask_id, 32, beta, shift, lambda_max)
    end = next((n for n, token in enumerate(expected) if token in chat.end_ids), None)
    assert report["token_ids"] == expected[:end]
    assert report["approximations"] == []
    assert NO_CONTEXT in report["prior_prompt"]
    assert not any(passage in report["prior_prompt"] for passage in PASSAGES)


@pytest.mark.parametrize("name", FAMILIES)
def test_any_budget_steps_and_block_size_fill_the_canvas(name):
    rng = random.Random(0)
    for _ in range(25):
        length, steps, block = rng.randint(1, 30), rng.randint(1, 35), rng.randint(1, 35)
        reply = golden(name).generate(
            "Who built it?",
            context=PASSAGES[:1],
            max_tokens=length,
            steps=steps,
            block_size=block,
            kv_cache=rng.choice(["none", "prefix", "dual", "delayed", "free"]),
            unmasking=rng.choice(["confidence", "entropy", "margin", "random", "left-to-right"]),
            schedule=rng.choice(["even", "rounded", "dream"]),
            threshold=rng.choice([0.3, 1.0]),
            drop_tail=rng.random() < 0.5,
        )
        assert 1 <= reply.report["steps"] <= steps
        assert (reply.output_tokens == length) == (reply.finish_reason == "length")


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("cache", ["prefix", "dual", "delayed", "free"])
def test_a_cache_that_is_always_refreshed_changes_nothing(name, cache):
    engine = golden(name, max_tokens=20, block_size=8)
    uncached = engine.generate("Who?", context=PASSAGES, kv_cache="none")
    refreshed = engine.generate("Who?", context=PASSAGES, kv_cache=cache, refresh=1)
    assert refreshed.report["token_ids"] == uncached.report["token_ids"]


@pytest.mark.parametrize(
    "options", [{}, {"kv_cache": "free"}, {"exact": True}, {"drop_tail": True}]
)
def test_an_answer_of_several_blocks_stops_at_its_last_block(scripted, options):
    engine = Engine(scripted(lambda _: LONG), trace=True, **options)
    reply = engine.generate("Who?", context=PASSAGES)
    assert (reply.text, reply.finish_reason) == (LONG, "stop")
    assert reply.output_tokens > 32
    assert reply.report["trace"][-1]["block"][0] == reply.output_tokens // 32 * 32


def test_an_answer_cut_by_the_budget_says_so(scripted):
    reply = Engine(scripted(lambda _: LONG)).generate("Who?", max_tokens=5)
    assert (reply.finish_reason, reply.output_tokens) == ("length", 5)
    assert LONG.startswith(reply.text)


@pytest.mark.parametrize("nothing", ["", " ", "\n"])
def test_an_uncertain_model_does_not_answer_with_nothing(scripted, nothing):
    engine = Engine(scripted(lambda _: {nothing: 0.4, "Ada": 0.35, "Bob": 0.25}), max_tokens=8)
    assert engine.generate("Who?", exact=True).text == nothing
    assert engine.generate("Who?").text == "Ada"


@pytest.mark.parametrize(
    "refusal", ["I don't know.", "The context does not say, so I don't know the answer."]
)
@pytest.mark.parametrize(
    "options", [{}, {"exact": True, "max_tokens": 64}, {"guidance": "aram:beta=0.5"}]
)
def test_a_clear_answer_is_never_blended_with_the_priors_refusal(scripted, refusal, options):
    def script(prompt):
        return refusal if NO_CONTEXT in prompt else {"Ada Marsh built it.": 0.95, refusal: 0.05}

    question = "If the context does not help, say you don't know. Who built it?"
    reply = Engine(scripted(script), **options).generate(question, context=PASSAGES)
    assert reply.text == "Ada Marsh built it."


def test_a_seed_repeats_a_sample_and_others_differ():
    engine = golden("llada", max_tokens=12, temperature=1.0)
    first, again, other = (engine.generate("Who?", seed=seed).text for seed in (1, 1, 2))
    assert first == again != other
    assert engine.generate("Who?").text != engine.generate("Who?").text


@pytest.mark.parametrize(
    ("answer", "stop", "expected"),
    [
        (LONG, [" in ", "Marsh"], "The kiln was built by Ada "),
        (LONG, "week!", LONG),
        ("Zürich, 北京 and 🙂", None, "Zürich, 北京 and 🙂"),
        ("a北京b", "京", "a北"),
    ],
)
def test_a_stream_joins_to_the_reply(scripted, answer, stop, expected):
    chunks = list(Engine(scripted(lambda _: answer), threshold=1).stream("Who?", stop=stop))
    assert "".join(chunk.text for chunk in chunks) == chunks[-1].reply.text == expected
    assert chunks[-1].reply.finish_reason == "stop"
    assert len(chunks) > 2


@pytest.mark.parametrize(
    ("context", "guidance", "branches"),
    [(None, "aram", 1), (PASSAGES, "rag", 1), (PASSAGES, "none", 1), (PASSAGES, "aram", 2)],
)
def test_only_the_needed_branches_run(scripted, context, guidance, branches):
    engine = Engine(scripted(lambda _: "Ada"), guidance=guidance)
    engine.generate("Who?", context=context)
    assert registry.scheduler(engine.options).runner.passes == [branches]
