"""Published BERTs: transformers' names and settings."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from paddlejax.models._published import Arrays, Published
from paddlejax.models._saving import renamed

SETTINGS = (
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "intermediate_size",
    "hidden_act",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "classifier_dropout",
    "max_position_embeddings",
    "type_vocab_size",
    "initializer_range",
    "layer_norm_eps",
    "pad_token_id",
)
_HEADS = {
    "BertForTokenClassification": "token",
    "BertForSequenceClassification": "sequence",
    "BertModel": None,
    "BertForMaskedLM": None,
    "BertForPreTraining": None,
    "BertForPretraining": None,
    "BertForNextSentencePrediction": None,
}
_RENAMES = {
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"^encoder\.layer\.": "encoder.layers.",
    r"attention\.self\.(q|k|v)(uery|ey|alue)\.": r"self_attn.\1_proj.",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"attention\.output\.LayerNorm": "norm1",
    r"intermediate\.dense": "linear1",
    r"output\.dense": "linear2",
    r"output\.LayerNorm": "norm2",
    r"^embeddings\.LayerNorm": "embeddings.layer_norm",
}
_BACK = {
    r"encoder\.layers\.": "encoder.layer.",
    "self_attn.q_proj": "attention.self.query",
    "self_attn.k_proj": "attention.self.key",
    "self_attn.v_proj": "attention.self.value",
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
    "layer_norm": "LayerNorm",
}
_STARTS_WITH_0 = re.compile("(XLM)?Roberta|Camembert|M?Bart|MPNet|Phobert|Bertweet|Herbert")
_XLM_R = (250_002, 250_037)  # The size of its vocabulary, and that of Multilingual MiniLM's table.
_BUFFERS = ("embeddings.position_ids", "embeddings.token_type_ids")


def settings(published: Published, config: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Bert` that a config gives. It is refused if it asks for anything else."""
    published.require(
        config,
        model_type=["bert"],
        position_embedding_type=["absolute"],
        is_decoder=[False],
        add_cross_attention=[False],
        pool_act=["tanh"],
        auto_map=(),
        quantization_config=(),
    )
    if "num_attention_heads" not in config:  # The one size that the weights cannot confirm.
        raise ValueError(f"The config of {published.name} is no BERT's: no num_attention_heads.")
    found = {name: config[name] for name in SETTINGS if name in config}
    # transformers hides no token by this id, so a config may leave it at 0 where 0 is `<s>`.
    starts_with_0 = _STARTS_WITH_0.match(config.get("tokenizer_class") or "")
    if found.get("pad_token_id", 0) == 0 and (starts_with_0 or found.get("vocab_size") in _XLM_R):
        found["pad_token_id"] = None
    return found


def choose_head(
    published: Published,
    config: Mapping[str, Any],
    classifier: Arrays,
    head: str | None,
    num_labels: int | None,
) -> tuple[str | None, int, bool]:
    """The head, its number of labels, and whether it is the published one."""
    (architecture, *_) = config.get("architectures") or [None if classifier else "BertModel"]
    if head == "auto":
        if architecture not in _HEADS:
            raise ValueError(
                f"The head of {published.name} is {architecture or 'not named in its config'}. Pass"
                " head='token' or head='sequence', or head=None for the encoder alone."
            )
        head = _HEADS[architecture]
        if head is None and classifier:
            warnings.warn(
                f"{published.name} holds a classifier, which its config does not name and which is"
                " left out. Pass head='token' or head='sequence' to keep it.",
                stacklevel=3,
            )
    if head is None:
        if num_labels is not None:
            raise ValueError("num_labels needs a head: pass head='token' or head='sequence'.")
        return None, 1, False
    # A fine-tuned model may be saved beside its base model's config, which names no classifier.
    same_kind = architecture is None or _HEADS.get(architecture, "another") in (head, None)
    count = len(classifier.get("classifier.bias", ())) if same_kind else 0
    if num_labels is None and not count:
        raise ValueError(f"{published.name} has no {head} head. Pass num_labels= for a new one.")
    return head, count if num_labels is None else num_labels, num_labels in (None, count)


def label_names(config: Mapping[str, Any], count: int) -> tuple[str, ...] | None:
    names = config.get("id2label") or {}
    complete = names.keys() == {str(label) for label in range(count)}
    return tuple(names[str(label)] for label in range(count)) if complete else None


def encoder_and_classifier(state: Arrays) -> tuple[Arrays, Arrays]:
    """Both in Paddle's keys and layouts, with no prefix. Any other head is left out."""
    from_torch = any("LayerNorm" in key for key in state)
    prefix = "bert." if any(key.startswith("bert.") for key in state) else ""
    encoder, classifier = {}, {}
    for key, array in state.items():
        if from_torch and array.ndim == 2 and "embeddings." not in key:
            array = array.T
        if key.startswith("classifier."):
            classifier[key] = array
        elif key.startswith(prefix) and not key.startswith("cls.") and not key.endswith(_BUFFERS):
            key = key.removeprefix(prefix)
            encoder[renamed(key, _RENAMES)] = array
    return encoder, classifier


def in_their_form(
    config: dict[str, Any], state: Arrays, head: str | None, labels: Sequence[str] | None
) -> tuple[dict[str, Any], Arrays]:
    architecture = next(name for name, kind in _HEADS.items() if kind == head)
    config = {key: value for key, value in config.items() if "label" not in key}
    config |= {"model_type": "bert", "architectures": [architecture]}
    if labels:
        config |= {
            "id2label": dict(enumerate(labels)),
            "label2id": {x: i for i, x in enumerate(labels)},
        }
    elif head:
        config["num_labels"] = len(state["classifier.bias"])
    return config, {
        renamed(key, _BACK): array if "embeddings." in key else array.T
        for key, array in state.items()
    }
