"""Embeds entity tags for GAIN and the BiLSTM. A tag is an entity's index and its type."""

import torch
from torch import Tensor, nn

EMBEDDING_SIZE = 20
# Entities after this many share the last index embedding.
MAX_ENTITIES = 80
# This tag is for a word or a graph node that belongs to no entity.
NO_ENTITY_TAG = (0, 0)

EntityTag = tuple[int, int]


def create_entity_tag(entity_index: int, entity_type_id: int) -> EntityTag:
    """Returns an entity's row indices in the two tables of `TagEmbedding`."""
    return min(entity_index + 1, MAX_ENTITIES), entity_type_id


class TagEmbedding(nn.Module):
    """Concatenates the embeddings of an entity's index and type."""

    output_size = 2 * EMBEDDING_SIZE

    def __init__(self, entity_type_count: int) -> None:
        super().__init__()
        self.index_embedding = nn.Embedding(MAX_ENTITIES + 1, EMBEDDING_SIZE, padding_idx=0)
        self.type_embedding = nn.Embedding(entity_type_count + 1, EMBEDDING_SIZE, padding_idx=0)

    def forward(self, tags: Tensor) -> Tensor:
        """Maps `tags` of shape [rows, 2] to shape [rows, output_size]."""
        return torch.cat([self.index_embedding(tags[:, 0]), self.type_embedding(tags[:, 1])], 1)
