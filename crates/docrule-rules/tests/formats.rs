//! Tests of reading and writing rule files.

use std::{env, fs, path::Path};

use docrule_rules::{
    Anchor, Argument,
    Direction::{Forward, Reverse},
    Error, Format, Rule, RuleSet, UnsupportedRule,
};

fn parse_rules(text: impl AsRef<[u8]>) -> Result<(RuleSet, Vec<UnsupportedRule>), Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    RuleSet::read_supported(file.path())
}

fn format_rules(rules: &RuleSet) -> Vec<String> {
    rules.rules.iter().map(Rule::to_string).collect()
}

/// Creates four rules that every format can represent, followed by a typed rule, a rule whose names
/// need quoting, and a reverse rule.
fn create_sample_rules() -> RuleSet {
    let create_anchored_rule = |argument, end: Option<&str>| Rule {
        anchor: Some(Anchor {
            argument,
            entity: "Paris,_(Texas)".into(),
            end: end.map(Into::into),
        }),
        ..Rule::new("near", &["~in"], Forward)
    };
    let rules = [
        Rule::new("in0-x", &["in0", "~gpe0"], Forward),
        Rule::new("/a/b", &["~P17", "b", "b"], Forward),
        create_anchored_rule(Argument::First, None),
        create_anchored_rule(Argument::Second, Some("/m/07")),
        Rule {
            entity_types: Some(("PER".into(), "loc".into())),
            ..Rule::new("a", &["b"], Forward)
        },
        Rule::new("born in", &[r"\~tilde"], Forward),
        Rule::new("a", &["b"], Reverse),
    ];
    Vec::from(rules.map(|rule| Rule {
        support: Some(2),
        total: Some(6),
        ..rule
    }))
    .into()
}

#[test]
fn each_format_round_trips_supported_rules_and_counts_skipped_ones() {
    let rules = create_sample_rules();
    for (format, written_count) in [
        (Format::Json, 7),
        (Format::Table, 7),
        (Format::ProbLog, 6),
        (Format::AnyBurl, 4),
    ] {
        let mut text = Vec::new();
        assert_eq!(
            rules.write_to(&mut text, format).unwrap(),
            7 - written_count
        );
        let windows_text = format!(
            "\u{feff}\r\n{}",
            String::from_utf8_lossy(&text).replace('\n', "\r\n")
        );
        for text in [&text, windows_text.as_bytes()] {
            let (parsed, unsupported) = parse_rules(text).unwrap();
            assert_eq!(unsupported, []);
            assert_eq!(
                format_rules(&parsed),
                format_rules(&rules)[..written_count],
                "{format:?}"
            );
            assert!(parsed.rules.iter().all(|rule| rule.weight() == 3.0 / 8.0));
        }
    }
}

#[test]
fn json_round_trips_every_field() {
    let mut rules = create_sample_rules();
    rules.rules[0].fitness = Some(0.1 + 0.2);
    rules.options.insert("k".into(), 0.9.into());
    let file = tempfile::NamedTempFile::new().unwrap();
    rules.write_json(file.path()).unwrap();
    assert_eq!(RuleSet::read(file.path()).unwrap(), rules);
}

#[test]
fn a_clause_has_inequalities_between_its_variables() {
    assert_eq!(
        create_sample_rules().rules[0]
            .to_clause()
            .unwrap()
            .to_string(),
        r"0.375::'in0-x'(A,B) :- in0(A,C), gpe0(B,C), A \= B, A \= C, B \= C."
    );
}

#[test]
fn strength_defaults_to_the_weight_in_the_file() {
    let (rules, _) = parse_rules("0.7::a(X,Y) :- c(Z,Y), b(Z,X).  a(X,Y) :- a(Y,X).").unwrap();
    assert_eq!(
        format_rules(&rules),
        ["a(A,B) <= b(C,A), c(C,B)", "a(A,B) <= a(B,A)"]
    );
    assert_eq!(rules.rules[0].strength(), 0.7);
    assert_eq!(rules.rules[1].strength(), 1.0);
}

#[test]
fn reads_amie_with_its_log() {
    let (rules, unsupported) = parse_rules(
        "Using HeadCoverage as pruning metric with minimum threshold 0.01\n\
         Starting the mining phase... Rule\tHead Coverage\tStd Confidence\tPCA Confidence\tPositive Examples\tBody size\n\
         ?f  <son>  ?a  ?b  wife  ?f   => ?a  father  ?b\t0,25\t0,5\t0,75\t10\t20\n\
         ?a  p  ?b  ?a  q  ?b   => ?a  r  ?b\t0.1\t0.1\t0.1\t1\t10\n\
         Mining done in 1 s\n",
    )
    .unwrap();
    let rule = &rules.rules[0];
    assert_eq!(format_rules(&rules), ["father(A,B) <= son(C,A), wife(B,C)"]);
    assert_eq!(rule.support, Some(10));
    assert_eq!(rule.total, Some(20));
    assert_eq!(rule.weight(), 0.75);
    assert_eq!(
        unsupported.iter().map(|rule| rule.line).collect::<Vec<_>>(),
        [4]
    );
}

#[test]
fn spreadsheet_and_hand_edited_variants_parse_to_the_same_rule() {
    for text in [
        "Mined in May\ntotal\tsupport\tconfidence\trule\n6.0\t2\t0,5\ta(X,Y) <= b(X,A), c(Y,A)\tok",
        "\"6\"\t\"2\"\t\"0.5\"\t\"a(X,Y) <= b(X,A), c(Y,A)\"\r\t\t\t\r",
        "6;2;0,5;a(X,Y) <= b(X,A), c(Y,A);\n;;;;",
        "6,2,\"0,5\",\"a(X,Y) <= b(X,A), c(Y,A)\"",
        "6,2,0.5,a(X,Y) <= b(X,A), c(Y,A)",
        "6 2 50% a(X,Y) <= b(X,A), c(Y,A)",
        ";SUPPORT;rule;Body size;PCA confidence;std_confidence\n;2;?a b ?f ?b c ?f => ?a a ?b;6;;0,5",
        "Mined in May\nSupport total fitness confidence coverage open-world weight rule\n\
         2\t6\t-\t50,0%\t-\t-\t-\ta(A,B) <= b(A,C), c(B,C)",
        r#"{"Version": "1", "Rules": [{"Head": "a", "body": ["b", "~c"], "Direction": "Forward",
            "Support": 2.0, "TOTAL": "6", "confidence": "0,5", "note": 1}]}"#,
    ] {
        let (rules, _) = parse_rules(text).unwrap();
        assert_eq!(format_rules(&rules), ["a(A,B) <= b(A,C), c(B,C)"], "{text}");
        let Rule {
            support,
            total,
            confidence,
            ..
        } = rules.rules[0];
        assert_eq!(support, Some(2), "{text}");
        assert_eq!(total, Some(6), "{text}");
        assert_eq!(confidence, Some(0.5), "{text}");
    }
}

#[test]
fn escape_sequences_and_formulas_in_names_are_never_written() {
    let create_rule = |head| Rule {
        support: Some(1),
        total: Some(1),
        ..Rule::new(head, &["b"], Forward)
    };
    let rules = RuleSet::from(vec![create_rule("a\u{1b}[2J"), create_rule("=a")]);
    assert_eq!(format_rules(&rules)[0], "a\u{fffd}[2J(A,B) <= b(A,B)");
    assert_eq!(rules.write_to(&mut Vec::new(), Format::AnyBurl).unwrap(), 2);
}

#[test]
fn reads_logire() {
    let (rules, _) = parse_rules("1 ['~vs'] vs\n2 ['in0', '~gpe0'] in0-x\n").unwrap();
    let expected = [
        Rule::new("vs", &["~vs"], Forward),
        Rule::new("in0-x", &["in0", "~gpe0"], Forward),
    ];
    assert_eq!(rules.rules, expected);
}

#[test]
fn non_chain_rules_are_reported_as_unsupported() {
    let text = "a(X,Y) :- b(X,Y), c(X,Y).\na(X,Y) :- b(X,Z).\na(X) :- b(X).\na(x,y).\n\
                a(X,Y) :- b(X,Y), \\+c(X,Y).\na(X,X) :- b(X,Y).\na(X,Y) :- b(X,c), b(c,Y).\n\
                a(X,Y) :- b(X,_), b(_,Y).\na(X,Y) :- b(X,Y), X \\= bo.";
    let (rules, unsupported) = parse_rules(text).unwrap();
    assert_eq!(rules.rules.len(), 0);
    assert_eq!(unsupported.len(), 9);

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let error = RuleSet::read(file.path()).unwrap_err().to_string();
    assert!(
        error.contains("line 1") && error.contains("unsupported rules: 9"),
        "{error}"
    );
}

#[test]
fn errors_name_the_position_and_the_cause() {
    for (text, expected) in [
        (r#"{"version": 2, "rules": 1}"#, "format version 2"),
        (
            r#"{"rules": [{"head": "a", "body": []}]}"#,
            "rule 1, for `a`: its body is empty",
        ),
        (
            r#"{"rules": [{"head": "a", "body": ["b"], "fitness": 99}]}"#,
            "its fitness is 99",
        ),
        (
            r#"{"rules": [{"head": "a"}]}"#,
            "missing field `body` at line 1",
        ),
        (
            "2\t1\t0.5\ta(X,Y) <= b(X,Y)\n2\tx\t0.5\ta(X,Y) <= b(X,Y)",
            "line 2: `x` is not a valid",
        ),
        ("2\t1\t0.5\ta(X,Y)\n2\t1\t0.5\ta(X,Y) <= b(X,Y)", "line 1"),
        (
            "2,1,0,5,a(X,Y) <= b(X,Y)",
            "line 1: write the confidence with a decimal point",
        ),
        (
            "Rule\tPCA Confidence\n?a  p  ?b   => ?a  r  ?b",
            "line 2: this rule lacks a column",
        ),
        (
            "Rule\tPCA Confidence\n?a  p  ?b",
            "line 2: `?a  p  ?b` is not a valid rule",
        ),
        (
            &format!("1 [{}'a'] b", "'a', ".repeat(64)),
            "its body has more than 64 atoms",
        ),
        (
            "1\t2\t0.5\ta(X,Y) <= b(X,Y)",
            "line 1: its support, 2, exceeds its total, 1",
        ),
        ("1 ['a'] b\n2 a b", "line 2: expected a rule"),
        ("a(X,Y) :- b(X,Y)", "line 1, column 17"),
        (
            &format!("{}1 2 3\n", RuleSet::default()),
            "line 2: expected seven scores",
        ),
    ] {
        let error = parse_rules(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn the_dwie_gold_rules_are_the_same_in_both_syntaxes() {
    let read_file = |variable, file| {
        RuleSet::read(&Path::new(&env::var(variable).unwrap()).join(file)).unwrap()
    };
    let gold = read_file("DOCRULE_DATA", "dwie/dwie.grules.txt");
    assert_eq!(gold.rules.len(), 39);
    assert_eq!(gold, read_file("DOCRULE_CASES", "dwie-gold-rules.pl"));
    assert_eq!(
        read_file("DOCRULE_CASES", "dwie-rules.json").rules.len(),
        100
    );
}

#[test]
fn an_undefined_confidence_is_computed_from_the_counts() {
    for nan in ["nan", "NaN", "-nan", ""] {
        let text = format!("0\t0\t{nan}\ta(X,Y) <= b(X,Y)\n4\t3\t{nan}\ta(X,Y) <= a(Y,X)\n");
        let (rules, _) = parse_rules(text).unwrap();
        assert_eq!(
            Vec::from_iter(rules.rules.iter().map(Rule::strength)),
            [0.0, 0.75]
        );
    }
}

const AMIE_LOG_START: &str = "[main] INFO starting\nLoading files... \n  Starting facts.tsv\n\
    Loaded 12 facts in 9 ms using 1 MB\nMRT calls: 0\n\
    Starting the mining phase... Using 2 threads\n";
const AMIE_LOG_END: &str = "Mining done in 00.021 s\nTotal time 00.040 s\n2 rules mined.\n";
const AMIE_RULES: [&str; 2] = [
    "father(A,B) <= son(C,A), wife(B,C)",
    "lives(A,Paris_(Texas),_US) <= born(A,Lima)",
];

#[test]
fn reads_amie_in_datalog_notation() {
    let header =
        "Rule\tHead Coverage\tStd Confidence\tPCA Confidence\tPositive Examples\tBody size\n";
    for [chain, anchored] in [
        [
            "<son>(?f,?a) ?a!=?f <wife>(?b,?f)  => <father>(?a,?b)",
            "<born>(?a,<Lima>)  => <lives>(?a,<Paris_(Texas),_US>)",
        ],
        [
            "father(?a,?b) <= son(?f,?a), wife(?b,?f)",
            "lives(?a,Paris_(Texas),_US) <= born(?a,Lima)",
        ],
    ] {
        let rows = format!("{chain}\t0.25\t0.5\t0.75\t10\t20\n{anchored}\t0.25\tnan\t0.5\t1\t-1\n");
        let log_start = AMIE_LOG_START.split_once('\n').unwrap().1;
        for text in [format!("{log_start}{header}{rows}{AMIE_LOG_END}"), rows] {
            let (rules, unsupported) = parse_rules(&text).unwrap();
            assert_eq!(unsupported, []);
            assert_eq!(format_rules(&rules), AMIE_RULES, "{text}");
            assert_eq!(
                Vec::from_iter(rules.rules.iter().map(Rule::weight)),
                [0.75, 0.5]
            );
        }
        assert_eq!(
            format_rules(&parse_rules(chain).unwrap().0),
            AMIE_RULES[..1]
        );
    }
    let error = parse_rules(format!("{header}son(?f,?a) wi"))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("line 2: `son(?f,?a) wi` is not a valid rule"),
        "{error}"
    );
}

#[test]
fn reads_amie_in_anyburl_format_with_its_log() {
    let rows = "20\t10\t0,500000\tfather(X,Y) <= son(A,X), wife(Y,A)\n\
                2\t1\t0.500000\tlives(X,Paris_(Texas),_US) <= born(X,Lima)\n";
    for text in [
        format!("{AMIE_LOG_START}{rows}{AMIE_LOG_END}"),
        format!("{rows}{AMIE_LOG_END}"),
    ] {
        let (rules, _) = parse_rules(text).unwrap();
        assert_eq!(format_rules(&rules), AMIE_RULES);
        assert_eq!(rules.rules[0].total, Some(20));
    }
    let error = parse_rules(format!("{AMIE_LOG_START}{rows}20\t10\t0.5"))
        .unwrap_err()
        .to_string();
    assert!(error.contains("line 9: expected total, support"), "{error}");
}

#[test]
fn names_are_normalized_in_every_format() {
    for text in [
        "ne\u{301}(A,'Zu\u{308}rich') :- ne\u{301}(A,\"Zu\\u0308rich\").",
        "2\t1\t0.5\tne\u{301}(X,Zu\u{308}rich) <= ne\u{301}(X,Zu\u{308}rich)",
        "?a  ne\u{301}  Zu\u{308}rich   => ?a  ne\u{301}  Zu\u{308}rich",
        r#"{"rules": [{"head": "ne\u0301", "body": ["ne\u0301"],
            "anchor": {"argument": "second", "entity": "Zu\u0308rich", "end": "Zu\u0308rich"}}]}"#,
    ] {
        let expected = "n\u{e9}(A,Z\u{fc}rich) <= n\u{e9}(A,Z\u{fc}rich)";
        assert_eq!(
            format_rules(&parse_rules(text).unwrap().0),
            [expected],
            "{text}"
        );
    }
}
