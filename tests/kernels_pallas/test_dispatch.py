"""Lowering for each platform, the choice of back end, and sharding."""

import contextlib

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl

from kernels_pallas import _dispatch, softmax_cross_entropy
from paddlejax.nn import functional as F
from tests.helpers import run_python

TARGETS = {"mosaic_gpu": ("cuda", "@mosaic_gpu"), "mosaic_tpu": ("tpu", "@tpu_custom_call")}


def kernel_calls(kernel, rows, classes, dtype, **options):
    """How many kernels the loss and its gradient call, once lowered for the kernel's platform."""
    platform, call = TARGETS[kernel]
    function = jax.jit(jax.value_and_grad(lambda x, y: F.cross_entropy(x, y, **options)))
    traced = function.trace(jax.ShapeDtypeStruct((rows, classes), dtype), jnp.zeros(rows, int))
    return traced.lower(lowering_platforms=(platform,)).as_text().count(call)


@pytest.mark.parametrize(
    "shape",
    [(1, 2), (64, 10), (7, 51), (3, 128), (130, 1000), (70000, 1026), (8192, 50257), (8, 262144)],
    ids=str,
)
@pytest.mark.parametrize(("dtype", "smoothing"), [("float32", 0.1), ("bfloat16", 0.0)])
def test_both_passes_lower(kernel, shape, dtype, smoothing):
    assert (
        kernel_calls(kernel, *shape, dtype, implementation=kernel, label_smoothing=smoothing) == 2
    )


def test_float16_runs_on_a_gpu_and_is_refused_on_a_tpu(kernel):
    if kernel == "mosaic_gpu":
        assert kernel_calls(kernel, 4, 1000, "float16", implementation=kernel) == 2
    else:
        with pytest.raises(NotImplementedError, match=r"not float16.*implementation='xla'"):
            kernel_calls(kernel, 4, 1000, "float16", implementation=kernel)


def test_an_old_jax_is_named(monkeypatch):
    monkeypatch.setattr(jax, "__version_info__", (0, 10, 2))
    with pytest.raises(NotImplementedError, match=r"needs jax 0\.11\.2"):
        softmax_cross_entropy(jnp.zeros((1, 77)), [0], implementation="mosaic_gpu")


@pytest.mark.parametrize(
    ("card", "shape", "wins"),
    [
        (9.0, (1024, 32000), True),
        (8.0, (1024, 32000), False),
        (9.0, (1024, 1000), False),
        (9.0, (8, 32000), False),
        (9.0, (1024, 50257), False),
    ],
)
def test_the_default_takes_the_gpu_kernel_for_many_long_aligned_rows(
    kernel, monkeypatch, card, shape, wins
):
    monkeypatch.setattr(_dispatch, "compute_capability", lambda: card)
    assert kernel_calls(kernel, *shape, "bfloat16") == (2 if wins and kernel == "mosaic_gpu" else 0)


def test_the_environment_switches_kernels_off(kernel, monkeypatch):
    monkeypatch.setenv("PADDLEJAX_KERNELS", "xla")
    assert kernel_calls(kernel, 4, 256, "float32", implementation=kernel) == 0
    monkeypatch.setenv("PADDLEJAX_KERNELS", "off")
    with pytest.raises(ValueError, match="PADDLEJAX_KERNELS"):
        kernel_calls(kernel, 4, 256, "float32")


@pytest.mark.parametrize(
    "derive", [jax.hessian, jax.jacfwd, lambda f: lambda x: jax.jvp(f, (x,), (x,))]
)
def test_other_derivatives_say_what_to_pass(kernel, derive):
    def loss(x):
        return softmax_cross_entropy(x, 0, implementation=kernel, interpret=True)

    with pytest.raises(NotImplementedError, match="implementation='xla'"):
        derive(loss)(jnp.zeros(3))


def test_the_race_check_catches_a_planted_race(kernel, races_found):
    """Two blocks write one row, under the interpreter settings that the kernels use."""
    if kernel == "mosaic_gpu":
        from kernels_pallas._cross_entropy import gpu

        def body(x_ref, out_ref):
            out_ref[0] = x_ref[jax.lax.axis_index("row")]

        def racy(x):
            return gpu._launch(body, jax.ShapeDtypeStruct((1, 128), x.dtype), True, x)
    else:
        from kernels_pallas._cross_entropy import tpu

        def body(x_ref, out_ref):
            out_ref[...] = x_ref[...]

        racy = pl.pallas_call(
            body,
            jax.ShapeDtypeStruct((8, 128), jnp.float32),
            grid=(2,),
            in_specs=[pl.BlockSpec((8, 128), lambda i: (i, 0))],
            out_specs=pl.BlockSpec((8, 128), lambda i: (0, 0)),
            compiler_params=tpu.pltpu.CompilerParams(dimension_semantics=("parallel",)),
            interpret=tpu._interpreter(True),
        )
    try:
        racy(jnp.ones((16, 128))).block_until_ready()
    except Exception as error:  # From jax 0.12 on.
        caught = "race" in str(error).lower()
    else:
        caught = races_found()
    finally:
        reset_interpreter(kernel)
    assert caught


def reset_interpreter(kernel):
    with contextlib.suppress(Exception):
        jax.effects_barrier()
    jax._src.dispatch.runtime_tokens.clear()
    if kernel == "mosaic_gpu":
        jax._src.pallas.mosaic_gpu.interpret.interpret_pallas_call.reset_gpu_interpret_mode_state()
    else:
        jax.experimental.pallas.tpu.reset_tpu_interpret_mode_state()


def test_sharded_rows_reach_the_kernel_shard_by_shard(kernel):
    platform, call = TARGETS[kernel]
    output = run_python(
        f"""
        import jax, jax.numpy as jnp
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        from kernels_pallas import softmax_cross_entropy

        def loss(x, y):
            return softmax_cross_entropy(x, y, implementation="{kernel}").sum()

        for kind in (AxisType.Auto, AxisType.Explicit):
            mesh = jax.make_mesh((4,), ("x",), axis_types=(kind,))
            batch = jnp.zeros((8, 3, 256)), jnp.zeros((8, 3), int)
            batch = jax.device_put(batch, NamedSharding(mesh, P("x")))
            manual = jax.shard_map(jax.grad(loss), mesh=mesh, in_specs=P("x"), out_specs=P("x"))
            for function in (jax.value_and_grad(loss), manual):
                with jax.set_mesh(mesh):
                    traced = jax.jit(function).trace(*batch)
                    text = traced.lower(lowering_platforms=("{platform}",)).as_text()
                print(sum("{call}" in line and "6x256xf32" in line for line in text.splitlines()))
        """,
        devices=4,
    )
    assert output.split() == ["2"] * 4


def test_xla_gathers_no_sharded_rows():
    output = run_python(
        """
        import jax, jax.numpy as jnp
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        from kernels_pallas import softmax_cross_entropy

        function = jax.jit(jax.value_and_grad(lambda x, y: softmax_cross_entropy(x, y).sum()))
        for kind in (AxisType.Auto, AxisType.Explicit):
            rows = NamedSharding(jax.make_mesh((4,), ("x",), axis_types=(kind,)), P("x"))
            for dtype in ("float32", "bfloat16"):
                batch = jax.device_put((jnp.zeros((64, 5000), dtype), jnp.zeros(64, int)), rows)
                print("all-gather" in function.lower(*batch).compile().as_text())
        """,
        devices=4,
    )
    assert output.split() == ["False"] * 4
