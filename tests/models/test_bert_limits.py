"""What a BERT must not do without a word: run past its positions, or hide a start token."""

import json

import numpy as np
import pytest
from flax import nnx

from paddlejax import io, models
from tests.support.models_and_runs import filled

SIZES = {"hidden_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 2}


def bert(**sizes):
    return filled(lambda: models.Bert(**SIZES, **sizes, rngs=nnx.Rngs(0)))


def test_an_export_refuses_more_tokens_than_it_has_positions(tmp_path):
    model, path = bert(vocab_size=20, max_position_embeddings=16), tmp_path / "e.export"
    io.export_model(model, path, np.ones((1, 4), int), shapes=["batch, time"], platforms=["cpu"])
    exported = io.load_exported(path)
    assert np.isfinite(exported(np.ones((2, 16), int))[1]).all()
    with pytest.raises(ValueError, match=r"with time <= 16, and failed on int32\[2, 17\]"):
        exported(np.ones((2, 17), int))


@pytest.mark.parametrize(
    ("config", "hidden"),
    [
        ({"tokenizer_class": "XLMRobertaTokenizer", "pad_token_id": 0}, None),
        ({"tokenizer_class": "XLMRobertaTokenizerFast", "pad_token_id": 1}, 1),
        ({"vocab_size": 250_037}, None),
        ({"tokenizer_class": "BertJapaneseTokenizer", "pad_token_id": 0}, 0),
    ],
)
def test_the_start_token_of_xlm_r_is_not_taken_for_padding(tmp_path, config, hidden):
    config = {"model_type": "bert", "vocab_size": 9, **SIZES, **config}
    io.save(io.state_dict(bert(vocab_size=config["vocab_size"])), tmp_path / "model_state.pdparams")
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert models.Bert.from_pretrained(tmp_path).pad_token_id == hidden
