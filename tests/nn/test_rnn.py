import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from paddlejax import io, nn
from paddlejax.nn import functional as F
from tests.support.helpers import normal

BATCH, TIME, FEATURES, HIDDEN = 3, 4, 2, 3
X = normal(BATCH, TIME, FEATURES)


def arrays_for(kind):
    """Weights of both directions, and initial states. The LSTM projects to width 2."""
    rows, width = (4 * HIDDEN, 2) if kind == "lstm" else (3 * HIDDEN, HIDDEN)
    shapes = {"weight_ih": (rows, FEATURES), "weight_hh": (rows, width), "bias_hh": (rows,)}
    shapes |= {"weight_ho": (HIDDEN, width)} if kind == "lstm" else {}
    names = [(f"{name}_l0{end}", shapes[name]) for name in shapes for end in ("", "_reverse")]
    weights = {name: normal(*shape, seed=seed) for seed, (name, shape) in enumerate(names)}
    h = normal(2, BATCH, width, seed=20)
    return weights, (h, normal(2, BATCH, HIDDEN, seed=21)) if kind == "lstm" else h


def by_loops(kind, x, weights, states, lengths):
    """The outputs, then each final state, one token at a time in float64."""
    ends = [np.float64(part).copy() for part in jax.tree.leaves(states)]
    outputs = np.zeros((BATCH, TIME, 2, ends[0].shape[-1]))
    for row, backward in np.ndindex(BATCH, 2):
        own = {key[:9].rstrip("_l"): w for key, w in weights.items() if ("rev" in key) == backward}
        h, c = ends[0][backward, row], ends[-1][backward, row]
        for t in range(lengths[row])[:: -1 if backward else 1]:
            from_x, from_h = own["weight_ih"] @ x[row, t], own["weight_hh"] @ h + own["bias_hh"]
            if kind == "lstm":
                i, f, g, o = np.split(from_x + from_h, 4)
                c[:] = expit(f) * c + expit(i) * np.tanh(g)
                h[:] = (expit(o) * np.tanh(c)) @ own["weight_ho"]
            else:
                r, z, _ = np.split(expit(from_x + from_h), 3)
                h[:] = z * h + (1 - z) * np.tanh(from_x[-HIDDEN:] + r * from_h[-HIDDEN:])
            outputs[row, t, backward] = h
    return [outputs.reshape(BATCH, TIME, -1), *ends]


def squares(outputs):
    return sum((array**2).sum() for array in outputs)


@jax.jit(static_argnums=0)
def outputs_and_grads(kind, arrays, lengths):
    def score(arrays):
        outputs = jax.tree.leaves(getattr(F, kind)(*arrays, lengths))
        return squares(outputs), outputs

    return jax.grad(score, has_aux=True)(arrays)[::-1]


@pytest.mark.parametrize("kind", ["lstm", "gru"])
@given(lengths=st.lists(st.integers(0, TIME), min_size=BATCH, max_size=BATCH))
def test_states_with_lengths_match_loops_and_finite_differences(kind, lengths):
    padded = np.where(np.arange(TIME)[:, None] < np.reshape(lengths, (-1, 1, 1)), X, np.nan)
    arrays = (padded, *arrays_for(kind))
    outputs, grads = jax.device_get(outputs_and_grads(kind, arrays, np.array(lengths)))
    for found, expected in zip(outputs, by_loops(kind, *arrays, lengths), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)

    way = jax.tree.map(lambda array: np.float64(normal(*array.shape, seed=30)), arrays)
    ahead, behind = (
        squares(by_loops(kind, *jax.tree.map(lambda a, d, s=step: a + s * d, arrays, way), lengths))
        for step in (1e-6, -1e-6)
    )
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, grads, way)))
    np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-4, atol=1e-4)


def test_an_impossible_length_spoils_its_own_sequence_only():
    (y, h), _ = outputs_and_grads("gru", (X, *arrays_for("gru")), np.array([-1, 2, TIME + 1]))
    assert np.isnan(y).mean((1, 2)).tolist() == np.isnan(h).mean((0, 2)).tolist() == [1, 0, 1]


def test_dropout_acts_between_layers_and_only_in_training():
    model = nn.GRU(FEATURES, HIDDEN, 2, dropout=1.0, rngs=nnx.Rngs(0))
    run = nnx.jit(lambda model: model(X)[1])
    first, second = np.array(run(model))
    assert (second == second[0]).all()  # It saw only zeros.
    model.eval()
    kept = np.array(run(model))
    np.testing.assert_allclose(kept[0], first, atol=1e-6)
    assert (kept[1, 0] != kept[1, 1]).all()
    assert 0.8 < max(np.abs(array).max() for array in io.state_dict(model).values()) * 3**0.5 < 1


def test_a_16_bit_state_does_not_stall():
    """It nears 1 in steps that are too small for bfloat16 to add."""
    weights = {
        "weight_ih_l0": np.array([[0], [7], [20]], jnp.bfloat16),
        "weight_hh_l0": np.zeros((3, 1), jnp.bfloat16),
    }
    _, h = jax.jit(F.gru)(np.ones((1, 2000, 1), jnp.bfloat16), weights)
    assert h.dtype == jnp.bfloat16
    np.testing.assert_allclose(float(h.item()), 1 - expit(7.0) ** 2000, rtol=5e-3)


WEIGHTS, H = arrays_for("gru")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.gru(X[0], WEIGHTS), "batch, time, features"),
        (lambda: F.gru(X[..., :1], WEIGHTS), "weight_ih_l0, for 1 features"),
        (lambda: F.gru(X, {}), "weight_hh_l0"),
        (lambda: F.gru(X, WEIGHTS | {"bias_l0": H}), "no layer: bias_l0"),
        (lambda: F.gru(X, WEIGHTS, H[0]), r"initial state must have shape \(2, 3, 3\)"),
        (lambda: F.gru(X, WEIGHTS, None, np.ones(3)), "integers"),
        (lambda: F.gru(X, WEIGHTS, None, np.ones(2, int)), "sequence_length"),
        (lambda: F.lstm(X, WEIGHTS, (H,)), "pair"),
        (lambda: nn.LSTM(2, 3, direction="both", rngs=nnx.Rngs(0)), "direction"),
        (lambda: nn.LSTM(2, 3, proj_size=3, rngs=nnx.Rngs(0)), "proj_size"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(call)
