"""The special functions that the families share.

Textbook formulas lose their digits to cancellation: they subtract large, nearly equal terms. Here
an answer is a sum of terms of one sign, each fed a difference that was taken from the raw
parameters. That is why many functions take a difference beside its two operands, which may have
been rounded.

- `exact`: error-free transformations, clipping and safe division.
- `twofold`: double-word arithmetic. `compensated` evaluates any function in it.
- `logs`: logarithms of ratios, and the Poisson deviance.
- `exprel`: `ln((exp(t) - 1) / t)` and its derivatives.
- `split`: a probability with its complement and both logarithms.
- `stirling`: the remainders of Stirling's approximation to `ln Γ` and `ψ`.
- `masses`: log masses and densities in saddle-point form, and binomial expectations.
- `simplex`: probability vectors, from logits or from weights.
- `normal`: the tails of the standard normal distribution.
- `tails`: the regularised incomplete gamma and beta functions.

The equations here and in the families use these symbols:

    D(x, m) = x ln(x / m) + m - x               logs.deviance
    φ(r)    = r - 1 - ln r                      logs.ratio_deviance
    E(t)    = exp(t) - 1 - t                    logs.expm1_gap
    h(a)    = ln Γ(a) - (a ln a - a)            stirling
    S(a)    = ln a! - (a ln a - a)              stirling.factorial_remainder
    B(b, a) = h(b) - h(a) - (b - a) h'(a)       stirling.remainder_divergence

DLMF is the NIST Digital Library of Mathematical Functions. A rearranged form with no source of its
own is derived from the textbook one beside it.

All work in float32 and float64 and can be differentiated repeatedly. To that end the unused branch
of a `where` gets a harmless input (the double-`where` trick), since its zero cotangent times an
infinite derivative would be NaN.
"""
