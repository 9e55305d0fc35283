"""Write each program with seeded weights that keep its activations alive, and inputs for it."""

import dataclasses
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from flax import nnx

from paddlejax import inference
from paddlejax.inference import _analysis, _files
from paddlejax.inference._program import Program, Value, values_in, walk

BATCH, LENGTH, SIDES = 2, 12, (64, 96)


def drawn_weights(program: Program, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Kernels that keep the variance, factors near 1, and small offsets."""
    factors: set[Value] = set()
    positions = {"batch_norm": (2, 3), "layer_norm": (1,), "multiply": (0, 1)}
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
            array = random.uniform(-1, 1, shape) + random.normal(size=(*shape[:2], 1, 1))
        inputs[value.name] = array.astype(value.dtype)
    return inputs


def calibrated(
    program: Program, weights: dict[str, np.ndarray], inputs: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The running statistics that one batch gives, with a floor under the variances."""
    ops = [
        dataclasses.replace(op, attributes={**op.attributes, "momentum": 0}) for op in program.ops
    ]
    model = inference.Model(dataclasses.replace(program, ops=tuple(ops)), weights)
    model.set_attributes(use_running_average=False)
    model(**inputs)
    variances = {_analysis.statistics(op)[1].name for op in ops if _analysis.statistics(op)}
    return {
        name: np.asarray(held[...]) + np.float32(0.01 * (name in variances))
        for name, held in model.named_buffers()
        if isinstance(held, nnx.BatchStat)
    }


def main(target: Path, source: Path) -> None:
    with tempfile.TemporaryDirectory() as unpacked:
        if source.is_file():
            shutil.unpack_archive(source, unpacked, filter="data")
            source = Path(unpacked)
        for file in sorted(f for f in source.rglob("*") if f.suffix in (".json", ".pdmodel")):
            program, random = _files.read_program(file), np.random.default_rng(0)
            weights, inputs = drawn_weights(program, random), drawn_inputs(program, random)
            folder = target / file.parent.name
            folder.mkdir()
            _files.write(program, weights | calibrated(program, weights, inputs), folder / "model")
            np.savez(folder / "inputs.npz", **inputs)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
