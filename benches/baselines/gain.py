"""Implements GAIN in PyTorch: a mention graph, and path reasoning on an entity graph.

Unlike the original, this implementation encodes the whole document, scores every pair, and applies
real attention over the paths. A batch is one graph, in which no edge connects two documents.
"""

from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from batches import (
    WINDOW_SIZE,
    Pairs,
    Segments,
    Windows,
    build_segments,
    create_index_tensor,
    partition_indices,
    split_range_evenly,
    stack_pairs,
    stack_windows,
)
from documents import Example, WordTokenizer
from losses import compute_binary_cross_entropy
from tags import NO_ENTITY_TAG, EntityTag, TagEmbedding, create_entity_tag
from torch import Tensor, nn

GRAPH_LAYER_COUNT = 2
EDGE_TYPE_COUNT = 3
DROPOUT_RATE = 0.6


class Batch(NamedTuple):
    """Holds the input of one step. A document has one node per mention, then a document node."""

    windows: Windows
    # A node's segment has the indices of its tokens in the encoder's flattened output.
    node_tokens: Segments
    # [nodes, 2]
    tags: Tensor
    # [edge types, nodes, nodes]: the row-normalized adjacency matrices of the mention graph.
    mention_adjacency: Tensor
    entity_nodes: Segments
    # [2, edges]: the entities that occur in the same sentence, in both orders.
    entity_edges: Tensor
    # [paths, 4]: the edges head-middle, middle-tail, tail-middle and middle-head of a two-hop path.
    path_edges: Tensor
    # [paths]: the pair that the path connects.
    path_pair_indices: Tensor
    # [pairs]: the document node of the pair.
    document_node_indices: Tensor
    pairs: Pairs


class DocumentGraphs(NamedTuple):
    """Holds the mention graph and the entity graph of one document."""

    # [edge types, nodes, nodes], row-normalized. The edge types connect the mentions of one entity,
    # the mentions of different entities in one sentence, and the mentions with the document node.
    mention_adjacency: Tensor
    # [entities, entities]: true where two different entities occur in the same sentence.
    entity_adjacency: Tensor


class TokenLocation(NamedTuple):
    """Locates a token in the windows of a batch."""

    window_index: int
    position: int


def build_graphs(example: Example) -> DocumentGraphs:
    """Builds the mention graph and the entity graph of `example`."""
    entities = example.entities
    sentence_starts = [span.start for span in example.sentence_spans]
    mentions = [mention for entity in entities for mention in entity]
    entity_indices = create_index_tensor(
        [index for index, entity in enumerate(entities) for _ in entity]
    )
    sentence_ids = create_index_tensor(
        [bisect_right(sentence_starts, mention.start) for mention in mentions]
    )
    is_coreferent = entity_indices[:, None] == entity_indices
    is_cooccurring = (sentence_ids[:, None] == sentence_ids) & ~is_coreferent

    node_count = len(mentions) + 1
    adjacency = torch.zeros(EDGE_TYPE_COUNT, node_count, node_count)
    adjacency[0, :-1, :-1] = is_coreferent.fill_diagonal_(False)
    adjacency[1, :-1, :-1] = is_cooccurring
    adjacency[2, :-1, -1] = 1
    adjacency[2, -1, :-1] = 1

    entity_adjacency = torch.zeros(len(entities), len(entities), dtype=torch.bool)
    sources, targets = entity_indices[is_cooccurring.nonzero().T]
    entity_adjacency[sources, targets] = True
    degrees = adjacency.sum(2, keepdim=True).clamp(min=1)
    return DocumentGraphs(adjacency / degrees, entity_adjacency)


class Gain(nn.Module):
    """Classifies entity pairs with a graph convolutional network and attention over paths."""

    def __init__(
        self,
        encoder: Any,
        tokenizer: WordTokenizer,
        class_count: int,
        entity_type_count: int,
        use_dropout: bool,
    ) -> None:
        super().__init__()
        node_size = encoder.config.hidden_size + TagEmbedding.output_size
        entity_size = (GRAPH_LAYER_COUNT + 1) * node_size
        path_size = 4 * node_size
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.tag_embedding = TagEmbedding(entity_type_count)
        self.dropout = nn.Dropout(DROPOUT_RATE if use_dropout else 0.0)
        self.graph_layers = nn.ModuleList(
            nn.Linear((EDGE_TYPE_COUNT + 1) * node_size, node_size)
            for _ in range(GRAPH_LAYER_COUNT)
        )
        self.edge_projection = nn.Linear(2 * node_size, node_size)
        # The query [e_h; e_t] W is a head term plus a tail term. Both are computed once per entity.
        self.query_projection = nn.Linear(entity_size, 2 * path_size, bias=False)
        self.path_projection = nn.Linear(path_size, path_size)
        self.hidden_layer = nn.Linear(5 * entity_size + path_size, 2 * entity_size)
        self.output_layer = nn.Linear(2 * entity_size, class_count)

    def append_windows(
        self, example: Example, windows: list[list[int]]
    ) -> list[list[TokenLocation]]:
        """Appends the windows of `example` to `windows`, and returns the tokens of its nodes."""
        token_ids = [token_id for word in example.token_ids_by_word for token_id in word]
        word_offsets = [0, *accumulate(map(len, example.token_ids_by_word))]
        locations: list[TokenLocation] = []
        start_token_locations = []
        for span in split_range_evenly(len(token_ids), WINDOW_SIZE - 2):
            start_token_locations.append(TokenLocation(len(windows), 0))
            locations += [TokenLocation(len(windows), 1 + index) for index in range(len(span))]
            content_ids = token_ids[span.start : span.stop]
            windows.append(
                [self.tokenizer.start_token_id, *content_ids, self.tokenizer.end_token_id]
            )
        mention_nodes = [
            locations[word_offsets[mention.start] : word_offsets[mention.stop]]
            for entity in example.entities
            for mention in entity
        ]
        # A mention without tokens uses the start tokens, as the document node does.
        return [*(node or start_token_locations for node in mention_nodes), start_token_locations]

    def collate_examples(self, examples: list[Example]) -> Batch:
        """Builds a batch on the host."""
        windows: list[list[int]] = []
        nodes: list[list[TokenLocation]] = []
        tags: list[EntityTag] = []
        entity_nodes: list[list[int]] = []
        document_node_indices: list[int] = []
        for example in examples:
            for mention_indices in partition_indices([len(entity) for entity in example.entities]):
                entity_nodes.append([len(nodes) + index for index in mention_indices])
            nodes += self.append_windows(example, windows)
            for index, entity in enumerate(example.entities):
                tags += [create_entity_tag(index, example.entity_type_ids[index])] * len(entity)
            tags.append(NO_ENTITY_TAG)
            document_node_indices += [len(nodes) - 1] * len(example.pairs)

        stacked_windows = stack_windows(windows)
        padded_length = stacked_windows.token_ids.shape[1]
        node_rows = [
            [window_index * padded_length + position for window_index, position in node]
            for node in nodes
        ]
        graphs = [build_graphs(example) for example in examples]
        mention_adjacency = [
            torch.block_diag(*(graph.mention_adjacency[edge_type] for graph in graphs))
            for edge_type in range(EDGE_TYPE_COUNT)
        ]
        entity_adjacency = torch.block_diag(*(graph.entity_adjacency for graph in graphs))
        edge_indices = entity_adjacency.flatten().cumsum(0).view_as(entity_adjacency) - 1

        pairs = stack_pairs(examples)
        is_middle = entity_adjacency[pairs.head_indices] & entity_adjacency[pairs.tail_indices]
        path_pair_indices, middles = is_middle.nonzero().T.contiguous()
        heads = pairs.head_indices[path_pair_indices]
        tails = pairs.tail_indices[path_pair_indices]
        path_edges = [
            edge_indices[heads, middles],
            edge_indices[middles, tails],
            edge_indices[tails, middles],
            edge_indices[middles, heads],
        ]
        return Batch(
            windows=stacked_windows,
            node_tokens=build_segments(node_rows),
            tags=create_index_tensor(tags),
            mention_adjacency=torch.stack(mention_adjacency),
            entity_nodes=build_segments(entity_nodes),
            entity_edges=entity_adjacency.nonzero().T.contiguous(),
            path_edges=torch.stack(path_edges, 1),
            path_pair_indices=path_pair_indices,
            document_node_indices=create_index_tensor(document_node_indices),
            pairs=pairs,
        )

    def forward(self, batch: Batch) -> Tensor:
        """Returns logits of shape [pairs, classes]."""
        token_ids, mask = batch.windows
        states = self.encoder(token_ids, attention_mask=mask).last_hidden_state.flatten(0, 1)
        node_states = [
            torch.cat([batch.node_tokens.pool_mean(states), self.tag_embedding(batch.tags)], 1)
        ]
        for layer in self.graph_layers:
            layer_input = torch.cat(
                [node_states[-1], *(batch.mention_adjacency @ node_states[-1]).unbind()], 1
            )
            node_states.append(self.dropout(layer(layer_input).relu()))
        nodes = torch.cat(node_states, 1)
        entities = batch.entity_nodes.pool_mean(nodes)
        path_features = self.compute_path_features(batch, entities)

        # The classifier's input has many columns, and is therefore built in the matmul's dtype.
        nodes = nodes.to(path_features.dtype)
        entities = entities.to(path_features.dtype)
        heads = entities.index_select(0, batch.pairs.head_indices)
        tails = entities.index_select(0, batch.pairs.tail_indices)
        documents = nodes.index_select(0, batch.document_node_indices)
        features = torch.cat(
            [heads, tails, (heads - tails).abs(), heads * tails, documents, path_features], 1
        )
        logits: Tensor = self.output_layer(self.dropout(self.hidden_layer(features).relu()))
        return logits

    def compute_path_features(self, batch: Batch, entities: Tensor) -> Tensor:
        """Pools the two-hop paths of every pair with attention, to shape [pairs, path size]."""
        final_states = entities.chunk(GRAPH_LAYER_COUNT + 1, 1)[-1]
        endpoints = torch.cat(
            [final_states.index_select(0, indices) for indices in batch.entity_edges.unbind()], 1
        )
        edges = self.dropout(self.edge_projection(endpoints).relu())
        paths = edges.index_select(0, batch.path_edges.flatten()).view(-1, 4 * edges.shape[1])

        head_terms, tail_terms = self.query_projection(entities).chunk(2, 1)
        heads, tails, _ = batch.pairs
        pair_indices = batch.path_pair_indices
        queries = head_terms.index_select(0, heads) + tail_terms.index_select(0, tails)
        scores = (queries.index_select(0, pair_indices) * paths).sum(1, keepdim=True)
        # This is a softmax over a pair's paths. A sigmoid is in [0, 1], so exp cannot overflow.
        weights = scores.float().sigmoid().exp()
        weight_sums = weights.new_zeros(len(heads), 1).index_add(0, pair_indices, weights)
        weighted_paths = (weights / weight_sums.index_select(0, pair_indices)).to(
            paths.dtype
        ) * paths
        pooled_paths = paths.new_zeros(queries.shape).index_add(0, pair_indices, weighted_paths)
        path_features: Tensor = self.dropout(self.path_projection(pooled_paths).relu())
        return path_features

    def compute_loss(self, batch: Batch) -> Tensor:
        """Returns the binary cross-entropy of `batch`."""
        return compute_binary_cross_entropy(self(batch), batch.pairs.labels)
