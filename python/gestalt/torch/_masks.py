"""The attention masks of `transformers`, kept as descriptions that the fused kernels take."""

import functools
import inspect
import math
from typing import Any

import torch

import gestalt as flow
from gestalt import _core
from gestalt._types import Placement
from gestalt.torch._calls import Call, carried
from gestalt.torch._patching import redirect
from gestalt.torch._tensor import Deferred, GlobalTensor, beside, known_on_host, shell, whole

_BMHK, _BHMK = 1, 2
_UNDERSTOOD = {"config", "inputs_embeds", "attention_mask", "encoder_hidden_states", "cache"}
_UNDERSTOOD |= {"position_ids", "allow_is_causal_skip", "allow_is_bidirectional_skip", "kwargs"}
_UNDERSTOOD |= {"layer_idx"}
_RENAMED = {"past_key_values": "cache"}  # within version 5 of `transformers`


def _attention(
    query: flow.Tensor, key: flow.Tensor, value: flow.Tensor, options: dict[str, Any]
) -> flow.Tensor:
    return _core.attention(query, key, value, query_layout=_BHMK, output_layout=_BMHK, **options)


_carried_attention = carried("scaled_dot_product_attention", _attention)


def attend(query: Any, key: Any, value: Any, **options: Any) -> Any:
    """As in PyTorch, the result lies with its heads inside its tokens, where models want them."""
    return _carried_attention(query, key, value, options).transpose(1, 2)


def _on(placement: Placement, tensor: flow.Tensor) -> flow.Tensor:
    return tensor if tensor.placement == placement else tensor.to_global(placement, tensor.sbp)


class Mask(Deferred):
    """A bool mask [batch, 1, queries, keys]. Only a use other than attention makes it dense."""

    _options: dict[str, Any]  # its plain tensors are lifted where attention needs them
    _placed: dict[Placement, dict[str, Any]]

    def options(self, query: flow.Tensor) -> dict[str, Any]:
        """Each pipeline stage has a copy of its own."""

        def placed(item: Any) -> Any:
            if isinstance(item, flow.Tensor):
                return _on(query.placement, item)
            return beside(query, item) if isinstance(item, torch.Tensor) else item

        if query.placement not in self._placed:
            self._placed[query.placement] = {k: placed(item) for k, item in self._options.items()}
        return self._placed[query.placement]

    def on_stage(self, placement: Placement) -> "Mask":
        made: Mask = shell(Mask, self.shape, self.dtype, self.device)
        made._options, made._placed = self._options, self._placed
        made._make = lambda: _on(placement, self._global)
        return made

    def serves(self, query: Any, key: Any) -> bool:
        sizes = query.shape[0], 1, query.shape[-2], key.shape[-2]
        return isinstance(query, GlobalTensor) and not self._is_made and self.shape == sizes


def _padding(embeddings: flow.Tensor, mask: Any, queries: int, keys: int) -> dict[str, Any]:
    """Padding at the end is a length for each row. Any other is one row of bias for each."""
    if (known := known_on_host(mask)) is not None:
        known = known[:, -keys:].bool()
        if known.all():
            return {}
        if (known[:, :-1] >= known[:, 1:]).all():
            return {"key_seq_len": known.sum(1, dtype=torch.int32)}
    bias = flow.where(beside(embeddings, mask)[:, -keys:].bool(), 0.0, -math.inf)
    return {"bias": bias[:, None, None].expand(-1, 1, queries, keys)}


def _documents(embeddings: flow.Tensor, positions: Any) -> dict[str, Any]:
    """A document starts wherever a position does not follow on from the one before."""
    known = known_on_host(positions)
    known = whole(positions) if known is None else known
    starts = (known.diff() != 1).expand(embeddings.shape[0], -1)
    if not (most := int(starts.sum(1).max())):
        return {}
    length = known.shape[1]
    inner = torch.where(starts, torch.arange(1, length), length).sort().values[:, :most]
    totals = torch.nn.functional.pad(torch.nn.functional.pad(inner, (1, 0)), (0, 1), value=length)
    return {"query_seq_start": totals.int()}


def _create(kind: str, former: Call, *arguments: Any, **keywords: Any) -> Any:
    bound = _signature(former).bind(*arguments, **keywords)
    given = {
        _RENAMED.get(name, name): item for name, item in bound.arguments.items() if item is not None
    }
    config, embeddings = given["config"], given.get("inputs_embeds")
    mask, positions, cache = map(given.get, ("attention_mask", "position_ids", "cache"))
    if (
        not isinstance(embeddings, GlobalTensor)
        or config._attn_implementation != "sdpa"
        or not given.keys() <= _UNDERSTOOD
        or (kind != "bidirectional" and not getattr(config, "is_causal", True))
        or (kind == "window" and not getattr(config, "sliding_window", None))
        or (cache is not None and kind != "bidirectional" and not _is_empty(cache))
        or not all(
            isinstance(t, torch.Tensor) and t.ndim == 2 for t in (mask, positions) if t is not None
        )
    ):
        return former(*arguments, **keywords)
    batch, queries = embeddings.shape[:2]
    keys = given.get("encoder_hidden_states", embeddings).shape[1]
    if (mask is not None and mask.shape != (batch, keys)) or (
        kind == "bidirectional"
        and (cache is not None or (positions is not None and keys != queries))
    ):
        return former(*arguments, **keywords)

    options: dict[str, Any] = {}
    if mask is not None:
        options = _padding(embeddings._global, mask, queries, keys)
    elif positions is not None and cache is None:
        options = _documents(embeddings._global, positions)
    if kind == "window" and config.sliding_window < keys:
        options["window"] = config.sliding_window
    skip = "allow_is_bidirectional_skip" if kind == "bidirectional" else "allow_is_causal_skip"
    if not options and given.get(skip, True):
        return None
    bound.arguments[skip] = False
    if cache is not None:  # which will no longer be empty, and with which nothing is packed
        for name in bound.arguments.keys() & {"cache", "position_ids", *_RENAMED}:
            bound.arguments[name] = None
    made = shell(Mask, (batch, 1, queries, keys), torch.bool, embeddings.device)
    made._options, made._placed = options | {"mask": kind != "bidirectional"}, {}
    made._make = lambda: beside(embeddings._global, former(*bound.args, **bound.kwargs))
    return made


def _is_empty(cache: Any) -> bool:
    return not cache.is_compileable and cache.get_seq_length() == 0


def _keeps_heads_grouped(former: Call, mask: Any, key: Any, *others: Any) -> Any:
    return isinstance(key, GlobalTensor) or former(mask, key, *others)


_signature = functools.cache(inspect.signature)


@functools.cache
def take_over() -> None:
    """A version of `transformers` that lacks one of these makes its dense masks as before."""
    from transformers import masking_utils
    from transformers.integrations import sdpa_attention

    for owner, name, replacement in (
        (masking_utils, "create_causal_mask", functools.partial(_create, "causal")),
        (masking_utils, "create_sliding_window_causal_mask", functools.partial(_create, "window")),
        (masking_utils, "create_bidirectional_mask", functools.partial(_create, "bidirectional")),
        (sdpa_attention, "use_gqa_in_sdpa", _keeps_heads_grouped),
    ):
        if hasattr(owner, name):
            redirect(getattr(owner, name), replacement)
