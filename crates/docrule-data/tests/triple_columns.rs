//! The roles of columns in tables of triples: from headers, from values and from the option.

use docrule_data::{Error, TripleColumns, Triples, write_atomically};

const MARRIAGES: [[&str; 3]; 2] = [["ida", "wed", "olaf"], ["olaf", "wed", "ida"]];
const LOCATIONS: [[&str; 3]; 2] = [["Ann", "born_in", "Lima"], ["Lima", "city_in", "Peru"]];

fn read_table(text: &str, columns: Option<&str>) -> Result<Triples, Error> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("facts.txt");
    write_atomically(&path, |output| output.write_all(text.as_bytes())).unwrap();
    let columns = columns.map(|list| list.parse::<TripleColumns>().unwrap());
    Triples::read_with_columns(path, columns.as_ref())
}

#[track_caller]
fn assert_facts(text: &str, columns: Option<&str>, expected: &[[&str; 3]]) {
    let triples = read_table(text, columns).unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!(Vec::from_iter(triples.iter()), expected, "{text}");
}

#[track_caller]
fn assert_column_error(text: &str, columns: Option<&str>, expected: &str) {
    let result = read_table(text, columns);
    let Err(error @ Error::Columns { .. }) = result else {
        panic!("{text}: {result:?}")
    };
    assert!(error.to_string().contains(expected), "{text}: {error}");
}

fn generate_rows(format_row: impl Fn(usize) -> String) -> String {
    (0..60).map(|index| format_row(index) + "\n").collect()
}

#[test]
fn headers_of_graph_tools_are_recognized() {
    for header in [
        ":START_ID,:END_ID,:TYPE",
        "person:START_ID(Person),:END_ID(Person),:TYPE",
        "src,dst,edge_type",
        "~from,~to,~label",
        "Source Node,Target Node,Interaction",
        "head_id,tail_id,relation_id",
    ] {
        assert_facts(
            &format!("{header}\nida,olaf,wed\nolaf,ida,wed\n"),
            None,
            &MARRIAGES,
        );
    }
    assert_facts(
        "edge_id,type,from,to\n1,wed,ida,olaf\n2,wed,olaf,ida\n",
        None,
        &MARRIAGES,
    );
}

#[test]
fn generated_headers_are_skipped() {
    for header in [
        "0,1,2",
        "V1,V2,V3",
        "_c0,_c1,_c2",
        "column_1,column_2,column_3",
    ] {
        assert_facts(
            &format!("{header}\nAnn,born_in,Lima\nLima,city_in,Peru\n"),
            None,
            &LOCATIONS,
        );
    }
    assert_facts(
        ",0,1,2\n0,Ann,born_in,Lima\n1,Lima,city_in,Peru\n",
        None,
        &LOCATIONS,
    );
    assert_facts("0,1,2\nida,olaf,wed\nolaf,ida,wed\n", None, &MARRIAGES);
    assert_column_error("0 1 2\n5 1 6\n", None, "may be a title or a header");
}

#[test]
fn gephi_weights_and_directions_are_not_read_as_probabilities_and_relations() {
    let text = "Source,Target,Type,Id,Label,Weight\nAnn,Lima,Directed,0,born_in,0.5\n\
                Lima,Peru,Directed,1,city_in,2\n";
    assert_facts(text, None, &LOCATIONS);
    let triples = read_table(text, None).unwrap();
    assert_eq!(triples.probabilities, [1.0, 1.0]);
    assert_eq!(triples.ignored_columns, ["Type", "Id", "Weight"]);
    assert_eq!(
        read_table(&text.replace(",2", ",1"), None)
            .unwrap()
            .probabilities,
        [0.5, 1.0]
    );
    assert_column_error(
        "Source,Target,Type\nAnn,Lima,Directed\n",
        None,
        "edge directions",
    );
    assert_column_error(
        "head,relation,tail,weight\na,r,b,0.5\nb,r,c,80\n",
        None,
        "`80` is not",
    );
}

#[test]
fn subjects_and_objects_are_both_names_or_both_ids() {
    let text = "subject,subject_id,relation,object_id,object\nAnn,Q1,born_in,Q2,Lima\n\
                Lima,Q2,city_in,Q4,Peru\n";
    assert_facts(text, None, &LOCATIONS);
    let homonyms = text.replace("Lima,Q2", "Lima,Q3");
    assert_facts(
        &homonyms,
        None,
        &[["Q1", "born_in", "Q2"], ["Q3", "city_in", "Q4"]],
    );
    assert_column_error(
        "subject_id,relation,object_name\nQ1,in,Lima\n",
        None,
        "both by id",
    );
}

#[test]
fn the_relation_column_is_inferred_from_the_values() {
    assert_facts("ida,olaf,wed\nolaf,ida,wed\n", None, &MARRIAGES);
    assert_facts("wed,ida,olaf\nwed,olaf,ida\n", None, &MARRIAGES);
    assert_facts(
        "2\n0 1 7\n1 0 7\n",
        None,
        &[["0", "7", "1"], ["1", "7", "0"]],
    );
    assert_facts(
        "2\n0 1 2\n3 4 5\n",
        None,
        &[["0", "2", "1"], ["3", "5", "4"]],
    );

    let drugs = generate_rows(|index| format!("d{index},s{},r{}", index % 30, index % 3));
    let ids = generate_rows(|index| format!("{} {} {}", index + 1, index * 7 % 60, index % 3));
    let with_header = format!("Drug,Disease,Effect\n{drugs}");
    for (text, first_fact) in [
        (&drugs, ["d0", "r0", "s0"]),
        (&with_header, ["d0", "r0", "s0"]),
        (&ids, ["1", "0", "0"]),
    ] {
        let triples = read_table(text, None).unwrap();
        assert_eq!(triples.iter().next(), Some(first_fact));
        assert_eq!(
            (triples.facts.len(), triples.inferred_relation_column),
            (60, Some(2))
        );
    }
}

#[test]
fn skewed_tables_in_the_standard_order_are_unchanged() {
    for text in [
        generate_rows(|index| format!("p{index},likes,{}", ["tea", "milk"][index % 2])),
        generate_rows(|index| format!("p{index},a{},{}", index % 20, ["yes", "no"][index % 2])),
        generate_rows(|index| format!("ann,has_{},o{index}", "x".repeat(index % 15))),
        generate_rows(|index| format!("{} {} {}", index + 1, index % 5, index * 7 % 60)),
        "ann,born,lima\nann,works,rome\nann,votes,oslo\n".to_owned(),
        "ann,born,lima\nbo,works,lima\ncy,votes,lima\n".to_owned(),
        "Ann,born in,Lima\nBo,likes,Cy\nCy,likes,Di\n".to_owned(),
    ] {
        let triples = read_table(&text, None).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(triples.facts.len(), text.lines().count());
        assert_eq!(triples.inferred_relation_column, None, "{text}");
    }
}

#[test]
fn an_ambiguous_table_is_rejected() {
    let order = "the relation may be column 2 or column 3";
    assert_column_error("Ann,Lima,born_in\nLima,Peru,city_in\n", None, order);
    assert_column_error("Ann,Lima,born_in\nBo,Oslo,born_in\n", None, order);
    assert_column_error(
        "src,dst,verb\nida,olaf,wed\n",
        None,
        "may be a title or a header",
    );
    for first_row in [
        "Birthplaces, compiled by HR, 2024",
        "Places,by HR,2024",
        "who,what,where",
    ] {
        let text = format!("{first_row}\nAnn,born_in,Lima\nLima,city_in,Peru\n");
        assert_column_error(&text, None, ":1:1: the row [");
        assert_eq!(
            read_table(&text, Some("subject,relation,object"))
                .unwrap()
                .facts
                .len(),
            3
        );
    }
    let rows = generate_rows(|index| format!("d{index},r{},s{}", index % 3, index % 30));
    assert_column_error(&format!("drug,effect,disease\n{rows}"), None, "\"drug\"");
}

#[test]
fn the_option_names_columns_by_position_heading_or_number() {
    let rows = "Lima,x,born_in,Ann\nPeru,y,city_in,Lima\n";
    assert_facts(rows, Some("object,_,relation,subject"), &LOCATIONS);
    assert_facts(rows, Some("head=4,relation=3,tail=1"), &LOCATIONS);
    let with_header = format!("Places\nWo,Notiz,Was,Wer\n{rows}");
    assert_facts(
        &with_header,
        Some("subject=wer, relation=Was, object=Wo"),
        &LOCATIONS,
    );
    assert_facts(
        &format!("tail,x,type,head\n{rows}"),
        Some("object,_,relation,subject"),
        &LOCATIONS,
    );
    let weighted = read_table("0.5,a,r,b\n", Some("probability,subject,relation,object"));
    assert_eq!(weighted.unwrap().probabilities, [0.5]);

    assert_column_error(
        rows,
        Some("object,relation,subject"),
        "this row has 4 columns",
    );
    assert_column_error(
        rows,
        Some("subject=1,relation=1,object=2"),
        "column 1 has two roles",
    );
    let missing = read_table(rows, Some("subject=Wer,relation=2,object=3")).unwrap_err();
    assert!(
        missing
            .to_string()
            .contains("no header row has the headings [\"Wer\"]")
    );
    for list in [
        "subject,object",
        "a,b,c",
        "subject,head,object",
        "subject=0,relation,object",
    ] {
        assert!(list.parse::<TripleColumns>().is_err(), "{list}");
    }
}

#[test]
fn a_row_terminator_is_not_part_of_the_object() {
    for text in [
        "<ida>\t<wed>\t<olaf> .\n<olaf>\t<wed>\t<ida> .\n",
        "<ida> <wed> <olaf>.\n<olaf> <wed> \"ida\".\n",
        "ida\twed\tolaf .\nolaf\twed\tida .\n",
        "ida\twed\tolaf.\nolaf\twed\tida.\n",
    ] {
        assert_facts(text, None, &MARRIAGES);
    }
    let companies = [["Ann", "owns", "Acme Inc ."], ["Bo", "owns", "Foo Ltd."]];
    assert_facts(
        "Ann\towns\tAcme Inc .\nBo\towns\tFoo Ltd.\n",
        None,
        &companies,
    );
}
