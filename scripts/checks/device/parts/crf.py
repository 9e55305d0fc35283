"""The CRF's loss, gradients and best path, against the forward-backward algorithm in float64."""

from typing import Any

import jax
import numpy as np

from paddlejax import text
from scripts.benchmarks.workloads.tagging import inputs
from scripts.checks.device.parts import errors


def check(tokens: int, batch: int, tags: int, kind: str) -> dict[str, Any]:
    """The bounds are float32's on every device, since the CRF asks for the highest precision."""

    def run(emissions: Any, transition: Any, labels: Any, lengths: Any) -> Any:
        def loss(emissions: jax.Array, transition: jax.Array) -> tuple[jax.Array, jax.Array]:
            losses = text.linear_chain_crf(emissions, transition, labels, lengths)
            return losses.sum(), losses

        gradients, losses = jax.grad(loss, (0, 1), has_aux=True)(emissions, transition)
        return losses, *gradients, text.crf_decoding(emissions, transition, lengths)

    arrays = inputs.arrays(tokens, batch, tags, kind)
    *found, paths = jax.device_get(jax.jit(run)(*arrays))
    emissions, transition, labels, lengths = arrays
    transition = transition.astype(np.float64)
    losses, shortfalls = np.zeros((2, batch))
    of_emissions, of_transition = np.zeros(emissions.shape), np.zeros(transition.shape)
    for row, length in enumerate(lengths):
        scores = emissions[row, :length].astype(np.float64)
        log_total, marginals, steps = _forward_backward(scores, transition)
        score, chosen, taken = _path(scores, transition, labels[row, :length])
        losses[row], of_emissions[row, :length] = log_total - score, marginals - chosen
        of_transition += steps - taken
        best = np.max(_forward(scores, transition, np.maximum)[-1] + transition[1])
        shortfalls[row] = best - _path(scores, transition, paths[row, :length])[0]
    unit = errors.FLOAT32
    measured = {
        "loss": errors.elementwise(found[0], losses, unit * losses),
        "emission gradient": errors.elementwise(found[1], of_emissions, unit),
        "transition gradient": errors.normwise(found[2], of_transition, unit),
        # Scores are multiples of 1/256, so any worse path is at least that much worse.
        "best path": errors.elementwise(shortfalls, np.zeros(batch), 1 / 512),
    }
    return {"errors": measured}


def _forward(scores: np.ndarray, transition: np.ndarray, add: np.ufunc) -> np.ndarray:
    """At each token and tag, the paths that end there, combined by `add`."""
    alphas = [transition[0] + scores[0]]
    for score in scores[1:]:
        alphas.append(add.reduce(alphas[-1][:, None] + transition[2:]) + score)
    return np.array(alphas)


def _forward_backward(scores: np.ndarray, transition: np.ndarray) -> tuple[Any, ...]:
    """The log-partition function, and its gradients: the expected counts of tags and of steps."""
    start, end, steps = transition[0], transition[1], transition[2:]
    alphas = _forward(scores, transition, np.logaddexp)
    betas = _forward(scores[::-1], np.vstack([end, start, steps.T]), np.logaddexp)[::-1]
    log_total = np.logaddexp.reduce(alphas[-1] + end)
    marginals = np.exp(alphas + betas - scores - log_total)
    pairs = np.exp(alphas[:-1, :, None] + steps + betas[1:, None] - log_total).sum(0)
    return log_total, marginals, np.vstack([marginals[0], marginals[-1], pairs])


def _path(scores: np.ndarray, transition: np.ndarray, tags: np.ndarray) -> tuple[Any, ...]:
    """A path's score, and its counts of tags and of steps."""
    chosen = np.eye(scores.shape[1])[tags]
    taken = np.vstack([chosen[0], chosen[-1], chosen[:-1].T @ chosen[1:]])
    return (chosen * scores).sum() + (taken * transition).sum(), chosen, taken
