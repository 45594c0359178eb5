"""JAX: losses that work under `jit`, `grad` and `vmap`. XLA gathers, and gtnpy's engine sums."""

from gtnpy.core.extras import require

require("jax", "jax")

from gtnpy.jax.losses import ctc_loss, forward_score, rnnt_loss  # noqa: E402

__all__ = ["ctc_loss", "forward_score", "rnnt_loss"]
