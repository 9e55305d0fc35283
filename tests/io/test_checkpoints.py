import contextlib
import json
import shutil
import threading

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from flax import nnx
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from paddlejax import asp, nn, optimizer
from paddlejax._core.paths import leaves_by_path
from paddlejax.io import Checkpoints
from paddlejax.io._checkpoints import files as checkpoint_files
from paddlejax.io._checkpoints import leaves as checkpoint_leaves
from tests.support.helpers import normal, run_python
from tests.support.models_and_runs import filled

TX = optimizer.master_weights(
    optax.chain(
        optimizer.momentum(0.1),
        asp.sparsify(start_step=1),
        optimizer.model_average(0.0, min_average_window=2, max_average_window=2),
    )
)


def state_of(step):
    return {"w": np.full(2000, step, np.float32)}


@pytest.fixture
def saved(tmp_path):
    with Checkpoints(tmp_path / "run") as checkpoints:
        for step in (9, 10):
            checkpoints.save(step, state_of(step))
    return checkpoints


def names(checkpoints):
    return sorted(path.name for path in checkpoints.directory.glob("[!.]*"))


def test_with_no_checkpoint_the_state_comes_back_and_nothing_is_made(tmp_path):
    state = state_of(1)
    assert Checkpoints(tmp_path / "run").resume(state) == (state, 0)
    assert not any(tmp_path.iterdir())


def test_a_model_its_optimizer_and_key_carry_on_exactly_despite_donation(tmp_path):
    layer = filled(lambda: nn.Linear(8, 4, dtype=jnp.bfloat16, rngs=nnx.Rngs(0)))

    @jax.jit
    def fresh():
        model = jax.tree.map(jnp.copy, layer)
        return model, nnx.Optimizer(model, TX, wrt=nnx.Param), jax.random.key(1)

    @jax.jit(donate_argnums=0)
    def step(state):
        model, trainer, key = state
        key, draw = jax.random.split(key)
        x = jax.random.normal(draw, (8,), jnp.bfloat16)
        trainer.update(model, nnx.grad(lambda model: jnp.sin(model(x)).sum())(model))
        return model, trainer, key

    straight = step(step(step(fresh())))
    Checkpoints(tmp_path).save(straight[1].step[...], straight)
    straight = step(step(straight))
    resumed, count = Checkpoints(tmp_path).resume(jax.eval_shape(fresh))
    assert count == 3
    resumed = step(step(resumed))
    chex.assert_trees_all_equal(*(jax.tree.leaves(state[:2]) for state in (resumed, straight)))
    assert resumed[2] == straight[2]


@settings(max_examples=8)
@given(
    st.lists(
        st.one_of(
            arrays.arrays(
                arrays.floating_dtypes(sizes=(16, 64)) | arrays.integer_dtypes() | st.just(bool),
                arrays.array_shapes(min_dims=0, min_side=0),
            ),
            st.integers(),
            st.floats(),
            st.text(),
        ),
        max_size=12,
    )
)
def test_any_leaves_come_back(tmp_path_factory, leaves):
    checkpoints = Checkpoints(tmp_path_factory.mktemp("any"))
    checkpoints.save(1, leaves)
    checkpoints.save(1, leaves)
    blank = [np.zeros_like(x) if isinstance(x, np.ndarray) else type(x)() for x in leaves]
    np.testing.assert_equal(checkpoints.resume(blank), (leaves, 1))


def test_each_leaf_takes_the_kind_of_the_one_it_replaces(tmp_path):
    transposed, keys = normal(3, 2).T, jax.random.split(jax.random.key(1, impl="rbg"))
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(0, [jnp.int32(4), 5, jnp.asarray(0.5), transposed, keys])
    like = [0, jnp.int32(0), jnp.asarray(0.0), jnp.zeros((2, 3)), keys[::-1]]
    found, _ = checkpoints.resume(like)
    assert list(map(type, found)) == list(map(type, like))
    assert (found[:3], found[2].weak_type, found[3].committed) == ([4, 5, 0.5], True, False)
    assert (found[3] == transposed).all()
    assert (found[4] == keys).all()


def test_abstract_leaves_are_placed_on_the_current_mesh(saved):
    with jax.set_mesh(mesh := jax.make_mesh((1,), ("x",))):
        like = jax.eval_shape(lambda: {"w": jnp.zeros(2000, out_sharding=jax.P("x"))})
        assert saved.resume(like)[0]["w"].sharding == jax.NamedSharding(mesh, jax.P("x"))


def test_save_returns_before_the_files_appear_and_later_edits_are_not_saved(tmp_path, monkeypatch):
    go_on, write = threading.Event(), checkpoint_files.write
    monkeypatch.setattr(checkpoint_files, "write", lambda *all: go_on.wait(60) and write(*all))
    checkpoints, state = Checkpoints(tmp_path), state_of(1)
    checkpoints.save(1, state)
    state["w"] += 1
    assert names(checkpoints) == []
    go_on.set()
    assert (checkpoints.resume(state)[0]["w"] == 1).all()


def test_only_the_newest_are_kept_and_steps_must_rise(saved):
    with Checkpoints(saved.directory, keep=2) as checkpoints:
        checkpoints.save(11, state_of(11))
        checkpoints.save(11, state_of(11))
        for step in (3, 11):
            with pytest.raises(ValueError, match="holds step 11 already"):
                checkpoints.save(step, state_of(0))
    assert names(saved) == ["10", "11"]


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    "damage", [flip_a_bit, lambda file: file.write_bytes(b""), lambda file: file.unlink()]
)
def test_damage_to_any_file_falls_back_with_a_warning(saved, damage, tmp_path):
    files = [path for path in (saved.directory / "10").rglob("*") if path.is_file()]
    assert len(files) > 3
    for i, file in enumerate(files):
        checkpoints = Checkpoints(shutil.copytree(saved.directory, tmp_path / str(i)))
        damage(checkpoints.directory / file.relative_to(saved.directory))
        with pytest.warns(UserWarning, match="checkpoint 10 is damaged.*back to step 9"):
            state, step = checkpoints.resume(state_of(0))
        assert (step, set(state["w"])) == (9, {9})
    with checkpoints:
        checkpoints.save(10, state)
    assert names(checkpoints) == ["10", "10.damaged", "9"]


def test_if_all_are_damaged_nothing_starts_afresh(saved):
    for manifest in saved.directory.glob("*/checkpoint.json"):
        manifest.write_text("[")
    with pytest.raises(ValueError, match=r"No checkpoint .* is intact"):
        saved.resume(state_of(0))
    assert names(saved) == ["10", "9"]


def test_a_later_format_is_refused_and_left_alone(saved):
    (saved.directory / "10/checkpoint.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(ValueError, match="Upgrade paddlejax"):
        saved.resume(state_of(0))
    assert names(saved) == ["10", "9"]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"v": 1}, "It lacks v. The state lacks w."),
        ({"w": np.ones(3, np.float32)}, r"w \(saved float32\[2000\], now float32\[3\]\)"),
        ({"w": np.ones(2000, np.float16)}, "now float16"),
    ],
)
def test_another_state_is_refused_by_path(saved, state, message):
    with pytest.raises(ValueError, match=message):
        saved.resume(state)


@contextlib.contextmanager
def files_up_to(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_write_that_fails_is_reported_and_loses_nothing(saved, caplog):
    checkpoints = Checkpoints(saved.directory, keep=1)
    with files_up_to(2**22):
        checkpoints.save(11, np.ones(2**20))
        with pytest.raises(OSError, match=r"step 11 .*File too large.*intact"):
            checkpoints.wait()
    assert sorted(path.name for path in saved.directory.iterdir()) == [".paddlejax.lock", "10", "9"]
    assert checkpoints.resume(state_of(0))[1] == 10
    assert "Traceback" not in caplog.text


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(ValueError, match="keep must be"):
        Checkpoints(tmp_path, keep=0)
    with pytest.raises(ValueError, match="no local path"):
        Checkpoints("gs://bucket/run")
    with pytest.raises(ValueError, match="step must be"):
        Checkpoints(tmp_path).save(1.5, {})
    with pytest.raises(TypeError, match="f is a builtin"):
        Checkpoints(tmp_path).save(1, {"f": len})
    with pytest.raises(TypeError, match="under jit"):
        jax.jit(lambda x: Checkpoints(tmp_path).save(1, x))(1.0)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (0.93, np.int32),
        (np.nan, np.int32),
        (np.inf, np.int32),
        (300, np.int8),
        (-1, np.uint32),
        (2, bool),
        (2**24 + 1, np.float32),
        (257, jnp.bfloat16),
        (1e300, np.float32),
        (1e-9, np.float16),
    ],
)
def test_a_number_that_its_array_cannot_hold_is_a_misfit(value, dtype):
    index = checkpoint_leaves.describe({"best": value})
    with pytest.raises(ValueError, match=r"would lose their value: best \(saved"):
        checkpoint_leaves.check_fits(index, {"best": np.zeros((), dtype)}, "It")


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (0.93, np.float32),
        (0.93, jnp.bfloat16),
        (-np.inf, np.float32),
        (np.nan, np.float32),
        (3.0, np.int32),
        (3, np.float32),
        (True, np.int32),
    ],
)
def test_a_number_resumes_into_an_array_that_holds_it(value, dtype):
    index, like = checkpoint_leaves.describe([value]), [np.zeros((), dtype)]
    checkpoint_leaves.check_fits(index, like, "It")
    (found,) = checkpoint_leaves.restore(index, {}, like)
    assert found.tobytes() == np.asarray(value, dtype).tobytes()


@settings(max_examples=25)
@given(st.text("a[]!*?%#: é{}'-.|@&=\n~", min_size=1, max_size=8).filter(lambda name: name != ".."))
@example("lr[0.1]")
@example("a%20b|zarr:")
@example("x.orbax-checkpoint-tmp-1")
def test_a_checkpoint_resumes_under_any_path(tmp_path_factory, name):
    directory = tmp_path_factory.mktemp("paths") / name / name
    with Checkpoints(directory) as checkpoints:
        checkpoints.save(1, {"a": np.arange(3.0)})
    state, step = Checkpoints(directory).resume({"a": np.zeros(3)})
    assert (state["a"].tolist(), step) == ([0, 1, 2], 1)


@pytest.mark.parametrize(
    ("name", "cause"), [("a\\b", "backslash"), ("\udcff", "UTF-8"), ("a.__lock", "__lock")]
)
def test_a_path_that_orbax_cannot_use_is_refused_at_once(tmp_path, name, cause):
    with pytest.raises(ValueError, match=cause):
        Checkpoints(tmp_path / name)


@settings(max_examples=25)
@given(st.lists(st.text("a0./~% \\é\0\ud800", max_size=4), min_size=1, max_size=8, unique=True))
@example(["a", "a/0", "a/.zarray", "a.b", "a.__lock", "", "..", "x" * 400])
def test_leaves_come_back_under_any_names(tmp_path_factory, names):
    state = {name: np.full(2, i) for i, name in enumerate(names)}
    checkpoints = Checkpoints(tmp_path_factory.mktemp("names"))
    checkpoints.save(1, state)
    np.testing.assert_equal(checkpoints.resume(jax.tree.map(np.zeros_like, state))[0], state)


def test_rare_dtypes_come_back(tmp_path):
    dtypes = [np.longdouble, jnp.float8_e4m3fn, jnp.int4, ">f4", np.complex64, "m8[s]"]
    state = [np.arange(6).reshape(2, 3).astype(dtype).T for dtype in dtypes]
    state += [np.longdouble(1) / 3, jnp.ones((3, 2), jnp.float8_e5m2)]
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(1, state)
    found, _ = checkpoints.resume([leaf - leaf for leaf in state])
    for leaf, expected in zip(found, state, strict=True):
        assert (leaf.dtype.name, leaf.tolist()) == (expected.dtype.name, expected.tolist())


def test_64_bits_are_not_narrowed(tmp_path):
    state = [np.array([2**40]), np.array([0.1])]
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(1, state)
    found, _ = checkpoints.resume([jax.ShapeDtypeStruct(x.shape, x.dtype) for x in state])
    assert [x.tolist() for x in found] == [[2**40], [0.1]]


def test_orbax_alone_reads_each_array_under_its_path(tmp_path):
    layer = filled(lambda: nn.Linear(8, 4, dtype=jnp.bfloat16, rngs=nnx.Rngs(0)))
    params = nnx.state(layer, nnx.Param)
    state = {"model": params, "tx": (None, TX.init(params)), "a/b.c": np.ones(2), "epoch": 3}
    with Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(5, state)
    tree = ocp.PyTreeCheckpointer().restore(tmp_path / "5")
    chex.assert_trees_all_equal(tree["model"]["weight"], layer.weight[...], strict=True)
    assert (tree["epoch"], tree["a/b.c"].tolist()) == (3, [1, 1])
    np.testing.assert_equal(leaves_by_path(tree), jax.device_get(leaves_by_path(state)))


def test_shards_outlive_donation_and_resume_on_other_devices(tmp_path):
    run_python(
        f"""
        import jax, numpy as np
        from paddlejax.io import Checkpoints

        def placed(devices, *spec):
            return jax.NamedSharding(jax.make_mesh((devices,), ("d",)), jax.P(*spec))

        w = np.arange(2.0**20, dtype="f4").reshape(-1, 8)
        keys = jax.random.split(jax.random.key(0), 4)
        state = jax.device_put([w, keys, w[:4].astype("float8_e5m2")], placed(4, "d"))
        like = [
            jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=placed(2, *[None] * (x.ndim - 1), "d"))
            for x in state
        ]
        with Checkpoints({str(tmp_path)!r}) as checkpoints:
            checkpoints.save(1, state)
            jax.jit(lambda x: -x, donate_argnums=0)(state[0]).block_until_ready()
            found, _ = checkpoints.resume(like)
        assert [x.sharding for x in found] == [x.sharding for x in like]
        assert (found[0] == w).all() and (found[1] == keys).all()
        assert np.asarray(found[2]).tobytes() == np.asarray(state[2]).tobytes()
        """,
        devices=4,
    )
    assert ocp.PyTreeCheckpointer().restore(tmp_path / "1")[0].sum(dtype=float) == sum(range(2**20))
