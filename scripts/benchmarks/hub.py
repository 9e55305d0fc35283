"""Keeping the rows that load published models from waiting for a network that is not there."""

import contextlib
import os
import sys
import threading
import urllib.error
import urllib.request

WORKLOADS = ("models.resnet", "models.bert", "models.generate", "models.pruned")


def stay_offline_if_unreachable(seconds: float = 3) -> None:
    """Have later processes take models from Hugging Face's cache alone, unless the hub answers."""
    offline = os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")
    if offline or not _answers(os.environ.get("HF_ENDPOINT", "https://huggingface.co"), seconds):
        os.environ["HF_HUB_OFFLINE"] = "1"
        print(
            "Hugging Face is out of reach, so an inference row fails unless its model is cached.",
            file=sys.stderr,
            flush=True,
        )


def _answers(url: str, seconds: float) -> bool:
    answered = threading.Event()

    def ask() -> None:
        with contextlib.suppress(OSError):
            with contextlib.suppress(urllib.error.HTTPError):  # A refusal is an answer too.
                urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), None, seconds)
            answered.set()

    asking = threading.Thread(target=ask, daemon=True)  # Looking a name up has no timeout.
    asking.start()
    asking.join(seconds)
    return answered.is_set()
