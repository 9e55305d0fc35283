"""Which calls each back end serves, and for which it is the default."""

from typing import NamedTuple, TypeAlias

import jax

from kernels_pallas._attention import cudnn, shards
from kernels_pallas._attention.masks import Masks
from kernels_pallas._runtime import dispatch
from kernels_pallas._runtime.dispatch import Implementation

Band: TypeAlias = tuple[int | None, int | None] | None
"""`Masks.lowest` and `Masks.highest` as numbers, or None if they are arrays."""

_DTYPES = {
    "cpu": ("float32", "bfloat16", "float16"),
    "mosaic_gpu": ("bfloat16", "float16"),
    "cudnn": ("bfloat16", "float16"),
    "mosaic_tpu": ("float32", "bfloat16"),
}
_WIDEST = {"mosaic_gpu": 128, "cudnn": 128, "mosaic_tpu": 256}
# With fewer queries, most of an accelerator kernel's block would be padding.
_FEWEST_QUERIES = {"cpu": 0, "mosaic_gpu": 128, "cudnn": 64, "mosaic_tpu": 512}
_WGMMA_INTERPRETER = (0, 12)


class Call(NamedTuple):
    query: jax.Array
    key: jax.Array
    value: jax.Array
    masks: Masks
    band: Band
    interpret: bool

    def pays(self, back_end: Implementation) -> bool:
        return self.query.shape[1] >= _FEWEST_QUERIES[back_end] and shards.is_known(*self[:3])

    def refusal(self, back_end: Implementation) -> str | None:
        query, key, value = self[:3]
        if query.dtype.name not in _DTYPES[back_end]:
            return f"takes {', '.join(_DTYPES[back_end])}, not {query.dtype}"
        if jax.export.is_symbolic_dim(query.size * key.size * value.size):
            return f"needs fixed shapes, not {query.shape} and {key.shape}"
        width = max(query.shape[3], value.shape[3])
        if width > _WIDEST.get(back_end, width):
            return f"takes heads up to {_WIDEST[back_end]} wide, not {width}"
        own = {"mosaic_gpu": self._of_gpu, "cudnn": self._of_cudnn, "mosaic_tpu": self._of_splash}
        return own.get(back_end, lambda: None)() or shards.refusal(query, key, value)

    def _of_gpu(self) -> str | None:
        if self.interpret and jax.__version_info__ < _WGMMA_INTERPRETER:
            return f"needs jax 0.12 to interpret attention, not {jax.__version__}"
        if not self.interpret and dispatch.compute_capability() not in (None, 9.0):
            return "has attention for compute capability 9.0 only"
        return None

    def _of_cudnn(self) -> str | None:
        """cuDNN aligns top left, and what it gives a query with no key is not defined."""
        masks, (queries, _, width) = self.masks, self.query.shape[1:]
        if width % 8 or width != self.value.shape[3]:
            return "needs one width for queries and values, a multiple of 8"
        if jax.tree.leaves(masks._replace(lowest=None, highest=None, length=None)):
            return "takes no mask, segment_ids, hidden_rows or dropout"
        if self.band is None or self.band[1] not in (None, 0):
            return "is causal only with a query_offset of 0, and has no window to the right"
        may_be_empty = masks.length is not None or queries != self.key.shape[1]
        if self.band[0] is not None and (self.band[1] is None or may_be_empty):
            return "takes a window only if causal, with as many keys as queries and no key_lengths"
        return None if self.interpret else cudnn.unavailable()

    def _of_splash(self) -> str | None:
        masks = self.masks
        if masks.bias is not None or masks.hidden_rows or masks.dropout:
            return "takes no float mask, hidden_rows or dropout"
        if masks.attend is not None and masks.attend.shape[1:3] != (1, 1):
            return "takes a boolean mask only if it is the same for all heads and queries"
        if shards.tracks_variance(self.query):
            return "runs in a shard_map only with check_vma=False"
        if self.band is None:
            return "needs a query_offset that is a Python integer"
        lowest, highest = self.band
        if (lowest or 0) >= self.key.shape[1] or (highest or 0) <= -self.query.shape[1]:
            return "needs some query to see a key"
        return None
