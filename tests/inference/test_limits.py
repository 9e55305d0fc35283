"""What is refused, at load and at a call, and the limits on what a stranger's program can cost."""

from dataclasses import replace
from random import Random

import jax
import numpy as np
import pytest

from paddlejax import io
from paddlejax.inference import Model
from paddlejax.inference._ops.table import TABLE
from paddlejax.inference._program import Value, values_in
from tests.support.helpers import normal
from tests.support.recorded_programs import FORMATS, Sketch, inputs, load

X = Value("x")
FLOAT = np.dtype(np.float32)


def traced(sketch, output):
    return jax.eval_shape(sketch.model([X], [output]), normal(2, 3))


def test_all_that_cannot_run_is_refused_in_one_message():
    sketch = Sketch()
    y = sketch.relu(X)
    z = sketch.pad3d(sketch.fft_c2c(sketch.fft_c2c(y)), [0] * 6, mode="mirror")
    _, mean = sketch.layer_norm(sketch.transpose(sketch.tanh(z, z)), results=2)
    end = sketch.loop(X, [mean], lambda inner, carry: (X, inner.svd(carry)))
    with pytest.raises(ValueError, match="cannot run") as refusal:
        sketch.model([X], [end])
    assert (
        "fft_c2c, layer_norm with a use of its further results, pad3d with mode='mirror', svd,"
        " tanh with 2 operands, transpose without perm." in str(refusal.value)
    )
    assert sketch.model([X], [end], outputs=y.name).output_names == (y.name,)


def test_padding_may_pass_through_ops_on_rows_but_is_never_counted():
    sketch = Sketch()
    places = sketch.nonzero(X)
    column = sketch.slice(sketch.add(places, 0), [1], [2], axes=(1,))
    assert traced(sketch, sketch.concat((column, places), 1)).shape == (6, 3)
    for result in (sketch.sum(column), sketch.shape(column), sketch.concat((column, column), 0)):
        with pytest.raises(ValueError, match=f"of {places.name}, whose length depends on the data"):
            sketch.model([X], [result])


@pytest.mark.parametrize(
    ("outputs", "error", "message"),
    [
        ("logits", ValueError, "ends in no softmax"),  # Its only one is attention's.
        ("pooled", ValueError, r"no value 'pooled'.*\(tanh\)"),
        ([], TypeError, "a name or a list"),
        ([0], TypeError, "a name or a list"),
    ],
)
def test_bad_outputs_are_refused(outputs, error, message):
    with pytest.raises(error, match=message):
        load("ernie", outputs=outputs)


def test_bad_inputs_are_refused():
    model, (picture, scale) = load("detr"), inputs("detr")
    with pytest.raises(TypeError, match=r"takes \(picture, scale_factor\), but got 1 input"):
        model(picture)
    with pytest.raises(TypeError, match=r"got 1 input\(s\) and picture"):
        model(picture, picture=picture)
    with pytest.raises(ValueError, match=r"picture has the wrong rank, with shape \(3, 8, 8\)"):
        model(picture[0], scale)
    with pytest.raises(ValueError, match=r"takes picture \[any, 3, any, any\], scale_factor"):
        model(picture.transpose(0, 2, 3, 1), scale)
    with pytest.raises(TypeError, match="picture must hold float32, got uint8"):
        model(picture.astype(np.uint8), scale)
    with pytest.raises(ValueError, match=r"concat \S+ on shapes \(\[2, 4, 3, 3\], \[2, 4, 4, 4\]"):
        model(picture[..., :6, :6], scale)


def test_an_id_past_32_bits_is_not_wrapped_onto_a_real_one():
    ids = inputs("ernie")[0] + np.array([[2**32], [0]])
    assert np.isnan(load("ernie")(ids)[1]).all(1).tolist() == [True, False]


@pytest.mark.parametrize("name", ["forward", "__class__", "_plan", "deterministic", ""])
def test_a_weight_cannot_replace_a_part_of_the_model(name):
    weight = Value(name)
    with pytest.raises(ValueError, match="cannot hold a weight that is named"):
        Sketch().model([], [weight], {weight: normal(1)})


@pytest.mark.parametrize(
    "make",
    [
        lambda s: s.full(shape=(2**20, 2**20), value=1.0),
        lambda s: s.arange(0, 2**40, 1, dtype=FLOAT),
        lambda s: s.linspace(0.0, 1.0, 2**40, dtype=FLOAT),
        lambda s: s.tile(1.0, [2**20, 2**20]),
        lambda s: s.expand(1.0, [2**20, 2**20]),
        lambda s: s.full(shape=(-(2**20), 2**20), value=1.0),
        lambda s: s.where(*(s.full(shape=(4096,) + (1,) * i, value=1.0) for i in range(3))),
        lambda s: s.split_with_num(X, 0, num=2**40),
        lambda s: s.nearest_interp(s.unsqueeze(X, [0, 0]), [1, 2**40], interp_method="nearest"),
        lambda s: s.linear_interp(s.unsqueeze(X, [0]), scale=(1e12,), interp_method="linear"),
        lambda s: s.pool2d(
            *(s.unsqueeze(X, [0, 0]), [1, 1]),
            strides=(1, 1),
            paddings=(0, 2**40),
            pooling_type="avg",
        ),
        lambda s: s.unbind(s.full(shape=(2**30,), value=1.0)),
    ],
)
def test_a_huge_tensor_is_refused_before_it_is_made(make):
    sketch = Sketch()
    with pytest.raises(ValueError, match=r"failed: .*(at most|elements|negative)"):
        traced(sketch, make(sketch))


def test_folding_stops_where_a_constant_grows_large():
    sketch = Sketch()
    y = sketch.full(shape=(1,), value=1.0)
    for _ in range(30):
        y = sketch.concat((y, y), 0)
    assert traced(sketch, y).shape == (2**30,)


def damaged(ops, random):
    """The ops, with one's name, an attribute, an operand or its blocks changed."""
    i = random.randrange(len(ops))
    op, made = ops[i], [*values_in(slot for op in ops[:i] for slot in op.results), None]
    odd = random.choice([-1, 0, 2**40, 1e30, "x", None, (), (0, -9), (2**40,) * 2, FLOAT])
    operands = [random.choice([slot, slot, random.choice(made)]) for slot in op.operands]
    blocks = [replace(block, ops=damaged(block.ops, random)) for block in op.regions if block.ops]
    change = random.choice(
        [
            {"name": random.choice([*TABLE, "while", "if"])},
            {"attributes": {**op.attributes, random.choice([*op.attributes, "axis"]): odd}},
            {"operands": tuple(operands)},
            {"regions": tuple(blocks)} if blocks else {"operands": op.operands[1:]},
        ]
    )
    return (*ops[:i], replace(op, **change), *ops[i + 1 :])


def survives_damage(name, seed):
    model, random = load(name), Random(seed)
    program, weights = model._plan.whole, io.state_dict(model)
    weights |= {value.name: array for value, array in model._plan.constants.items()}
    try:
        model = Model(replace(program, ops=damaged(program.ops, random)), weights)
        jax.eval_shape(model, *inputs(name))
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("name", ["classifier", "decoder", "branches"])
def test_a_damaged_op_is_traced_or_gets_a_value_error(name):
    assert {survives_damage(name, seed) for seed in range(25)} == {True, False}


def counted(sketch, steps, start, body):
    def step(inner, i, y):
        i = inner.add(i, 1)
        return inner.less_than(i, steps), i, body(inner, y)

    return sketch.loop(sketch.less_than(0, steps), [0, start], step)[1]


def test_a_counted_loop_is_one_scan():
    sketch = Sketch()
    model = sketch.model(
        [X],
        [
            counted(sketch, 500, X, lambda s, y: s.tanh(y)),
            counted(sketch, 0, X, lambda s, y: s.exp(y)),
        ],
    )
    program = str(jax.make_jaxpr(model)(normal(2, 3)))
    assert (program.count("tanh"), program.count("length=500"), program.count("= exp")) == (1, 1, 0)


@pytest.mark.parametrize("kind", FORMATS)
def test_paddles_placeholders_do_not_make_a_loop_unroll(kind):
    assert "length=40" in str(jax.make_jaxpr(load("decoder", kind))(normal(2, 40, 4)))


def test_counted_loops_have_limits():
    sketch = Sketch()
    nested = counted(
        sketch, 200, X, lambda inner, y: counted(inner, 200, y, lambda s, y: s.tanh(y))
    )
    with pytest.raises(ValueError, match="has over 10,000 steps"):
        traced(sketch, nested)

    def grow(inner, y):
        for _ in range(100):
            y = inner.assign(y)
        return inner.concat((y, X), 0)

    with pytest.raises(ValueError, match="300 steps would unroll to over 20,000 ops"):
        traced(sketch, counted(sketch, 300, X, grow))


def test_a_size_that_depends_on_the_data_is_refused():
    sketch = Sketch()
    with pytest.raises(ValueError, match=r"topk .* depends on the data"):
        traced(sketch, sketch.topk(X, sketch.argmax(X, 0, flatten=True)))
    growing = sketch.loop(
        sketch.any(X), [X], lambda inner, y: (inner.any(y), inner.concat((y, y), 0))
    )
    with pytest.raises(ValueError, match="change shape, so its steps must be known"):
        traced(sketch, growing)
