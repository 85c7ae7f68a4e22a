//! `docrule report`: the content of the page, and its behaviour in a browser.

mod browser;
mod fixtures;
mod sandbox;

use browser::evaluate_script;
use fixtures::{create_corpus_text, create_document, create_prediction, with_score};
use sandbox::{Sandbox, assert_contains};
use serde_json::{Value, json};

/// Markup that the page must show as text.
const MARKUP: &str = "</script><img src=x onerror=\"document.title='ran'\">";
const RULE: &str = "0.8::born_in(A,B) :- born_in(A,C), in(C,B).";

/// Creates one input of each type. Between `raw.json` and `refined.json`, refinement added one
/// correct fact and one incorrect fact, and removed one incorrect fact.
fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::with_files(&[
        ("dev.json", &create_corpus_text()),
        (
            "changes.jsonl",
            &format!("\u{feff}{}\r\n\r\n", create_change()),
        ),
        ("rules.pl", &format!("{RULE}\n'<b>'(A,B) :- in(B,A).")),
    ]);
    let create_scored_prediction =
        |(head, relation, tail)| with_score(create_prediction("Ann", head, relation, tail), 0.9);
    let refined_facts = [(0, "born_in", 1), (1, "in", 2), (0, "born_in", 2)];
    sandbox.write_json("refined.json", &refined_facts.map(create_scored_prediction));
    let raw_facts = [(0, "born_in", 1), (2, "in", 1)];
    sandbox.write_json("raw.json", &raw_facts.map(create_scored_prediction));
    sandbox.write_json("facts.jsonl", &create_extraction());

    let epochs =
        [0.4, 0.625, 0.6].map(|f1| json!({"loss": 0.5, "rule_loss": 0.0, "dev": {"f1": f1}}));
    let history = json!({"recipe": {"training": {"note": MARKUP}}, "epochs": epochs});
    sandbox.write_json("model/training.json", &history);
    sandbox
}

/// Creates the `--explain` record for the added fact born_in(Ann, Peru).
fn create_change() -> Value {
    let premises = ["born_in('Ann','Lima')", "in('Lima','Peru')"]
        .map(|atom| json!({"atom": atom, "weight": 0.9, "fact": 7}));
    let root =
        json!({"atom": "born_in('Ann','Peru')", "weight": 0.8, "rule": RULE, "premises": premises});
    json!({
        "title": "Ann", "h_idx": 0, "t_idx": 2, "r": "born_in", "action": "added", "after": 0.9,
        "reasons": [{"text": MARKUP, "log_odds": 1.5, "proof": {"root": root}}],
    })
}

/// Creates an extraction with [`MARKUP`] in every field that takes a name.
fn create_extraction() -> Value {
    // The emoji is two UTF-16 code units in a browser, and one character in the offsets.
    let text = format!("🙂 {MARKUP}. Zoë left Lima.");
    let create_span = |span_text: &str| {
        let start = text[..text.find(span_text).unwrap()].chars().count();
        json!({"start": start, "end": start + span_text.chars().count(), "text": span_text})
    };
    let head_mention = create_span("Zoë");
    let tail_mention = create_span("Lima");
    json!({
        "id": MARKUP, "text": text,
        "entities": [
            {"name": "Zoë", "type": MARKUP, "mentions": [head_mention]},
            {"name": MARKUP, "type": "LOC", "mentions": [tail_mention]},
        ],
        "facts": [{
            "head": 0, "relation": MARKUP, "tail": 1, "probability": 0.7, "origin": "read",
            "head_mention": head_mention, "tail_mention": tail_mention,
            "sentences": [create_span("Zoë left Lima.")],
        }],
    })
}

/// Runs `report` with `arguments`, and returns the HTML.
fn render_page(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.run(&format!("report -o page.html {arguments}"));
    sandbox.read_file("page.html")
}

#[test]
fn the_summary_counts_the_errors_that_rules_fixed_and_caused() {
    let page = render_page(
        &create_sandbox(),
        "refined.json --gold dev.json --raw raw.json",
    );
    assert_contains(&page, "F1</dt><dd><b>80.0</b> from 50.0");
    assert_contains(&page, "fixed</dt><dd><b>2</b> 1 added, 1 removed");
    assert_contains(&page, "caused</dt><dd><b>1</b> 1 added, 0 removed");
}

#[test]
fn rules_have_counts_and_examples_and_a_training_run_has_its_best_epoch() {
    let page = render_page(
        &create_sandbox(),
        "rules.pl model facts.jsonl --examples dev.json",
    );
    assert_contains(&page, "in(Lima, Peru), but not born_in(Ann, Peru)");
    assert_contains(&page, "Held 0 times and failed 1");
    assert_contains(&page, "80.0%");
    assert_contains(&page, "<tr class=\"kept\"><td>2</td><td>62.50</td>");
    assert!(!page.contains("Rule loss"));
    assert!(!page.contains("<img"));
    assert_contains(&page, "&lt;b&gt;");
}

#[test]
#[cfg(unix)]
fn a_symlink_out_of_a_model_directory_is_rejected() {
    let sandbox = create_sandbox();
    std::os::unix::fs::symlink("../rules.pl", sandbox.path("model/rules.json")).unwrap();
    sandbox.assert_fails(
        "report model -o page.html",
        "not a file inside its directory",
    );
}

#[test]
fn the_sentences_of_an_extraction_are_not_marked_as_cited_evidence() {
    let page = render_page(&create_sandbox(), "facts.jsonl");
    assert_contains(&page, "\"cited\":false");
    assert!(!page.contains("\"cited\":true"));
}

#[test]
#[cfg(unix)]
fn the_common_directory_is_removed_from_titles() {
    let lines = ["/home/ann/news/a.txt", "/home/ann/notes/b.txt", "custom/id"]
        .map(|id| json!({"id": id, "text": "", "entities": [], "facts": []}).to_string());
    for expected_titles in [&["a.txt"][..], &["news/a.txt", "notes/b.txt", "custom/id"]] {
        let extractions = lines[..expected_titles.len()].join("\n");
        let page = render_page(
            &Sandbox::with_files(&[("a.jsonl", &extractions)]),
            "a.jsonl",
        );
        for title in expected_titles {
            assert_contains(&page, &format!("\"title\":\"{title}\""));
        }
        assert!(!page.contains("home/ann"));
    }
}

#[test]
fn mismatched_inputs_are_rejected() {
    let sandbox = create_sandbox();
    sandbox.write_json(
        "unknown-entity.json",
        &[create_prediction("Ann", 0, "in", 9)],
    );
    sandbox.write_json(
        "unknown-title.json",
        &[create_prediction("Bob", 0, "in", 9)],
    );
    for (arguments, expected_error) in [
        ("refined.json", "add --corpus"),
        ("refined.json raw.json dev.json", "are both predictions"),
        (
            "unknown-entity.json dev.json",
            "in(0, 9) names an entity that the document lacks",
        ),
        ("unknown-title.json dev.json", "Bob"),
        (
            "raw.json dev.json --changes changes.jsonl",
            "are they of the same run?",
        ),
        (
            "refined.json dev.json --changes rules.pl",
            "rules.pl:1: not a change",
        ),
        ("changes.jsonl dev.json", "give it as --changes"),
        ("facts.jsonl --gold dev.json", "their own entities"),
        ("model/training.json", "contains no extractions"),
    ] {
        sandbox.assert_fails(&format!("report -o page.html {arguments}"), expected_error);
    }
    sandbox.assert_fails("report dev.json -o dev.json", "is an input");
    assert!(!sandbox.path("page.html").exists());
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_highlights_the_evidence_and_markup_is_shown_as_text() {
    let script = "
        await clickElement('.edge');
        return {
            evidence: getVisibleTexts('#text .evidence'),
            selectedMentions: getVisibleTexts('#text .chosen'),
            relations: getVisibleTexts('.fact code'),
            imageCount: findAll('img').length,
            title: document.title,
        };";
    let expected = json!({
        "evidence": ["Zoë left Lima."],
        "selectedMentions": ["Zoë", "Lima"],
        "relations": [MARKUP],
        "imageCount": 0,
        "title": "facts.jsonl",
    });
    let page = render_page(&create_sandbox(), "facts.jsonl");
    assert_eq!(evaluate_script(&page, script), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn filters_select_an_error_and_its_proof_links_to_a_premise() {
    let script = "
        const getFacts = () => getVisibleTexts('.fact > button .triple');
        const result = { initialFactCount: getFacts().length };

        await clickElement('#kinds button', 'caused');
        result.causedErrors = getFacts();
        await clickElement('.fact > button');
        result.premises = getVisibleTexts('.proof ul .triple');
        result.highlightedEdgeCount = findAll('.edge:not(.faint)').length;
        await clickElement('.proof .link', 'Peru');
        result.openFacts = getVisibleTexts('.open > button .triple');

        await clickElement('#kinds button', 'All');
        enterText('#find-fact', 'ann');
        result.searchResultCount = getFacts().length;
        await clickElement('#text mark', 'Lima');
        result.entityFacts = getFacts();

        await clickElement('nav a', 'Rules');
        enterText('.rule-set input', 'born');
        result.ruleHeads = getVisibleTexts('.rule code b');
        result.factsOnRulesTab = getFacts();
        result.hasBetaPlot = findAll('.beta .below').length > 0;

        await clickElement('nav a', 'Training');
        result.chartTitles = getVisibleTexts('.charts h2');
        return result;";
    let expected = json!({
        "initialFactCount": 4,
        "causedErrors": ["Annborn_inPeru"],
        "premises": ["Annborn_inLima", "LimainPeru"],
        "highlightedEdgeCount": 3,
        "openFacts": ["LimainPeru"],
        "searchResultCount": 2,
        "entityFacts": ["Annborn_inLima"],
        "ruleHeads": ["born_in(A,B)"],
        "factsOnRulesTab": [],
        "hasBetaPlot": true,
        "chartTitles": ["F1 on dev", "Classification loss"],
    });
    let arguments = "refined.json dev.json rules.pl model --raw raw.json --changes changes.jsonl \
                     --examples dev.json";
    let page = render_page(&create_sandbox(), arguments);
    assert_eq!(evaluate_script(&page, script), expected);
}

#[test]
fn an_undirected_prediction_matches_its_reversed_label() {
    let mut document = create_document();
    document["labels"] = json!([{"h": 0, "t": 1, "r": "Bind"}]);
    let sandbox = Sandbox::new();
    sandbox.write_json("c.json", &[document]);
    sandbox.write_json("p.json", &create_prediction("Ann", 1, "Bind", 0));
    let page = render_page(&sandbox, "p.json c.json");
    assert_eq!(page.matches(r#""relation":"Bind""#).count(), 1);
    assert_contains(&page, r#""status":"read","gold":true"#);
}
