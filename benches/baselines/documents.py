"""Converts documents in DocRED's JSON format to the inputs of the PyTorch baselines."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
import torch
from torch import Tensor

SENTENCE_TERMINATORS = {".", "?", "!"}


class WordTokenizer:
    """Converts words to token IDs. Like docrule, the class reads only tokenizer.json."""

    def __init__(self, encoder_directory: Path) -> None:
        self.tokenizer = tokenizers.Tokenizer.from_file(str(encoder_directory / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        start_token_id, end_token_id = self.tokenizer.encode("").ids
        self.start_token_id: int = start_token_id
        self.end_token_id: int = end_token_id
        marker_token_id = self.tokenizer.token_to_id("*")
        if marker_token_id is None:
            raise ValueError(f"{encoder_directory} has no token for the mention marker *")
        self.marker_token_id: int = marker_token_id

    def tokenize_words(self, document: dict[str, Any]) -> list[list[int]]:
        """Returns one list of token IDs per word of `document`, without special tokens."""
        words = [" " + word for sentence in document["sents"] for word in sentence]
        encodings = self.tokenizer.encode_batch(words, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]


@dataclass
class Vocabularies:
    """Maps names to IDs, which count from 1 in order of first occurrence.

    ID 0 is reserved for the absence of a relation, an entity type or a word.
    """

    relations: dict[str, int] = field(default_factory=dict)
    entity_types: dict[str, int] = field(default_factory=dict)
    words: dict[str, int] = field(default_factory=dict)


def intern_name(vocabulary: dict[str, int], name: str) -> int:
    """Returns the ID of `name`, and adds `name` to `vocabulary` if absent."""
    return vocabulary.setdefault(name, len(vocabulary) + 1)


class Example(NamedTuple):
    """Holds one document in host memory. Spans are ranges of word indices."""

    word_ids: list[int]
    token_ids_by_word: list[list[int]]
    sentence_spans: list[range]
    # An entity is the list of its mention spans.
    entities: list[list[range]]
    entity_type_ids: list[int]
    # [pairs, 2]: the head and tail indices of the ordered pairs of distinct entities.
    pairs: Tensor
    # [pairs, classes]: 1 where the pair has the relation.
    labels: Tensor
    # [pairs, sentences]: the number of the pair's relations that cite the sentence as evidence.
    # The field is None if the input document is not split into sentences.
    evidence_counts: Tensor | None


def build_example(
    document: dict[str, Any], tokenizer: WordTokenizer, class_count: int, vocabularies: Vocabularies
) -> Example:
    """Converts `document` to an example, and adds any new names to `vocabularies`."""
    words = [word for sentence in document["sents"] for word in sentence]
    sentence_offsets = [0, *accumulate(map(len, document["sents"]))]
    entities = [
        [compute_mention_span(mention, sentence_offsets) for mention in entity]
        for entity in document["vertexSet"]
    ]
    has_sentences = len(document["sents"]) > 1
    boundaries = sentence_offsets if has_sentences else find_sentence_boundaries(words, entities)

    entity_count = len(entities)
    labels = torch.zeros(entity_count, entity_count, class_count)
    evidence_counts = torch.zeros(entity_count, entity_count, len(boundaries) - 1)
    for label in document["labels"]:
        labels[label["h"], label["t"], intern_name(vocabularies.relations, label["r"])] = 1
        if has_sentences and label.get("evidence"):
            evidence_counts[label["h"], label["t"], label["evidence"]] += 1
    is_distinct = ~torch.eye(entity_count, dtype=torch.bool)
    entity_types = [entity[0]["type"] for entity in document["vertexSet"]]
    return Example(
        word_ids=[intern_name(vocabularies.words, word.lower()) for word in words],
        token_ids_by_word=tokenizer.tokenize_words(document),
        sentence_spans=[range(start, stop) for start, stop in pairwise(boundaries)],
        entities=entities,
        entity_type_ids=[intern_name(vocabularies.entity_types, name) for name in entity_types],
        pairs=is_distinct.nonzero(),
        labels=labels[is_distinct],
        evidence_counts=evidence_counts[is_distinct] if has_sentences else None,
    )


def compute_mention_span(mention: dict[str, Any], sentence_offsets: list[int]) -> range:
    """Returns the word indices of `mention`, counted from the start of the document."""
    offset = sentence_offsets[mention["sent_id"]]
    start, stop = mention["pos"]
    return range(offset + start, offset + stop)


def find_sentence_boundaries(words: list[str], entities: list[list[range]]) -> list[int]:
    """Returns the first word index of every sentence, followed by the word count.

    A sentence ends after a run of terminators, and never inside a mention.
    """
    interior_indices = {index for entity in entities for span in entity for index in span[:-1]}
    is_terminator = [
        word in SENTENCE_TERMINATORS and index not in interior_indices
        for index, word in enumerate(words)
    ]
    sentence_starts = [
        index
        for index in range(1, len(words))
        if is_terminator[index - 1] and not is_terminator[index]
    ]
    return [0, *sentence_starts, len(words)]


class MarkedTokens(NamedTuple):
    """Holds the tokens of a document, with the mention markers and the start and end tokens."""

    token_ids: list[int]
    # The position of every word's first token or opening marker, then that of the end token.
    word_offsets: list[int]


def insert_mention_markers(example: Example, tokenizer: WordTokenizer) -> MarkedTokens:
    """Returns the tokens of `example` with a marker before and after every mention."""
    first_word_indices = {mention.start for entity in example.entities for mention in entity}
    last_word_indices = {mention.stop - 1 for entity in example.entities for mention in entity}
    token_ids = [tokenizer.start_token_id]
    word_offsets = []
    for word_index, word_token_ids in enumerate(example.token_ids_by_word):
        word_offsets.append(len(token_ids))
        if word_index in first_word_indices:
            token_ids.append(tokenizer.marker_token_id)
        token_ids += word_token_ids
        if word_index in last_word_indices:
            token_ids.append(tokenizer.marker_token_id)
    return MarkedTokens([*token_ids, tokenizer.end_token_id], [*word_offsets, len(token_ids)])
