"""Under any name, a file is written so that it opens, or not at all."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from paddlejax import io, nn
from paddlejax.io._array_files import read, write_safetensors

X = np.ones((1, 2), np.float32)
FORMATS = {
    ".pdparams": (lambda path: io.save({"a": X}, path), lambda path: io.load(path)["a"]),
    ".safetensors": (lambda path: write_safetensors(path, {"a": X}), lambda path: read(path)["a"]),
    ".export": (
        lambda path: io.export_model(nn.ReLU(), path, X, platforms=["cpu"]),
        lambda path: io.load_exported(path)(X),
    ),
}


@given(st.text("a[]*?%#:~ é.\\\n-", min_size=1, max_size=6).filter(lambda name: name != ".."))
@example("\udcff")
@example("😀" * 60)
def test_what_is_written_under_a_name_opens(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("names") / name
    for suffix, (write, load) in FORMATS.items():
        path = folder / f"{name}{suffix}"
        try:
            write(path)
        except (OSError, ValueError):
            assert name == "\udcff"
            assert not path.exists()
        else:
            assert load(path).tolist() == X.tolist()
