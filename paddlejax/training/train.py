"""`paddlejax train`, from paths to results."""

import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax

from paddlejax import distributed
from paddlejax.training.classifier import Classifier
from paddlejax.training.data import datasets
from paddlejax.training.data.datasets import SMALL_SIDE, Dataset
from paddlejax.training.data.survey import Survey
from paddlejax.training.initial import Start
from paddlejax.training.loop import Loop
from paddlejax.training.recipe import Recipe
from paddlejax.training.results import model_file, report
from paddlejax.training.results.progress import Keeper, Progress
from paddlejax.training.results.run import Run
from paddlejax.training.results.run_folder import RUN_FILES
from paddlejax.training.runtime import team
from paddlejax.training.runtime.devices import Devices
from paddlejax.training.runtime.errors import DivergedError, UserError
from paddlejax.training.settings import Execution, Settings
from paddlejax.training.step import Trainer


class Trained(NamedTuple):
    """The content of `metrics.json`, and which of `RUN_FILES` this attempt wrote."""

    metrics: dict[str, Any]
    written: list[str]


def train(
    data: Path | None,
    out: Path,
    settings: Settings,
    *,
    layout: str | None,
    image_size: int | None,
    overwrite: bool,
    init: Path | None = None,
    execution: Execution = Execution(),  # noqa: B008 (frozen)
    on_resume: Callable[[int, int, bool], object] = lambda step, steps, is_complete: None,
    on_start: Callable[[tuple[str, ...]], object] = lambda classes: None,
) -> Trained | None:
    """Train or resume, and leave `RUN_FILES` in `out`.

    Returns None except in the process that wrote them, so everywhere if the run was complete.
    """
    started = time.monotonic()
    with team.joined(execution.join_timeout), contextlib.closing(Run(out, overwrite)) as run:
        earlier = team.on_first(run.open)
        asked = _by_flag(settings, image_size, data and str(data))
        with team.everywhere():
            if settings.augment == "crop" and (data is None or data.is_file()):
                raise UserError("--augment crop applies to folders of images only. Try flip.")
            start = Start.read(init, settings.model) if init else None
        if start:
            settings = dataclasses.replace(settings, model=start.model, init=start.digest)
        asked["--init"] = settings.init
        team.check_same(
            asked
            | {"--shard": execution.shard, "--checkpoint-every": execution.checkpoint_every}
            | {"DATA": data is not None and os.path.isdir(data)}  # noqa: PTH112 (never raises)
        )
        dataset = datasets.for_training(
            data,
            layout=layout,
            image_size=image_size,
            model=settings.model,
            earlier=earlier and Survey(**earlier),
        )
        classifier, recipe = _classifier(dataset, settings), Recipe.of(settings, len(dataset.train))
        settings = recipe.chosen_settings(classifier.model)
        chosen = _by_flag(settings, classifier.image_shape[:2], dataset.survey.digest)
        team.check_same(chosen)
        facts = {"asked": asked, "chosen": chosen, "survey": dataset.survey._asdict()}
        plan = team.on_first(lambda: run.plan({"steps": recipe.steps, **facts}))
        is_first = jax.process_index() == 0
        if plan["complete"]:
            if is_first:
                on_resume(recipe.steps, recipe.steps, True)
            return None

        if is_first:
            on_start(dataset.classes)
        devices = Devices(distributed.data_mesh(), shard=execution.shard)
        trainer, keeper = Trainer(classifier, recipe, devices), Keeper(run, started)
        if plan["resumes"]:
            state, progress = keeper.resume(trainer.abstract_checkpoint())
            state = state.from_checkpoint()
            team.on_first(lambda: run.check_start(progress.step))
            if is_first:
                on_resume(progress.step, recipe.steps, False)
        else:
            with team.everywhere():
                model = trainer.initial_model(start)
            state, progress = trainer.state_of(model), Progress()
            del model, start
        loop = Loop(trainer, dataset, keeper, execution.checkpoint_every, state, progress)
        try:
            outcome = loop.run()
        except DivergedError as error:
            team.on_first(run.note_divergence)
            team.fail(
                f"Training diverged: {error}. Try a --learning-rate below {recipe.learning_rate:g}."
            )
        images = {"train": recipe.images, "held_out": len(dataset.held_out)}
        metrics = report.metrics(outcome, vars(settings), dataset.classes, images, keeper.seconds)
        written = team.on_first(lambda: run.finish(_results(trainer, outcome, metrics)))
        return Trained(metrics, written) if is_first else None


def _by_flag(settings: Settings, image_size: object, data: object) -> dict[str, Any]:
    flags = {f"--{name.replace('_', '-')}": value for name, value in vars(settings).items()}
    return {**flags, "--image-size": image_size, "DATA": data}


def _classifier(dataset: Dataset, settings: Settings) -> Classifier:
    _, height, width, channels = dataset.train.pixels.shape
    return Classifier(
        settings.model or ("resnet20" if max(height, width) <= SMALL_SIDE else "resnet18"),
        settings.dtype,
        dataset.classes,
        (height, width, channels),
        dataset.pixel_range,
        tuple(dataset.survey.mean),
        tuple(dataset.survey.std),
    )


def _results(
    trainer: Trainer, outcome: report.Outcome, metrics: dict[str, Any]
) -> dict[str, bytes]:
    recipe = trainer.recipe
    phases = (
        step / recipe.steps_per_epoch for step in (recipe.dense_steps, recipe.averaging_start)
    )
    contents = (
        model_file.encode(vars(trainer.classifier), outcome.weights),
        model_file.encode_for_paddle(outcome.weights),
        report.curves(outcome, recipe.settings.sparsity, *phases),
        json.dumps(metrics, indent=2).encode() + b"\n",
    )
    return dict(zip(RUN_FILES, contents, strict=True))
