"""Provides the baselines' classification losses.

Logits and labels have shape [pairs, classes]. Class 0 is the threshold class, and is never a label.
"""

import torch
from torch import Tensor
from torch.nn import functional


def compute_adaptive_threshold_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns ATLOP's loss, which ranks class 0 below the labels and above the other classes."""
    logits = logits.float()
    label_or_threshold_mask = functional.pad(labels[:, 1:], (1, 0), value=1.0)
    positive_terms = (logits - 1e30 * (1 - label_or_threshold_mask)).log_softmax(1) * labels
    negative_terms = (logits - 1e30 * labels).log_softmax(1)[:, 0]
    return -(positive_terms.sum(1) + negative_terms).mean()


def compute_binary_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns the mean binary cross-entropy. Class 0 is positive for a pair with no label."""
    targets = torch.cat([1 - labels.amax(1, keepdim=True), labels[:, 1:]], 1)
    return functional.binary_cross_entropy_with_logits(logits.float(), targets)
