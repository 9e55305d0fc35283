import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlejax import optimizer
from paddlejax.training.data.augment import augment
from paddlejax.training.recipe import Recipe
from paddlejax.training.results import run_folder
from paddlejax.training.runtime.errors import UserError
from paddlejax.training.settings import Settings
from tests.support.helpers import trajectory

recipes = st.builds(Recipe.of, st.builds(Settings, epochs=st.integers(1, 12)), st.integers(2, 900))


@given(recipes)
def test_the_average_covers_the_steps_that_the_recipe_says(recipe):
    assert 0 < recipe.dense_steps <= recipe.averaging_start < recipe.steps

    @jax.jit
    def average(start, updates):
        return optimizer.averaged_params(trajectory(recipe.average(), start, updates)[1], start)

    middle = (recipe.averaging_start + 1 + recipe.steps) / 2
    assert float(average(np.float32(0), np.ones(recipe.steps, "f"))) == pytest.approx(middle)


@given(recipes)
def test_the_schedule_follows_its_equation(recipe):
    def cosine(step, start, end):
        return (1 + np.cos(np.pi * np.minimum((step - start) / max(1, end - start), 1))) / 2

    steps, dense = np.arange(200) % recipe.steps, recipe.dense_steps  # One shape compiles once.
    warm_up = dense // 10
    expected = np.select(
        [steps < warm_up, steps < dense],
        [steps / max(1, warm_up), cosine(steps, warm_up, dense)],
        0.1 + 0.4 * cosine(steps, dense, recipe.averaging_start),
    )
    rates = np.asarray(recipe.schedule()(jax.device_put(steps))) / recipe.learning_rate
    assert 0 <= rates.min() <= rates.max() <= 1.0001
    np.testing.assert_allclose(rates, expected, atol=1e-6)


def test_augmentation_shifts_within_an_eighth_and_flips_on_request():
    dots = np.zeros((500, 16, 32, 1), "f")
    dots[:, 8, 8] = 1

    def centres(kind):
        moved = np.asarray(jax.jit(lambda x: augment(jax.random.key(0), x, kind))(dots))[..., 0]
        return moved.sum(2) @ np.arange(16) - 8, moved.sum(1) @ np.arange(32) - 8

    assert not np.any(centres("none"))
    down, across = centres("shift")
    assert 1 < abs(down).max() <= 2 < abs(across).max() <= 4
    assert (centres("flip")[1] > 8).mean() == pytest.approx(0.5, abs=0.1)


def test_results_that_appear_during_a_run_are_kept_and_so_are_ours(tmp_path):
    run_folder.check_free(tmp_path, ["a"], overwrite=False)
    (tmp_path / "a").write_text("theirs")
    with pytest.raises(UserError, match="Another run"):
        run_folder.write(tmp_path, {"a": b"ours"}, overwrite=False)
    assert sorted(file.read_text() for file in tmp_path.rglob("a")) == ["ours", "theirs"]


def test_a_failed_write_leaves_the_earlier_results(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(FileNotFoundError):
        run_folder.write(tmp_path, {"a": b"new", "missing/b": b""}, overwrite=True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "old")]
