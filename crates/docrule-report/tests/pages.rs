//! Tests of the HTML of the score page and the report.

use docrule_data::Extraction;
use docrule_report::{
    DocumentsSection, HeadlineMetric, LearningCurve, Report, RuleEntry, RuleSetSection, ScorePage,
    ScoreRow, ScoreTable, TrainingRun, render_score_page,
};
use docrule_rules::{Direction, Rule};

#[test]
fn the_score_page_shows_percentages_and_escapes_text() {
    let text = "</title><script>&";
    let row = ScoreRow {
        name: text.into(),
        gold_count: 3,
        ..ScoreRow::default()
    };
    let page = render_score_page(&ScorePage {
        title: text.into(),
        subtitle: text.into(),
        headlines: vec![HeadlineMetric {
            name: text.into(),
            score: 0.69871,
        }],
        tables: vec![ScoreTable {
            title: text.into(),
            note: text.into(),
            name_column_header: text.into(),
            rows: vec![row],
        }],
    });
    assert!(page.contains("<dd>69.87</dd>") && page.contains("<td>–</td><td>0.00</td>"));
    assert_eq!(page.matches("&lt;/title&gt;&lt;script&gt;&amp;").count(), 8);
    for forbidden in ["<script", "src=", "href=", "url("] {
        assert!(!page.contains(forbidden), "{forbidden}");
    }
}

/// Renders a report with every tab, in which `text` is every name.
fn render_report(text: &str) -> String {
    let mut documents = DocumentsSection::new(1);
    documents.add_extraction(Extraction {
        id: text.into(),
        text: text.into(),
        ..Extraction::default()
    });
    let entries = vec![RuleEntry {
        rule: Rule::new(text, &[text], Direction::Forward),
        supporting_examples: vec![text.into()],
        counterexamples: vec![text.into()],
    }];
    // A large constant value must still get a valid axis.
    let curves = vec![LearningCurve {
        name: text.into(),
        points: vec![(1, 1e12)],
        decimal_places: 1,
    }];
    let report = Report {
        title: text.into(),
        documents: Some(documents),
        rules: vec![RuleSetSection {
            name: text.into(),
            entries,
            ..RuleSetSection::default()
        }],
        runs: vec![TrainingRun {
            name: text.into(),
            settings: vec![(text.into(), text.into())],
            curves,
            best_epoch: None,
        }],
    };
    report.to_html()
}

#[test]
fn the_report_escapes_every_name() {
    let plain_page = render_report("name");
    let escaped_page = render_report("\"></script><!--<img>");
    assert_eq!(
        escaped_page.matches('<').count(),
        plain_page.matches('<').count()
    );
    assert!(escaped_page.contains("&lt;img&gt;") && escaped_page.contains(r"\u003cimg>"));
}
