"""The special functions that the families share.

Textbook formulas lose their digits by subtracting large, nearly equal terms. Here an answer is a
sum of terms of one sign, each fed a difference that was taken from the raw parameters. That is why
many functions take a difference beside its two operands, which may have been rounded.

- `exact`: sums, products and quotients that keep their digits and their range.
- `logs`: logarithms of ratios, and the deviance `x ln(x / m) + m - x`.
- `exprel`: `ln((exp(t) - 1) / t)` and its derivatives.
- `split`: a probability with its complement and both logarithms.
- `stirling`: what is left of `ln Γ` and `ψ` after their leading terms.
- `masses`: log masses and densities in Loader's form, and sums over a binomial's support.
- `simplex`: probability vectors, from logits or from weights.
- `tails`: the regularised incomplete gamma and beta functions.

All work in float32 and float64 and can be differentiated repeatedly. To that end the unused branch
of a `where` gets a harmless input, since its zero weight would turn an infinity into NaN.
"""
