//! Extraction of facts from the sample's raw text.

mod common;

use std::{fs, ops::Range, sync::LazyLock};

use common::{TestRun, assert_error_contains, convert_to_raw_text, load_pipeline, replace_in_file};
use docrule::{
    Device, Existing, Model, Pipeline, PredictOptions, PredictionMode,
    data::{Document, ExtractedFact, Extraction, InputMention, Origin, RawText, TextSpan, Words},
    eval::{EndToEndScorer, EndToEndScores, Scorer},
    sample,
};

fn create_run(train_count: usize, overrides: &[&str]) -> TestRun {
    let base = [
        "training.epochs=3",
        "scratch.width=32",
        "logic.method=none",
        "mentions.epochs=2",
    ];
    TestRun::new(train_count, 40, &base).with_overrides(overrides)
}

static MODEL: LazyLock<Model> = LazyLock::new(|| create_run(120, &[]).train_pipeline().into());

fn extract_documents(
    pipeline: &Pipeline,
    documents: &[Document],
    mode: PredictionMode,
) -> Vec<Extraction> {
    let texts = Vec::from_iter(documents.iter().map(convert_to_raw_text));
    pipeline
        .extract(&texts, &mode.into())
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

fn score_extractions(extractions: &[Extraction], documents: &[Document]) -> EndToEndScores {
    let mut scorer = EndToEndScorer::new(documents).unwrap();
    for extraction in extractions {
        scorer.add_extraction(extraction).unwrap();
    }
    scorer.compute_scores()
}

#[track_caller]
fn assert_offsets_are_consistent(extraction: &Extraction) {
    assert!(!extraction.entities.is_empty());
    let mentions = extraction
        .entities
        .iter()
        .flat_map(|entity| &entity.mentions);
    let sentences = extraction.facts.iter().flat_map(|fact| &fact.sentences);
    for TextSpan { start, end, text } in mentions.chain(sentences) {
        assert_eq!(
            *text,
            String::from_iter(extraction.text.chars().take(*end).skip(*start))
        );
    }
    for fact in &extraction.facts {
        for (entity, mention) in extraction
            .ends(fact)
            .into_iter()
            .zip([&fact.head_mention, &fact.tail_mention])
        {
            assert!(entity.mentions.contains(mention));
            let contains_mention = |sentence: &TextSpan| {
                sentence.start <= mention.start && mention.end <= sentence.end
            };
            assert!(fact.sentences.iter().any(contains_mention));
        }
    }
}

/// Returns the name, the type and the number of mentions of each entity.
fn describe_entities(extraction: &Extraction) -> Vec<String> {
    let entities = extraction.entities.iter();
    entities
        .map(|entity| {
            format!(
                "{} {} {}",
                entity.name,
                entity.entity_type,
                entity.mentions.len()
            )
        })
        .collect()
}

fn create_mention(char_span: Range<usize>, entity_type: Option<&str>) -> InputMention {
    InputMention {
        char_span,
        entity_type: entity_type.map(str::to_owned),
        ..InputMention::default()
    }
}

fn create_text_with_mentions(text: &str, mentions: &[InputMention]) -> RawText {
    RawText {
        mentions: Some(mentions.to_vec()),
        ..RawText::new("note", text)
    }
}

#[test]
fn raw_text_gives_the_facts_that_gold_mentions_give() {
    let test = sample::generate(3, 30);
    let extractions = extract_documents(MODEL.pipeline(), &test, PredictionMode::Refined);
    let scores = score_extractions(&extractions, &test);
    assert!(
        scores.typed_mentions.f1 == 1.0 && scores.entities.f1 == 1.0,
        "{scores}"
    );
    let predictions = MODEL.predict_all(&test).unwrap();
    assert_eq!(
        scores.strict_facts.f1,
        Scorer::new(&test).unwrap().score(&predictions).unwrap().f1
    );
    assert!(scores.facts.f1 > 0.6, "{scores}");
    extractions.iter().for_each(assert_offsets_are_consistent);
}

#[test]
fn facts_added_by_the_refiner_are_inferred_and_their_proofs_refer_to_other_facts() {
    // A weak backbone leaves facts for the rules to add.
    let pipeline = create_run(120, &["training.epochs=1", "scratch.width=16"]).train_pipeline();
    let test = sample::generate(3, 40);
    let extractions = extract_documents(&pipeline, &test, PredictionMode::Refined);
    let mut linked_premise_count = 0;
    for (extraction, result) in extractions
        .iter()
        .zip(pipeline.predict(&test, &PredictOptions::default()))
    {
        let inferred_facts = extraction
            .facts
            .iter()
            .filter(|fact| fact.origin == Origin::Inferred);
        assert_eq!(inferred_facts.count(), result.unwrap().added_count);
        for (index, fact) in extraction.facts.iter().enumerate() {
            assert_eq!(fact.origin == Origin::Predicted, fact.reasons.is_empty());
            let Some(proof) = fact.proof() else { continue };
            assert_eq!(proof.fact_index, Some(index));
            for premise in &proof.premises {
                let Some(premise_index) = premise.fact_index else {
                    continue;
                };
                let premise_fact = &extraction.facts[premise_index];
                let [head, tail] = extraction.ends(premise_fact).map(|entity| &entity.name);
                assert_eq!(
                    premise.atom,
                    format!("{}('{head}','{tail}')", premise_fact.relation)
                );
                linked_premise_count += 1;
            }
        }
    }
    assert!(linked_premise_count > 0);

    let raw_extractions = extract_documents(&pipeline, &test, PredictionMode::Raw);
    let raw_facts = Vec::from_iter(
        raw_extractions
            .iter()
            .flat_map(|extraction| &extraction.facts),
    );
    assert!(!raw_facts.is_empty());
    assert!(
        raw_facts
            .iter()
            .all(|fact| fact.origin == Origin::Predicted)
    );
}

#[test]
fn white_space_and_multibyte_characters_change_only_the_offsets() {
    let extract = |text: &str| MODEL.extract(&RawText::new("note", text)).unwrap();
    let describe_facts = |extraction: &Extraction| {
        let describe = |fact: &ExtractedFact| {
            format!(
                "{}({}, {}) {}: {}",
                fact.relation,
                fact.head,
                fact.tail,
                fact.probability,
                fact.support()
            )
        };
        Vec::from_iter(extraction.facts.iter().map(describe))
    };
    let regular = extract("Ada was born in Kelby. Kelby lies in Westmark.");
    assert_eq!(
        describe_entities(&regular),
        ["Ada person 1", "Kelby city 2", "Westmark country 1"]
    );
    assert!(!regular.facts.is_empty());

    let irregular = extract(
        "\u{feff} Ada\u{a0}was\r\nborn\u{2003}in Kelby.\r\n\r\nKelby lies\tin Westmark.\r\n",
    );
    assert_eq!(describe_entities(&irregular), describe_entities(&regular));
    assert_eq!(describe_facts(&irregular), describe_facts(&regular));
    assert_offsets_are_consistent(&irregular);

    let multibyte =
        extract("👩\u{200d}👩\u{200d}👧 was e\u{301}té in 東京. Kelby lies in Westmark.");
    assert_eq!(
        multibyte.entities.last().unwrap().mentions[0].char_span(),
        36..44
    );
    assert_offsets_are_consistent(&multibyte);
    for text in ["", " \n", "\u{301}", "Ada"] {
        assert_eq!(extract(text).facts, []);
    }
}

#[test]
fn supplied_mentions_are_kept_and_completed() {
    let text = "Ada was born in Kelby. Kelby lies in Westmark.";
    let extract =
        |mentions: &[InputMention]| MODEL.extract(&create_text_with_mentions(text, mentions));
    let spans = [37..45, 0..3, 16..21, 23..28];
    let expected = MODEL.extract(&RawText::new("note", text)).unwrap();
    assert!(!expected.facts.is_empty());
    assert_eq!(
        extract(&spans.clone().map(|span| create_mention(span, None))).unwrap(),
        expected
    );

    // A type that the model does not have stays in the output, and the backbone gets a detected one.
    let foreign = extract(&spans.map(|span| create_mention(span, Some("NAME")))).unwrap();
    assert_eq!(describe_entities(&foreign)[1], "Kelby NAME 2");
    assert_eq!(foreign.facts, expected.facts);

    let overlapping = extract(&[
        InputMention {
            entity_key: Some("a".into()),
            ..create_mention(16..21, Some("city"))
        },
        InputMention {
            entity_key: Some("b".into()),
            ..create_mention(23..26, None)
        },
        create_mention(0..28, None),
    ])
    .unwrap();
    let first_spans = overlapping
        .entities
        .iter()
        .map(|entity| entity.mentions[0].char_span());
    assert_eq!(Vec::from_iter(first_spans), [0..28, 16..21, 23..26]);
    assert_offsets_are_consistent(&overlapping);
    assert_eq!(extract(&[]).unwrap().entities, []);

    assert_error_contains(
        extract(&[create_mention(40..47, None)]),
        "is not a span of the text's 46 characters",
    );
    assert_error_contains(extract(&[create_mention(3..4, None)]), "only white space");
    let shifted = InputMention {
        text: Some("Ada".into()),
        ..create_mention(1..4, None)
    };
    assert_error_contains(extract(&[shifted]), "\"da \", not the mention \"Ada\"");
}

#[test]
fn text_that_exceeds_a_limit_fails_alone() {
    let texts = [
        RawText::new("long", "in ".repeat(100_001)),
        RawText::new("short", "Ada met Kai."),
    ];
    let results = MODEL.extract_all(&texts).unwrap();
    assert_error_contains(results[0].as_ref(), "\"long\": it has more than the limit");
    assert_eq!(results[1].as_ref().unwrap().entities.len(), 2);
}

#[test]
fn document_that_exceeds_a_limit_fails_alone() {
    let mut documents = sample::generate(3, 3);
    let pipeline = MODEL.pipeline();
    let options = PredictOptions::default();
    let expected = pipeline.predict(&documents, &options);
    documents[1].words = Words::from_sentences([vec!["in"; 100_001]]);
    let results = pipeline.predict(&documents, &options);
    assert_error_contains(results[1].as_ref(), "it has more than the limit");
    for index in [0, 2] {
        let document = results[index].as_ref().unwrap();
        assert!(!document.predictions.is_empty());
        assert_eq!(document, expected[index].as_ref().unwrap());
    }

    let invalid_mode = PredictionMode::Candidates { min_score: 1.5 };
    assert_error_contains(
        pipeline.predict_all(&documents, &invalid_mode.into()),
        "not a score from 0 to 1",
    );
}

#[test]
fn every_backbone_finds_mentions_and_logic_components_explain_their_facts() {
    let test = sample::generate(3, 20);
    for (setting, logic_component) in [
        ("backbone=bilstm", None),
        ("backbone=gain", None),
        ("backbone=dreeam", None),
        ("logic.method=milr", Some("MILR")),
        ("logic.method=logire", Some("LogiRE")),
    ] {
        // The binary loss tunes its threshold on dev, so even a weak backbone accepts facts.
        let overrides = [
            "training.epochs=1",
            "training.loss=binary",
            "refinement=none",
            setting,
        ];
        let pipeline = create_run(40, &overrides).train_pipeline();
        let extractions = extract_documents(&pipeline, &test, PredictionMode::Refined);
        let scores = score_extractions(&extractions, &test);
        assert!(
            scores.typed_mentions.f1 > 0.95 && scores.coreference.f1 > 0.95,
            "{setting}\n{scores}"
        );
        extractions.iter().for_each(assert_offsets_are_consistent);

        let facts = extractions.iter().flat_map(|extraction| &extraction.facts);
        let (predicted, inferred): (Vec<_>, Vec<_>) =
            facts.partition(|fact| fact.origin == Origin::Predicted);
        assert!(!predicted.is_empty(), "{setting}");
        assert!(
            predicted.iter().all(|fact| fact.reasons.is_empty()),
            "{setting}"
        );
        assert_eq!(!inferred.is_empty(), logic_component.is_some(), "{setting}");
        for fact in inferred {
            assert_eq!(fact.reasons.len(), 1, "{setting}");
            assert!(
                fact.reasons[0].text.starts_with(logic_component.unwrap()),
                "{setting}"
            );
        }
    }
}

/// Replaces the first mention of each person by a full name, and each later one by a surname. The surnames
/// depend on `document_index`, and are too many to be memorized.
fn add_surnames(document: &mut Document, document_index: usize) {
    let mut words = Vec::from_iter(document.words.iter().map(str::to_owned));
    for person in document
        .entities
        .iter()
        .filter(|entity| entity.entity_type() == "person")
    {
        let name = person.name();
        let initial = &name.to_uppercase()[1..2];
        let stem = name.repeat(document_index % 3 + 1);
        let suffix = char::from(b'a' + (document_index / 3 % 26) as u8);
        let surname = format!("{initial}{stem}son{suffix}");
        for mention in &person.mentions {
            words[mention.word_span.start] = surname.clone();
        }
        words[person.mentions[0].word_span.start] = format!("{name}_{surname}");
    }
    document.words =
        Words::from_sentences(document.words.sentences().map(|sentence| &words[sentence]));
}

#[test]
fn short_names_are_grouped_with_full_names() {
    let mut documents = sample::generate(1, 130);
    for (index, document) in documents.iter_mut().enumerate() {
        add_surnames(document, index);
    }
    let (test, train) = documents.split_at(20);
    let pipeline = create_run(0, &["training.epochs=1", "refinement=none"])
        .with_train(train)
        .train_pipeline();
    let extractions = extract_documents(&pipeline, test, PredictionMode::Refined);
    let scores = score_extractions(&extractions, test);
    assert!(scores.entities.f1 > 0.95, "{scores}");
    let person = extractions[0]
        .entities
        .iter()
        .find(|entity| entity.entity_type == "person")
        .unwrap();
    let full_name = &person.mentions[0].text;
    let surname = &person.mentions[1].text;
    assert!(full_name != surname && full_name.ends_with(surname));
}

#[test]
fn detector_is_added_by_resuming_and_never_outlives_its_weights() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let train = |existing, setting| {
        create_run(6, &["refinement=none", setting])
            .with_existing(existing)
            .run(directory)
            .unwrap();
    };
    let read_model_files = || {
        ["model.safetensors", "mentions.safetensors", "mentions.json"]
            .map(|name| fs::read(directory.join(name)).unwrap())
    };
    let text = "Ada met Kai, and ADA left.";

    train(Existing::Refuse, "mentions.find=true");
    let expected_files = read_model_files();
    train(Existing::Overwrite, "mentions.find=false");
    assert!(!directory.join("mentions.json").exists());
    let model = Model::from(load_pipeline(directory));
    assert_error_contains(
        model.extract(&RawText::new("note", text)),
        "has not learned to find them",
    );
    let extract_with_type = |entity_type| {
        let mentions = [0..3, 8..11, 17..20].map(|span| create_mention(span, Some(entity_type)));
        model.extract(&create_text_with_mentions(text, &mentions))
    };
    assert_eq!(
        describe_entities(&extract_with_type("person").unwrap()),
        ["Ada person 2", "Kai person 1"]
    );
    assert_error_contains(extract_with_type("PER"), "needs one of [\"city\"");

    train(Existing::Resume, "mentions.find=true");
    assert!(read_model_files() == expected_files);
    assert!(load_pipeline(directory).has_mention_detector());
    train(Existing::Resume, "mentions.epochs=1");
    let [backbone_weights, detector_weights, _] = read_model_files();
    assert!(backbone_weights == expected_files[0] && detector_weights != expected_files[1]);

    fs::remove_file(directory.join("manifest.json")).unwrap();
    replace_in_file(
        &directory.join("mentions.json"),
        "\"layers\": 1",
        "\"layers\": 9",
    );
    assert_error_contains(
        Model::load(directory, &Device::Cpu),
        "mentions.json: it is for a model with",
    );
}
