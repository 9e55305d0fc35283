"""What one-shot 2:4 pruning costs published models, as a Markdown table.

Each row has a process of its own, so that its peak memory is its own.
"""

import argparse
import functools
import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from huggingface_hub import hf_hub_download
from sklearn.datasets import load_sample_images

from paddlejax import asp, models, text
from paddlejax.models._internal import Published, load_decoder
from paddlejax.text._internal import encode, published_pipeline

LENGTH, SCORED_ROWS, ROWS_A_BATCH = 128, 12, 16
METHODS = "dense", "magnitude", "wanda", "sparsegpt", "admm"
_run = jax.jit(lambda model, batch: model(batch))


class Task(NamedTuple):
    model: Any
    calibration: np.ndarray
    score: Callable[[Any], str]
    exclude: tuple[str, ...] = ()
    is_real: Callable[[Any], Any] | None = None


def sentences(file: Path) -> list[str]:
    return [" ".join(tokens) for tokens, _ in text.read_conll(file)]


def pipeline_of(name: str) -> Any:
    return published_pipeline(Path(hf_hub_download(name, "tokenizer.json")).read_bytes())


def language_model(name: str, wnut: Path, samples: int) -> Task:
    def rows(file: str, count: int) -> np.ndarray:
        (ids,) = encode(pipeline_of(name), ["\n".join(sentences(wnut / file))])
        return np.int32(ids[: count * LENGTH]).reshape(count, LENGTH)

    def score(model: Any) -> str:
        loss = jax.jit(type(model).loss)(model, rows("emerging.test.annotated", SCORED_ROWS))
        return f"perplexity {np.exp(loss):.1f}"

    return Task(load_decoder(Published(name)), rows("wnut17train.conll", samples), score)


def tagger(name: str, wnut: Path, samples: int) -> Task:
    """Calibrated on as many real tokens as the others, in sentences that are padded."""
    tokenizer = text.Tokenizer(hf_hub_download(name, "vocab.txt"), do_lower_case=False)

    def padded(texts: list[str]) -> np.ndarray:
        return np.asarray(tokenizer(texts, max_seq_len=48, pad_to_max_seq_len=True)[0])

    def entities(model: Any) -> set[tuple[int, ...]]:
        """Of word pieces: where each starts and ends, and its kind."""
        found = set()
        for row, labels in enumerate(np.where(scored != 0, _run(model, scored).argmax(-1), 0)):
            tags = [model.labels[label] for label in labels] + ["O"]
            for start, tag in enumerate(tags):
                if tag != "O" and (tag[0] == "B" or tags[start - 1][1:] != tag[1:]):
                    end = next(i for i in range(start + 1, 99) if tags[i] != f"I{tag[1:]}")
                    found.add((row, start, end, tag[2:]))
        return found

    def score(pruned: Any) -> str:
        ours, dense = entities(pruned), entities(model)
        return f"F1 against dense {200 * len(ours & dense) / (len(ours) + len(dense)):.1f}"

    model = models.Bert.from_pretrained(name)
    scored = padded(sentences(wnut / "emerging.dev.conll")[:200])
    training = padded(sentences(wnut / "wnut17train.conll"))
    enough = np.cumsum((training != 0).sum(1)) <= samples * LENGTH
    return Task(model, training[enough], score, ("classifier",), lambda ids: ids != 0)


def classifier(name: str, _: Path, samples: int) -> Task:
    """Crops of scikit-learn's two photographs: left halves to calibrate, and right to score."""
    random, photographs = np.random.default_rng(0), np.stack(load_sample_images().images) / 255
    photographs = (photographs - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]

    def crops(left: int, count: int) -> np.ndarray:
        corners = enumerate(random.integers([0, left], [203, left + 96], (count, 2)))
        found = [photographs[i % 2, y : y + 224, x : x + 224] for i, (y, x) in corners]
        return np.float32(found).transpose(0, 3, 1, 2)

    def score(pruned: Any) -> str:
        ours, dense = (np.asarray(_run(each, scored)) for each in (pruned, model))
        return f"same class as dense {np.mean(ours.argmax(1) == dense.argmax(1)):.0%}"

    model, scored = models.ResNet.from_pretrained(name), crops(320, 64)
    return Task(model, crops(0, 2 * samples), score, ("fc",))


TASKS = {
    "distilgpt2": functools.partial(language_model, "distilbert/distilgpt2"),
    "smollm2": functools.partial(language_model, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "bert": functools.partial(tagger, "dslim/bert-base-NER"),
    "resnet18": functools.partial(classifier, "timm/resnet18.a1_in1k"),
}


def row(name: str, method: str, wnut: Path, samples: int) -> None:
    warnings.filterwarnings("ignore", "Left dense")
    task, started = TASKS[name](wnut, samples), time.perf_counter()
    model, options = task.model, {"exclude": task.exclude}
    if method == "magnitude":
        model, _ = asp.prune_model(model, **options)
    elif method != "dense":
        batches = np.split(
            task.calibration, range(ROWS_A_BATCH, len(task.calibration), ROWS_A_BATCH)
        )
        options |= {"method": method, "is_real": task.is_real, "progress": False}
        model, _ = asp.prune_with_data(type(model).__call__, model, batches, **options)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"| {name} | {method} | {task.score(model)} | {seconds:.0f} | {peak:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wnut", type=Path, help="a folder with the three files of WNUT-17")
    parser.add_argument("--model", action="append", choices=TASKS, help="default: all")
    parser.add_argument("--method", action="append", choices=METHODS, help="default: all")
    parser.add_argument(
        "--samples", type=int, default=32, help="rows of 128 tokens, or image pairs"
    )
    arguments = parser.parse_args()
    print("| Model | Method | Score | Seconds | Peak, GB |\n|---|---|---|---|---|", flush=True)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in arguments.model or TASKS:
            for method in arguments.method or METHODS:
                pool.apply(row, (name, method, arguments.wnut, arguments.samples))
