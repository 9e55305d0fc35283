"""The one jitted step that serves every phase of a run."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from paddlejax import models, optimizer
from paddlejax._core.paths import PyTree
from paddlejax.nn import functional as F
from paddlejax.training.classifier import Classifier
from paddlejax.training.data.augment import augment
from paddlejax.training.initial import Start
from paddlejax.training.recipe import Recipe
from paddlejax.training.runtime.devices import Devices


class State(NamedTuple):
    """All that a step changes. The trees hold bare arrays, which `jit` passes fastest.

    Each leaf has one shape, dtype and sharding from `Trainer.state_of`, from a step and from a
    checkpoint, or `jit` would take the state for a new signature. So `key` is the key's raw data:
    jax 0.10 returns the array inside a typed key as `P(None)` or as `P()`, by the dispatch path.
    """

    step: jax.Array
    key: jax.Array
    params: PyTree
    batch_stats: PyTree
    opt_state: optax.OptState
    batch_stats_average: optax.OptState

    def to_checkpoint(self) -> "State":
        """With the typed key that a checkpoint stores."""
        return self._replace(key=jax.random.wrap_key_data(self.key))

    def from_checkpoint(self) -> "State":
        return self._replace(key=jax.random.key_data(self.key))


class Trainer:
    """`step(state, pixels, labels)` consumes `state`, and returns the next one and two losses.

    Those are the batch's mean, and the sum over the images that are new in this epoch. Arrays are
    global, so batch norm and all sums cover every device. `pixels` is `[rows, height, width,
    channels]` and `labels` is `[rows]`, for the recipe's batch size padded to split over `devices`.

    The loss is cross entropy with label smoothing `e` over `k` classes, from Szegedy et al. (2016),
    "Rethinking the Inception Architecture for Computer Vision":

        loss = -(1 - e) * log p[label] - e / k * sum(log p)
    """

    def __init__(
        self, classifier: Classifier, recipe: Recipe, devices: Devices | None = None
    ) -> None:
        self.classifier, self.recipe, self.devices = classifier, recipe, devices or Devices()
        self._optimizer, self._average = recipe.optimizer(), recipe.average()
        self._template = nnx.eval_shape(lambda: classifier.build(0))
        self._template.set_attributes(momentum=recipe.statistics_momentum)
        self._graph = nnx.graphdef(self._template)
        self.step = jax.jit(self._step, donate_argnums=0)
        self.score = jax.jit(self._score)
        self.averages = jax.jit(self._averages)

    def initial_model(self, start: Start | None = None) -> models.ResNet:
        model = self.classifier.build(self.recipe.settings.seed)
        if start:
            start.load_into(model)
        return model

    def state_of(self, model: models.ResNet) -> State:
        return jax.jit(self._initial_state)(*_variables(model))

    def abstract_state(self) -> State:
        """The shapes, dtypes and shardings."""
        return self.devices.abstract(
            jax.eval_shape(self._initial_state, *_variables(self._template))
        )

    def abstract_checkpoint(self) -> State:
        """Those of `State.to_checkpoint`."""
        key = self.devices.abstract(jax.eval_shape(jax.random.key, 0))
        return self.abstract_state()._replace(key=key)

    def model(self, params: PyTree, batch_stats: PyTree) -> models.ResNet:
        return nnx.merge(self._graph, params, batch_stats)

    def _initial_state(self, params: PyTree, batch_stats: PyTree) -> State:
        # Still in their Variables, the parameters tell `sparsify` their axes.
        states = self._optimizer.init(params), self._average.init(batch_stats)
        seed = self.recipe.settings.seed
        key = jax.random.fold_in(jax.random.key(seed), 2**31)  # Beyond those the weights drew.
        trees = nnx.as_pure((params, batch_stats, *states))
        state = State(jnp.zeros((), jnp.int32), jax.random.key_data(key), *trees)
        return self.devices.as_state(state)

    def _step(self, state: State, pixels: jax.Array, labels: jax.Array) -> tuple[State, jax.Array]:
        recipe, devices, size = self.recipe, self.devices, self.recipe.batch_size
        pixels, labels = devices.unpadded(pixels, size), devices.unpadded(labels, size)
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
        images = augment(key, self.classifier.normalise(pixels), recipe.settings.augment)
        is_new = state.step % recipe.steps_per_epoch * size + jnp.arange(size) < recipe.images

        def loss_and_rest(params: PyTree) -> tuple[jax.Array, Any]:
            model = self.model(params, state.batch_stats)
            losses = F.cross_entropy(
                model(images),
                labels,
                reduction="none",
                label_smoothing=recipe.settings.label_smoothing,
            ).reshape(size)
            statistics = nnx.as_pure(nnx.state(model, nnx.BatchStat))
            return losses.mean(), (losses.sum(where=is_new), statistics)

        (loss, (sum_of_new, batch_stats)), grads = jax.value_and_grad(loss_and_rest, has_aux=True)(
            devices.replicated(state.params)
        )
        grads = devices.as_state(grads)
        updates, opt_state = self._optimizer.update(grads, state.opt_state, state.params)
        _, average = self._average.update(None, state.batch_stats_average, batch_stats)
        params = optax.apply_updates(state.params, updates)
        state = State(state.step + 1, state.key, params, batch_stats, opt_state, average)
        return devices.as_state(state), devices.replicated(jnp.stack([loss, sum_of_new]))

    def _score(
        self, params: PyTree, batch_stats: PyTree, pixels: jax.Array, labels: jax.Array
    ) -> jax.Array:
        """How many images are classed right, and how many outputs are not finite."""
        model = self.model(self.devices.replicated(params), batch_stats)
        model = nnx.view(model, use_running_average=True)
        classes, probabilities = self.classifier.classify(model, pixels)
        counts = jnp.stack([(classes == labels).sum(), (~jnp.isfinite(probabilities)).sum()])
        return self.devices.replicated(counts)

    def _averages(self, state: State) -> tuple[PyTree, PyTree]:
        params = optimizer.averaged_params(state.opt_state, state.params)
        batch_stats = optimizer.averaged_params(state.batch_stats_average, state.batch_stats)
        return self.devices.as_state((params, batch_stats))


def _variables(model: models.ResNet) -> tuple[PyTree, PyTree]:
    return nnx.state(model, nnx.Param), nnx.state(model, nnx.BatchStat)
