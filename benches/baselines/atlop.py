"""Implements ATLOP in PyTorch, as its paper describes the model, for `cargo xtask compare`.

Like the original, this implementation truncates a document to 1,024 tokens, and encodes a document
of more than 512 tokens in two windows: the first 512 tokens and the last 512.
"""

from typing import Any, NamedTuple

import torch
from batches import (
    WINDOW_SIZE,
    Pairs,
    Segments,
    Windows,
    build_segments,
    stack_pairs,
    stack_windows,
)
from documents import Example, WordTokenizer, insert_mention_markers
from losses import compute_adaptive_threshold_loss
from torch import Tensor, nn
from torch.nn import functional

BILINEAR_BLOCK_SIZE = 64


class DocumentInput(NamedTuple):
    """Holds one document's indices. Positions and entities are indexed within the document."""

    token_count: int
    # [tokens, 1]: the number of windows that contain the token.
    window_counts: Tensor
    # An entity's segment has the positions of its opening markers.
    entity_markers: Segments
    head_indices: Tensor
    tail_indices: Tensor


class Batch(NamedTuple):
    """Holds the input of one step."""

    windows: Windows
    documents: list[DocumentInput]
    pairs: Pairs


class EncodedDocument(NamedTuple):
    """Holds the encoder's output for one document, averaged where the windows overlap."""

    # [tokens, hidden size]
    hidden_states: Tensor
    # [attention heads, tokens, tokens]
    attention: Tensor


class PairScores(NamedTuple):
    """Holds the model's output for one batch."""

    # [pairs, classes]
    logits: Tensor
    # One [pairs, tokens] tensor per document has the tokens' weights in a pair's context vector.
    context_weights: list[Tensor]


class Atlop(nn.Module):
    """Classifies entity pairs with localized context pooling and a grouped bilinear layer."""

    # The hidden states and the attention are averaged over this many final layers.
    averaged_layer_count = 1
    normalization_eps = 1e-5

    def __init__(self, encoder: Any, tokenizer: WordTokenizer, class_count: int) -> None:
        super().__init__()
        hidden_size = encoder.config.hidden_size
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.head_extractor = nn.Linear(2 * hidden_size, hidden_size)
        self.tail_extractor = nn.Linear(2 * hidden_size, hidden_size)
        self.bilinear = nn.Linear(hidden_size * BILINEAR_BLOCK_SIZE, class_count)

    def collate_examples(self, examples: list[Example]) -> Any:
        """Builds a `Batch` on the host. A subclass may return another batch type."""
        windows = []
        documents = []
        for example in examples:
            token_ids, word_offsets = insert_mention_markers(example, self.tokenizer)
            token_ids = token_ids[:-1][: 2 * WINDOW_SIZE - 1] + token_ids[-1:]
            token_count = len(token_ids)
            window_counts = torch.ones(token_count, 1)
            windows.append(token_ids[:WINDOW_SIZE])
            if token_count > WINDOW_SIZE:
                windows.append(token_ids[-WINDOW_SIZE:])
                window_counts[token_count - WINDOW_SIZE : WINDOW_SIZE] = 2
            marker_positions = []
            for entity in example.entities:
                positions = [word_offsets[mention.start] for mention in entity]
                positions = [position for position in positions if position < token_count - 1]
                # An entity whose mentions are all truncated keeps its pairs, as in the original.
                marker_positions.append(positions or [0])
            head_indices, tail_indices = example.pairs.T.contiguous()
            markers = build_segments(marker_positions)
            documents.append(
                DocumentInput(token_count, window_counts, markers, head_indices, tail_indices)
            )
        return Batch(stack_windows(windows), documents, stack_pairs(examples))

    def average_final_layers(self, layer_outputs: tuple[Tensor, ...]) -> Tensor:
        """Returns the mean of the last `averaged_layer_count` tensors of `layer_outputs`."""
        if self.averaged_layer_count == 1:
            return layer_outputs[-1]
        return torch.stack(layer_outputs[-self.averaged_layer_count :]).mean(0)

    def encode_documents(self, batch: Batch) -> list[EncodedDocument]:
        """Runs the encoder on all windows of `batch`, and merges the windows of a document."""
        token_ids, attention_mask = batch.windows
        # Eager attention adds its mask to the scores. A bf16 mask promotes neither bf16 nor f32.
        additive_mask = None if attention_mask is None else (~attention_mask).bfloat16() * -1e30
        output = self.encoder(
            token_ids,
            attention_mask=additive_mask,
            output_attentions=True,
            output_hidden_states=True,
        )
        window_outputs = zip(
            self.average_final_layers(output.hidden_states).unbind(),
            self.average_final_layers(output.attentions).unbind(),
            strict=True,
        )
        pad = functional.pad
        encoded_documents = []
        for token_count, window_counts, *_ in batch.documents:
            states, attention = next(window_outputs)
            offset = token_count - WINDOW_SIZE
            if offset <= 0:
                encoded_documents.append(
                    EncodedDocument(states[:token_count], attention[:, :token_count, :token_count])
                )
                continue
            second_states, second_attention = next(window_outputs)
            states = pad(states, (0, 0, 0, offset)) + pad(second_states, (0, 0, offset, 0))
            attention = pad(attention, (0, offset) * 2) + pad(second_attention, (offset, 0) * 2)
            encoded_documents.append(
                EncodedDocument(states / window_counts, attention / window_counts)
            )
        return encoded_documents

    def score_pairs(self, batch: Batch) -> PairScores:
        """Returns the logits and the context weights of the pairs of `batch`."""
        entities_by_document = []
        contexts_by_document = []
        context_weights = []
        for document, (states, attention) in zip(
            batch.documents, self.encode_documents(batch), strict=True
        ):
            markers = document.entity_markers
            entities_by_document.append(markers.pool_logsumexp(states))
            marker_attention = (
                attention.index_select(1, markers.row_indices).transpose(0, 1).flatten(1).float()
            )
            # [entities, attention heads, tokens]
            entity_attention = (markers.sum_members(marker_attention) / markers.sizes).unflatten(
                1, (len(attention), -1)
            )
            head_attention = entity_attention.index_select(0, document.head_indices)
            tail_attention = entity_attention.index_select(0, document.tail_indices)
            pair_attention = (head_attention * tail_attention).mean(1)
            context_weights.append(
                pair_attention / (pair_attention.sum(1, keepdim=True) + self.normalization_eps)
            )
            contexts_by_document.append(context_weights[-1] @ states)
        entities = torch.cat(entities_by_document)
        contexts = torch.cat(contexts_by_document)

        def extract_blocks(extractor: nn.Linear, entity_indices: Tensor) -> Tensor:
            """Returns features of shape [pairs, blocks, BILINEAR_BLOCK_SIZE]."""
            features = extractor(torch.cat([entities.index_select(0, entity_indices), contexts], 1))
            blocks: Tensor = features.tanh().unflatten(1, (-1, BILINEAR_BLOCK_SIZE))
            return blocks

        head_blocks = extract_blocks(self.head_extractor, batch.pairs.head_indices)
        tail_blocks = extract_blocks(self.tail_extractor, batch.pairs.tail_indices)
        logits = self.bilinear((head_blocks[..., None] * tail_blocks[..., None, :]).flatten(1))
        return PairScores(logits, context_weights)

    def forward(self, batch: Any) -> Tensor:
        """Returns logits of shape [pairs, classes]."""
        return self.score_pairs(batch).logits

    def compute_loss(self, batch: Any) -> Tensor:
        """Returns the adaptive-threshold loss of `batch`."""
        return compute_adaptive_threshold_loss(self(batch), batch.pairs.labels)
