"""`paddlejax prune`, on a tiny Llama."""

import re

import numpy as np
import pytest

from paddlejax import asp, io, models
from paddlejax.cli import main
from tests.support import store
from tests.support.published import add_tokenizer, publish

IDS = np.random.default_rng(0).integers(40, size=(10, 8))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    words = add_tokenizer(
        publish(tmp_path / "model", store.load("torch_decoders")["tiny"]["llama"])
    )
    text = "\r\n".join(" ".join(words[i] for i in row) for row in IDS)
    (tmp_path / "text").write_bytes(text.encode("utf-8-sig"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def prune(*options):
    return main(["prune", "model", "text", "--out", "out", "--length", "8", *options])


def test_it_leaves_a_pruned_folder_and_a_true_table(folder, capsys):
    assert prune("--method", "wanda") == 0
    printed = capsys.readouterr().out
    assert "Calibrated on 64 tokens, and scored on the next 16" in printed
    rows = re.findall(r"^(?:dense|packed 2:4) +([\d.]+) +([\d,]+) +[\d.]+$", printed, re.MULTILINE)
    dense, pruned = map(models.Llama.from_pretrained, ("model", "out"))
    for (perplexity, _), model in zip(rows, (dense, pruned), strict=True):
        assert float(perplexity) == pytest.approx(np.exp(model.loss(IDS[8:])), abs=0.06)
    assert rows[0][1] == f"{sum(x.nbytes for x in io.state_dict(dense).values()):,}" != rows[1][1]
    weights = {key: x for key, x in io.state_dict(pruned).items() if x.ndim == 2}
    assert [key for key, x in weights.items() if not asp.check_sparsity(x)] == [
        "embed_tokens.weight",
        "lm_head.weight",
    ]
    assert prune() == 2
    assert "--overwrite" in capsys.readouterr().err
    assert prune("--method", "wanda", "--overwrite", "--packed") == 0
    names = sorted(path.name for path in (folder / "out").iterdir())
    assert names == ["config.json", "model-packed.safetensors", "tokenizer.json"]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("text", b"w1 w2", "has 2 tokens, and needs 16"),
        ("text", "w1 w2".encode("utf-16"), "not UTF-8"),
        ("text", "w1 w2".encode("utf-16-le"), "not UTF-8"),
        ("model/tokenizer.json", b"[]", "Cannot read tokenizer.json"),
        ("model/config.json", b'{"model_type": "bert"}', "model_type='bert'"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(file, content, message, folder, capsys):
    (folder / file).write_bytes(content)
    assert prune() == 2
    assert message in capsys.readouterr().err
    assert not (folder / "out").exists()
