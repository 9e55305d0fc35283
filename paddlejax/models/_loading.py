"""Opening a published decoder of either family."""

from paddlejax.models._decoder import Decoder
from paddlejax.models._gpt2 import Gpt2
from paddlejax.models._llama import Llama
from paddlejax.models._published import Published

_FAMILIES: dict[str, type[Decoder]] = {"gpt2": Gpt2, "llama": Llama}


def load_decoder(published: Published) -> Decoder:
    config = published.config(required=True)
    kind = config.get("model_type") or "missing"
    published.require({"model_type": kind}, model_type=_FAMILIES)
    return _FAMILIES[kind].from_pretrained(published.name)
