"""Runs `docrule infer` and ProbLog on the same rules and predictions, and compares the results.

    docrule mine dwie/train_annotated.json --format problog -o rules.pl
    python benches/baselines/problog_infer.py rules.pl predictions.json

ProbLog runs one program per document, with a timeout. The script requires `pip install problog`.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

# An element of the predictions file.
Prediction = dict[str, Any]
# An element of the output of `docrule infer --json`.
Answer = dict[str, Any]


def format_program(
    rules: str, predictions: list[Prediction], trust: float, query_atoms: list[str]
) -> str:
    """Returns a ProbLog program in which a prediction has the probability `trust` * score.

    `query_atoms` are the atoms that docrule derived, so ProbLog does not have to search for them.
    """
    scores = {}
    for prediction in predictions:
        triple = (prediction["r"], prediction["h_idx"], prediction["t_idx"])
        scores[triple] = prediction.get("score", 1)
    facts = [
        f"{trust * score}::{quote_predicate(relation)}({head},{tail})."
        for (relation, head, tail), score in scores.items()
    ]
    queries = [f"query({atom})." for atom in query_atoms]
    # Without the directive, a relation that occurs in a rule but not in the document is an error.
    return "\n".join([":- unknown(fail).", rules, *facts, *queries])


def quote_predicate(name: str) -> str:
    """Returns `name`, in single quotes if Prolog's syntax requires them."""
    return name if name.isidentifier() and name[0].islower() else f"'{name}'"


def run_problog(program_path: Path, timeout_seconds: float) -> dict[str, float] | None:
    """Returns the probabilities of the queried atoms, or None after `timeout_seconds`."""
    command = [sys.executable, "-m", "problog", str(program_path)]
    # ProbLog starts a compiler subprocess, so a timeout must kill the whole process group.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            output, _ = process.communicate(timeout=timeout_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None
    if process.returncode != 0:
        raise SystemExit(f"ProbLog failed:\n{output}")
    results = (line.rsplit(":", 1) for line in output.splitlines() if line.strip())
    return {atom.strip(): float(probability) for atom, probability in results}


def format_comparison(
    answers_by_atom: dict[str, Answer], problog_probabilities: dict[str, float] | None
) -> str:
    """Describes how docrule's answers for one document differ from `problog_probabilities`."""
    exact_count = sum(answer["exact"] for answer in answers_by_atom.values())
    summary = f"{len(answers_by_atom)} atoms, {exact_count} exact"
    if problog_probabilities is None:
        return f"{summary}; ProbLog did not finish"
    max_difference = max(
        abs(problog_probabilities[atom] - answer["probability"])
        for atom, answer in answers_by_atom.items()
    )
    return f"{summary}; largest difference {max_difference:.1e}"


def parse_arguments() -> argparse.Namespace:
    """Parses the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", type=Path, help="a rule file in ProbLog's syntax")
    parser.add_argument("predictions", type=Path, help="a JSON list of predictions")
    parser.add_argument("--docrule", default="target/release/docrule")
    parser.add_argument("--trust", type=float, default=0.8)
    parser.add_argument("--documents", dest="max_documents", type=int, default=20)
    parser.add_argument(
        "--seconds",
        dest="timeout_seconds",
        type=float,
        default=10,
        help="ProbLog's timeout per document",
    )
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    predictions: list[Prediction] = json.loads(args.predictions.read_text())
    predictions = [prediction for prediction in predictions if prediction.get("accepted", True)]
    titles = list(dict.fromkeys(prediction["title"] for prediction in predictions))
    titles = titles[: args.max_documents]
    predictions = [prediction for prediction in predictions if prediction["title"] in titles]
    with tempfile.TemporaryDirectory() as directory:
        facts_path = Path(directory, "facts.json")
        program_path = Path(directory, "program.pl")
        facts_path.write_text(json.dumps(predictions))
        command = [args.docrule, "infer", args.rules, "--facts", facts_path, "--json"]
        start_time = time.perf_counter()
        output = subprocess.check_output([*command, "--trust", str(args.trust)])
        docrule_seconds = time.perf_counter() - start_time
        answers: list[Answer] = json.loads(output)

        finished_count = 0
        start_time = time.perf_counter()
        for title in titles:
            answers_by_atom = {
                answer["atom"]: answer for answer in answers if answer["title"] == title
            }
            document_predictions = [
                prediction for prediction in predictions if prediction["title"] == title
            ]
            program = format_program(
                args.rules.read_text(), document_predictions, args.trust, list(answers_by_atom)
            )
            program_path.write_text(program)
            probabilities = run_problog(program_path, args.timeout_seconds)
            if probabilities is not None:
                finished_count += 1
            print(f"{title}: {format_comparison(answers_by_atom, probabilities)}", flush=True)
        problog_seconds = time.perf_counter() - start_time
    print(f"docrule: {len(titles)} documents in {docrule_seconds:.3f} s")
    print(f"ProbLog: {finished_count} of {len(titles)} documents in {problog_seconds:.1f} s")


if __name__ == "__main__":
    main()
