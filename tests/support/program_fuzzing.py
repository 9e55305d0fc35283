"""Damaging the files of inference models at random, byte by byte and field by field."""

import contextlib
import copy
import json
import random

import jax
from jax.dtypes import canonicalize_dtype

from paddlejax import inference
from paddlejax.inference._files import protobuf
from paddlejax.inference._files.builder import Refused
from tests.support.program_files import message

NUMBERS = [0, 1, -1, -2, 2, 3, 7, 255, 2**31 - 1, 2**31, -(2**31), 2**40, 2**63 - 1, -(2**63)]
ODDITIES = [
    None,
    True,
    "",
    "../x",
    "\x1b[2J",
    "\ud800",
    0.5,
    1e308,
    10**400,
    [],
    {},
    [[]],
    [-1] * 20,
]


def damage_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        size = rng.choice([1, 1, 2, 4, 8, 64])
        match rng.randrange(8):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + size]
            case 2:
                data[at:at] = data[other : other + size]
            case 3:
                data[at : at + size] = rng.choice([b"\0", b"\xff", b"9"]) * size
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def damage_json(data, rng):
    root = json.loads(data)
    places, containers = [], [root]
    for node in containers:
        for key in range(len(node)) if isinstance(node, list) else node:
            places.append((node, key))
            if isinstance(node[key], list | dict):
                containers.append(node[key])
    node, key = rng.choice(places)
    alike = [other[key] for other, name in places if name == key]
    if rng.random() < 0.15:
        del node[key]
    else:  # A value from a place of the same name mostly keeps the file readable.
        node[key] = copy.deepcopy(rng.choice(rng.choice([alike, alike, NUMBERS, ODDITIES])))
    return json.dumps(root).encode()


def damage_protobuf(data, rng, depth=0):
    """Changes one field at any depth, and keeps the lengths around it right."""
    try:
        fields = [(n, v) for n, values in protobuf.Decoder().fields(data).items() for v in values]
    except Refused:
        fields = []
    if not fields:
        return damage_bytes(data, rng)
    sizes = [len(value) if isinstance(value, bytes) else 4 for _, value in fields]
    (at,) = rng.choices(range(len(fields)), [size + 1 for size in sizes])
    number, value = fields[at]
    if isinstance(value, bytes) and rng.random() < (0.99 if depth == 0 else 0.8):
        fields[at] = number, damage_protobuf(value, rng, depth + 1)
    else:
        other = rng.choice([rng.choice(NUMBERS), rng.choice(fields)[1], b"", 0.5])
        fields[at : at + 1] = rng.choice(
            [[], [fields[at]] * 2, [(number, other)], [(number, other)]]
        )
    return message(*fields)


def fuzz(program, folder, seed, trace=False):
    """Damage one of a model's files, and open it. Anything but a clear refusal is raised.

    Returns how far it got: "refused", "loaded" or "traced".
    """
    rng = random.Random(seed)
    files = {file.suffix: file.read_bytes() for file in program.parent.glob(f"{program.stem}.*")}
    suffix = ".pdiparams" if ".pdiparams" in files and rng.random() < 0.25 else program.suffix
    by_fields = {".json": damage_json, ".pdmodel": damage_protobuf}.get(suffix, damage_bytes)
    files[suffix] = rng.choice([damage_bytes, by_fields, by_fields])(files[suffix], rng)
    for stale in folder.iterdir():
        stale.unlink()
    for suffix, data in files.items():
        (folder / f"model{suffix}").write_bytes(data)
    try:
        model = inference.load(folder / f"model{program.suffix}")
    except (ValueError, FileNotFoundError) as error:
        text = str(error)
        if not text.startswith((str(folder), "The program", "A layer")) or not text.isprintable():
            raise AssertionError(
                f"The refusal does not name its cause plainly: {text!r}"
            ) from error
        return "refused"
    if trace:
        inputs = [
            jax.ShapeDtypeStruct(
                [2 if n is None else n for n in v.shape or ()], canonicalize_dtype(v.dtype or "f")
            )
            for v in model._plan.program.inputs
        ]
        with contextlib.suppress(ValueError, TypeError):
            jax.eval_shape(model, *inputs)
            return "traced"
    return "loaded"
