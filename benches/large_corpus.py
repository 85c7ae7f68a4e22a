"""Generates a corpus of any size from a labelled corpus, with synthetic predictions.

    python3 benches/large_corpus.py docred/train_annotated.json 100000 big

This command writes big.json and big-predictions.jsonl. The source documents are repeated under new
titles. A mention name that occurs in several documents, such as a country's, is unchanged, and all
other names are unique to a copy. The files are for measuring time and memory: the evaluation
scores on them are meaningless.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

Document = dict[str, Any]
Mention = dict[str, Any]

# Documents with fewer labels are omitted, which brings DocRED's annotated set near the 15 labels
# per document of its distantly supervised set.
MIN_LABEL_COUNT = 5
# A name that occurs in at least this many documents is the same in all copies.
MIN_SHARED_NAME_DOCUMENTS = 3
# Most of these predictions are candidates that are not accepted.
PREDICTIONS_PER_DOCUMENT = 85
# The copy's index replaces this placeholder when a document is written.
COPY_PLACEHOLDER = "@copy@"


class Template(NamedTuple):
    """Holds the output for one source document, with COPY_PLACEHOLDER for the copy's index."""

    document_json: str
    predictions_jsonl: str


def find_shared_names(documents: list[Document]) -> set[str]:
    """Returns the mention names that occur in at least MIN_SHARED_NAME_DOCUMENTS `documents`."""
    document_counts: Counter[str] = Counter()
    for document in documents:
        names = {mention["name"] for entity in document["vertexSet"] for mention in entity}
        document_counts.update(names)
    return {name for name, count in document_counts.items() if count >= MIN_SHARED_NAME_DOCUMENTS}


def format_title(document: Document) -> str:
    """Returns the title of `document`, followed by COPY_PLACEHOLDER."""
    return f"{document['title']} {COPY_PLACEHOLDER}"


def format_document(document: Document, shared_names: set[str]) -> str:
    """Returns `document` as JSON, with COPY_PLACEHOLDER after the names not in `shared_names`."""
    sentences = [list(sentence) for sentence in document["sents"]]

    def rename_mention(mention: Mention) -> Mention:
        if mention["name"] in shared_names:
            return mention
        # The text changes too, because docrule rejects a corpus whose names differ from its text.
        words = sentences[mention["sent_id"]]
        last_index = mention["pos"][1] - 1
        words[last_index] = words[last_index].removesuffix(COPY_PLACEHOLDER) + COPY_PLACEHOLDER
        return {**mention, "name": mention["name"] + COPY_PLACEHOLDER}

    entities = [[rename_mention(mention) for mention in entity] for entity in document["vertexSet"]]
    title = format_title(document)
    sentences.append([COPY_PLACEHOLDER])
    return json.dumps({**document, "title": title, "sents": sentences, "vertexSet": entities})


def generate_predictions(document: Document, relations: list[str], rng: random.Random) -> str:
    """Returns JSON Lines with the gold triples of `document` and random triples of `relations`.

    Most gold triples have high scores, and most random triples have low scores.
    """
    scores = {
        (label["h"], label["t"], label["r"]): rng.betavariate(2, 1) for label in document["labels"]
    }
    for _ in range(PREDICTIONS_PER_DOCUMENT - len(scores)):
        head, tail = rng.sample(range(len(document["vertexSet"])), 2)
        relation = rng.choice(relations)
        scores.setdefault((head, tail, relation), 0.005 ** (rng.random() ** 0.7))
    lines = []
    for (head, tail, relation), score in sorted(scores.items()):
        prediction: dict[str, Any] = {
            "title": format_title(document),
            "h_idx": head,
            "t_idx": tail,
            "r": relation,
            "score": round(score, 5),
        }
        if score > 0.5:
            prediction["evidence"] = [0]
        else:
            prediction["accepted"] = False
        lines.append(json.dumps(prediction) + "\n")
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a labelled corpus in DocRED's JSON format")
    parser.add_argument("document_count", type=int, help="the number of documents to write")
    parser.add_argument("output_prefix", help="the path prefix of the two output files")
    args = parser.parse_args()

    documents = [
        document
        for document in json.loads(args.corpus.read_bytes())
        if len(document["labels"]) >= MIN_LABEL_COUNT
    ]
    shared_names = find_shared_names(documents)
    relations = [label["r"] for document in documents for label in document["labels"]]
    rng = random.Random(0)
    templates = [
        Template(
            document_json=format_document(document, shared_names),
            predictions_jsonl=generate_predictions(document, relations, rng),
        )
        for document in documents
    ]

    with (
        open(f"{args.output_prefix}.json", "w") as corpus_file,
        open(f"{args.output_prefix}-predictions.jsonl", "w") as predictions_file,
    ):
        for document_index in range(args.document_count):
            copy_index, template_index = divmod(document_index, len(templates))
            template = templates[template_index]
            copy_label = str(copy_index)
            corpus_file.write(",\n" if document_index else "[\n")
            corpus_file.write(template.document_json.replace(COPY_PLACEHOLDER, copy_label))
            predictions_file.write(template.predictions_jsonl.replace(COPY_PLACEHOLDER, copy_label))
        corpus_file.write("\n]\n")


if __name__ == "__main__":
    main()
