"""Each example learns, by the figures that it prints."""

import re

import numpy as np
import pytest
from flax import nnx

from paddlejax import io, models
from paddlejax._core.paths import leaves_by_path
from paddlejax.models import _resnet
from scripts.examples import fine_tune_packed, language_model, linen_loop, ppo, prune_checkpoint
from tests.support import store
from tests.support.published import add_tokenizer, publish


def figures(output):
    lines = re.findall(r"^(.+): (\d+\.\d+)$", output, re.MULTILINE)
    return {label: float(value) for label, value in lines}


def test_the_linen_loop_learns_the_digits_and_ends_sparse(capsys):
    linen_loop.main([])
    found = figures(capsys.readouterr().out)
    assert found["averaged accuracy"] > 0.95
    assert found["Dense_0 density"] == found["Dense_1 density"] == 0.5


def test_ppo_finds_the_shortest_way_from_every_cell(capsys):
    ppo.main([])
    drawn = capsys.readouterr().out[-len(ppo.MAZE) :]
    moves = {"^": -10, "v": 10, "<": -1, ">": 1}
    distance = {ppo.MAZE.index("G"): 0}
    for cell in (frontier := list(distance)):
        for neighbour in (cell + move for move in moves.values()):
            if ppo.MAZE[neighbour] == "." and neighbour not in distance:
                distance[neighbour] = distance[cell] + 1
                frontier.append(neighbour)
    assert len(frontier) == ppo.MAZE.count(".") + 1
    assert all(distance[cell + moves[drawn[cell]]] == distance[cell] - 1 for cell in frontier[1:])


def test_the_language_model_learns_what_follows_but_cannot_see_it(tmp_path, capsys):
    """Half the words are one of eight at random, and each decides the next."""
    pairs = (f"ask{n} reply{n}" for n in np.random.default_rng(0).integers(8, size=5000))
    (tmp_path / "text").write_text(" ".join(pairs))
    language_model.main([str(tmp_path / "text"), "--steps", "80", "--depth", "1"])
    found = figures(capsys.readouterr().out)
    assert found["loss from word counts alone"] == pytest.approx(np.log(16), abs=0.02)
    assert np.log(8) / 2 - 0.02 < found["held-out loss after 80 steps"] < np.log(8) / 2 + 0.15


def test_the_language_model_beats_word_counts_on_real_text(capsys):
    language_model.main([])
    found = figures(capsys.readouterr().out)
    assert found["held-out loss after 300 steps"] < found["loss from word counts alone"] - 0.3


def assert_two_in_four(state, layers):
    """In Paddle's layouts: a convolution's inputs are on axis 1, and a linear layer's on axis 0."""
    weights = [w if w.ndim == 2 else w.swapaxes(0, 1) for w in state.values() if w.ndim > 1]
    most = [(w.reshape(-1, 4, w[0].size) != 0).sum(1).max() for w in weights if len(w) >= 4]
    assert most == [2] * layers


def test_a_checkpoint_is_pruned_and_fine_tuned(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(_resnet._DEPTHS, 4, (_resnet._BasicBlock, (1,)))  # Quick to compile.
    random = np.random.default_rng(0)
    model = nnx.eval_shape(lambda: models.ResNet(depth=4, num_classes=2, rngs=nnx.Rngs(0)))
    state = {
        key: random.normal(0, 0.05, leaf.shape).astype(np.float32)
        + key.endswith(("_variance", "bn1.weight"))
        for key, leaf in leaves_by_path(nnx.state(model)).items()
    }
    io.save(state, tmp_path / "dense")
    labels = np.arange(200) % 2
    images = random.normal(labels[:, None, None, None], 0.3, (200, 3, 2, 2))
    np.savez(tmp_path / "data.npz", images=images, labels=labels)

    files = [str(tmp_path / name) for name in ("dense", "data.npz", "sparse")]
    prune_checkpoint.main([*files[:2], "--out", files[2], "--steps", "60"])
    found = figures(capsys.readouterr().out)
    assert found["pruned accuracy"] < 0.8 < 0.95 < found["fine-tuned accuracy"]
    assert_two_in_four(io.load(files[2]), 3)


def test_with_no_arguments_it_prunes_a_checkpoint_of_its_own(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    prune_checkpoint.main([])
    assert figures(capsys.readouterr().out)["fine-tuned accuracy"] > 0.95
    assert_two_in_four(io.load("runs/pruned/sparse.pdparams"), 21)


@pytest.mark.parametrize(
    ("example", "arguments", "message"),
    [
        (language_model, ["absent"], "cannot read absent"),
        (language_model, ["short"], "has 2 words"),
        (prune_checkpoint, ["other"], "needs DATA"),
        (prune_checkpoint, ["other", "data"], "not a plain ResNet"),
        (prune_checkpoint, ["other", "data", "--out", "other"], "other exists"),
    ],
)
def test_a_mistake_is_named(example, arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short").write_text("Too short")
    io.save({"weight": np.ones(2)}, "other")
    with pytest.raises(SystemExit, match="2"):
        example.main(arguments)
    assert message in capsys.readouterr().err


def test_packed_fine_tuning_learns_what_follows(tmp_path, capsys):
    """Each document counts up from a word of its own, to one of several lengths."""
    folder = publish(tmp_path / "model", store.load("torch_decoders")["tiny"]["llama"])
    words = add_tokenizer(folder)
    documents = (" ".join(words[a : a + n]) for a in range(3, 25) for n in range(6, 15))
    (tmp_path / "text").write_text("\n\n".join(documents))
    options = f"--model {folder} --length 64 --steps 200 --learning-rate 0.03".split()
    fine_tune_packed.main([str(tmp_path / "text"), *options])
    found = figures(capsys.readouterr().out)
    assert found["share of the rows that is text"] > 0.9
    assert found["held-out loss after"] < 0.6 < 3 < found["held-out loss before"]
