import re

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import ModernBertForMaskedLM

from training import batches, plain, train
from training.cases import Decks
from training.network import Network


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(batches, "MIXTURE", {plain.read: 4, plain.recall: 4})
    monkeypatch.setattr(batches, "ROUND", 8)
    monkeypatch.setattr(train, "WARM_UP", 2)
    monkeypatch.setattr(train, "TIMED", range(1, 3))


@pytest.fixture
def run(examples_file, tiny_base):
    def run(out, options):
        paths = ["--examples", examples_file, "--base", tiny_base, "--out", out]
        fixed = "--batch-size 2 --workers 0 --device cpu --save-every 3"
        train.main([*map(str, paths), *fixed.split(), *options.split()])
        return load_file(out / "adapter_model.safetensors")

    return run


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def test_the_loss_is_the_stock_models_on_each_unpadded_example(corpus, tiny_base, tiny_codec):
    [batch] = batches.Rounds(Decks(corpus, 0), tiny_codec, batch_size=8)[0]
    stock, expected = ModernBertForMaskedLM.from_pretrained(tiny_base), []
    for row, length in zip(torch.from_numpy(batch.tokens), batch.lengths, strict=True):
        with torch.autocast("cpu", torch.bfloat16):
            logits = stock(row[None, :length]).logits[0]
        expected.append(logits[row[:length] == tiny_codec.mask_id].float())
    targets = torch.from_numpy(batch.targets)
    naive = torch.nn.functional.cross_entropy(torch.cat(expected), targets, reduction="none")
    losses = Network(str(tiny_base), torch.device("cpu")).losses(batch)
    assert (losses - naive).abs().mean() < 0.02


def test_a_stopped_run_resumes_to_the_same_adapter(run, tmp_path, monkeypatch):
    whole = run(tmp_path / "whole", "--steps 10")

    def stop_at_seven(step, steps, peak, rate=train.learning_rate):
        if step == 7:
            raise KeyboardInterrupt
        return rate(step, steps, peak)

    with monkeypatch.context() as patch:
        patch.setattr(train, "learning_rate", stop_at_seven)
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, "--steps 10")
    with pytest.raises(SystemExit, match="other settings"):
        run(tmp_path, "--steps 10 --seed 1")
    assert same(whole, run(tmp_path, "--steps 10"))
    assert not same(whole, run(tmp_path / "other", "--steps 10 --seed 1"))


def test_minutes_prints_the_steps_that_repeat_the_run(run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(train.Progress, "seconds", lambda progress: progress.examples * 5.0)
    timed = run(tmp_path / "timed", "--minutes 2")
    [steps] = re.findall(r"--steps (\d+)", capsys.readouterr().out)
    assert int(steps) > train.TIMED.stop
    assert same(timed, run(tmp_path / "counted", f"--steps {steps}"))


def test_peft_loads_the_adapter_and_the_model_card_stays(run, tiny_base, tmp_path):
    (tmp_path / "README.md").write_text("card")
    weights = run(tmp_path, "--steps 3")
    assert {weight.dtype for weight in weights.values()} == {torch.float16}
    assert (tmp_path / "README.md").read_text() == "card"
    model, tokens = ModernBertForMaskedLM.from_pretrained(tiny_base), torch.tensor([[1, 9, 3, 2]])
    before = model(tokens).logits
    assert not torch.allclose(before, PeftModel.from_pretrained(model, tmp_path)(tokens).logits)
