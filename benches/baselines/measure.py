"""Times the PyTorch baselines for `cargo xtask compare`, and prints a JSON list of measurements.

A measurement has the keys task, model, precision, seconds (per document) and peak_bytes. A failed
measurement is reported on standard error and omitted. On a CPU, peak_bytes is the peak of the whole
process, so only the first measurement has a value.

The encode task instead prints token_ids and hidden_states for one window of the first document,
and sdpa_difference, the largest difference between transformers' eager and SDPA attention.
"""

import argparse
import gc
import json
import resource
import sys
import time
import traceback
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import torch
from atlop import Atlop
from batches import WINDOW_SIZE, move_to_device
from bilstm import Bilstm
from documents import Example, Vocabularies, WordTokenizer, build_example
from dreeam import Dreeam
from gain import Gain
from rewritten import OptimizedAtlop
from torch import nn
from transformers import AutoConfig, AutoModel

MODEL_NAMES = ["atlop", "rewritten", "dreeam", "gain", "bilstm"]
TASK_NAMES = ["train", "predict", "encode"]
LEARNING_RATE = 5e-5
ADAM_EPS = 1e-6
DROPOUT_KEYS = [
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "dropout",
    "attention_dropout",
    "embedding_dropout",
    "mlp_dropout",
]

StepFunction = Callable[[Any], None]


def load_encoder(args: argparse.Namespace, attention_implementation: str) -> Any:
    """Loads the encoder in `args.encoder` in f32, with the dropout rate `args.dropout`."""
    # transformers ignores the keys that the encoder's configuration does not have.
    config = AutoConfig.from_pretrained(args.encoder, **dict.fromkeys(DROPOUT_KEYS, args.dropout))
    # Only these models have a pooling layer, which no baseline uses.
    has_pooling_layer = config.model_type in ("bert", "roberta", "xlm-roberta", "camembert")
    model_factory: Any = AutoModel
    return model_factory.from_pretrained(
        args.encoder,
        config=config,
        attn_implementation=attention_implementation,
        dtype=torch.float32,
        **({"add_pooling_layer": False} if has_pooling_layer else {}),
    )


def build_model(
    model_name: str, args: argparse.Namespace, tokenizer: WordTokenizer, vocabularies: Vocabularies
) -> Any:
    """Builds the baseline `model_name`, one of MODEL_NAMES, with a fixed random seed."""
    torch.manual_seed(0)
    is_on_cpu = args.device == "cpu"
    use_dropout = args.dropout > 0
    entity_type_count = len(vocabularies.entity_types)
    if model_name == "bilstm":
        return Bilstm(
            class_count=args.class_count,
            vocabulary_size=len(vocabularies.words),
            entity_type_count=entity_type_count,
            use_dropout=use_dropout,
            use_packing=not is_on_cpu,
        )
    # Only the eager implementation returns the attention weights that ATLOP needs.
    encoder = load_encoder(args, "sdpa" if model_name == "gain" else "eager")
    if model_name == "gain":
        return Gain(encoder, tokenizer, args.class_count, entity_type_count, use_dropout)
    if model_name == "rewritten":
        # On a GPU, sparse updates synchronize with the device, and dense updates are very cheap.
        return OptimizedAtlop(encoder, tokenizer, args.class_count, use_sparse_gradients=is_on_cpu)
    model_class = {"atlop": Atlop, "dreeam": Dreeam}[model_name]
    return model_class(encoder, tokenizer, args.class_count)


def create_training_step(model: Any, device: str, use_bf16: bool) -> StepFunction:
    """Returns a function that runs one optimizer step of `model` on a batch."""
    sparse_parameters = [
        module.weight
        for module in model.modules()
        if isinstance(module, nn.Embedding) and module.sparse
    ]
    dense_parameters = [
        parameter
        for parameter in model.parameters()
        if all(parameter is not sparse_parameter for sparse_parameter in sparse_parameters)
    ]
    optimizers: list[Any] = [
        torch.optim.AdamW(dense_parameters, LEARNING_RATE, eps=ADAM_EPS, weight_decay=0, fused=True)
    ]
    for parameter in sparse_parameters:
        optimizers.append(torch.optim.SparseAdam([parameter], LEARNING_RATE, eps=ADAM_EPS))
    model.train()

    def run_step(batch: Any) -> None:
        with torch.autocast(device, torch.bfloat16, enabled=use_bf16):
            loss = model.compute_loss(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(dense_parameters, 1.0)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    return run_step


def create_prediction_step(model: Any, device: str, use_bf16: bool) -> StepFunction:
    """Returns a function that runs `model` on a batch and copies the logits to the host."""
    model.eval()
    # The weights are converted once, because autocast would convert them again for every batch.
    for module in model.modules():
        if use_bf16 and isinstance(module, nn.Linear):
            module.bfloat16()

    def run_step(batch: Any) -> None:
        with torch.inference_mode(), torch.autocast(device, torch.bfloat16, enabled=use_bf16):
            model(batch).cpu()

    return run_step


def time_task(task: str, model: Any, examples: list[Example], args: argparse.Namespace) -> float:
    """Returns the mean seconds per document of `task`, which is "train" or "predict"."""
    is_on_gpu = args.device == "cuda"
    batch_size = args.training_batch_size if task == "train" else args.prediction_batch_size
    model.to(args.device)
    if args.precision == "int8":
        quantization: Any = torch.ao.quantization
        quantization.quantize_dynamic(model, {nn.Linear}, inplace=True)
    batches = [
        move_to_device(model.collate_examples(examples[start : start + batch_size]), args.device)
        for start in range(0, len(examples), batch_size)
    ]
    create_step = create_training_step if task == "train" else create_prediction_step
    run_step = create_step(model, args.device, args.precision == "bf16")

    def run_batches(step_batches: list[Any]) -> None:
        for batch in step_batches:
            run_step(batch)
        if is_on_gpu:
            torch.cuda.synchronize()

    # A GPU warms up on all batches, because kernel selection and allocation are per shape.
    run_batches(batches if is_on_gpu else batches[:1])
    start_time = time.perf_counter()
    run_batches(batches * args.pass_count)
    seconds = time.perf_counter() - start_time
    return float(seconds / (len(examples) * args.pass_count))


def read_peak_bytes(device: str, is_first_measurement: bool) -> int | None:
    """Returns the peak memory in bytes, or None on a CPU after the first measurement."""
    if device == "cuda":
        return int(torch.cuda.max_memory_allocated())
    if not is_first_measurement:
        return None
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def run_measurements(args: argparse.Namespace, documents: list[Any]) -> list[dict[str, Any]]:
    """Measures every combination of `args.model_names` and `args.task` on `documents`."""
    tokenizer = WordTokenizer(args.encoder)
    vocabularies = Vocabularies()
    examples = [
        build_example(document, tokenizer, args.class_count, vocabularies) for document in documents
    ]
    measurements = []
    for index, (model_name, task) in enumerate(product(args.model_names, args.task)):
        try:
            gc.collect()
            if args.device == "cuda":
                torch.cuda.empty_cache()
                torch.cuda.reset_peak_memory_stats()
            # A variable would keep this model allocated while the next model is built.
            seconds = time_task(
                task, build_model(model_name, args, tokenizer, vocabularies), examples, args
            )
            peak_bytes = read_peak_bytes(args.device, is_first_measurement=index == 0)
        except Exception:
            print(f"{task} failed for {model_name}:\n{traceback.format_exc()}", file=sys.stderr)
            continue
        measurements.append(
            {
                "task": task,
                "model": model_name,
                "precision": args.precision,
                "seconds": seconds,
                "peak_bytes": peak_bytes,
            }
        )
    return measurements


def encode_first_window(args: argparse.Namespace, document: dict[str, Any]) -> dict[str, Any]:
    """Returns the token IDs and the flattened hidden states of the first window of `document`."""
    tokenizer = WordTokenizer(args.encoder)
    encoder = load_encoder(args, "eager").to(args.device).eval()
    content_ids = [token_id for word in tokenizer.tokenize_words(document) for token_id in word]
    token_ids = [tokenizer.start_token_id, *content_ids[: WINDOW_SIZE - 2], tokenizer.end_token_id]
    inputs = torch.tensor([token_ids], device=args.device)
    with torch.no_grad():
        hidden_states = encoder(inputs).last_hidden_state
        encoder.set_attn_implementation("sdpa")
        sdpa_states = encoder(inputs).last_hidden_state
    return {
        "token_ids": token_ids,
        "hidden_states": hidden_states.flatten().tolist(),
        "sdpa_difference": (hidden_states - sdpa_states).abs().max().item(),
    }


def create_list_parser(choices: list[str]) -> Callable[[str], list[str]]:
    """Returns an argparse type for a comma-separated list of values from `choices`."""

    def parse_list(text: str) -> list[str]:
        values = text.split(",")
        if not set(values) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose one or more of {','.join(choices)}")
        return values

    return parse_list


def parse_arguments() -> argparse.Namespace:
    """Parses and validates the command line, and selects the GPU if `--device` has an index."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "encoder", type=Path, help="a directory with config.json, tokenizer.json and the weights"
    )
    parser.add_argument("corpus", type=Path, help="a corpus in DocRED's JSON format")
    parser.add_argument(
        "task", type=create_list_parser(TASK_NAMES), help="train, predict, train,predict or encode"
    )
    parser.add_argument(
        "--model",
        dest="model_names",
        type=create_list_parser(MODEL_NAMES),
        default="atlop",
        help=f"one or more of {','.join(MODEL_NAMES)}",
    )
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument(
        "--precision",
        choices=["f32", "bf16", "int8"],
        help="the default is f32 on cpu and bf16 on cuda",
    )
    parser.add_argument(
        "--batch", dest="training_batch_size", type=int, default=1, help="documents per step"
    )
    parser.add_argument(
        "--prediction-batch",
        dest="prediction_batch_size",
        type=int,
        default=1,
        help="documents per forward pass",
    )
    parser.add_argument(
        "--passes", dest="pass_count", type=int, default=1, help="timed passes over the corpus"
    )
    parser.add_argument("--classes", dest="class_count", type=int, default=66)
    parser.add_argument(
        "--dropout",
        type=float,
        default=0.1,
        help="the encoder's dropout rate; 0 also disables dropout outside the encoder",
    )
    parser.add_argument("--threads", dest="thread_count", type=int, required=True)
    args = parser.parse_args()

    args.device, _, gpu_index = args.device.lower().partition(":")
    if args.device not in ("cpu", "cuda"):
        parser.error("--device must be cpu, cuda or cuda:N")
    args.precision = args.precision or {"cpu": "f32", "cuda": "bf16"}[args.device]
    if min(args.training_batch_size, args.prediction_batch_size, args.pass_count) < 1:
        parser.error("--batch, --prediction-batch and --passes must be at least 1")
    if "encode" in args.task and len(args.task) > 1:
        parser.error("encode cannot be combined with another task")
    if args.precision == "int8" and (args.device == "cuda" or "train" in args.task):
        parser.error("PyTorch's int8 layers support only prediction, and only on a CPU")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device is cuda, but PyTorch detects no GPU")
    if gpu_index:
        torch.cuda.set_device(int(gpu_index))
    return args


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(args.thread_count)
    documents = json.loads(args.corpus.read_text(encoding="utf-8"))
    # Without native instructions, bf16 is many times slower than f32, and is not measured.
    is_bf16_emulated = args.device == "cpu" and not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    if args.task == ["encode"]:
        print(json.dumps(encode_first_window(args, documents[0])))
    elif args.precision == "bf16" and is_bf16_emulated:
        print(json.dumps([]))
    else:
        print(json.dumps(run_measurements(args, documents)))


if __name__ == "__main__":
    main()
