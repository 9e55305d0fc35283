"""Which files the `bert_tokens` fixture tokenizes, and how it digests the result."""

import hashlib
import json

from tests.support import store

MODEL = "google-bert/bert-base-uncased"
FOLDER = store.FOLDER.parents[2] / "shared" / "data" / "wnut17"
FILES = ["wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"]


def digest(rows):
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()
