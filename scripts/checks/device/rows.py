"""Everything that is checked or timed, in the order in which it starts. A new row goes here."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from scripts.benchmarks import rows as benchmark
from tests.support import store

DTYPES = ("bfloat16", "float32")
BANDWIDTH = "timings/bandwidth"
Shape = tuple[int, ...]


class Check(NamedTuple):
    """`function(*arguments)` runs in a process on the device, and returns `{"errors": {...}}`.

    Each error is in units of its tolerance. A kernel's check also returns its `kernel_calls`, of
    which there must be at least this many.
    """

    name: str
    function: str
    arguments: tuple[Any, ...] = ()
    kernel_calls: int = 0


class Timing(NamedTuple):
    """A workload of the benchmark, whose program must hold at least `kernel_calls`."""

    name: str
    work: benchmark.Row
    kernel_calls: int = 0


Row = Check | Timing


class Setup(NamedTuple):
    """A run on the card, or a rehearsal, in which `kernel` is interpreted at tiny sizes."""

    rehearsal: bool = False
    kernel: str = "mosaic_gpu"
    attention_kernel: str = "mosaic_gpu"

    def size(self, full: Any, tiny: Any) -> Any:
        return tiny if self.rehearsal else full

    def options(self, named: bool = False) -> dict[str, Any]:
        """A kernel's keyword arguments. Unless it is `named`, the default has to reach it."""
        chosen = {"implementation": self.kernel, "interpret": self.rehearsal}
        return chosen if named or self.rehearsal else {}


def group(row: Row) -> str:
    """The first two parts of the name. A group's rows run much the same code."""
    return "/".join(row.name.split("/")[:2])


def choose(names: Sequence[str], setup: Setup) -> list[Row]:
    """The rows whose name holds one of `names`. Default: all, or in a rehearsal one of a group."""
    rows = [*_models(setup), *_kernels(setup), *_attention(setup), *_derivatives(setup)]
    rows += [*_others(setup), *_distributions(), *_timings(setup)]
    if unknown := [name for name in names if not any(name in row.name for row in rows)]:
        raise ValueError(f"No row's name holds {', '.join(unknown)}. --list prints the names.")
    if not names:
        first = {group(row): row.name for row in reversed(rows)}
        return [row for row in rows if not setup.rehearsal or first[group(row)] == row.name]
    chosen = [row.name for row in rows if any(name in row.name for name in names)]
    chosen += [BANDWIDTH] * any(name.startswith("timings/") for name in chosen)
    return [row for row in rows if row.name in chosen]


def _check(name: str, function: str, *arguments: Any, kernel_calls: int = 0) -> Check:
    return Check(name, f"scripts.checks.device.parts.{function}", arguments, kernel_calls)


def _name(*parts: str | Shape) -> str:
    return "/".join(p if isinstance(p, str) else "x".join(map(str, p)) for p in parts if p)


def _kernels(setup: Setup) -> Iterator[Row]:
    """Ragged rows end in part of a window. The default takes no row of an odd length."""
    long, ragged = (2, 512, 20480), (3, 343, 16392)
    # The function, the variant, the shape, that of a rehearsal, and whether to name the kernel.
    for function, variant, shape, tiny, named in (
        ("masked_softmax", "additive", long, (2, 2, 136), False),
        ("masked_softmax", "boolean", long, (2, 2, 136), False),
        ("masked_softmax", "padding", long, (2, 2, 136), False),
        ("masked_softmax", "unmasked", long, (2, 2, 136), False),
        ("masked_softmax", "additive", ragged, (1, 3, 136), False),
        ("masked_softmax", "boolean", ragged, (1, 3, 136), False),
        ("masked_softmax", "padding", (2, 64, 50257), (2, 2, 51), True),
        ("masked_softmax", "additive", (16, 128, 1000), (2, 4, 40), True),
        ("masked_softmax", "boolean", (16, 127, 51), (1, 3, 51), True),
        ("causal_softmax", "causal", (16, 1024, 1024), (1, 8, 8), False),
        ("causal_softmax", "causal", (1, 4096, 4096), (1, 4, 136), False),
        ("causal_softmax", "causal", (3, 1035, 1032), (1, 5, 3), False),
        ("causal_softmax", "causal", (1, 1024, 20488), (1, 3, 136), False),
        ("softmax_cross_entropy", "plain", (1024, 32768), (4, 136), False),
        ("softmax_cross_entropy", "smoothed", (1027, 32008), (3, 136), False),
        ("softmax_cross_entropy", "smoothed", (128, 50257), (3, 51), True),
        ("softmax_cross_entropy", "plain", (2048, 1000), (4, 40), True),
        ("linear_cross_entropy", "smoothed", (1024, 256, 32000), (4, 8, 136), True),
        ("linear_cross_entropy", "plain", (515, 256, 50257), (3, 8, 51), True),
    ):
        for dtype in DTYPES:
            name = _name("kernels", function, variant, "named" * named, shape, dtype)
            arguments = function, variant, setup.size(shape, tiny), dtype, setup.options(named)
            yield _check(name, "kernels.check", *arguments, kernel_calls=2)
    for shape in ((1, 4096, 4096), (4, 1001, 3000), (2, 576, 1531)):
        for dtype in DTYPES:
            arguments = "sparse_matmul", "", setup.size(shape, (2, 12, 8)), dtype, setup.options()
            yield _check(
                _name("kernels/sparse_matmul", shape, dtype),
                "kernels.check",
                *arguments,
                kernel_calls=1,
            )
    shape = 1024, 256, 32000
    for dtype in DTYPES:  # Its default is XLA on every device.
        arguments = "linear_cross_entropy", "smoothed", setup.size(shape, (4, 8, 136)), dtype, {}
        name = _name("kernels", "linear_cross_entropy", "default", shape, dtype)
        yield _check(name, "kernels.check", *arguments)


def _attention(setup: Setup) -> Iterator[Row]:
    """Sizes are the batch, queries, keys, heads, key heads, and the two widths."""
    ragged = 2, 1000, 1300, 4, 2
    for back_end, features, sizes, dtype in (
        ("own", "causal", (2, 2048, 2048, 4, 4, 128, 128), "bfloat16"),
        ("own", "unmasked", (2, 2048, 2048, 4, 2, 64, 64), "float16"),
        ("own", "causal,window,offset,lengths", (*ragged, 128, 128), "bfloat16"),
        ("own", "padding,segments", (*ragged, 80, 40), "bfloat16"),
        ("own", "bias,hidden_rows,dropout", (*ragged, 128, 128), "bfloat16"),
        ("own", "attend,dropout", (*ragged, 64, 64), "float16"),
        ("cudnn", "causal,top_left,lengths", (*ragged, 128, 128), "bfloat16"),
        ("cudnn", "causal", (2, 1000, 1000, 4, 2, 64, 64), "float16"),
        ("xla", "causal,segments,bias,dropout", (*ragged, 64, 64), "float32"),
    ):
        name = _name("attention", back_end, features, sizes, dtype)
        options = {"implementation": back_end, "interpret": setup.rehearsal}
        if back_end == "own":
            options["implementation"] = setup.attention_kernel
        calls = 0 if setup.rehearsal else {"own": 3, "cudnn": 2, "xla": 0}[back_end]
        arguments = setup.size(sizes, (1, 8, 8, 1, 1, 8, 8)), features.split(","), dtype, options
        yield _check(name, "attention.check", *arguments, kernel_calls=calls)


def _derivatives(setup: Setup) -> Iterator[Row]:
    for function, shape in (
        ("cross_entropy", (1024, 32000)),
        ("masked_softmax", (1024, 20480)),
        ("causal_softmax", (1024, 1024)),
    ):
        arguments = function, setup.size(shape, (4, 8)), setup.options()
        name = _name("derivatives", "second_order", function, shape)
        yield _check(name, "derivatives.check", *arguments, kernel_calls=1)


def _models(setup: Setup) -> Iterator[Row]:
    """These take longest to compile."""
    for precision in ("default", "highest"):
        size = setup.size((16, 32), (4, 8))
        yield _check(f"resnet/step/{precision}", "resnet.check", *size, precision)
    yield _check("resnet/trainer", "trainer.check", *setup.size((64, 60), (16, 30)))


def _others(setup: Setup) -> Iterator[Row]:
    for dtype in DTYPES:
        shape = setup.size((1024, 512), (8, 4))
        yield _check(f"transforms/chained/{dtype}", "transforms.check", shape, dtype)
    for kind, tokens in (
        ("ordinary", 128),
        ("constrained", 128),
        ("huge", 128),
        ("ordinary", 2048),
    ):
        size = setup.size((tokens, 16, 37), (12, 2, 5))
        yield _check(f"crf/loss_and_path/{kind}/{tokens}", "crf.check", *size, kind)
    for function in ("export_model", "summary"):
        yield _check(f"io/{function}", f"traced.{function}", setup.size(1024, 8))


def _distributions() -> Iterator[Row]:
    for given in ("arguments", "constants", "eager"):
        yield _check(f"distributions/extremes/{given}", "distributions.extremes", given)
    cases = store.load("distribution_grid")["cases"]
    for family, member in dict.fromkeys((case["family"], case["op"]) for case in cases):
        yield _check(f"distributions/grid/{family}/{member}", "distributions.grid", family, member)


def _timings(setup: Setup) -> Iterator[Row]:
    """At these sizes a call takes several times as long as its launch, and outgrows the cache."""
    yield Timing(BANDWIDTH, benchmark.copy(setup.size(2**28, 2**16)))
    tiny = 1, 1, 4, 4
    long, square = setup.size((10, 1, 1024, 20480), tiny), setup.size((10, 16, 1024, 1024), tiny)
    loss = benchmark.cross_entropy(setup.size((8192, 32000), (2, 8)))
    head = benchmark.linear_cross_entropy(setup.size((8192, 1024, 32000), (2, 8, 8)))
    default, named = setup.options(), setup.options(named=True)
    works: tuple[tuple[str, benchmark.Row, dict[str, Any], int], ...] = (
        ("softmax_cross_entropy/both", loss, default, 2),
        ("masked_softmax/padding/both", benchmark.softmax(long, "padding", True), default, 2),
        ("causal_softmax/both", benchmark.softmax(square, "causal", True), default, 2),
        ("linear_cross_entropy/named", head, named, 2),
        ("linear_cross_entropy/default", head, {}, 0),
        ("masked_softmax/padding/forward", benchmark.softmax(long, "padding", False), default, 1),
        ("causal_softmax/forward", benchmark.softmax(square, "causal", False), default, 1),
        *(
            (
                f"sparse_matmul/{rows}",
                benchmark.sparse_matmul(setup.size((rows, 8192, 28672), (1, 8, 8))),
                default,
                1,
            )
            for rows in (1, 4)
        ),
    )
    # Our own kernel, since the default is cuDNN for these. That is what "plain JAX" calls.
    own = {"implementation": setup.attention_kernel, "interpret": setup.rehearsal}
    for kind, width, backward in (
        ("unmasked", 128, False),
        ("causal", 128, False),
        ("causal", 128, True),
        ("causal", 64, True),
    ):
        work = benchmark.attention(
            setup.size((2, 8192, 2048 // width, width), tiny), kind, backward
        )
        work = work._replace(peers=("plain JAX", "torch"), settings=work.settings._replace(**own))
        name = _name("timings/attention", kind, str(width), "both" if backward else "forward")
        yield Timing(name, benchmark.in_bfloat16(work), 0 if setup.rehearsal else 1 + 2 * backward)
    for dtype in DTYPES:
        for name, work, options, kernel_calls in works:
            work = work._replace(settings=work.settings._replace(**options))
            if dtype == "bfloat16":
                work = benchmark.in_bfloat16(work)
            else:
                work = benchmark.at_precision(work, "tf32")  # What JAX's users get.
            yield Timing(f"timings/{name}/{dtype}", work, kernel_calls)
