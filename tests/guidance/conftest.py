from pathlib import Path

import pytest
import torch
from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification, BertTokenizer

GOLDEN = Path(__file__).parent.parent / "golden"
LETTERS = "abcdefghijklmnopqrstuvwxyz"


def tiny_bert(size, **settings):
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=size,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        initializer_range=0.5,
        **{"id2label": {0: "Sad", 1: "Glad"}} | settings,
    )
    return BertForSequenceClassification(config).eval()


@pytest.fixture(scope="session")
def make_bert():
    return tiny_bert


@pytest.fixture(scope="session")
def foreign():
    """A random classifier that spells words letter by letter, unlike any golden model."""
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[", "]", *LETTERS]
    names += [f"##{letter}" for letter in LETTERS]
    tokenizer = BertTokenizer(vocab={name: n for n, name in enumerate(names)})
    return tiny_bert(len(names)), tokenizer


@pytest.fixture(scope="session")
def native():
    """A random classifier with the golden LLaDA's vocabulary."""
    tokenizer = AutoTokenizer.from_pretrained(GOLDEN / "llada")
    return tiny_bert(len(tokenizer)), tokenizer


@pytest.fixture(scope="session")
def classifier_folder(foreign, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    for part in foreign:
        part.save_pretrained(folder)
    return folder
