//! The Rust examples of release 0.1.0's documentation, which must keep compiling.
//!
//! Each body is copied unchanged from commit 4355a56, hidden lines included. Never edit one: a
//! change that breaks it also breaks users' programs. Those that need no input files also run.
#![allow(dead_code, unused_imports, unused_variables, clippy::all)]

type ExampleResult = Result<(), Box<dyn std::error::Error>>;

/// From `crates/docrule-blp/src/lib.rs`.
#[test]
#[rustfmt::skip]
fn docrule_blp_example() -> Result<(), docrule_blp::Error> {
    use docrule_blp::{Facts, Options, Program};

    let program = Program::parse("0.77::lives_in(A,B) :- born_in(A,B).  query(lives_in(ann,_)).")?;
    let mut facts = Facts::default();
    facts.add("born_in", &["ann", "peru"], 0.5)?;

    let answers = program.infer(&facts, &Options { proofs: 1, ..Options::default() })?;
    assert_eq!(answers[0].atom.to_string(), "lives_in(ann,peru)");
    assert_eq!(answers[0].probability, 0.385);
    println!("{}", answers[0].proofs[0]);
    Ok::<(), docrule_blp::Error>(())
}

/// From `crates/docrule-data/src/lib.rs`.
#[test]
#[rustfmt::skip]
fn docrule_data_example() -> ExampleResult {
    use docrule_data::Corpus;

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("corpus.pubtator");
    let text = "7|t|Lithium caused tremor.\n\
                7\t0\t7\tLithium\tChemical\tD008094\n\
                7\t15\t21\ttremor\tDisease\tD014202\n\
                7\tCID\tD008094\tD014202\n";
    std::fs::write(&path, text)?;

    let document = &Corpus::read(&path)?.documents[0];
    let fact = &document.facts()[0];
    assert_eq!(document.entities[fact.head].name(), "Lithium");
    assert_eq!(fact.relation, "CID");
    Ok::<(), Box<dyn std::error::Error>>(())
}

/// From `crates/docrule-eval/src/lib.rs`.
#[rustfmt::skip]
fn docrule_eval_example() -> ExampleResult {
    use docrule_data::{Corpus, read_predictions};
    use docrule_eval::Scorer;

    let (dev, train) = (Corpus::read("dev.json")?, Corpus::read("train.json")?);
    let scorer = Scorer::new(&dev.documents)?.with_train(&train.documents);
    println!("{}", scorer.score(&read_predictions("predictions.json".as_ref())?)?);
    Ok::<(), Box<dyn std::error::Error>>(())
}

/// From `crates/docrule-eval/src/ranking/mod.rs`.
#[test]
#[rustfmt::skip]
fn docrule_eval_ranking_example() -> Result<(), docrule_eval::ranking::Error> {
    use docrule_data::Triples;
    use docrule_eval::ranking::{Aggregation, Ranker};
    use docrule_rules::{Direction, Rule};

    let train = Triples::from_iter([["ann", "born_in", "peru"]]);
    let test = Triples::from_iter([["ann", "lives_in", "peru"]]);
    let rules = [Rule::new("lives_in", &["born_in"], Direction::Forward)];
    let ranker = Ranker::new(&rules, &train, &test, &[], 5)?;
    assert_eq!(ranker.test(Aggregation::Max).mrr, 1.0);
    Ok::<(), docrule_eval::ranking::Error>(())
}

/// From `crates/docrule-kbp/src/lib.rs`.
#[test]
#[rustfmt::skip]
fn docrule_kbp_example() -> ExampleResult {
    use docrule_kbp::{Policy, Reasoner, Response, Setup, merge};

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("response.tsv");
    std::fs::write(&path, "Q1\tper:origin\trun\tD1\tPeruvian\t10-17\t0-2\t0-30\t0.9\n")?;

    let setup = Setup::built_in();
    let response = Response::read(&path, &setup.slots)?;
    let inferences = Reasoner::new(&setup, setup.rules.clone())?.infer(&response, &[])?;
    let merged = merge(&response, &inferences, &Policy::PreferInferences, &setup);
    assert_eq!(merged.accepted[0].fill.filler, "Peru");
    Ok::<(), Box<dyn std::error::Error>>(())
}

/// From `crates/docrule-logire/src/lib.rs`.
#[rustfmt::skip]
fn docrule_logire_example() {
    use docrule_logire::{Logire, Options};
    use docrule_data::{Document, Margins, Vocabulary};
    type Split<'a> = (&'a [Document], &'a [Margins]);
    fn run(train: Split, dev: Split, relations: &Vocabulary, document: &Document, margins: &Margins)
    -> Result<(), docrule_logire::Error> {

    let logire = Logire::fit(train, dev, relations, &Options::default(), 1)?;
    for rule in logire.rules() {
        println!("{rule}");
    }
    let facts = logire.apply(document, margins)?.decide(document, relations, usize::MAX, None);
    Ok(())
    }
}

/// From `crates/docrule-loss/src/lib.rs`.
#[test]
#[rustfmt::skip]
fn docrule_loss_example() -> Result<(), docrule_loss::Error> {
    use candle_core::{Device, Var};
    use docrule_data::Vocabulary;
    use docrule_loss::{ConsistencyLoss, Threshold};
    use docrule_rules::{Direction, Rule};

    let rules = [Rule::new("spouse", &["~spouse"], Direction::Forward)];
    let loss = ConsistencyLoss::new(&rules, &Vocabulary::sorted(["spouse"]), Threshold::FirstColumn)?;
    // The model believes spouse(0, 1), but not spouse(1, 0).
    let logits = Var::new(&[[0f32, 3.0], [0.0, -2.0]], &Device::Cpu)?;
    let gradients = loss.sum(&logits, &["person", "person"])?.backward()?;
    assert!(gradients.get(&logits).unwrap().to_vec2::<f32>()?[1][1] < 0.0);
    Ok::<(), docrule_loss::Error>(())
}

/// From `crates/docrule-miner/src/lib.rs`.
#[rustfmt::skip]
fn docrule_miner_example_1() -> ExampleResult {
    use docrule_data::Corpus;
    use docrule_miner::{Options, mine};

    let corpus = Corpus::read("dwie/train_annotated.json")?;
    let options = Options { max_length: 2, k: 0.9, eta: 0.9, ..Options::default() };
    let rules = mine(&corpus.documents, &options)?;
    for rule in &rules.rules {
        println!("{:.3}  {rule}", rule.strength());
    }
    rules.write_json("rules.json".as_ref())?;
    Ok::<(), Box<dyn std::error::Error>>(())
}

/// From `crates/docrule-miner/src/lib.rs`.
#[test]
#[rustfmt::skip]
fn docrule_miner_example_2() -> Result<(), docrule_miner::Error> {
    use docrule_data::Triples;
    use docrule_miner::{Facts, Learner, Options, mine_facts};

    let triples = Triples::from_iter([["ann", "born_in", "peru"], ["ann", "lives_in", "peru"]]);
    let options = Options { learner: Learner::Confidence, ..Options::default() };
    let rules = mine_facts(&Facts::from_triples(triples), &options)?.rules;
    assert!(rules.iter().any(|rule| rule.to_string() == "lives_in(A,B) <= born_in(A,B)"));
    Ok::<(), docrule_miner::Error>(())
}

/// From `crates/docrule-miner/src/shards.rs`.
#[rustfmt::skip]
fn docrule_miner_shards_example() -> ExampleResult {
    use docrule_data::Corpus;
    use docrule_miner::{Counts, Facts, Options, shards};

    let files = ["part-1.jsonl", "part-2.jsonl"];
    let read = |file| Corpus::read(file).map(|corpus| Facts::from_documents(&corpus.documents));
    let options = Options::default();
    let mut found = Vec::new();
    for file in files {
        found.extend(shards::candidates(&read(file)?, &options)?);
    }
    let candidates = shards::distinct(found);

    let mut sums = vec![Counts::default(); candidates.len()];
    for file in files {
        for (sum, counts) in sums.iter_mut().zip(shards::count(&read(file)?, &candidates)) {
            *sum += counts;
        }
    }
    let rules = shards::select(&candidates, &sums, &options)?;
    Ok::<(), Box<dyn std::error::Error>>(())
}

/// From `crates/docrule-refine/src/lib.rs`.
#[rustfmt::skip]
fn docrule_refine_example() -> ExampleResult {
    use docrule_data::{Corpus, read_predictions};
    use docrule_refine::{Options, Refiner};

    let (dev, train) = (Corpus::read("dev.json")?, Corpus::read("train.json")?);
    let rows = read_predictions("dev-predictions.json".as_ref())?;
    let (refiner, report) =
        Refiner::fit(&rows, &dev.documents, &train.documents, &Options::default())?;
    println!("{report}");

    let document = &Corpus::read("new.json")?.documents[0];
    let rows = read_predictions("its-predictions.json".as_ref())?;
    for change in refiner.explain(document, &rows)?.changes {
        println!("{change}");
    }
    Ok::<(), Box<dyn std::error::Error>>(())
}

/// From `crates/docrule-refine/src/milr/mod.rs`.
#[rustfmt::skip]
fn docrule_refine_milr_example() {
    use docrule_data::{Document, Margins, Vocabulary};
    fn run(train: &[Document], relations: &Vocabulary, document: &Document, margins: &Margins)
    -> Result<(), docrule_refine::Error> {
    let rules = docrule_miner::mine_paths(train, 0.98)?;
    let program = docrule_refine::milr::Program::new(&rules, relations, train, 4)?;
    let facts = program.solve(document, margins)?;
    Ok(())
    }
}

/// From `crates/docrule-report/src/lib.rs`.
#[test]
#[rustfmt::skip]
fn docrule_report_example() {
    use docrule_report::{BarChart, Series, bar_chart};

    let values = vec![Some(69.9), None];
    let svg = bar_chart(&BarChart {
        title: "DWIE test".into(),
        x_label: "backbone".into(),
        y_label: "F1".into(),
        groups: vec!["ATLOP".into(), "GAIN".into()],
        series: vec![Series { name: "plain".into(), values, errors: Vec::new() }],
    });
    assert!(svg.starts_with("<svg"));
}

/// From `crates/docrule-rules/src/lib.rs`.
#[test]
#[rustfmt::skip]
fn docrule_rules_example() {
    use docrule_rules::{Direction, Graph, Rule};

    let rule = Rule::new("born_in", &["born_in", "~contains"], Direction::Forward);
    assert_eq!(rule.to_string(), "born_in(A,B) <= born_in(A,C), contains(B,C)");

    let facts = Graph::new([(0, "born_in", 1), (2, "contains", 1)]);
    assert_eq!(facts.join(&rule.body), [(0, 2)]);
}

/// From `crates/docrule-rules/src/problog/mod.rs`.
#[test]
#[rustfmt::skip]
fn docrule_rules_problog_example() -> Result<(), docrule_rules::problog::SyntaxError> {
    use docrule_rules::problog;

    let program = problog::parse("0.77::lives_in(A,B) :- born_in(A,B).  query(lives_in(ann,_)).")?;
    assert_eq!(program.clauses[0].probability, Some(0.77));
    assert_eq!(program.queries[0].atom.to_string(), "lives_in(ann,_)");
    Ok::<(), problog::SyntaxError>(())
}

/// From `crates/docrule/src/lib.rs`.
#[test]
#[rustfmt::skip]
fn docrule_example() -> ExampleResult {
    use docrule::{Device, Existing, Model, Training, eval::Scorer, recipe, sample};

    let (train, dev) = (sample::generate(1, 20), sample::generate(2, 5));
    let recipe = recipe::load("tiny", &["training.epochs=1"])?;
    let scratch = tempfile::tempdir()?;
    let folder = &scratch.path().join("model");
    Training::open(folder, &recipe, [&train, &dev], Existing::Refuse, &Device::Cpu, &mut |_| {})?
        .run(&mut |_| {})?;

    let model = Model::load(folder, &Device::Cpu)?;
    let predictions = model.predict_all(&dev)?;
    assert_eq!(Scorer::new(&dev)?.score(&predictions)?.documents, 5);
    Ok::<(), Box<dyn std::error::Error>>(())
}

/// From `docs/extraction.md`, which leaves out the first line and the last.
#[rustfmt::skip]
fn extraction_manual_example() -> ExampleResult {
    use docrule::{Device, Model, data::RawText};
    let model = Model::load("model".as_ref(), &Device::Cpu)?;
    let found = model.extract(&RawText::new("note", "Ada was born in Kelby. Kelby lies in Westmark."))?;
    for fact in &found.facts {
        let [head, tail] = found.ends(fact);
        println!("{} {} {}: {}", head.name, fact.relation, tail.name, fact.support());
    }
    Ok(())
}

/// The items that the manual names in its prose.
fn reference_named_items() {
    use docrule::{Model, Training, data::ExtractionWriter, recipe::load, sample};
    use docrule_blp::{Answer, Facts, Program};
    use docrule_eval::{EndToEndScorer, Scorer, ScorerBuilder, Tally};
    use docrule_kbp::Extractor;
    use docrule_miner::shards::{candidates, count, distinct, select};
    use docrule_miner::{Counts, mine_paths};
    use docrule_refine::Refiner;
    use docrule_report::Report;

    let _ = Program::infer;
    let _ = docrule_logire::Logire::rules;
    let _ = docrule_logire::Options::published();
    let _ = docrule_refine::milr::Program::solution;
    let _ = docrule_rules::RuleSet::read;
    let _ = docrule_rules::RuleSet::read_supported;
}
