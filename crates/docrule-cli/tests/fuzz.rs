//! Mutation fuzzing of the file readers. A corrupt file must give a result that is in range, or an
//! error that names the file, and never a panic.
//!
//! `DOCRULE_FUZZ` sets the number of mutations for each sample.
#![cfg(unix)]

use std::{env, error::Error, fs, io, panic, path::Path};

use docrule_data::{
    Corpus, CorpusFormat, ExtractionFormat, ExtractionWriter, Triples, for_each_extraction,
    for_each_text, read_predictions, write_corpus,
};
use docrule_kbp::{
    AnswerKey, MatchingOptions, Response, RuleWeights, Setup, SlotList, read_queries,
};
use docrule_report::{DocumentsSection, Report, RuleEntry, RuleSetSection};
use docrule_rules::{Format, RuleSet, problog, read_program};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

type ReadResult = Result<(), Box<dyn Error>>;

/// The strings that mutations insert: syntax of some format, and boundary values of numeric types.
#[rustfmt::skip]
const MUTATION_DICTIONARY: [&str; 40] = [
    "\n", "\r", "\t", " ", "\"", "'", "\\", "\\u", ",", ";", "|", ":", ".", "(", ")", "[", "]", "{",
    "}", "<", "#", "%", "~", "_", "é", "🙂", "\u{301}", "\u{a0}", "\u{feff}", "\u{1b}", "\0", "0", "1",
    "9", "-1", "1e999", "4294967296", "18446744073709551615", "null", "NaN",
];

/// Returns `sample` with one to three random edits. Each truncates it, or replaces a range with a
/// random byte, nothing, another part of `sample`, or an entry of [`MUTATION_DICTIONARY`].
fn mutate_sample(sample: &[u8], rng: &mut ChaCha8Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.random_range(1..=3) {
        let start = rng.random_range(0..=bytes.len());
        let word_length = bytes[start..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric())
            .count();
        let length = *[0, 1, word_length, rng.random_range(0..30)]
            .choose(rng)
            .unwrap();
        let copy_start = rng.random_range(0..sample.len());
        let replacement = match rng.random_range(0..16) {
            0 => {
                bytes.truncate(start);
                continue;
            }
            1 => vec![rng.random()],
            2..5 => Vec::new(),
            5..8 => sample[copy_start..]
                .iter()
                .take(word_length + length)
                .copied()
                .collect(),
            _ => MUTATION_DICTIONARY.choose(rng).unwrap().as_bytes().to_vec(),
        };
        let end = bytes.len().min(start + length);
        bytes.splice(start..end, replacement);
    }
    bytes
}

/// Calls `read_file` on each of `samples` and on its mutations, in a file named `file_name`. Each
/// sample must be accepted, and its mutations must include both accepted and rejected ones.
fn fuzz_reader(file_name: &str, samples: &[&str], read_file: impl Fn(&Path) -> ReadResult) {
    let mutation_count = env::var("DOCRULE_FUZZ").map_or(300, |value| value.parse().unwrap());
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(file_name);
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for sample in samples {
        fs::write(&path, sample).unwrap();
        read_file(&path).unwrap();
        let mut rejected_count = 0;
        for _ in 0..mutation_count {
            let bytes = mutate_sample(sample.as_bytes(), &mut rng);
            // Some file systems flush an overwritten file to disk, which is slow.
            fs::remove_file(&path).unwrap();
            fs::write(&path, &bytes).unwrap();
            let result = panic::catch_unwind(panic::AssertUnwindSafe(|| read_file(&path)))
                .unwrap_or_else(|_| panic!("on \"{}\"", bytes.escape_ascii()));
            if let Err(error) = result {
                let message = error.to_string();
                assert!(
                    message.contains(file_name) && !message.contains('\u{1b}'),
                    "{message:?}"
                );
                rejected_count += 1;
            }
        }
        assert!(
            (1..mutation_count).contains(&rejected_count),
            "{rejected_count} mutations were rejected of {sample}"
        );
    }
}

/// Reads the corpus at `path`, adds it to a report and writes it. The report indexes every
/// mention's words and every label's entities, so it panics if one is out of range.
fn read_and_render_corpus(path: &Path) -> ReadResult {
    let corpus = Corpus::read(path)?;
    let mut section = DocumentsSection::new(9);
    for document in &corpus.documents {
        section.add_document(document, None).unwrap();
    }
    write_corpus("/dev/null".as_ref(), &corpus.documents, CorpusFormat::Jsonl).unwrap();
    Ok(())
}

#[test]
fn corpus_readers_handle_corrupt_files() {
    let docred = r#"{"title":"é","sents":[["A","b"],[],["C"]],"vertexSet":[[{"name":"A","type":"X","sent_id":0,"pos":[0,1]}],[{"name":"C","type":"X","sent_id":2,"pos":[0,1],"char_pos":[4,5]}]],"labels":[{"h":0,"t":1,"r":"r","evidence":[2]}]}"#;
    let pubtator = "7|t|Café 🙂 x\n7|a|Renal. V600E\n7\t0\t4\tCafé\tChemical\tC1\n\
                    7\t9\t15\tRenal.\tDisease\tD1|D2\n7\t16\t21\tV600E\tVariant\tp|SUB|V|600|E\n\
                    7\tCID\tC1\tDisease|D2\n7\tBind\tp|SUB|V|600|E\tC1\tNo\n\n8|t|No.\n";
    let dygie = r#"{"doc_key":"é","sentences":[["A","b"],[],["C"]],"ner":[[[0,1,"X"],[1,1,"Generic"]],[],[]],"relations":[[[0,1,2,2,"r"]],[],[]],"clusters":[[[1,1],[2,2]]]}"#;
    let samples = [docred, &format!("[{docred},\n{docred}]"), pubtator, dygie];
    fuzz_reader("corpus", &samples, read_and_render_corpus);
    let dwie = r#"{"id":"D","content":"Zoë 🙂. Bo","mentions":[{"begin":0,"end":3,"text":"Zoë","concept":0},{"begin":7,"end":9,"text":"Bo","concept":1}],"concepts":[{"concept":0},{"concept":1,"tags":[]}],"relations":[{"s":0,"p":"r","o":1}]}"#;
    fuzz_reader("D.json", &[dwie], |path| {
        read_and_render_corpus(path.parent().unwrap())
    });
}

#[test]
fn prediction_and_triple_readers_handle_corrupt_files() {
    let predictions = r#"[{"title":"é","h_idx":0,"t_idx":"1","r":"r","score":0.5,"evidence":[0],"accepted":false}]"#;
    fuzz_reader("predictions.json", &[predictions], |path| {
        Ok(read_predictions(path).map(drop)?)
    });
    let tables = [
        "é\tr\tb\t0.5\n<b>\tr\t'=c\n",
        "Facts\r\nobject;relation;subject\r\n\"a;é\";r;b\r\n# note\r\nb;r;c\r\n",
        "a r b .\nb r c .\n",
    ];
    fuzz_reader("facts", &tables, |path| {
        for probability in Triples::read(path)?.probabilities {
            assert!((0.0..=1.0).contains(&probability));
        }
        Ok(())
    });
}

#[test]
fn text_and_extraction_readers_handle_corrupt_files() {
    let record =
        r#"{"id":7,"text":"Zoë","entities":[{"type":"P","mentions":[{"start":0,"end":3}]}]}"#;
    let samples = ["Zoë left.\n", record, &format!("[{record},\n{record}]")];
    fuzz_reader("texts", &samples, |path| {
        Ok(for_each_text(path, |result| result.map(drop))?)
    });

    let span = r#"{"start":2,"end":3,"text":"é"}"#;
    let template = r#"{"id":"a","text":"🙂 é","entities":[{"name":"é","type":"P","mentions":[@]}],"facts":[{"head":0,"relation":"r","tail":0,"probability":0.5,"origin":"inferred","head_mention":@,"tail_mention":@,"sentences":[@],"reasons":[{"text":"t","proof":{"atom":"r(a,b)","weight":1,"fact":0,"rule":"r(A,B) :- s(B,A)."}}]}]}"#;
    fuzz_reader("facts.jsonl", &[&template.replace('@', span)], |path| {
        for_each_extraction(path, |extraction| {
            use ExtractionFormat::{Csv, Graphml, Table, Turtle};
            for format in [Table, Csv, Turtle, Graphml] {
                ExtractionWriter::new(io::sink(), format)?.write(&extraction)?;
            }
            DocumentsSection::new(1).add_extraction(extraction);
            Ok(())
        })
    });
}

#[test]
fn rule_readers_handle_corrupt_files() {
    let table = format!(
        "{}2 6 50.0% - - - 37.5% a(A,B) => b(B,A) [A: x, B: y]\n",
        RuleSet::default()
    );
    let samples = [
        r#"{"version":1,"rules":[{"head":"a","body":["b","~é"],"support":2,"total":6,"anchor":{"argument":"first","entity":"e"}}]}"#,
        "0.5::'a-é'(A,B) :- b(A,C), c(B,C), entity_type(A,x), entity_type(B,y), A \\= B.",
        "6\t2\t0.3\ta(X,é) <= b(X,A), c(A,d)\n6\t2\t0.3\ta(X,Y) <= b(Y,X)\n",
        "Rule\tHead Coverage\tPCA Confidence\tSupport\tBody size\n?b  é  ?a   => ?a  r  ?b\t0,2\t0,5\t2\t6\n",
        "1 ['a', '~é'] c\n2 ['b'] d\n",
        &table,
    ];
    fuzz_reader("rules", &samples, |path| {
        let (rule_set, _) = RuleSet::read_supported(path)?;
        for format in [
            Format::Table,
            Format::Json,
            Format::AnyBurl,
            Format::ProbLog,
        ] {
            rule_set.write_to(&mut io::sink(), format).unwrap();
        }
        let entries = rule_set.rules.into_iter().map(|rule| RuleEntry {
            rule,
            ..RuleEntry::default()
        });
        let section = RuleSetSection {
            entries: entries.collect(),
            fitness_threshold: Some(0.9),
            ..RuleSetSection::default()
        };
        let report = Report {
            rules: vec![section],
            ..Report::default()
        };
        assert!(report.to_html().ends_with("</html>"));
        Ok(())
    });
}

#[test]
fn every_parsed_clause_round_trips_through_its_text() {
    let sample = "% é\n1/4::a. /* b */ 5e-1::'b\\u00e9'(A,'O''H\\\\',-3) :- \\+c(A,_), not(d), \
                   e(\"x\\ty\",2.5), A \\= é.\nevidence(a,false). query(b(_,X)).";
    fuzz_reader("program.pl", &[sample], |path| {
        let (program, _) = read_program(path)?;
        for clause in program.clauses {
            let reparsed_clause = &problog::parse(&clause.to_string()).unwrap().clauses[0];
            assert_eq!(reparsed_clause.head, clause.head);
            assert_eq!(reparsed_clause.body, clause.body);
        }
        Ok(())
    });
}

#[test]
fn slot_filling_readers_handle_corrupt_files() {
    let slots = &Setup::built_in().slots;
    let responses = [
        "Q\tper:age\tr\tD\té\t1-2,5-6\t3-4\t\t0.5\nQ\tper:spouse\tr\tNIL\n",
        "query,slot\nQ,per:age,r,D,\"é, b\",\"1-2,5-6\",3-4,,1\n",
    ];
    fuzz_reader("response", &responses, |path| {
        Ok(Response::read(path, slots)?.write_to(&mut io::sink())?)
    });
    let key = "1\tQ:per:age\tD\té\t1-2\t3-4\t1-4\tC\tC\tC\tC\t1\n\
               2\tQ:per:age\tE\té\t1-2\t3-4\t1-4\tC\tC\tC\tR\t2\n";
    fuzz_reader("key", &[key], |path| {
        let key = AnswerKey::read(path, slots, MatchingOptions::ANY_DOCUMENT)?;
        assert_eq!(key.score_response(&Response::default(), None).recall, 0.0);
        Ok(())
    });
    fuzz_reader("slots", &["Q:per:age\né:org:website\n"], |path| {
        Ok(SlotList::read(path, slots).map(drop)?)
    });
    let queries = "\n<a><query id='Q'><name>é &amp; b</name><enttype>PER</enttype>\
                   <ignore>per:age</ignore></query></a>";
    fuzz_reader("queries", &[queries], |path| {
        Ok(read_queries(path, slots).map(drop)?)
    });
    let weights = r#"{"format":1,"threshold":0.2,"rules":{"a.":{"right":2,"tried":6}}}"#;
    fuzz_reader("weights", &[weights], |path| {
        let weights = RuleWeights::read(path)?;
        for &counts in weights.counts_by_rule.values() {
            assert!(!weights.is_trusted(counts) || counts.correct_count > 0);
        }
        Ok(())
    });
}
