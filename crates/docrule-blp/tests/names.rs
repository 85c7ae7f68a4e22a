//! Built-in predicates and the identity of constants. ProbLog 2.3 gave the expected probabilities
//! of the programs without given facts.

use docrule_blp::{Error, Facts, Options, Program};
use docrule_rules::{Direction, Rule, RuleSet};

/// Returns each answer as `atom=probability`. Each given fact is `[predicate, subject, object]`.
fn infer_and_format(text: &str, given_facts: &[[&str; 3]]) -> Result<Vec<String>, Error> {
    let mut facts = Facts::default();
    for [predicate, subject, object] in given_facts {
        facts.add(predicate, &[subject, object], 0.5)?;
    }
    let answers = Program::parse(text)?.infer(&facts, &Options::default())?;
    Ok(answers
        .iter()
        .map(|answer| format!("{}={:.2}", answer.atom, answer.probability))
        .collect())
}

#[test]
fn unsupported_builtin_is_an_error() {
    for (text, predicate) in [
        (
            "0.5::hit(X) :- between(1,3,X). some :- hit(_). query(some).",
            "between/3",
        ),
        ("n(1). m(Y) :- n(X), succ(X,Y).", "succ/2"),
        (r"n(1). a :- n(X), \+number(X).", "number/1"),
        ("0.5::a. b :- call(a).", "call/1"),
        ("0.5::a. b :- a, writeln(a,b,c).", "writeln/3"),
        ("l(nil). a(X) :- l(L), member(X,L).", "member/2"),
        ("n(1). a :- n(X), n(Y), '='(X,Y).", "=/2"),
        ("n(1). a :- n(X), n(Y), dif(X,Y).", "dif/2"),
        ("0.5::a. b :- previous(a,false).", "previous/2"),
        ("0.5::a. query(not(a)).", "not/1"),
        ("0.5::a. evidence(not(a)).", "not/1"),
        ("0.5::a. not(a) :- a.", "not/1"),
        (r"a :- \+true.", "true/0"),
        ("a. query(true).", "true/0"),
        ("0.5::true. a :- true.", "true/0"),
    ] {
        let message = infer_and_format(text, &[]).unwrap_err().to_string();
        assert!(
            message.contains(&format!("predicate {predicate} is not")),
            "{text}: {message}"
        );
        assert!(message.contains("(line 1, column"), "{message}");
    }
}

#[test]
fn user_predicate_may_shadow_a_builtin() {
    let rule = "in(A,B) :- member(B,A). query(in(_,_)).";
    assert_eq!(
        infer_and_format(rule, &[["member", "club", "ann"]]).unwrap(),
        ["in(ann,club)=0.50"]
    );
    assert_eq!(
        infer_and_format(&format!("0.3::member(b,a). {rule}"), &[]).unwrap(),
        ["in(a,b)=0.30"]
    );
    assert_eq!(
        infer_and_format(r"a :- true, \+fail, \+between(x,y). query(a).", &[]).unwrap(),
        ["a=1.00"]
    );

    let rules = RuleSet::from(vec![Rule::new("in", &["~member"], Direction::Forward)]);
    let program = Program::from_rules(&rules).unwrap();
    assert!(
        program
            .infer(&Facts::default(), &Options::default())
            .unwrap()
            .is_empty()
    );
}

#[test]
fn numbers_names_and_strings_are_different_constants() {
    let text = r#"0.3::s(4). 0.5::s("4"). 0.7::s('4'). 0.9::s(4.0). 0.1::s(a). 0.2::s("a")."#;
    let expected = [
        "s(4)=0.30",
        "s(4.0)=0.90",
        "s(a)=0.10",
        "s(\"4\")=0.50",
        "s(\"a\")=0.20",
        "s('4')=0.70",
    ];
    assert_eq!(infer_and_format(text, &[]).unwrap(), expected);
    assert_eq!(
        infer_and_format(&format!("{text} query(s(4))."), &[]).unwrap(),
        ["s(4)=0.30"]
    );
    assert_eq!(
        infer_and_format(r#"a :- 4 \= "4". query(a)."#, &[]).unwrap(),
        ["a=1.00"]
    );
}

#[test]
fn equal_numbers_are_one_constant() {
    let text = "0.5::s(1.50). 0.5::s(15e-1). 0.3::s(007). 0.1::s(-0). query(s(_)).";
    assert_eq!(
        infer_and_format(text, &[]).unwrap(),
        ["s(0)=0.10", "s(1.5)=0.75", "s(7)=0.30"]
    );
}

#[test]
fn given_name_matches_any_term_with_its_text() {
    for (term, name, expected_spelling) in [
        ("4", "4", "4"),
        ("'4'", "4", "4"),
        ("\"Ann Lee\"", "Ann Lee", "'Ann Lee'"),
        ("007", "007", "'007'"),
        ("'Zu\u{308}rich'", "Z\u{fc}rich", "'Z\u{fc}rich'"),
        ("'Z\u{fc}rich'", "Zu\u{308}rich", "'Zu\u{308}rich'"),
    ] {
        let answers =
            infer_and_format(&format!("query(r({term},_))."), &[["r", name, "x"]]).unwrap();
        assert_eq!(answers, [format!("r({expected_spelling},x)=0.50")]);
    }
    let answers =
        infer_and_format("a :- n\u{e9}(x,y). query(a).", &[["ne\u{301}", "x", "y"]]).unwrap();
    assert_eq!(answers, ["a=0.50"]);
}

#[test]
fn ambiguous_given_name_is_an_error() {
    for (text, expected) in [
        (
            r#"a :- r(7,_), r("7",_)."#,
            "`\"7\"` and `7` are different constants",
        ),
        ("a :- r(007,_).", "it is the same number as their \"7\""),
    ] {
        let message = infer_and_format(text, &[["r", "7", "007"]])
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
}
