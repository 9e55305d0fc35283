import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlejax import optimizer
from paddlejax.training.augment import augment
from paddlejax.training.errors import UserError
from paddlejax.training.recipe import Recipe
from paddlejax.training.results import run_folder
from paddlejax.training.settings import Settings
from tests.support.helpers import trajectory


@given(st.integers(1, 12), st.integers(2, 900))
def test_the_average_covers_the_steps_that_the_recipe_says(epochs, images):
    recipe = Recipe.of(Settings(epochs=epochs), images)
    assert 0 < recipe.dense_steps <= recipe.averaging_start < recipe.steps
    rates = jax.vmap(recipe.schedule())(jnp.arange(recipe.steps))
    assert 0 <= rates.min() <= rates.max() <= recipe.learning_rate * 1.0001
    _, state = trajectory(recipe.average(), jnp.zeros(()), jnp.ones(recipe.steps))
    middle = (recipe.averaging_start + 1 + recipe.steps) / 2
    assert optimizer.averaged_params(state, 0.0) == pytest.approx(middle)


def test_augmentation_shifts_within_an_eighth_and_flips_on_request():
    dots = jnp.zeros((500, 16, 32, 1)).at[:, 8, 8].set(1)

    def centres(kind):
        moved = augment(jax.random.key(0), dots, kind)[..., 0]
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
