"""cu_seqlens."""

import torch


def cu_seqlens(segment_ids: torch.Tensor) -> tuple[torch.Tensor, int]:
    """The boundaries of the segments in a flattened pack or batch of packs, and the longest.

    They are int32, on the same device, as attention kernels for variable lengths take them. A row's
    padding is one more segment, so the last boundary is the number of tokens.
    """
    is_tensor = isinstance(segment_ids, torch.Tensor)
    if not is_tensor or segment_ids.ndim not in (1, 2) or segment_ids.is_floating_point():
        raise TypeError(
            "cu_seqlens takes the segment_ids of one pack or of a batch, a tensor of integers with "
            f"one or two axes. Got {segment_ids!r:.80}."
        )
    if segment_ids.numel() >= 2**31:
        raise ValueError(f"int32 cannot count {segment_ids.numel():,} tokens. Pass fewer packs.")
    is_start = torch.ones_like(segment_ids, dtype=torch.bool)
    is_start[..., 1:] = segment_ids[..., 1:] != segment_ids[..., :-1]
    starts = is_start.flatten().nonzero().flatten()
    boundaries = torch.cat([starts, starts.new_tensor([segment_ids.numel()])]).int()
    return boundaries, int(boundaries.diff().max()) if len(starts) else 0
