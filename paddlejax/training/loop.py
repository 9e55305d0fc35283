"""Training from any step to the finish."""

import contextlib
import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence

import jax
import numpy as np
from tqdm import tqdm

from paddlejax import asp, distributed, io
from paddlejax._core.paths import PyTree
from paddlejax.distributed._internal import to_host
from paddlejax.training.data.datasets import Dataset
from paddlejax.training.data.images import Images, stream
from paddlejax.training.recipe import Recipe
from paddlejax.training.results.progress import Keeper, Progress
from paddlejax.training.results.report import Outcome
from paddlejax.training.runtime.errors import DivergedError, Stopped
from paddlejax.training.runtime.pacing import Pacer, StopRequested
from paddlejax.training.step import State, Trainer

_STEPS_IN_FLIGHT = 4
_DIVERGED_LOSS = 1000.0  # Guessing among a million classes costs 14.


class _Losses:
    """Reading a loss waits for its step, so a few stay unread to keep the device busy."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._unread: deque[tuple[int, jax.Array]] = deque()

    def add(self, losses: jax.Array) -> None:
        self._unread.append((self._progress.step, losses))

    def read(self, leave: int = 0) -> None:
        while len(self._unread) > leave:
            step, losses = self._unread.popleft()
            mean, sum_of_new = jax.device_get(losses).tolist()
            if not math.isfinite(mean) or mean > _DIVERGED_LOSS:
                raise DivergedError(f"the loss is {mean:.3g} at step {step}")
            self._progress.epoch_loss += sum_of_new


class Loop:
    """Train dense, prune, fine-tune and average. Held-out images are scored and decide nothing."""

    def __init__(
        self,
        trainer: Trainer,
        dataset: Dataset,
        keeper: Keeper,
        checkpoint_every: int | None,
        state: State,
        progress: Progress,
    ) -> None:
        self._trainer, self._recipe, self._devices = trainer, trainer.recipe, trainer.devices
        self._dataset, self._keeper = dataset, keeper
        self._state, self._progress, self._losses = state, progress, _Losses(progress)
        self._held_labels = dataset.class_indices(dataset.held_out)
        self._pacer = Pacer(self._devices.mesh, checkpoint_every, state)
        self._saves_early = checkpoint_every is None

    def run(self) -> Outcome:
        with self._pacer.catching_signals(), self._keeper.checkpoints:
            try:
                self._train()
                return self._outcome()
            except StopRequested as request:
                self._save()
                stop = request.signal
        raise Stopped(
            f"{stop.name} stopped the run at step {self._progress.step}, which is saved. Run the"
            " command again, without --overwrite, to resume.",
            128 + stop,
        )

    def _train(self) -> None:
        recipe, progress = self._recipe, self._progress
        with (
            tqdm(
                total=recipe.steps,
                initial=progress.step,
                desc="compiling",
                unit="step",
                mininterval=0.5,
                disable=jax.process_index() > 0,
            ) as bar,
            contextlib.closing(self._batches()) as batches,
        ):
            self._catch_up()
            for batch in batches:
                self._state, losses = self._trainer.step(self._state, *batch)
                bar.set_description(_phase(recipe, progress.step), refresh=False)
                progress.step += 1
                self._losses.add(losses)
                self._losses.read(leave=_STEPS_IN_FLIGHT)
                ends_first_epoch = self._saves_early and progress.step == recipe.steps_per_epoch
                is_due = self._pacer.poll(progress.step, losses)
                if is_due or ends_first_epoch or progress.step == recipe.steps:
                    self._save()
                self._catch_up()
                if progress.history:
                    bar.set_postfix(progress.history[-1], refresh=False)
                bar.update()

    def _batches(self) -> Generator[PyTree, None, None]:
        """The pixels and labels for each step that is still to come."""
        settings, train = self._recipe.settings, self._dataset.train
        labels = self._dataset.class_indices(train)
        first_epoch, done = divmod(self._progress.step, self._recipe.steps_per_epoch)
        for epoch, batches in enumerate(self._recipe.epochs()):
            if epoch >= first_epoch:
                own = self._devices.own_columns(batches[done if epoch == first_epoch else 0 :])
                crop_seed = (settings.seed, epoch) if settings.augment == "crop" else None
                yield from self._feed(train, own, labels[own], crop_seed)

    def _feed(
        self,
        images: Images,
        indices: np.ndarray,
        labels: np.ndarray,
        crop_seed: Sequence[int] | None = None,
    ) -> Iterator[PyTree]:
        """The job's batches, from this process's `indices` and `labels`, both `[steps, rows]`."""
        mesh = self._devices.mesh
        for batch in zip(stream(images.pixels, indices, crop_seed), labels, strict=True):
            yield batch if mesh is None else distributed.shard_batch(batch, mesh)

    def _save(self) -> None:
        self._losses.read()  # A state that has diverged must not replace a sound checkpoint.
        with self._pacer.saving():
            self._keeper.save(self._state.to_checkpoint(), self._progress)

    def _catch_up(self) -> None:
        """Take the scores that are due at this step. A checkpoint may have come before them."""
        recipe, progress = self._recipe, self._progress
        ends_epoch = len(progress.history) < progress.step // recipe.steps_per_epoch
        ends_dense = progress.step == recipe.dense_steps and recipe.settings.sparsity
        if not (ends_epoch or ends_dense):
            return
        self._losses.read()
        accuracy = self._accuracy(self._state.params, self._state.batch_stats)
        if ends_dense:
            progress.dense_accuracy = accuracy
        if ends_epoch:
            loss, progress.epoch_loss = progress.epoch_loss / recipe.images, 0.0
            progress.history.append({"loss": loss, "accuracy": accuracy})

    def _accuracy(self, params: PyTree, batch_stats: PyTree) -> float:
        held_out, devices = self._dataset.held_out, self._devices
        places = self._trainer.classifier.batches(len(held_out), devices.count)
        own = devices.own_columns(places)
        indices = own % len(held_out)
        labels = np.where(own < len(held_out), self._held_labels[indices], -1)
        counts = []
        for batch in self._feed(held_out, indices, labels):
            counts.append(self._trainer.score(params, batch_stats, *batch))
            jax.block_until_ready(counts[-1 - _STEPS_IN_FLIGHT : -_STEPS_IN_FLIGHT])
            self._pacer.poll(self._progress.step, counts[-1])
        right, not_finite = np.sum(jax.device_get(counts), axis=0)
        if not_finite:
            epoch = len(self._progress.history) + 1
            raise DivergedError(f"the model's outputs are not finite in epoch {epoch}")
        return float(right / len(held_out))

    def _outcome(self) -> Outcome:
        trainer, progress = self._trainer, self._progress
        is_sparse, last = self._recipe.settings.sparsity, progress.history[-1]["accuracy"]
        averages = trainer.averages(self._state)
        accuracy = {
            "dense": progress.dense_accuracy if is_sparse else last,
            "sparse": last if is_sparse else None,
            "averaged": self._accuracy(*averages),
        }
        weights = io.state_dict(trainer.model(*jax.tree.map(to_host, averages)))
        pruned = list(asp.get_masks(self._state.opt_state)) if is_sparse else []
        return Outcome(weights, pruned, accuracy, progress.history)


def _phase(recipe: Recipe, step: int) -> str:
    if step >= recipe.averaging_start:
        return "averaging"
    return "sparse" if recipe.settings.sparsity and step >= recipe.dense_steps else "dense"
