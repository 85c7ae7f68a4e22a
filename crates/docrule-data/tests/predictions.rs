//! Reading and writing predictions.

mod common;

use std::{fs, path::Path};

use common::create_file;
use docrule_data::{
    Error, Prediction, for_each_prediction_from_reader, read_predictions, write_predictions,
};

#[test]
fn predictions_are_docred_submissions() {
    let text = "[\n{\"title\":\"a\",\"h_idx\":0,\"t_idx\":1,\"r\":\"x\"},\n\
        {\"title\":\"a\",\"h_idx\":1,\"t_idx\":0,\"r\":\"x\",\"score\":0.3,\"evidence\":[2],\"accepted\":false}\n]\n";
    let (_directory, path) = create_file("predictions.json", text);
    let predictions = read_predictions(&path).unwrap();
    assert_eq!(
        (
            predictions[0].accepted,
            predictions[1].accepted,
            predictions[1].score
        ),
        (true, false, Some(0.3))
    );
    write_predictions(&path, &predictions).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
    fs::write(&path, text.replace(":1,", ":1.0,")).unwrap();
    assert_eq!(read_predictions(&path).unwrap(), predictions);
    fs::write(&path, text.replace(":1,", ":-1,")).unwrap();
    let message = read_predictions(&path).unwrap_err().to_string();
    assert!(
        message.contains("prediction 1: invalid value: integer `-1`, expected a non-negative"),
        "{message}"
    );
    write_predictions(&path, &[]).unwrap();
    assert_eq!(read_predictions(&path).unwrap(), []);
}

#[test]
fn score_and_accepted_are_parsed_leniently() {
    for (fields, score, accepted) in [
        (r#""Score": "0,25", "Accepted": "False""#, Some(0.25), false),
        (r#""score": 1, "accepted": 0.0"#, Some(1.0), false),
        (r#""score": null, "accepted": null"#, None, true),
    ] {
        let record = format!(r#"{{"Title": 7, "H_IDX": "0", "t_idx": 1.0, "r": "a", {fields}}}"#);
        let expected = Prediction {
            title: "7".into(),
            head: 0,
            tail: 1,
            relation: "a".into(),
            score,
            evidence: None,
            accepted,
        };
        let (_directory, path) = create_file("p.json", record);
        assert_eq!(read_predictions(&path).unwrap(), [expected]);
    }
}

#[test]
fn a_reader_omits_negative_labels() {
    let text = r#"[{"title": "a", "h_idx": 0, "t_idx": 1, "r": "NA"},
                   {"title": "a", "h_idx": 0, "t_idx": 1, "r": "in"}]"#;
    let mut relations = Vec::new();
    for_each_prediction_from_reader(text.as_bytes(), Path::new("request"), |prediction| {
        relations.push(prediction.relation);
        Ok::<_, Error>(())
    })
    .unwrap();
    assert_eq!(relations, ["in"]);
}
