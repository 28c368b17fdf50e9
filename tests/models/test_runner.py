"""The flat pass against the stock transformers classes, for every pattern and cache policy."""

import random
from pathlib import Path

import pytest
import torch
import transformers

from aram_integrations.decoding.branch import Branch
from aram_integrations.decoding.grid import Grid
from aram_integrations.decoding.settings import Settings
from aram_integrations.models.attention import IMPLEMENTATION
from aram_integrations.models.checkpoint import open_checkpoint
from aram_integrations.models.kv_cache import KVCache
from aram_integrations.models.passes import Readback, Segment, together
from aram_integrations.models.pattern import CAUSAL, AttentionPattern
from aram_integrations.models.runner import ModelRunner
from aram_integrations.models.weights import load_runner
from tests.naive import stock_model

GOLDEN = Path(__file__).parent.parent / "golden"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
# Each pattern, with whether a query sees a key under it.
PATTERNS = {
    CAUSAL: lambda q, k: k <= q,
    AttentionPattern(4): lambda q, k: k // 4 <= q // 4,
    AttentionPattern(8, origin=3): lambda q, k: (k + 5) // 8 <= (q + 5) // 8,
    AttentionPattern(causal=20): lambda q, k: (k <= q) | (q >= 20),
}


def modernbert():
    torch.manual_seed(0)
    ids = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    sizes = {"hidden_size": 64, "intermediate_size": 80, "num_attention_heads": 4}
    config = transformers.ModernBertConfig(
        vocab_size=384,
        num_hidden_layers=5,
        local_attention=16,
        initializer_range=0.2,
        **ids,
        **sizes,
    )
    return transformers.ModernBertForMaskedLM(config).eval()


def both(name, device="cpu", dtype=torch.float32):
    """Return the stock model and our runner."""
    if name == "modernbert":
        theirs, ours = (modernbert().to(device, dtype) for _ in range(2))
        ours.config._attn_implementation = IMPLEMENTATION
        return theirs, ModelRunner(ours)
    checkpoint = open_checkpoint(str(GOLDEN / name))
    runner = load_runner(checkpoint, None, torch.device(device), dtype, None)
    return stock_model(checkpoint, dtype, device), runner


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["llada", "dream", "qwen3-mdlm", "modernbert"])
@torch.inference_mode()
def test_packed_and_scattered_cached_rows_equal_the_stock_models(name, device):
    (model, runner), rng = both(name, device), random.Random(0)
    for lengths in ([1], [7, 30], [101, 3, 40], [1100, 250], [7, 30]):
        sequences = [rng.choices(range(350), k=length) for length in lengths]
        expected = [model(torch.tensor([s], device=device)).logits[0] for s in sequences]
        caches = [KVCache(length + 5) for length in lengths]
        for cached in (False, True, True):
            segments = []
            for tokens, cache in zip(sequences, caches, strict=True):
                rows = range(len(tokens))
                if cached:
                    rows = sorted(rng.sample(rows, min(len(rows), rng.randint(1, 40))))
                wanted = sorted(rng.sample(rows, min(len(rows), 9)))
                segments.append(Segment(tokens, wanted, cache=cache, rows=rows))
            for item, output, logits in zip(segments, runner.run(segments), expected, strict=True):
                close(output.logits, logits[item.logit_rows])


@pytest.mark.parametrize("device", DEVICES)
@torch.inference_mode()
def test_exact_caches_and_lent_prefixes_equal_the_stock_model_under_every_pattern(device):
    (model, runner), rng = both("qwen3-mdlm", device), random.Random(0)
    caches, saved = [KVCache(300) for _ in range(4)], 0
    for _ in range(30):
        segments = []
        for cache in rng.sample(caches, 3):
            source = rng.choice(caches)
            tokens = [*source.tokens[: rng.randint(0, 250)], *rng.choices(range(350), k=40)]
            pattern = source.pattern if source.tokens and rng.random() < 0.7 else None
            wanted = sorted(rng.sample(range(len(tokens))[-45:], 3))
            segment = Segment(tokens, wanted, pattern or rng.choice(list(PATTERNS)), cache)
            segments.append(segment.planned(caches))
            saved += segments[-1].rows[0]
        for item, output in zip(segments, runner.run(segments), strict=True):
            at = torch.arange(len(item.tokens), device=device)
            mask = torch.where(PATTERNS[item.pattern](at[:, None], at), 0.0, -torch.inf)
            logits = model(torch.tensor([item.tokens], device=device), mask[None, None]).logits
            close(output.logits, logits[0, item.logit_rows])
    assert saved > 1000


@pytest.mark.parametrize("policy", ["none", "prefix", "dual", "delayed", "free"])
@torch.inference_mode()
def test_each_cache_policy_equals_the_stock_model_on_frozen_keys(policy):
    (model, runner), rng = both("llada"), random.Random(0)
    family = open_checkpoint(str(GOLDEN / "llada")).family
    prompt, canvas, frozen = rng.choices(range(300), k=10), [0] * 12, {}
    branch = Branch(prompt, Grid(family, Settings(max_tokens=12, kv_cache=policy), 10))

    class Frozen(transformers.DynamicCache):
        def update(self, keys, values, layer, **_):
            old = frozen.setdefault(layer, [keys.clone(), values.clone()])
            old[0][:, :, rows], old[1][:, :, rows] = keys, values
            return old

    for number in range(9):
        start, opens = number // 3 * 4, number % 3 == 0
        block = range(start, start + 4)
        rows = range(10 + start, 14 + start if policy == "dual" else 22)
        if policy == "delayed":  # The first position has been run once with its token by now.
            rows = range(10 + start + (number % 3 == 2), 14 + start)
        if policy == "none" or number == 0 or (opens and policy != "free"):
            rows = range(22)
        elif opens:  # FreeCache runs the finished block once more.
            rows = range(6 + start, 22)
        ids, positions = torch.tensor([prompt + canvas])[:, rows], torch.tensor([rows])
        mask = torch.zeros(1, 1, len(rows), 22)
        logits = model(ids, mask, position_ids=positions, cache=Frozen()).logits[0]
        asked = block[number % 3 :] if policy == "delayed" else block
        [output] = runner.run([branch.segment(canvas, block, asked)])
        close(output.logits, logits[[10 + n - rows[0] for n in asked]])
        canvas[start + number % 3] = rng.randrange(300)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["dream", "modernbert"])
@torch.inference_mode()
def test_bfloat16_is_as_close_to_float32_as_the_stock_models(name, device):
    tokens, rows = list(range(60)), range(60)
    ids = torch.tensor([tokens], device=device)
    truth = both(name, device)[0](ids).logits[0]
    model, runner = both(name, device, torch.bfloat16)
    [ours] = runner.run([Segment(tokens, rows, rows=rows)])
    assert (ours.logits - truth).abs().mean() < 1.5 * (model(ids).logits[0] - truth).abs().mean()


def test_long_passes_reach_the_linear_layers_in_few_shapes():
    runner, seen = both("llada")[1], set()
    layer = runner.model.model.layers[0]
    for linear in (layer.self_attn.q_proj, layer.mlp.mlp.up_proj):
        linear.register_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].shape[1]))
    for length in range(401, 433):
        runner.run([Segment([1] * length, [0], rows=range(length))])
    assert seen == {208, 224, 416, 432}


def test_llada_rotates_in_float32_as_its_config_says():
    rotary = both("llada", dtype=torch.bfloat16)[1].model.model.rotary_emb
    x, positions = torch.ones(1, 1, 8, dtype=torch.bfloat16), torch.tensor([[3001]])
    cos, _ = rotary(x, position_ids=positions)
    assert cos.equal((3001 * rotary.inv_freq).cos().repeat(2)[None, None])


def test_jobs_run_together_get_their_own_outputs():
    def job(name, rounds):
        seen = []
        for number in range(rounds):
            seen += yield [f"{name}{number}"] * (number + 1)
            if name == "a":
                seen += yield Readback(["tensor"])
        return seen

    both = together(job("a", 1), job("b", 0), job("c", 2))
    assert next(both) == ["a0", "c0"]
    assert both.send(["A", "C"]) == Readback(["tensor"])
    assert both.send(["list"]) == ["c1", "c1"]
    with pytest.raises(StopIteration) as end:
        both.send(["D", "E"])
    assert end.value.value == [["A", "list"], [], ["C", "D", "E"]]
