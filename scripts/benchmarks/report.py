"""The benchmark's results as a Markdown table and as a chart."""

import sys

_GROUPS = {
    "training.step": "Training steps",
    "ports": "Training steps",
    "training.inference": "Inference",
    "models.resnet": "Inference",
    "models.bert": "Inference",
    "programs": "Paddle's inference models",
    "models.generate": "Generating text",
    "models.pruned": "Packed 2:4 weights",
    "fused.sparse_matmul": "Packed 2:4 weights",
    "fused.attention": "Attention",
    "fused": "Fused softmax and cross-entropy",
    "resizing": "Resizing",
    "models.recurrent": "Other layers and CTC",
    "convolution": "Other layers and CTC",
    "pooling": "Other layers and CTC",
    "ctc": "Other layers and CTC",
    "transforms.mask": "Choosing 2:4 masks",
    "transforms": "Optimizers",
    "distributions.draws": "Sampling",
    "distributions": "KL divergences",
    "tagging": "CRF",
}


def standing(row, limits):
    """The fastest peer, its time over ours, and our share of the machine's limit."""
    times = {name: r["seconds"] for name, r in row["libraries"].items() if "seconds" in r}
    ours, limit = times.pop("paddlejax"), "flops" if row["flops"] else "bytes"
    fastest = min(times, key=times.get, default=None)
    return {
        "fastest_peer": fastest,
        "ratio": fastest and times[fastest] / ours,
        "share_of_limit": row[limit] / ours / limits[limit],
    }


def heading(results):
    machine, limits = results["machine"], results["limits"]
    return (
        f"jax {machine['jax']} on {machine['device']}, {machine['cores']} cores. A copy moves"
        f" {limits['bytes'] / 1e9:.0f} GB/s, and a matmul does {limits['flops'] / 1e9:.0f} GFLOP/s."
        "\n\n| Work | ms | Ratio | Peers, ms | Of the limit | Compile, s | Peak, MB | Growth |\n"
        + "|---" * 8
        + "|"
    )


def line(row):
    peers = dict(row["libraries"])
    ours, share = peers.pop("paddlejax"), row["share_of_limit"]
    in_order = sorted(peers.items(), key=lambda peer: peer[1].get("seconds", float("inf")))
    cells = (
        row["title"],
        _time(ours),
        f"{row['ratio']:.2f}" if row["ratio"] else "",
        ", ".join(f"{name} {_time(result)}" for name, result in in_order),
        f"{share:.0%} {'matmul' if row['flops'] else 'copy'}" if share else "",
        f"{ours.get('compile_seconds', 0):.1f}",
        f"{ours['peak_bytes'] / 1e6:.0f}" if "peak_bytes" in ours else "",
        f"{row['growth']:.1f}" if "growth" in row else "",
    )
    return f"| {' | '.join(cells)} |"


def _time(result):
    if "missing" in result:
        return f"missing ({result['missing']})"
    return f"{1000 * result['seconds']:.{'0f' if result['seconds'] >= 0.1 else '3g'}}"


def group(row: dict) -> str:
    """The kind of work, by the first of `_GROUPS` that the row's workload begins with."""
    workload = row["workload"]
    return next((name for start, name in _GROUPS.items() if workload.startswith(start)), workload)


def chart(results, path):
    """A line for each kind of work, and on it a dot for each row."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        sys.exit("The JSON is written, but the chart needs matplotlib.")
    rows, machine = [row for row in results["rows"] if row["ratio"]], results["machine"]
    groups, ratios = [group(row) for row in rows], [row["ratio"] for row in rows]
    names = [name for name in dict.fromkeys([*_GROUPS.values(), *groups]) if name in groups]
    figure = Figure(figsize=(9, 1.2 + 0.27 * len(names)), dpi=100, layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7ab0" if ratio >= 1 else "#d9742b" for ratio in ratios]
    axes.scatter(ratios, [names.index(name) for name in groups], 36, colours, alpha=0.8)
    low, high = 0.8 * min([1, *ratios]), 1.25 * max([1, *ratios])
    ticks = [x for x in (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64) if low <= x <= high]
    axes.set(xscale="log", xlim=(low, high), ylim=(len(names) - 0.4, -0.6), axisbelow=True)
    axes.set_xticks(ticks, [f"{x}x" for x in ticks])
    axes.set_yticks(range(len(names)), names)
    axes.minorticks_off()
    axes.grid(color="0.92")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(
        f"paddlejax's speed over the fastest peer's ({machine['device']}, {machine['cores']} cores)"
    )
    figure.savefig(path)
