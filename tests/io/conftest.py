import pytest

from tests.support import store
from tests.support.helpers import ROOT


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A folder of small files that Paddle wrote."""
    folder = tmp_path_factory.mktemp("recorded")
    for name, data in store.load("paddle_files").items():
        (folder / name).write_bytes(data.tobytes())
    return folder


@pytest.fixture(params=["2.6.2", "3.3.1"])
def samples(request):
    folder = ROOT.parent / "shared" / "paddle-files" / request.param
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder
