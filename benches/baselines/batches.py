"""Provides the batch structures that the baselines share.

All indices that a step needs are precomputed on the host, so that a step never synchronizes with
the device. Steps gather with index_select, whose backward pass is far faster than that of indexing.
"""

from itertools import accumulate, pairwise
from math import ceil
from typing import Any, NamedTuple

import torch
from documents import Example
from torch import Tensor

WINDOW_SIZE = 512


def move_to_device(value: Any, device: str) -> Any:
    """Returns `value` with its tensors on `device`, including those in lists and named tuples."""
    if hasattr(value, "to"):
        return value.to(device)
    if isinstance(value, list):
        return [move_to_device(item, device) for item in value]
    if hasattr(value, "_fields"):
        return type(value)(*(move_to_device(item, device) for item in value))
    return value


def create_index_tensor(values: list[Any]) -> Tensor:
    """Converts a list of integers, or nested lists of integers, to an int64 tensor."""
    return torch.tensor(values, dtype=torch.long)


def pad_rows(rows: list[list[int]], length: int) -> Tensor:
    """Returns a [rows, length] int64 tensor of `rows`, padded on the right with zeros."""
    return create_index_tensor([row + [0] * (length - len(row)) for row in rows])


class Windows(NamedTuple):
    """Holds the encoder's input for all windows of a batch."""

    # [windows, length]
    token_ids: Tensor
    # [windows, 1, 1, length]: false for padding. The field is None if no window is padded. With a
    # two-dimensional mask, transformers would synchronize with the device in every step.
    attention_mask: Tensor | None


def stack_windows(windows: list[list[int]]) -> Windows:
    """Stacks the token IDs of `windows`, with padding if their lengths differ."""
    lengths = [len(window) for window in windows]
    if min(lengths) == max(lengths):
        return Windows(create_index_tensor(windows), None)
    # Tensor cores need dimensions that are multiples of 8.
    padded_length = 8 * ceil(max(lengths) / 8)
    attention_mask = torch.arange(padded_length) < create_index_tensor(lengths)[:, None]
    return Windows(pad_rows(windows, padded_length), attention_mask[:, None, None])


def split_range_evenly(length: int, max_length: int) -> list[range]:
    """Splits range(length) into the fewest near-equal ranges of at most `max_length` indices."""
    range_count = max(ceil(length / max_length), 1)
    boundaries = [index * length // range_count for index in range(range_count + 1)]
    return [range(start, stop) for start, stop in pairwise(boundaries)]


class Segments(NamedTuple):
    """Holds concatenated lists of row indices, and reduces the rows of every list to one vector."""

    # [members]
    row_indices: Tensor
    # [members]: the segment that the member belongs to.
    segment_ids: Tensor
    # [segments, 1]: the number of members, as a float.
    sizes: Tensor

    def sum_members(self, members: Tensor) -> Tensor:
        """Sums `members`, which has one row per entry of `row_indices`, by segment."""
        zeros = members.new_zeros(len(self.sizes), members.shape[1])
        return zeros.index_add(0, self.segment_ids, members)

    def pool_mean(self, matrix: Tensor) -> Tensor:
        """Returns the f32 mean of every segment's rows of `matrix`."""
        return self.sum_members(matrix.index_select(0, self.row_indices).float()) / self.sizes

    def pool_logsumexp(self, matrix: Tensor) -> Tensor:
        """Returns the f32 log-sum-exp of every segment's rows of `matrix`."""
        # Layer-normalized hidden states are far too small for exp to overflow.
        return self.sum_members(matrix.index_select(0, self.row_indices).float().exp()).log()


def build_segments(index_lists: list[list[int]]) -> Segments:
    """Builds one segment per list of row indices in `index_lists`."""
    row_indices = [index for indices in index_lists for index in indices]
    segment_ids = [segment_id for segment_id, indices in enumerate(index_lists) for _ in indices]
    return Segments(
        row_indices=create_index_tensor(row_indices),
        segment_ids=create_index_tensor(segment_ids),
        sizes=torch.tensor([[float(len(indices))] for indices in index_lists]),
    )


def partition_indices(sizes: list[int]) -> list[list[int]]:
    """Partitions range(sum(sizes)) into consecutive lists whose lengths are `sizes`."""
    return [list(range(start, stop)) for start, stop in pairwise([0, *accumulate(sizes)])]


class Pairs(NamedTuple):
    """Holds the ordered entity pairs of all documents. Entities are indexed across the batch."""

    # [pairs]
    head_indices: Tensor
    # [pairs]
    tail_indices: Tensor
    # [pairs, classes]
    labels: Tensor


def stack_pairs(examples: list[Example]) -> Pairs:
    """Concatenates the pairs and the labels of `examples`."""
    entity_offsets = accumulate((len(example.entities) for example in examples), initial=0)
    pairs = torch.cat(
        [example.pairs + offset for example, offset in zip(examples, entity_offsets, strict=False)]
    )
    head_indices, tail_indices = pairs.T.contiguous()
    return Pairs(head_indices, tail_indices, torch.cat([example.labels for example in examples]))
