"""The CPU back end against XLA in float64, at seeded random shapes."""

import os
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernels_pallas as K
from kernels_pallas._internal import ACTIVATIONS, Convolution, Norm, Windows
from kernels_pallas._runtime.native import build, library
from tests.support.compiling import quick_jit
from tests.support.helpers import normal, run_python
from tests.support.native_cases import OPERATIONS, case

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a CPU")


def in_xla(function, operands, dtype):
    with pytest.MonkeyPatch.context() as patch, jax.enable_x64(dtype == np.float64):
        patch.setenv("PADDLEJAX_KERNELS", "xla")
        wide = jax.tree.map(lambda x: np.asarray(x, dtype), operands)
        return jax.device_get(quick_jit(lambda *inputs: function(*inputs))(*wide))


def errors(found, expected):
    """Each array's largest, relative to its largest value."""
    pairs = zip(*map(jax.tree.leaves, (found, expected)), strict=True)
    return [np.abs(a - b).max(initial=0) / np.abs(b).max(initial=1e-3) for a, b in pairs]


@pytest.mark.parametrize("seed", [*range(7), 15])
@pytest.mark.parametrize("name", OPERATIONS)
def test_results_and_gradients_equal_float64(name, seed):
    function, operands = case(name, seed)
    program = quick_jit(function).lower(*operands)
    assert library.TARGET in program.as_text() or seed == 15
    found = program.compile()(*operands)
    assert np.max(errors(jax.device_get(found), in_xla(function, operands, np.float64))) < 2e-5


def write_results(path):
    """Of each operation's case that has the most work among a few, so that threads share it."""
    results = {}
    for name in OPERATIONS:
        cases = (case(name, seed) for seed in range(7))
        function, operands = max(cases, key=lambda case: jax.tree.leaves(case[1])[0].size)
        results[name] = jax.device_get(quick_jit(function)(*operands))
    path.write_bytes(pickle.dumps(results))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_the_oldest_instruction_set_agrees_and_one_core_gives_the_same_bits(tmp_path):
    def results(setting):
        run_python(
            f"import os, pathlib; {setting}; from {__name__} import write_results;"
            f" write_results(pathlib.Path({str(tmp_path / 'results')!r}))"
        )
        return pickle.loads((tmp_path / "results").read_bytes())

    usual, oldest = results("pass"), next(iter(build.INSTRUCTION_SETS[build.ARCHITECTURE]))
    assert np.max(errors(results(f"os.environ['PADDLEJAX_ISA'] = {oldest!r}"), usual)) < 2e-5
    alone = results("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])")
    assert np.max(errors(alone, usual)) == 0


WINDOWS = Windows.square((12, 12), 3)._replace(padding=((1, 1), (1, 1)))


def block(x, weight, scale=None, activation="silu"):
    layer = Convolution(x, weight, None, WINDOWS, 1)
    if scale is None:
        return layer.output()
    return layer.normalized(Norm(None, scale, scale / 2, np.float32(0.1)), x, activation)[0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("spoiled", [0, 1, 2])
def test_what_is_not_finite_spreads_as_far_as_in_xla(value, spoiled):
    def passes(x, weight, d_y):
        y, pull_back = jax.vjp(block, x, weight)
        return y, *pull_back(d_y)

    operands = [normal(8, 12, 12, 32), normal(32, 32, 3, 3), normal(8, 12, 12, 32, seed=1)]
    operands[spoiled][1, 2, 1, 1] = value
    expected = in_xla(passes, operands, np.float32)
    for found, exact in zip(quick_jit(passes)(*operands), expected, strict=True):
        np.testing.assert_allclose(found, exact, atol=1e-3)


@pytest.mark.parametrize("wrap", [quick_jit, lambda function: function], ids=["jit", "eager"])
def test_a_cotangent_that_is_still_needed_is_not_overwritten(wrap):
    def passes(x, weight, scale, d_y):
        _, pull_back = jax.vjp(lambda x: block(x, weight, scale) + block(x, -weight, scale), x)
        return pull_back(d_y)[0], d_y + 1

    operands = normal(2, 12, 12, 4), normal(4, 4, 3, 3) / 6, normal(4), normal(2, 12, 12, 4, seed=1)
    found = jax.device_get(wrap(passes)(*map(jnp.array, operands)))
    assert np.max(errors(found, in_xla(passes, operands, np.float64))) < 2e-5


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_ends_each_kind_of_convolution(activation):
    def layers(x, dense, depthwise, scale):
        norm = Norm((scale, scale**2), scale[::-1], scale[:1], np.float32(0.1), (scale[:1], scale))
        kinds = (
            Convolution(x, dense, scale, WINDOWS, 1),
            Convolution(x, dense[..., :1, :1], scale, Windows.square((12, 12), 1), 1),
            Convolution(x, depthwise, None, WINDOWS, 21),
        )
        return [layer.normalized(norm, 3 * x, activation)[0] for layer in kinds]

    operands = normal(8, 12, 12, 21), normal(21, 21, 3, 3) / 14, normal(21, 1, 3, 3), normal(21)
    found = jax.device_get(quick_jit(layers)(*operands))
    assert np.max(errors(found, in_xla(layers, operands, np.float64))) < 2e-5


def test_forward_mode_second_derivatives_vmap_and_checkpoint():
    def loss(*operands):
        return jnp.sin(block(*operands)).mean()

    def everything(x, weight, scale):
        gradient = jax.grad(loss, (0, 1, 2))
        return (
            jax.jvp(block, (x, weight, scale), (x[::-1], weight[::-1], scale)),
            jax.grad(lambda weight: (gradient(x, weight, scale)[0] ** 2).sum())(weight),
            jax.vmap(gradient, (0, None, None))(jnp.stack([x, x[::-1] / 2]), weight, scale),
            jax.grad(jax.checkpoint(lambda *operands: loss(*operands)), 1)(x, weight, scale),
            jax.jacrev(lambda scale: block(x, weight, scale)[0, 0, 0])(scale),
        )

    operands = normal(2, 12, 12, 4), normal(4, 4, 3, 3) / 6, normal(4)
    found = jax.device_get(quick_jit(everything)(*operands))
    assert np.max(errors(found, in_xla(everything, operands, np.float64))) < 2e-5


def test_an_export_holds_no_kernel():
    operands = normal(2, 12, 12, 4), normal(4, 4, 3, 3) / 6, normal(4)
    gradient = jax.jit(jax.grad(lambda *operands: (block(*operands) ** 2).sum(), 1))
    exported = jax.export.export(gradient)(*operands)
    assert library.TARGET not in exported.mlir_module()
    assert errors(exported.call(*operands), gradient(*operands))[0] < 2e-5


def test_the_switch_leaves_no_primitive_of_ours(monkeypatch):
    assert K.implementations() == ("cpu", "xla")
    monkeypatch.setenv("PADDLEJAX_KERNELS", "xla")
    assert K.implementations() == ("xla",)
    for name in OPERATIONS:
        function, operands = case(name, 1)
        assert "twin=" not in str(jax.make_jaxpr(function)(*operands)), name


def test_without_a_compiler_everything_runs_in_xla_and_the_cause_is_told(tmp_path):
    said = run_python(f"""
        import os, pathlib
        os.environ["CXX"] = "no-such-compiler"
        import jax.numpy as jnp, kernels_pallas as K
        from kernels_pallas._runtime.native import build
        from paddlejax.nn import functional as F

        build.OBJECTS = pathlib.Path({str(tmp_path)!r})
        print(K.implementations(), F.conv2d(jnp.ones((1, 2, 3, 3)), jnp.ones((1, 2, 3, 3))))
        try:
            K.masked_softmax(jnp.ones(3), None, implementation="cpu")
        except NotImplementedError as error:
            print(error)
    """)
    assert said.startswith("('xla',) [[[[18.]]]]")
    assert "could not be built with no-such-compiler" in said


def test_a_changed_source_asks_for_another_library(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "PACKAGE", tmp_path)
    paths = set()
    for name, text in (("a.cc", "1"), ("a.cc", "2"), ("a.h", "1")):
        (tmp_path / name).write_text(text)
        paths.add(build.library_path())
    assert len(paths) == 3
