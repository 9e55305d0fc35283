"""Running a command and printing its results."""

import argparse
import dataclasses
import logging
import sys
import warnings
from collections.abc import Sequence

from paddlejax.cli import _parser, _streams
from paddlejax.cli._printing import printable
from paddlejax.training import _internal as training
from paddlejax.training._internal import Stopped, UserError, settings

_TRAIN_EXTRA = {"PIL", "grain", "matplotlib", "sklearn", "tqdm"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status: 2 for a user's mistake."""
    arguments = _parser.build().parse_args(argv)
    # The results of `train` are its files, so nothing that it prints is worth losing them for.
    streams = ("stdout", "stderr") if arguments.command == "train" else ("stderr",)
    with _streams.expendable(*streams):
        return _run(arguments, owns_process=argv is None)


def _run(arguments: argparse.Namespace, owns_process: bool) -> int:
    notes = logging.StreamHandler()
    notes.setFormatter(_Note())
    logging.getLogger("paddlejax").addHandler(notes)
    try:
        # A program that calls `main` keeps JAX's settings as it made them.
        if owns_process and arguments.command in ("train", "predict", "prune"):
            training.enable_compilation_cache()
            _hide_abandoned_writes()
        commands = {"train": _train, "predict": _predict, "prune": _prune}
        commands |= {"inspect": _inspect, "convert": _convert}
        commands[arguments.command](arguments)
        sys.stdout.flush()
    except BrokenPipeError as error:
        if arguments.command == "train":  # Its streams never raise, so the run itself failed.
            return _fail(str(error))
        _streams.silence(sys.stdout)  # The reader, such as `head`, has seen enough.
    except (UserError, OSError) as error:
        return _fail(str(error))
    except Stopped as stop:
        print(f"paddlejax: {stop}", file=sys.stderr)
        return stop.status
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in _TRAIN_EXTRA:
            raise
        return _fail(
            f"{error.name} is missing. It comes with paddlejax's train extra: in the clone, run"
            ' pip install ".[train]"'
        )
    except KeyboardInterrupt:
        print("paddlejax: interrupted.", file=sys.stderr)
        return 130
    finally:
        logging.getLogger("paddlejax").removeHandler(notes)
    return 0


def _hide_abandoned_writes() -> None:
    """When a write fails, Orbax closes its event loop, and each other write prints a traceback."""
    report = sys.unraisablehook
    sys.unraisablehook = lambda error: (
        None if str(error.exc_value) == "Event loop is closed" else report(error)
    )
    logging.getLogger("asyncio").addFilter(lambda record: "never retrieved" not in str(record.msg))


class _Note(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"paddlejax: note: {printable(record.getMessage())}"


def _fail(message: str) -> int:
    print(f"paddlejax: error: {printable(message)}", file=sys.stderr)
    return 2


def _train(arguments: argparse.Namespace) -> None:
    from paddlejax._core.checks import listing  # Late, so that --help need not wait for JAX.

    def on_resume(step: int, steps: int, is_complete: bool) -> None:
        done = f" The run is finished, and its results are in {arguments.out}." * is_complete
        print(printable(f"Resumed at step {step} of {steps}.{done}"), flush=True)

    def on_start(classes: Sequence[str]) -> None:
        print(printable(f"{len(classes)} classes: {listing(classes, 20)}"), file=sys.stderr)

    names = [field.name for field in dataclasses.fields(settings.Settings) if field.name != "init"]
    execution = arguments.shard, arguments.checkpoint_every, arguments.join_timeout
    trained = training.train(
        arguments.data,
        arguments.out,
        settings.Settings(**{name: getattr(arguments, name) for name in names}),
        layout=arguments.data_format,
        image_size=arguments.image_size,
        overwrite=arguments.overwrite,
        init=arguments.init,
        execution=settings.Execution(*execution),
        on_resume=on_resume,
        on_start=on_start,
    )
    if trained is None:
        return
    metrics, written = trained
    images = metrics["images"]
    devices = f"{metrics['devices']} x " * (metrics["devices"] > 1) + metrics["device"]
    print(
        f"{metrics['settings']['model']}, {images['train']} training and {images['held_out']}"
        f" held-out images, {metrics['seconds']:.0f} s on {devices}\n"
    )
    print(f"{'model':<10}{'accuracy':>9}{'density':>9}")
    for name, accuracy in metrics["accuracy"].items():
        if accuracy is not None:
            print(f"{name:<10}{accuracy:>9.2%}{1 if name == 'dense' else metrics['density']:>9.2f}")
    print(f"\nWrote {', '.join(written)} to {printable(str(arguments.out))}")


def _predict(arguments: argparse.Namespace) -> None:
    predictions = training.predict(arguments.run, arguments.data, layout=arguments.data_format)
    for source, name, probability in predictions.rows:
        print(f"{printable(source)}\t{printable(name)}\t{probability:.4f}")
    if predictions.accuracy is not None:
        sys.stdout.flush()
        count = len(predictions.rows)
        print(f"Accuracy: {predictions.accuracy:.2%} of {count} images", file=sys.stderr)


def _prune(arguments: argparse.Namespace) -> None:
    from paddlejax._core.tables import table

    names = "method", "samples", "length", "packed", "overwrite"
    options = {name: getattr(arguments, name) for name in names}
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: logging.getLogger("paddlejax").warning(message)
        result = training.prune(arguments.model, arguments.text, arguments.out, **options)
    print(
        f"Calibrated on {result.calibration_tokens} tokens,"
        f" and scored on the next {result.scored_tokens}\n"
    )
    rows = [
        (name, f"{found.perplexity:.1f}", f"{found.bytes:,}", f"{found.tokens_a_second:.1f}")
        for name, found in (("dense", result.before), ("packed 2:4", result.after))
    ]
    print(*table([("model", "perplexity", "bytes", "tokens/s"), *rows], (1, 2, 3)), sep="\n")
    print(f"\nWrote the pruned model to {printable(str(arguments.out))}")


def _inspect(arguments: argparse.Namespace) -> None:
    from paddlejax.cli import _files

    shown = {"ops": arguments.ops, "weights": arguments.weights}
    for line in _files.inspect(arguments.file, *arguments.sparsity, **shown):
        print(line)


def _convert(arguments: argparse.Namespace) -> None:
    from paddlejax.cli import _files

    print(_files.convert(arguments.source, arguments.target, arguments.overwrite))
