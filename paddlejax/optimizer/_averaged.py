"""Reading the averaged parameters out of an optimizer's state."""

from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import optax

from paddlejax._core.checks import listing
from paddlejax._core.paths import PyTree, with_leaves
from paddlejax._core.state import find_states, required_params
from paddlejax.asp import SparsifyState, get_masks
from paddlejax.optimizer._ema import EmaState, moving_means
from paddlejax.optimizer._model_average import ModelAverageState, window_means

if TYPE_CHECKING:
    from flax import nnx

Model = TypeVar("Model", bound="nnx.Module")


def averaged_params(opt_state: optax.OptState, params: PyTree) -> PyTree:
    """`params` with each leaf that a `model_average` or an `ema` tracks replaced by its mean.

    The masks of a `sparsify` in the same state are applied, so a window that began before pruning
    still gives sparse weights. Before the first update the result equals `params`.

    >>> from paddlejax.optimizer import model_average
    >>> tx = optax.chain(optax.sgd(1.0), model_average(0.15))
    >>> _, state = tx.update(1.0, tx.init(4.0), 4.0)  # From 4 to 3.
    >>> _, state = tx.update(1.0, state, 3.0)  # From 3 to 2.
    >>> float(averaged_params(state, 2.0))
    2.5
    """
    means: dict[str, jax.Array] = {}
    readers: dict[type, Any] = {ModelAverageState: window_means, EmaState: moving_means}
    for state in find_states(opt_state, tuple(readers), "model_average or ema"):
        found = readers[type(state)](state, params)
        if twice := sorted(found.keys() & means.keys()):
            raise ValueError(
                f"More than one model_average or ema tracks {listing(twice)}."
                " Pass only the part of the state that holds the one you want."
            )
        means |= found

    if find_states(opt_state, SparsifyState):
        masks = get_masks(opt_state)
        weights = required_params("sparsify", params, masks) | means
        means |= {path: jnp.where(mask, weights[path], 0) for path, mask in masks.items()}
    return with_leaves(params, means)


def averaged_model(
    model: Model, optimizer: "nnx.Optimizer", batch_stats_state: optax.OptState = None
) -> Model:
    """A copy of an NNX model with averaged parameters. The model itself is left as it is.

    Args:
        model: The model in training.
        optimizer: Its `nnx.Optimizer`, whose transformation holds a `model_average` or an `ema`.
        batch_stats_state: The state of a second one of those, over
            `nnx.state(model, nnx.BatchStat)`. Without it the copy keeps the latest statistics.

    Returns:
        A model that shares no array with `model`, with the masks of any `sparsify` applied.

    >>> from flax import nnx
    >>> from paddlejax.optimizer import model_average
    >>> model = nnx.Dict(w=nnx.Param(jnp.array(4.0)))
    >>> tx = optax.chain(optax.sgd(1.0), model_average(0.15))
    >>> trainer = nnx.Optimizer(model, tx, wrt=nnx.Param)
    >>> for _ in range(2):  # To 3, then to 2.
    ...     _ = trainer.update(model, nnx.grad(lambda model: model.w[...])(model))
    >>> float(averaged_model(model, trainer).w[...]), float(model.w[...])
    (2.5, 2.0)
    """
    from flax import nnx  # Importing this package must not load Flax.

    # The copy owns its buffers, so it outlives a step that donates the model's.
    graph, variables = nnx.split(model)
    copy = nnx.merge(graph, jax.tree.map(jnp.copy, variables))
    nnx.update(copy, averaged_params(optimizer.opt_state, nnx.state(copy, optimizer.wrt)))
    if batch_stats_state is not None:
        nnx.update(copy, averaged_params(batch_stats_state, nnx.state(copy, nnx.BatchStat)))
    return copy
