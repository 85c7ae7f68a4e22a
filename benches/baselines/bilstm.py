"""Implements DocRED's BiLSTM baseline in PyTorch, with learned word embeddings.

Unlike the original, this implementation encodes the whole document.
"""

from collections import Counter
from typing import Any, NamedTuple

import torch
from batches import (
    WINDOW_SIZE,
    Pairs,
    Segments,
    build_segments,
    create_index_tensor,
    partition_indices,
    split_range_evenly,
    stack_pairs,
)
from documents import Example
from losses import compute_binary_cross_entropy
from tags import NO_ENTITY_TAG, EntityTag, TagEmbedding, create_entity_tag
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence

WORD_EMBEDDING_SIZE = 100
HIDDEN_SIZE = 128
DISTANCE_EMBEDDING_SIZE = 20
BUCKETS_PER_DIRECTION = 9
DROPOUT_RATE = 0.2


class Batch(NamedTuple):
    """Holds the input of one step.

    The words are in PackedSequence order if the model uses packing, and window by window otherwise.
    """

    # [words]
    word_ids: Tensor
    # [words, 2]
    tags: Tensor
    # [words]: the window that contains the word.
    window_indices: Tensor
    # Only `batch_sizes` is read. A PackedSequence keeps that tensor on the host.
    packed_layout: PackedSequence
    # The keys are in descending order.
    window_counts_by_length: Counter[int]
    mention_words: Segments
    entity_mentions: Segments
    # [pairs]: the bucket of the distance from tail to head.
    distance_buckets: Tensor
    pairs: Pairs


def compute_distance_bucket(distance: int) -> int:
    """Maps a signed `distance` in words to a log-scale bucket, 0 to 2 * BUCKETS_PER_DIRECTION."""
    sign = -1 if distance < 0 else 1
    return BUCKETS_PER_DIRECTION + sign * min(BUCKETS_PER_DIRECTION, abs(distance).bit_length())


class Bilstm(nn.Module):
    """Classifies entity pairs with a bidirectional LSTM and a bilinear layer."""

    def __init__(
        self,
        class_count: int,
        vocabulary_size: int,
        entity_type_count: int,
        use_dropout: bool,
        use_packing: bool,
    ) -> None:
        """Creates the model. If `use_packing` is true, the LSTM's input is a PackedSequence.

        A CPU has no fused kernel for packed sequences, and is far faster without `use_packing`.
        """
        super().__init__()
        input_size = WORD_EMBEDDING_SIZE + TagEmbedding.output_size
        feature_size = HIDDEN_SIZE + DISTANCE_EMBEDDING_SIZE
        bucket_count = 2 * BUCKETS_PER_DIRECTION + 1
        self.use_packing = use_packing
        self.word_embedding = nn.Embedding(vocabulary_size + 1, WORD_EMBEDDING_SIZE)
        self.tag_embedding = TagEmbedding(entity_type_count)
        self.dropout = nn.Dropout(DROPOUT_RATE if use_dropout else 0.0)
        self.lstm = nn.LSTM(input_size, HIDDEN_SIZE, batch_first=True, bidirectional=True)
        self.initial_state = nn.Parameter(torch.zeros(2, 2, 1, HIDDEN_SIZE))
        self.projection = nn.Linear(2 * HIDDEN_SIZE, HIDDEN_SIZE)
        self.distance_embedding = nn.Embedding(bucket_count, DISTANCE_EMBEDDING_SIZE)
        # The bilinear form is computed as two matmuls, which is much faster than nn.Bilinear.
        self.bilinear = nn.Linear(feature_size, class_count * feature_size, bias=False)
        self.bias = nn.Parameter(torch.zeros(class_count))

    def collate_examples(self, examples: list[Example]) -> Batch:
        """Builds a batch on the host."""
        word_ids: list[int] = []
        tags: list[EntityTag] = []
        # Windows and mentions are lists of indices into word_ids.
        windows: list[list[int]] = []
        mentions: list[list[int]] = []
        distance_buckets: list[int] = []
        for example in examples:
            word_offset = len(word_ids)
            word_ids += example.word_ids
            tags += [NO_ENTITY_TAG] * len(example.word_ids)
            for span in split_range_evenly(len(example.word_ids), WINDOW_SIZE):
                windows.append([word_offset + index for index in span])
            for entity_index, entity in enumerate(example.entities):
                tag = create_entity_tag(entity_index, example.entity_type_ids[entity_index])
                for mention in entity:
                    mentions.append([word_offset + index for index in mention])
                    for word_index in mentions[-1]:
                        tags[word_index] = tag
            entity_starts = [entity[0].start for entity in example.entities]
            distance_buckets += [
                compute_distance_bucket(entity_starts[head] - entity_starts[tail])
                for head, tail in example.pairs.tolist()
            ]

        windows.sort(key=len, reverse=True)
        word_indices = [create_index_tensor(window) for window in windows]
        order = pack_sequence(word_indices).data if self.use_packing else torch.cat(word_indices)
        window_indices = [
            create_index_tensor([index] * len(window)) for index, window in enumerate(windows)
        ]
        packed_layout = pack_sequence(window_indices)
        inverse_order = order.argsort().tolist()
        mention_rows = [[inverse_order[index] for index in mention] for mention in mentions]
        mention_counts = [len(entity) for example in examples for entity in example.entities]
        return Batch(
            word_ids=create_index_tensor(word_ids)[order],
            tags=create_index_tensor(tags)[order],
            window_indices=packed_layout.data if self.use_packing else torch.cat(window_indices),
            packed_layout=packed_layout,
            window_counts_by_length=Counter(map(len, windows)),
            mention_words=build_segments(mention_rows),
            entity_mentions=build_segments(partition_indices(mention_counts)),
            distance_buckets=create_index_tensor(distance_buckets),
            pairs=stack_pairs(examples),
        )

    def run_lstm(self, windows: Tensor | PackedSequence, window_count: int) -> Any:
        """Returns the LSTM's output for `windows`, with the same type as `windows`."""
        return self.lstm(windows, self.initial_state.repeat(1, 1, window_count, 1).unbind())[0]

    def encode_words(self, embeddings: Tensor, batch: Batch) -> Tensor:
        """Maps `embeddings` of shape [words, input size] to shape [words, 2 * HIDDEN_SIZE]."""
        window_counts = batch.window_counts_by_length
        if self.use_packing:
            packed_embeddings = PackedSequence(embeddings, batch.packed_layout.batch_sizes)
            states: Tensor = self.run_lstm(packed_embeddings, window_counts.total()).data
            return states
        # Windows of equal length form one group, and need one call of the LSTM.
        groups = embeddings.split([length * count for length, count in window_counts.items()])
        group_states = [
            self.run_lstm(group.unflatten(0, (window_count, -1)), window_count).flatten(0, 1)
            for group, window_count in zip(groups, window_counts.values(), strict=True)
        ]
        return torch.cat(group_states)

    def forward(self, batch: Batch) -> Tensor:
        """Returns logits of shape [pairs, classes]."""
        embeddings = torch.cat(
            [self.word_embedding(batch.word_ids), self.tag_embedding(batch.tags)], 1
        )
        if self.training:
            # All words of a window share one dropout mask.
            window_count = batch.window_counts_by_length.total()
            dropout_masks = self.dropout(embeddings.new_ones(window_count, embeddings.shape[1]))
            embeddings = embeddings * dropout_masks.index_select(0, batch.window_indices)
        states = self.projection(self.encode_words(embeddings, batch)).relu()
        entities = batch.entity_mentions.pool_mean(batch.mention_words.pool_mean(states))

        def build_features(entity_indices: Tensor, buckets: Tensor) -> Tensor:
            """Concatenates an entity's embedding and a distance embedding for every pair."""
            return torch.cat(
                [entities.index_select(0, entity_indices), self.distance_embedding(buckets)], 1
            )

        reverse_buckets = 2 * BUCKETS_PER_DIRECTION - batch.distance_buckets
        head_features = build_features(batch.pairs.head_indices, batch.distance_buckets)
        tail_features = build_features(batch.pairs.tail_indices, reverse_buckets)
        # [pairs, classes, feature size]
        projected_heads = self.bilinear(head_features).unflatten(1, (len(self.bias), -1))
        logits: Tensor = (projected_heads @ tail_features[:, :, None])[:, :, 0] + self.bias
        return logits

    def compute_loss(self, batch: Batch) -> Tensor:
        """Returns the binary cross-entropy of `batch`."""
        return compute_binary_cross_entropy(self(batch), batch.pairs.labels)
