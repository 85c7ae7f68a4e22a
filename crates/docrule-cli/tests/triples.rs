//! Files of triples, in every command that reads them.

mod sandbox;

use sandbox::{Sandbox, assert_contains};

#[test]
fn an_ambiguous_table_is_read_once_its_columns_are_named() {
    let sandbox = Sandbox::with_files(&[
        (
            "r.pl",
            "0.9::citizen_of(A,B) :- born_in(A,C), city_in(C,B).",
        ),
        ("facts.csv", "Ann,Lima,born_in\nLima,Peru,city_in\n"),
        ("test.csv", "Ann,Peru,citizen_of\n"),
    ]);
    for command in [
        "mine facts.csv",
        "infer r.pl --facts facts.csv",
        "rank r.pl --train facts.csv --test test.csv",
        "report r.pl --examples facts.csv -o page.html",
    ] {
        sandbox.assert_fails(command, "facts.csv:1:1: the relation may be column 2 or");
        sandbox.assert_fails(command, "hint: --columns");
        let stdout = sandbox
            .run(&format!("{command} --columns subject,object,relation"))
            .stdout;
        assert_eq!(
            stdout.contains("citizen_of("),
            command.starts_with("infer"),
            "{stdout}"
        );
    }
    for command in ["refine fit", "kbp learn", "kbp merge", "kbp fit"] {
        let help = sandbox.run(&format!("{command} --help")).stdout;
        assert_contains(&help, "--columns");
    }
}

#[test]
fn names_match_across_files_in_any_normalization_form() {
    const NFC: &str = "Z\u{fc}rich";
    const NFD: &str = "Zu\u{308}rich";
    for (name_in_rules, name_in_facts) in [(NFC, NFD), (NFD, NFC), (NFD, NFD)] {
        let rules = format!("swiss(A) :- born_in(A,'{name_in_rules}').");
        let facts = format!("Ann\tborn_in\t{name_in_facts}\n");
        let sandbox = Sandbox::with_files(&[("r.pl", &rules), ("facts.tsv", &facts)]);
        for query in ["swiss(_)", &format!("born_in(_,'{name_in_rules}')")] {
            let output = sandbox.run(&format!("infer r.pl --facts facts.tsv --query {query}"));
            assert_contains(&output.stdout, "Ann");
        }
    }
}
