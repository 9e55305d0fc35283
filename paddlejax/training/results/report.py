"""A finished run as figures and as a plot."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

FORMAT_VERSION = 1


@dataclass
class Outcome:
    """A finished run. The history has the mean loss and held-out accuracy of each epoch."""

    weights: dict[str, np.ndarray]
    pruned: list[str]
    accuracy: dict[str, float | None]
    history: list[dict[str, float]]


def metrics(
    outcome: Outcome,
    settings: Mapping[str, Any],
    classes: Sequence[str],
    images: Mapping[str, int],
    seconds: float,
) -> dict[str, Any]:
    """The content of `metrics.json`. `images` counts those of `"train"` and `"held_out"`."""
    weights = outcome.weights
    layers = [key for key, weight in weights.items() if weight.ndim > 1]
    return {
        "format_version": FORMAT_VERSION,
        "accuracy": outcome.accuracy,
        "density": _density(weights[key] for key in outcome.pruned or layers),
        "seconds": seconds,
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "images": images,
        "classes": classes,
        "settings": settings,
        "pruned": outcome.pruned,
        "history": outcome.history,
    }


def curves(
    outcome: Outcome, sparsity: tuple[int, int] | None, pruning_epoch: float, averaging_epoch: float
) -> bytes:
    """The content of `curves.png`: loss and held-out accuracy by epoch, with the phases marked."""
    epochs = np.arange(1, len(outcome.history) + 1)
    figure = Figure(figsize=(10, 4), dpi=120, layout="constrained")
    losses, accuracies = figure.subplots(1, 2)
    losses.set(title="Training loss")
    accuracies.set(title="Held-out accuracy")
    accuracies.yaxis.set_major_formatter(PercentFormatter(1))

    for axes, name in ((losses, "loss"), (accuracies, "accuracy")):
        axes.plot(epochs, [epoch[name] for epoch in outcome.history], ".-", markersize=4)
        axes.axvspan(
            averaging_epoch, epochs[-1], color="C2", alpha=0.15, linewidth=0, label="averaging"
        )
        if sparsity:
            label = "pruned to {}:{}".format(*sparsity)
            axes.axvline(pruning_epoch, c="C3", ls="--", label=label)
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)

    averaged = outcome.accuracy["averaged"] or 0.0
    accuracies.plot(epochs[-1], averaged, "C2*", markersize=13, label=f"averaged: {averaged:.1%}")
    accuracies.legend(loc="best")
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _density(weights: Iterable[np.ndarray]) -> float:
    nonzero, total = np.sum([(np.count_nonzero(weight), weight.size) for weight in weights], axis=0)
    return float(nonzero / total)
