from tests.support import processes
from tests.support.helpers import ROOT, run_python

PREDICT = f"""
    import contextlib, io, sys, jax
    from paddlejax.cli import main
    events = []
    jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
    sys.argv[1:] = ["predict", {str(ROOT / "tests/formats/model-v1.safetensors")!r}]
    with contextlib.redirect_stdout(io.StringIO()):
        assert main() == 0
    print(sorted({{event.rpartition("_")[2] for event in events}} & {{"hits", "misses"}}))
"""


def test_a_second_run_compiles_nothing(tmp_path, monkeypatch):
    for name, value in {"XDG_CACHE_HOME": str(tmp_path), **processes.UNOPTIMIZED}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    assert "misses" in run_python(PREDICT, cache=None)
    assert run_python(PREDICT, cache=None) == "['hits']"
