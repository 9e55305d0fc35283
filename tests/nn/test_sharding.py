from tests.support.helpers import run_python


def test_explicitly_sharded_inputs_give_the_unsharded_gradients():
    for devices in (1, 2):
        output = run_python(
            """
            import jax, jax.numpy as jnp, numpy as np
            from paddlejax.nn import functional as F
            from tests.support.helpers import normal

            def loss(weight, x, labels, logits_spec):
                y = F.max_pool2d(F.conv2d(x, weight, padding=1), 4)
                y, _, _ = F.batch_norm(y, jnp.zeros(4), jnp.ones(4), training=True)
                logits = F.adaptive_avg_pool2d(F.conv2d(y, weight[:, :4]), 1)[..., 0, 0]
                if logits_spec:
                    logits = jax.sharding.reshard(logits, logits_spec)
                    labels = jax.sharding.reshard(labels, jax.P(logits_spec[0]))
                return F.cross_entropy(logits, labels, jnp.arange(4.0), label_smoothing=0.1)

            gradient = jax.jit(jax.grad(loss), static_argnums=3)
            weight, batch = normal(4, 16, 3, 3) / 12, (normal(80, 16, 16, 16), np.arange(80) % 4)
            expected = gradient(weight, *batch, None)
            with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("d",))):
                weight = jax.device_put(weight, jax.P())
                for spec in (jax.P("d", None), jax.P(None, "d")):
                    found = gradient(weight, *jax.device_put(batch, jax.P("d")), spec)
                    print(np.allclose(found, expected, rtol=0, atol=1e-5))
            """,
            devices,
        )
        assert output.split() == ["True"] * 2
