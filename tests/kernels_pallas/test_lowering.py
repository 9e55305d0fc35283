"""Lowering for each platform, and the choice of back end."""

import jax
import jax.extend.core
import jax.numpy as jnp
import pytest

from kernels_pallas import attention, linear_cross_entropy, masked_softmax, pack_2_4, sparse_matmul
from paddlejax.nn import functional as F
from tests.kernels_pallas import grid
from tests.kernels_pallas.conftest import TARGETS, stand_in_for_cudnn

Shape = jax.ShapeDtypeStruct
LARGE = Shape((1024, 32768), "bfloat16")


def kernel_calls(kernel, function, x, *others):
    """How many kernels a function and its gradient call, once lowered for the kernel's platform."""
    platform, call = TARGETS[kernel]
    traced = jax.jit(jax.value_and_grad(lambda *a: function(*a).sum())).trace(x, *others)
    return traced.lower(lowering_platforms=(platform,)).as_text().count(call)


def loss_calls(kernel, rows, classes, dtype, **options):
    arguments = Shape((rows, classes), dtype), Shape((rows,), jnp.int32)
    return kernel_calls(kernel, lambda x, y: F.cross_entropy(x, y, **options), *arguments)


def softmax_calls(kernel, shape, dtype, mask_shape=None, mask_dtype=None, **options):
    arguments = Shape(shape, dtype), None if mask_shape is None else Shape(mask_shape, mask_dtype)
    return kernel_calls(kernel, lambda x, mask: grid.softmax(x, mask, **options), *arguments)


@grid.over([*grid.CROSS_ENTROPY, (70000, 1026, "float32", 0.1), (8, 262144, "bfloat16", 0.0)])
def test_cross_entropy_lowers(kernel, case):
    rows, classes, dtype, smoothing = case
    options = {"implementation": kernel, "label_smoothing": smoothing}
    assert loss_calls(kernel, rows, classes, grid.dtype_on(kernel, dtype), **options) == 2


@grid.over([*grid.SOFTMAX, ((70000, 3, 16, 64), "bfloat16", (70000, 1, 1, 64), "bool")])
def test_softmax_lowers(kernel, case):
    shape, dtype, *mask = case
    launches = 4 if kernel == "mosaic_tpu" and shape[-1] > 16384 else 2
    dtype = grid.dtype_on(kernel, dtype)
    assert softmax_calls(kernel, shape, dtype, *mask, implementation=kernel) == launches


def test_linear_cross_entropy_lowers(kernel):
    def loss(weight, x, labels):
        return linear_cross_entropy(x, weight, labels, implementation=kernel)

    arguments = Shape((64, 50257), "float16"), Shape((2, 8, 64), "float16"), Shape((2, 8), "int32")
    assert kernel_calls(kernel, loss, *arguments) == 4  # Each pass, in its loop and for the rest.


def test_kernels_lower_under_vmap_and_checkpoint_with_x64(kernel):
    @jax.vmap
    @jax.checkpoint
    def function(x, scale):
        return masked_softmax(x, jnp.ones(40), scale=scale, implementation=kernel)

    with jax.enable_x64():
        assert kernel_calls(kernel, function, Shape((3, 4, 40), "f4"), Shape((3,), "f8")) == 3


def test_a_named_kernel_says_what_it_cannot_serve(kernel, monkeypatch):
    def refuses(reason, shape, dtype):
        with pytest.raises(NotImplementedError, match=f"{reason}.*implementation='xla'"):
            softmax_calls(kernel, shape, dtype, implementation=kernel)

    refuses("fixed shape", jax.export.symbolic_shape("rows, 4"), "float32")
    with jax.enable_x64():
        refuses("not float64", (4, 4), "float64")
    if kernel == "mosaic_tpu":
        refuses("not float16", (4, 4), "float16")
    else:
        monkeypatch.setattr(jax, "__version_info__", (0, 10, 2))
        refuses(r"needs jax 0\.11\.2", (4, 4), "float32")


@pytest.mark.parametrize(
    ("chip", "operation", "shape", "winner"),
    [
        ("h100", "loss", (1024, 32000), "mosaic_gpu"),
        ("a100", "loss", (1024, 32000), None),
        ("amd", "loss", (1024, 32000), None),
        ("v5e", "loss", (1024, 32000), "mosaic_tpu"),
        ("v5e", "loss", (1024, 50257), None),
        ("h100", "loss", (1024, 1000), None),
        ("h100", "loss", (8, 32000), None),
        ("h100", "loss", (1024, 50257), None),
        ("h100", "masked", (1024, 32768), "mosaic_gpu"),
        ("h100", "masked", (1024, 1024), None),
        ("h100", "masked", (1024, 50257), None),
        ("h100", "causal", (1024, 1024), "mosaic_gpu"),
        ("h100", "causal", (64, 16, 1024), None),
        ("v5e", "masked", (1024, 8192), "mosaic_tpu"),
        ("v5e", "causal", (4096, 4096), None),
        ("v5e", "masked", (1024, 1, 8192), None),
    ],
    ids=str,
)
def test_the_default_takes_a_kernel_only_where_it_wins(
    kernel, pretend, chip, operation, shape, winner
):
    pretend(chip)
    if operation == "loss":
        calls = loss_calls(kernel, *shape, "bfloat16")
    else:
        mask = (shape[-1:], "bool") if operation == "masked" else ()
        calls = softmax_calls(kernel, shape, "bfloat16", *mask)
    assert calls == (2 if kernel == winner else 0)


@pytest.fixture(params=["softmax", "loss"])
def by_default(request, kernel, pretend):
    """A scalar function that reaches the kernel by default at 1024 x 32768."""
    pretend("h100" if kernel == "mosaic_gpu" else "v5e")
    if request.param == "softmax":
        return lambda x: jnp.square(grid.softmax(x, None)).sum()
    return lambda x: F.cross_entropy(x, jnp.zeros(x.shape[0], int))


def test_by_default_forward_mode_uses_the_kernel_and_second_derivatives_lower(kernel, by_default):
    platform, call = TARGETS[kernel]
    gradient = jax.grad(by_default)

    def lowered(function):
        return jax.jit(function).trace(LARGE).lower(lowering_platforms=(platform,))

    assert call in lowered(lambda x: jax.jvp(by_default, (x,), (x,))).as_text()
    second = lowered(lambda x: (jax.jvp(gradient, (x,), (x,))[1], jax.vjp(gradient, x)[1](x)[0]))
    assert [result.shape for result in second.out_info] == [LARGE.shape] * 2


def test_the_default_is_xla_for_export_and_on_another_platform(kernel, by_default):
    platform, call = TARGETS[kernel]
    function = jax.jit(jax.value_and_grad(by_default))
    traced = function.trace(LARGE)
    assert call in traced.lower(lowering_platforms=(platform,)).as_text()
    assert call not in traced.lower(lowering_platforms=("cpu",)).as_text()
    any_rows = Shape(jax.export.symbolic_shape("rows, 32768"), LARGE.dtype)
    for platforms, x in [
        ([platform], LARGE),
        (["cpu", "cuda", "tpu"], LARGE),
        ([platform], any_rows),
    ]:
        assert call not in jax.export.export(function, platforms=platforms)(x).mlir_module()


def test_a_kernel_carries_its_twin_unless_switched_off(by_default, monkeypatch):
    def twins(jaxpr):
        for equation in jaxpr.eqns:
            if "twin" in equation.params:
                yield equation.params["twin"]
            for inner in jax.extend.core.jaxprs_in_params(equation.params):
                yield from twins(inner)

    def traced():
        return jax.make_jaxpr(jax.value_and_grad(by_default))(LARGE).jaxpr

    forward, backward = twins(traced())
    assert forward.in_avals[0].shape == backward.out_avals[0].shape == LARGE.shape
    monkeypatch.setenv("PADDLEJAX_KERNELS", "xla")
    assert list(twins(traced())) == []


def test_the_environment_switches_kernels_off(kernel, monkeypatch):
    monkeypatch.setenv("PADDLEJAX_KERNELS", "xla")
    assert loss_calls(kernel, 4, 256, "float32", implementation=kernel) == 0
    assert softmax_calls(kernel, (4, 256), "float32", implementation=kernel) == 0
    monkeypatch.setenv("PADDLEJAX_KERNELS", "off")
    with pytest.raises(ValueError, match="PADDLEJAX_KERNELS"):
        loss_calls(kernel, 4, 256, "float32")


def attention_calls(kernel, dtype="bfloat16", queries=1000, **options):
    shapes = Shape((2, queries, 4, 80), dtype), Shape((2, 1100, 2, 80), dtype)
    return kernel_calls(kernel, lambda q, k: attention(q, k, k, **options), *shapes)


def test_attention_lowers_and_is_the_default_where_it_serves(kernel, pretend):
    pretend("h100" if kernel == "mosaic_gpu" else "v5e")
    with jax.enable_x64():
        assert attention_calls(kernel, is_causal=True) == 3
    assert attention_calls(kernel, queries=1) == attention_calls(kernel, "float16", 1) == 0
    assert attention_calls("mosaic_gpu", "float32") == 0


def test_cudnn_comes_first_where_it_serves(pretend, monkeypatch):
    stand_in_for_cudnn(monkeypatch)
    pretend("a100")
    assert attention_calls("cudnn", is_causal=True, query_offset=0, key_lengths=9) == 2
    assert attention_calls("cudnn", is_causal=True) == 0


@pytest.mark.parametrize("shape", [(4096, 11008), (1001, 50257), (12, 3)])
def test_the_sparse_product_lowers_and_is_the_default_for_decoding(kernel, pretend, shape):
    pretend("h100" if kernel == "mosaic_gpu" else "v5e")
    packed, (platform, call) = jax.eval_shape(pack_2_4, Shape(shape, "bfloat16")), TARGETS[kernel]

    def calls(rows):
        traced = jax.jit(lambda *x: sparse_matmul(*x)).trace(
            Shape((rows, shape[0]), "bfloat16"), packed
        )
        return traced.lower(lowering_platforms=(platform,)).as_text().count(call)

    with jax.enable_x64(shape[0] == 12):
        assert [calls(1), calls(3), calls(512)] == [1, 1, 0]
