//! Tests of the ProbLog parser.

use docrule_rules::problog::{Literal, Position, Term, parse};

#[test]
fn parses_every_kind_of_statement() {
    let program = parse(
        "% a comment\r\n1/4::rain. /* another\n one */ 5e-1::'in0-x'(A, 'O''Hara', -3) :-\n\
         \\+ b(A,_), not(c), d(\"x y\", 2.5), A \\= zoë.\n\
         evidence(rain). evidence(\\+c). evidence(b(x,1), false). query(d(_,X)).",
    )
    .unwrap();

    let [rain, rule] = &program.clauses[..] else {
        panic!("expected two clauses")
    };
    assert_eq!(rain.probability, Some(0.25));
    assert_eq!(rain.head.arguments.len(), 0);
    assert_eq!(rule.position, Position { line: 3, column: 9 });
    assert_eq!(rule.head.arguments[1], Term::Constant("O'Hara".into()));
    assert!(
        matches!(&rule.body[0], Literal::Negative(atom) if atom.arguments[1] == Term::Anonymous)
    );
    assert_eq!(
        rule.to_string(),
        r#"0.5::'in0-x'(A,'O\'Hara',-3) :- \+b(A,_), \+c, d("x y",2.5), A \= 'zoë'."#
    );
    let truth_values: Vec<bool> = program
        .evidence
        .iter()
        .map(|evidence| evidence.is_true)
        .collect();
    assert_eq!(truth_values, [true, false, false]);
    assert_eq!(program.queries[0].atom.to_string(), "d(_,X)");
}

#[test]
fn constants_round_trip_through_display() {
    for name in [
        "007", "1.50", "7", "-2", "Paris", "_x", "", "a\\b", "a'b\n", "東京", "%", "1e5", "a.",
    ] {
        let term = Term::Constant(name.to_owned());
        assert_eq!(
            parse(&format!("p({term}).")).unwrap().clauses[0]
                .head
                .arguments,
            [term]
        );
    }
}

#[test]
fn errors_name_the_position_and_the_cause() {
    for (text, expected) in [
        (
            "a.\nb(x) :- c(x)\nd.",
            "line 3, column 1: expected `.` to end the clause, found `d`",
        ),
        ("é(x, y.", "line 1, column 7: expected `,` or `)`"),
        (
            "a. 1.5::b.",
            "line 1, column 4: the probability 1.5 is not between 0 and 1",
        ),
        ("0/0::b.", "line 1, column 1: the probability NaN"),
        (
            "0,5::b.",
            "line 1, column 2: write a probability with a decimal point",
        ),
        (
            "in0-x(A,B).",
            "line 1, column 4: unexpected `-`: a name with such a character needs",
        ),
        (
            "a(f(x)).",
            "line 1, column 4: an argument must be a constant or a variable",
        ),
        (
            "0.5::a; 0.5::b.",
            "line 1, column 7: `;` is not supported in a head: an annotated",
        ),
        (
            "a; b :- c.",
            "line 1, column 2: `;` is not supported in a head",
        ),
        (
            "a :- b; c.",
            "line 1, column 7: `;` is not supported in a body: write one clause",
        ),
        (
            "0.5::a :- b; c.",
            "line 1, column 12: `;` is not supported in a body: move the",
        ),
        (
            "a(X) :- X is 1.",
            "line 1, column 11: the built-in `is/2` is not supported",
        ),
        (
            "a(A) :- P17(A).",
            "line 1, column 12: expected `\\=` (a predicate that starts with a",
        ),
        ("a('x).\n", "line 1, column 3: this quote is not closed"),
        ("/* a.", "line 1, column 1: this comment is never closed"),
        (
            "a :- ",
            "line 1, column 6: expected an atom, found the end of the file",
        ),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{text}: {error}");
    }
}

#[test]
fn names_in_any_script_are_parsed_and_control_characters_are_escaped() {
    let parse_atom = |text: &str| parse(text).unwrap().clauses.remove(0).head;
    let atom = parse_atom("हिन्दी(zoe\u{308}, 'Zo\\u00eb', 'C:\\data', '\u{1b}[0m\\r\\\\').");
    let names = ["zo\u{eb}", "Zoë", r"C:\data", "\u{1b}[0m\r\\"];
    assert_eq!(Vec::from_iter(atom.arguments.iter().map(Term::name)), names);
    assert_eq!(atom.arguments[3].to_string(), r"'\u001b[0m\u000d\u005c'");
    assert_eq!(parse_atom(&format!("{atom}.")), atom);
}
