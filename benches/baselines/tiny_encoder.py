"""Writes a tiny encoder with random weights, in the layout of the Hugging Face hub.

The tokenizer is trained on the corpus. This script generates the fixtures of the encoder tests, and
with checkpoint.py those of the import test.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, PreTrainedTokenizerFast

VOCABULARY_SIZE = 96

# The configuration of each model type, in addition to the sizes that all share.
CONFIGS: dict[str, dict[str, Any]] = {
    "bert": {"intermediate_size": 32, "max_position_embeddings": 512},
    "roberta": {"intermediate_size": 32, "max_position_embeddings": 514},
    "xlm-roberta": {"intermediate_size": 32, "max_position_embeddings": 130, "type_vocab_size": 1},
    "distilbert": {"hidden_dim": 32, "max_position_embeddings": 128},
    "modernbert": {
        "intermediate_size": 24,
        "max_position_embeddings": 128,
        "local_attention": 8,
        # With small bases, every frequency of a head rotates measurably within a short text.
        "global_rope_theta": 160.0,
        "local_rope_theta": 10.0,
        "cls_token_id": 0,
        "bos_token_id": 0,
        "pad_token_id": 1,
        "sep_token_id": 2,
        "eos_token_id": 2,
    },
}


def train_tokenizer(model_type: str, texts: list[str]) -> Tokenizer:
    """Trains the kind of tokenizer that `model_type` has: WordPiece, Unigram or byte-level BPE."""
    trainer_class: Any
    options = {}
    if model_type in ("bert", "distilbert"):
        tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        special_tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
        trainer_class = trainers.WordPieceTrainer
    elif model_type == "xlm-roberta":
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.normalizer = normalizers.NFKC()
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        )
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        special_tokens = ["<s>", "<pad>", "</s>", "<unk>"]
        trainer_class = trainers.UnigramTrainer
        options["unk_token"] = "<unk>"
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        special_tokens = ["<s>", "<pad>", "</s>", "<unk>"]
        trainer_class = trainers.BpeTrainer
    trainer = trainer_class(vocab_size=VOCABULARY_SIZE, special_tokens=special_tokens, **options)
    # "*" is the mention marker.
    tokenizer.train_from_iterator([*texts, "*"], trainer)
    return tokenizer


def write_expected_outputs(model: Any, tokenizer: Tokenizer, text: str, path: Path) -> None:
    """Writes the words of `text`, and the token IDs and last hidden states from transformers."""
    tokenizer_class: Any = PreTrainedTokenizerFast
    token_ids = tokenizer_class(tokenizer_object=tokenizer)(" " + text)["input_ids"]
    with torch.no_grad():
        hidden_states = model.base_model.eval()(torch.tensor([token_ids])).last_hidden_state
    outputs = {
        "words": text.split(),
        "token_ids": token_ids,
        "hidden_states": [round(value, 6) for value in hidden_states.flatten().tolist()],
    }
    path.write_text(json.dumps(outputs, ensure_ascii=False), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_type", choices=CONFIGS)
    parser.add_argument("corpus", type=Path, help="a corpus in DocRED's JSON format")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument(
        "--text",
        help="train the tokenizer on this text too, write a masked language model with random "
        "biases and layer norms, and write its outputs for the text to expected.json",
    )
    parser.add_argument("--shard-size", default="1GB", help="the maximum size of a weights file")
    args = parser.parse_args()

    documents = json.loads(args.corpus.read_text(encoding="utf-8"))
    texts = [" ".join(sentence) for document in documents for sentence in document["sents"]]
    if args.text:
        texts.append(args.text)
    tokenizer = train_tokenizer(args.model_type, texts)
    config = AutoConfig.for_model(
        args.model_type,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=16,
        num_attention_heads=2,
        # DREEAM averages the last three layers, so a fourth detects a wrong selection of layers.
        num_hidden_layers=4,
        # The default of 0.02 would make attention almost uniform, and hide attention errors.
        initializer_range=0.3,
        **CONFIGS[args.model_type],
    )
    torch.manual_seed(0)
    model_factory: Any = AutoModelForMaskedLM if args.text else AutoModel
    model = model_factory.from_config(config)
    args.output_directory.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(args.output_directory / "tokenizer.json"), pretty=False)
    if args.text:
        # Biases and layer norms are initialized to constants, which would hide swapped tensors.
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.data += 0.2 * torch.randn_like(parameter)
        write_expected_outputs(model, tokenizer, args.text, args.output_directory / "expected.json")
    model.save_pretrained(args.output_directory, max_shard_size=args.shard_size)


if __name__ == "__main__":
    main()
