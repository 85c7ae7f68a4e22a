"""Writes a checkpoint in the format of the published ATLOP or DREEAM, and that model's logits.

The weights of the classification head are random. The output directory receives model.ckpt,
rel2id.json and logits.json. logits.json has one list per document, with one row per pair of
distinct entities in (head, tail) order. The columns follow the IDs in rel2id.json.

As the reference implementation for docrule's importer, this script reproduces the
irregularities of the published programs, and shares no code with the timed baselines.
"""

import argparse
import json
import random
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoModel

WINDOW_SIZE = 512
MAX_TOKENS = 1024


class TokenizedDocument(NamedTuple):
    """Holds the model's input for one document."""

    token_ids: list[int]
    # One list per entity has the positions of the opening markers that survive truncation.
    marker_positions: list[list[int]]


class EncoderOutput(NamedTuple):
    """Holds the encoder's output for one window or one document."""

    # [tokens, hidden size]
    hidden_states: Tensor
    # [attention heads, tokens, tokens]
    attention: Tensor


class PublishedModel(nn.Module):
    """Reproduces the published model. The submodule names are the checkpoint's tensor names."""

    def __init__(
        self, encoder: Any, class_count: int, is_dreeam: bool, extractor_size: int, block_size: int
    ) -> None:
        super().__init__()
        self.model = encoder
        self.block_size = block_size
        self.head_extractor = nn.Linear(2 * encoder.config.hidden_size, extractor_size)
        self.tail_extractor = nn.Linear(2 * encoder.config.hidden_size, extractor_size)
        self.bilinear = nn.Linear(extractor_size * block_size, class_count)
        # The logits then have the variance of a trained model's, so a small error is detectable.
        nn.init.normal_(self.bilinear.weight, std=0.03)
        nn.init.normal_(self.bilinear.bias)
        # The hidden states and the attention are averaged over this many final layers.
        self.depth = 3 if is_dreeam else 1
        # This is added to the denominator that normalizes the context weights.
        self.epsilon = 1e-30 if is_dreeam else 1e-5

    def encode_window(self, token_ids: list[int]) -> EncoderOutput:
        """Encodes at most WINDOW_SIZE `token_ids`."""
        output = self.model(
            torch.tensor([token_ids]), output_attentions=True, output_hidden_states=True
        )
        return EncoderOutput(
            hidden_states=torch.cat(output.hidden_states[-self.depth :]).mean(0),
            attention=torch.cat(output.attentions[-self.depth :]).mean(0),
        )

    def encode_document(self, token_ids: list[int]) -> EncoderOutput:
        """Encodes at most MAX_TOKENS `token_ids`, in one window or in two that are averaged."""
        token_count = len(token_ids)
        if token_count <= WINDOW_SIZE:
            return self.encode_window(token_ids)
        config = self.model.config
        # Special tokens overwrite the tokens at a window boundary, and their outputs are discarded.
        end_token_ids = token_ids[-1:] * (2 if config.model_type == "roberta" else 1)
        first_stop = WINDOW_SIZE - len(end_token_ids)
        second_start = token_count - WINDOW_SIZE + 1
        hidden_states = torch.zeros(token_count, config.hidden_size)
        attention = torch.zeros(config.num_attention_heads, token_count, token_count)
        window_counts = torch.zeros(token_count, 1)

        def accumulate_window(window_token_ids: list[int], source: slice, target: slice) -> None:
            """Adds the window's output at positions `source` to the document's at `target`."""
            output = self.encode_window(window_token_ids)
            hidden_states[target] += output.hidden_states[source]
            attention[:, target, target] += output.attention[:, source, source]
            window_counts[target] += 1

        accumulate_window(
            token_ids[:first_stop] + end_token_ids,
            source=slice(0, first_stop),
            target=slice(0, first_stop),
        )
        accumulate_window(
            token_ids[:1] + token_ids[second_start:],
            source=slice(1, WINDOW_SIZE),
            target=slice(second_start, token_count),
        )
        return EncoderOutput(
            hidden_states=hidden_states / (window_counts + 1e-10),
            attention=attention / (attention.sum(2, keepdim=True) + 1e-10),
        )

    def forward(self, document: TokenizedDocument) -> Tensor:
        """Returns logits of shape [pairs, classes]. `document` must have at least two entities."""
        hidden_states, attention = self.encode_document(document.token_ids)
        entity_count = len(document.marker_positions)
        entities = torch.zeros(entity_count, hidden_states.shape[1])
        entity_attention = torch.zeros(entity_count, *attention.shape[:2])
        for entity_index, positions in enumerate(document.marker_positions):
            if positions:
                entities[entity_index] = hidden_states[positions].logsumexp(0)
                entity_attention[entity_index] = attention[:, positions].mean(1)
        head_indices, tail_indices = torch.tensor(list(permutations(range(entity_count), 2))).T
        pair_attention = (entity_attention[head_indices] * entity_attention[tail_indices]).mean(1)
        context_weights = pair_attention / (pair_attention.sum(1, keepdim=True) + self.epsilon)
        contexts = context_weights @ hidden_states
        heads = self.head_extractor(torch.cat([entities[head_indices], contexts], 1)).tanh()
        tails = self.tail_extractor(torch.cat([entities[tail_indices], contexts], 1)).tanh()
        head_blocks = heads.view(len(heads), -1, self.block_size, 1)
        tail_blocks = tails.view(len(tails), -1, 1, self.block_size)
        logits: Tensor = self.bilinear((head_blocks * tail_blocks).flatten(1))
        return logits


def tokenize_document(document: dict[str, Any], tokenizer: Any) -> TokenizedDocument:
    """Tokenizes `document` with mention markers, and truncates the result to MAX_TOKENS."""
    mentions = [mention for entity in document["vertexSet"] for mention in entity]
    # A word's location is its sentence index and its index in that sentence.
    first_word_locations = {(mention["sent_id"], mention["pos"][0]) for mention in mentions}
    last_word_locations = {(mention["sent_id"], mention["pos"][1] - 1) for mention in mentions}
    start_token_id, end_token_id = tokenizer.encode("").ids
    marker_token_id = tokenizer.token_to_id("*")
    token_ids = [start_token_id]
    word_offsets = {}
    for sentence_index, words in enumerate(document["sents"]):
        for word_index, word in enumerate(words):
            location = (sentence_index, word_index)
            word_offsets[location] = len(token_ids)
            if location in first_word_locations:
                token_ids.append(marker_token_id)
            token_ids += tokenizer.encode(word, add_special_tokens=False).ids
            if location in last_word_locations:
                token_ids.append(marker_token_id)
    token_ids = token_ids[: MAX_TOKENS - 1]
    marker_positions = []
    for entity in document["vertexSet"]:
        positions = [word_offsets[mention["sent_id"], mention["pos"][0]] for mention in entity]
        marker_positions.append([position for position in positions if position < len(token_ids)])
    return TokenizedDocument([*token_ids, end_token_id], marker_positions)


def parse_arguments() -> argparse.Namespace:
    """Parses the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoder", type=Path, help="the directory of a BERT or RoBERTa encoder")
    parser.add_argument(
        "corpus",
        type=Path,
        help="a corpus in DocRED's JSON format, whose labels give the relations",
    )
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--model", choices=["atlop", "dreeam"], default="atlop")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--extractor-size", type=int, default=768)
    parser.add_argument("--block-size", type=int, default=64)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    documents = json.loads(args.corpus.read_text(encoding="utf-8"))
    labels = [label for document in documents for label in document.get("labels", [])]
    if not labels:
        raise SystemExit(f"{args.corpus} has no labels, and therefore no relations")
    relations = sorted({label["r"] for label in labels})
    random.Random(args.seed).shuffle(relations)
    relation_ids = {name: index for index, name in enumerate(["Na", *relations])}

    torch.manual_seed(args.seed)
    tokenizer = Tokenizer.from_file(str(args.encoder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    encoder = AutoModel.from_pretrained(
        args.encoder, attn_implementation="eager", dtype=torch.float32
    )
    model = PublishedModel(
        encoder, len(relation_ids), args.model == "dreeam", args.extractor_size, args.block_size
    ).eval()
    logits = []
    for document in documents:
        tokenized_document = tokenize_document(document, tokenizer)
        has_pairs = len(tokenized_document.marker_positions) > 1
        with torch.no_grad():
            logits.append(model(tokenized_document).tolist() if has_pairs else [])

    state_dict = model.state_dict()
    # The version of transformers that the published programs used saved this buffer.
    state_dict["model.embeddings.position_ids"] = encoder.embeddings.position_ids.contiguous()
    args.output_directory.mkdir(parents=True, exist_ok=True)
    torch.save(state_dict, args.output_directory / "model.ckpt")
    # The keys are sorted by name, so that their order is independent of the IDs.
    relations_json = json.dumps(relation_ids, sort_keys=True)
    (args.output_directory / "rel2id.json").write_text(relations_json, encoding="utf-8")
    (args.output_directory / "logits.json").write_text(json.dumps(logits), encoding="utf-8")


if __name__ == "__main__":
    main()
