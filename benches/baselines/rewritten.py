"""Implements ATLOP in PyTorch with the optimizations that docrule applies.

The whole document is encoded in windows of equal length, with one matmul for queries, keys and
values, and with fused attention. On a CPU, the word embeddings have sparse gradients. The last
layer's attention is computed only for mention markers, a context vector is computed once for both
orders of a pair, and outer products are computed one block at a time.

On a CPU, PyTorch fuses attention only without dropout.
"""

from collections import Counter
from math import ceil
from typing import Any, NamedTuple

import torch
from atlop import BILINEAR_BLOCK_SIZE
from batches import (
    WINDOW_SIZE,
    Pairs,
    Segments,
    Windows,
    build_segments,
    pad_rows,
    stack_pairs,
    stack_windows,
)
from documents import Example, WordTokenizer, insert_mention_markers
from losses import compute_adaptive_threshold_loss
from torch import Tensor, nn
from torch.nn import functional

# Consecutive windows share this many tokens.
WINDOW_OVERLAP = 128


class Batch(NamedTuple):
    """Holds the input of one step.

    The documents are padded to the same token count and entity count, and concatenated. A batch
    position is document_index * padded_length plus a token's position in its document.
    """

    document_count: int
    padded_length: int
    windows: Windows
    # [window tokens]: the token's batch position.
    token_positions: Tensor
    # [window tokens, 1]: the token's weight in the hidden state of that position.
    token_weights: Tensor
    # [windows, markers]: the indices of the opening markers in the window.
    marker_indices: Tensor
    # [windows, 1, entities, markers]: the marker's weight in the entity's attention.
    marker_weights: Tensor
    # An entity's segment has the batch positions of its opening markers.
    entity_markers: Segments
    # [padded unordered pairs]: the pair's index in a flattened [entities, entities] matrix.
    upper_triangle_indices: Tensor
    # [unordered pairs]: the indices, across documents, of the unordered pairs that are not padding.
    valid_pair_indices: Tensor
    # [pairs]: the index of the ordered pair's entry in valid_pair_indices.
    context_indices: Tensor
    pairs: Pairs


def split_into_windows(token_count: int) -> list[list[int]]:
    """Returns the positions in every window of a document of `token_count` tokens.

    All windows include the first and the last position, which hold the special tokens.
    """
    total_stride = max(token_count - 2 - WINDOW_OVERLAP, 0)
    window_count = max(ceil(total_stride / (WINDOW_SIZE - 2 - WINDOW_OVERLAP)), 1)
    starts = [1 + index * total_stride // window_count for index in range(window_count)]
    stops = [*(start + WINDOW_OVERLAP for start in starts[1:]), token_count - 1]
    return [
        [0, *range(start, stop), token_count - 1] for start, stop in zip(starts, stops, strict=True)
    ]


class LayerOutput(NamedTuple):
    """Holds the output of one encoder layer."""

    # [windows, length, hidden size]
    hidden_states: Tensor
    # Both are [windows, attention heads, length, head size].
    queries: Tensor
    keys: Tensor


class FusedEncoderLayer(nn.Module):
    """Runs a pretrained BERT layer with a fused QKV projection and fused attention."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention = layer.attention.self
        projections = [attention.query, attention.key, attention.value]
        hidden_size = attention.query.in_features
        self.head_count: int = attention.num_attention_heads
        self.dropout_rate: float = attention.dropout.p
        self.qkv = nn.Linear(hidden_size, 3 * hidden_size, device="meta")
        self.qkv.weight = nn.Parameter(torch.cat([linear.weight.data for linear in projections]))
        self.qkv.bias = nn.Parameter(torch.cat([linear.bias.data for linear in projections]))
        self.attention_output = layer.attention.output
        self.intermediate = layer.intermediate
        self.output = layer.output

    def forward(self, states: Tensor, attention_mask: Tensor | None) -> LayerOutput:
        """Applies the layer to `states` of shape [windows, length, hidden size]."""
        projections = self.qkv(states).unflatten(2, (3, self.head_count, -1)).unbind(2)
        queries, keys, values = (projection.transpose(1, 2) for projection in projections)
        dropout_rate = self.dropout_rate if self.training else 0.0
        attended_values = functional.scaled_dot_product_attention(
            queries, keys, values, attn_mask=attention_mask, dropout_p=dropout_rate
        )
        states = self.attention_output(attended_values.transpose(1, 2).flatten(2), states)
        return LayerOutput(self.output(self.intermediate(states), states), queries, keys)


class OptimizedAtlop(nn.Module):
    """Classifies entity pairs as ATLOP does, with fewer operations."""

    def __init__(
        self, encoder: Any, tokenizer: WordTokenizer, class_count: int, use_sparse_gradients: bool
    ) -> None:
        super().__init__()
        hidden_size = encoder.config.hidden_size
        self.tokenizer = tokenizer
        self.word_embedding = encoder.embeddings.word_embeddings
        self.word_embedding.sparse = use_sparse_gradients
        self.position_embedding = encoder.embeddings.position_embeddings
        # Every token has type 0, so that type's embedding is folded into the position embeddings.
        with torch.no_grad():
            self.position_embedding.weight.add_(encoder.embeddings.token_type_embeddings.weight[0])
        self.layer_norm = encoder.embeddings.LayerNorm
        self.dropout = encoder.embeddings.dropout
        self.layers = nn.ModuleList(FusedEncoderLayer(layer) for layer in encoder.encoder.layer)
        # The first half of a projection's output is for heads, and the second half is for tails.
        self.entity_projection = nn.Linear(hidden_size, 2 * hidden_size)
        self.context_projection = nn.Linear(hidden_size, 2 * hidden_size)
        self.block_classifiers = nn.ModuleList(
            nn.Linear(BILINEAR_BLOCK_SIZE**2, class_count)
            for _ in range(hidden_size // BILINEAR_BLOCK_SIZE)
        )

    def collate_examples(self, examples: list[Example]) -> Batch:
        """Builds a batch on the host."""
        documents = [insert_mention_markers(example, self.tokenizer) for example in examples]
        padded_length = 8 * ceil(max(len(document.token_ids) for document in documents) / 8)
        max_entity_count = max(len(example.entities) for example in examples)
        triangle_rows, triangle_columns = torch.triu_indices(max_entity_count, max_entity_count, 1)
        windows: list[list[int]] = []
        token_positions: list[list[int]] = []
        marker_indices: list[list[int]] = []
        marker_weights: list[Tensor] = []
        entity_markers: list[list[int]] = []
        valid_pair_indices: list[Tensor] = []
        context_indices: list[Tensor] = []
        for document_index, example in enumerate(examples):
            token_ids, word_offsets = documents[document_index]
            offset = document_index * padded_length
            window_positions = split_into_windows(len(token_ids))
            window_counts = Counter(position for window in window_positions for position in window)
            weights = torch.zeros(len(token_ids), max_entity_count)
            for entity_index, entity in enumerate(example.entities):
                marker_positions = [word_offsets[mention.start] for mention in entity]
                entity_markers.append([offset + position for position in marker_positions])
                for position in marker_positions:
                    weights[position, entity_index] += 1 / (len(entity) * window_counts[position])
            for window in window_positions:
                windows.append([token_ids[position] for position in window])
                token_positions.append([offset + position for position in window])
                window_marker_indices = weights[window].any(1).nonzero()[:, 0]
                marker_indices.append(window_marker_indices.tolist())
                marker_weights.append(weights[window][window_marker_indices])

            valid_indices = (triangle_columns < len(example.entities)).nonzero()[:, 0]
            rows = triangle_rows[valid_indices]
            columns = triangle_columns[valid_indices]
            new_indices = sum(map(len, valid_pair_indices)) + torch.arange(len(valid_indices))
            context_matrix = torch.zeros(max_entity_count, max_entity_count, dtype=torch.long)
            context_matrix[rows, columns] = new_indices
            context_matrix[columns, rows] = new_indices
            valid_pair_indices.append(document_index * len(triangle_rows) + valid_indices)
            context_indices.append(context_matrix[example.pairs[:, 0], example.pairs[:, 1]])

        stacked_windows = stack_windows(windows)
        positions = pad_rows(token_positions, stacked_windows.token_ids.shape[1]).flatten()
        mask = stacked_windows.attention_mask
        token_mask = torch.ones(len(positions)) if mask is None else mask.flatten().float()
        return Batch(
            document_count=len(examples),
            padded_length=padded_length,
            windows=stacked_windows,
            token_positions=positions,
            token_weights=(token_mask / positions.bincount(token_mask)[positions])[:, None],
            marker_indices=pad_rows(marker_indices, max(map(len, marker_indices))),
            marker_weights=nn.utils.rnn.pad_sequence(marker_weights, batch_first=True).mT[:, None],
            entity_markers=build_segments(entity_markers),
            upper_triangle_indices=triangle_rows * max_entity_count + triangle_columns,
            valid_pair_indices=torch.cat(valid_pair_indices),
            context_indices=torch.cat(context_indices),
            pairs=stack_pairs(examples),
        )

    def forward(self, batch: Batch) -> Tensor:
        """Returns logits of shape [pairs, classes]."""
        token_ids, mask = batch.windows
        window_states = self.dropout(
            self.layer_norm(
                self.word_embedding(token_ids)
                + self.position_embedding.weight[: token_ids.shape[1]]
            )
        )
        for layer in self.layers:
            window_states, queries, keys = layer(window_states, mask)

        def merge_windows(rows: Tensor) -> Tensor:
            """Sums `rows`, which has one row per window token, by batch position."""
            zeros = rows.new_zeros(batch.document_count * batch.padded_length, *rows.shape[1:])
            return zeros.index_add(0, batch.token_positions, rows)

        states = merge_windows(window_states.flatten(0, 1) * batch.token_weights)
        _, head_count, _, head_size = queries.shape
        gather_indices = batch.marker_indices[:, None, :, None].expand(
            -1, head_count, -1, head_size
        )
        queries = queries.gather(2, gather_indices)
        scores = queries @ keys.mT / head_size**0.5
        marker_attention = (scores if mask is None else scores.masked_fill(~mask, -1e30)).softmax(3)
        # [batch positions, entities, attention heads]
        entity_attention = merge_windows(
            (batch.marker_weights @ marker_attention).permute(0, 3, 2, 1).flatten(0, 1).float()
        )

        document_shape = (batch.document_count, batch.padded_length)
        # [documents, padded length, padded unordered pairs]
        pair_attention = (
            (entity_attention @ entity_attention.mT)
            .flatten(1)
            .index_select(1, batch.upper_triangle_indices)
            .unflatten(0, document_shape)
        )
        padded_contexts = (
            pair_attention.mT
            @ states.unflatten(0, document_shape)
            / (pair_attention.sum(1)[..., None] + 1e-5)
        )
        contexts = self.context_projection(
            padded_contexts.flatten(0, 1).index_select(0, batch.valid_pair_indices)
        )
        entities = self.entity_projection(batch.entity_markers.pool_logsumexp(states))
        return self.classify_pairs(batch, entities, contexts)

    def classify_pairs(self, batch: Batch, entities: Tensor, contexts: Tensor) -> Tensor:
        """Computes the logits from the projected `entities` and `contexts`, block by block."""

        def extract_blocks(entity_terms: Tensor, context_terms: Tensor, indices: Tensor) -> Any:
            """Returns blocks of shape [pairs, BILINEAR_BLOCK_SIZE] for the entities `indices`."""
            features = (
                entity_terms.index_select(0, indices)
                + context_terms.index_select(0, batch.context_indices)
            ).tanh()
            return features.split(BILINEAR_BLOCK_SIZE, 1)

        head_entities, tail_entities = entities.chunk(2, 1)
        head_contexts, tail_contexts = contexts.chunk(2, 1)
        head_blocks = extract_blocks(head_entities, head_contexts, batch.pairs.head_indices)
        tail_blocks = extract_blocks(tail_entities, tail_contexts, batch.pairs.tail_indices)
        blocks = zip(self.block_classifiers, head_blocks, tail_blocks, strict=True)
        block_logits = [
            classifier((head_block[:, :, None] * tail_block[:, None, :]).flatten(1))
            for classifier, head_block, tail_block in blocks
        ]
        return torch.stack(block_logits).sum(0)

    def compute_loss(self, batch: Batch) -> Tensor:
        """Returns the adaptive-threshold loss of `batch`."""
        return compute_adaptive_threshold_loss(self(batch), batch.pairs.labels)
