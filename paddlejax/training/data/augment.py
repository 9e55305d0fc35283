"""Random changes to a batch of images, made on the device."""

import jax
import jax.numpy as jnp

_SHIFT_SHARE = 1 / 8


def augment(key: jax.Array, images: jax.Array, kind: str) -> jax.Array:
    """Shift each NHWC image by up to an eighth of its size; `"flip"` also mirrors half of them.

    With `"crop"` the images were cropped as they were read, and are only mirrored. Random
    translation and horizontal reflection are from Krizhevsky, Sutskever and Hinton (2012),
    "ImageNet Classification with Deep Convolutional Neural Networks".
    """
    if kind == "none":
        return images
    row_key, column_key, flip_key = jax.random.split(key, 3)
    if kind != "crop":
        images = _shifted(column_key, _shifted(row_key, images, 1), 2)
    if kind != "shift":
        mirrored = jax.random.bernoulli(flip_key, shape=(len(images),))
        images = jnp.where(mirrored[:, None, None, None], images[:, :, ::-1], images)
    return images


def _shifted(key: jax.Array, images: jax.Array, axis: int) -> jax.Array:
    """A subpixel translation along `axis`, by linear interpolation with replicate padding.

        s = (u + v - 1) * size / 8,    u, v ~ Uniform(0, 1) for each image
        k = floor(s),    f = s - k
        out[i] = (1 - f) * x[clip(i + k)] + f * x[clip(i + k + 1)]

    A whole pixel is a long way in a small image. `s` has a triangular distribution, so that most
    images stay nearly sharp and in place.
    """
    size = images.shape[axis]
    shift = (
        (jax.random.uniform(key, (2 * len(images),)).reshape(2, -1).sum(0) - 1)
        * size
        * _SHIFT_SHARE
    )
    whole = jnp.floor(shift)

    def moved(offset: jax.Array) -> jax.Array:
        def one(image: jax.Array, by: jax.Array) -> jax.Array:
            return jnp.take(image, jnp.arange(size) + by, axis - 1, mode="clip")

        return jax.vmap(one)(images, offset.astype(jnp.int32))

    fraction = (shift - whole)[:, None, None, None]
    return (1 - fraction) * moved(whole) + fraction * moved(whole + 1)
