"""Implements DREEAM in PyTorch: ATLOP on the last three layers, with evidence-guided attention."""

from typing import NamedTuple

import atlop
import torch
from documents import Example, insert_mention_markers
from losses import compute_adaptive_threshold_loss
from torch import Tensor
from torch.nn import functional

EVIDENCE_LOSS_WEIGHT = 0.1


class Evidence(NamedTuple):
    """Holds the evidence supervision of one document."""

    # [positive pairs]: the indices of the pairs that have a relation.
    pair_indices: Tensor
    # [tokens, sentences]: 1 where the sentence contains the token.
    sentence_mask: Tensor
    # [positive pairs, sentences]: a row is a distribution, or zeros if the pair has no evidence.
    targets: Tensor


class Batch(NamedTuple):
    """Holds the input of one step."""

    atlop_batch: atlop.Batch
    evidence_by_document: list[Evidence | None]


class Dreeam(atlop.Atlop):
    """Extends ATLOP with a loss that aligns a pair's context weights with its evidence."""

    averaged_layer_count = 3
    normalization_eps = 1e-30

    def collate_examples(self, examples: list[Example]) -> Batch:
        """Builds a batch on the host."""
        atlop_batch = super().collate_examples(examples)
        evidence_by_document = [
            self.build_evidence(example, document.token_count)
            for example, document in zip(examples, atlop_batch.documents, strict=True)
        ]
        return Batch(atlop_batch, evidence_by_document)

    def build_evidence(self, example: Example, token_count: int) -> Evidence | None:
        """Builds the evidence supervision for the first `token_count` tokens of `example`.

        Returns None if `example` has no evidence counts or no relation.
        """
        pair_indices = example.labels.any(1).nonzero()[:, 0]
        if example.evidence_counts is None or not len(pair_indices):
            return None
        word_offsets = insert_mention_markers(example, self.tokenizer).word_offsets
        sentence_mask = torch.zeros(token_count, len(example.sentence_spans))
        for sentence_index, span in enumerate(example.sentence_spans):
            sentence_mask[word_offsets[span.start] : word_offsets[span.stop], sentence_index] = 1
        # A sentence that truncation removes can receive no attention.
        evidence_counts = example.evidence_counts[pair_indices] * sentence_mask.amax(0)
        targets = evidence_counts / evidence_counts.sum(1, keepdim=True).clamp(min=1)
        return Evidence(pair_indices, sentence_mask, targets)

    def forward(self, batch: Batch) -> Tensor:
        """Returns logits of shape [pairs, classes]."""
        return self.score_pairs(batch.atlop_batch).logits

    def compute_loss(self, batch: Batch) -> Tensor:
        """Returns the adaptive-threshold loss plus the weighted evidence loss of `batch`."""
        logits, context_weights = self.score_pairs(batch.atlop_batch)
        loss = compute_adaptive_threshold_loss(logits, batch.atlop_batch.pairs.labels)
        supervised_documents = [
            (weights, evidence)
            for weights, evidence in zip(context_weights, batch.evidence_by_document, strict=True)
            if evidence is not None
        ]
        positive_count = sum(len(evidence.pair_indices) for _, evidence in supervised_documents)
        for weights, (pair_indices, sentence_mask, targets) in supervised_documents:
            sentence_weights = (weights.index_select(0, pair_indices) @ sentence_mask).float()
            divergence = functional.kl_div(
                (sentence_weights + 1e-30).log(), targets, reduction="sum"
            )
            loss = loss + EVIDENCE_LOSS_WEIGHT / positive_count * divergence
        return loss
