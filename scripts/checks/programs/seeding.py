"""Write each program with seeded weights that keep its activations alive, and inputs for it."""

import dataclasses
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from paddlejax.inference import _analysis, _files
from paddlejax.inference._interpreter import Interpreter
from paddlejax.inference._ops import table
from paddlejax.inference._program import Op, Program, Value, values_in, walk

BATCH, LENGTH, SIDES = 2, 12, (64, 96)


def drawn_weights(program: Program, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Kernels that keep the variance, factors near 1, and small offsets.

    Batch norms also shift by about 1. A deep random network that is centred on its activations'
    kinks is chaotic, and magnifies float32's rounding past any tolerance.
    """
    factors: set[Value] = set()
    positions = {"batch_norm": (2, 3, 4), "layer_norm": (1,), "multiply": (0, 1)}
    for op in walk(program.ops):
        factors.update(values_in(op.operands[i] for i in positions.get(op.name, ())))
    axes, weights = _analysis.sparsity_axes(program.ops), {}
    for value in program.parameters:
        array = random.uniform(-1, 1, value.shape)
        if array.ndim < 2:
            array = 0.2 * array + (value in factors)
        else:
            _, output_axis = axes.get(value) or (1, 0)
            array *= np.sqrt(4.5 * array.shape[output_axis] / array.size)
        weights[value.name] = array.astype(value.dtype)
    return weights


def drawn_inputs(program: Program, random: np.random.Generator) -> dict[str, np.ndarray]:
    inputs = {}
    for value in program.inputs:
        free = {1: (BATCH,), 2: (BATCH, LENGTH)}.get(len(value.shape), (BATCH, 3, *SIDES))
        shape = [size or default for size, default in zip(value.shape, free, strict=True)]
        if len(shape) == 1:
            array = np.linspace(LENGTH, LENGTH // 2, *shape)
        elif value.dtype.kind == "i":
            array = random.integers(0, 100, shape)
        else:
            array = random.uniform(-1, 1, shape) + np.sin(
                np.arange(shape[-1]) / 20
            ) * random.normal(size=(*shape[:2], 1, 1))
        inputs[value.name] = array.astype(value.dtype)
    return inputs


def calibrated(
    program: Program, weights: dict[str, Any], inputs: dict[str, Any]
) -> dict[str, jax.Array]:
    """The batch's own running statistics, and kernels whose outputs have unit variance on it.

    Mishkin and Matas (2016), "All you need is a good init".
    """
    changed = {}

    def apply(op: Op, operands: Sequence[Any], mode: table.Mode) -> Sequence[Any]:
        if statistics := _analysis.statistics(op):
            op = dataclasses.replace(op, attributes={**op.attributes, "momentum": 0})
            _, mean, variance = table.apply(op, operands, table.Mode(batch_statistics=True))
            operands = [operands[0], mean, variance + 0.1, *operands[3:]]
            changed.update(zip((value.name for value in statistics), operands[1:], strict=False))
        results = table.apply(op, operands, mode)
        if op.name.endswith(("conv2d", "matmul")) and op.operands[1].name in weights:
            deviation = results[0].std()
            changed[op.operands[1].name] = operands[1] / deviation
            return (results[0] / deviation,)
        return results

    values = {v: (weights | inputs)[v.name] for v in (*program.parameters, *program.inputs)}
    Interpreter(apply=apply).run_ops(program.ops, values)
    return changed


def write_in_float64(file: Path, weights: dict[str, Any], folder: Path) -> None:
    """The same PIR program and weights, with every float32 widened."""
    folder.mkdir()
    text = file.read_text().replace('.t_f32"', '.t_f64"').replace('"float32"', '"float64"')
    (folder / "model.json").write_text(text)
    _files.write(_files.read_program(folder / "model.json"), weights, folder / "model")


def main(target: Path, source: Path, trained: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as unpacked:
        if source.is_file():
            shutil.unpack_archive(source, unpacked, filter="data")
            source = Path(unpacked)
        for file in sorted(f for f in source.rglob("*") if f.suffix in (".json", ".pdmodel")):
            program, random = _files.read_program(file), np.random.default_rng(0)
            weights, inputs = drawn_weights(program, random), drawn_inputs(program, random)
            folder = target / file.parent.name
            folder.mkdir()
            weights |= jax.jit(calibrated, static_argnums=0)(program, weights, inputs)
            _files.write(program, weights, folder / "model")
            if folder.name in trained:
                write_in_float64(file, weights, folder / "float64")
            np.savez(folder / "inputs.npz", **inputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
