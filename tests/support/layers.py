"""Making a recorded layer, in Paddle or here."""


def build(nn, name, arguments, options, **rngs):
    """A stack gets two layers. A loop's first argument names its cells."""
    kind = getattr(nn, name)
    if name in ("TransformerEncoder", "TransformerDecoder"):
        norm = nn.LayerNorm(arguments[0]) if options.get("normalize_before") else None
        return kind(getattr(nn, f"{name}Layer")(*arguments, **options, **rngs), 2, norm)
    if name in ("RNN", "BiRNN"):
        cell, *sizes = arguments
        cells = [getattr(nn, cell)(*sizes, **rngs) for _ in range(1 + (name == "BiRNN"))]
        return kind(*cells, **options)
    return kind(*arguments, **options, **rngs)
