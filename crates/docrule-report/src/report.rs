//! The interactive page, with one tab each for documents, training runs and rules.

use maud::{DOCTYPE, Html, html};

use crate::{
    documents::DocumentsSection,
    rules::RuleSetSection,
    training::{TrainingRun, render_training_section},
};

/// The policy that makes the browser block every network request of the page.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const STYLESHEET: &str = include_str!("../assets/report.css");
/// The scripts, which are concatenated into one scope. Each may use those before it.
const SCRIPTS: [&str; 6] = [
    include_str!("../assets/page.js"),
    include_str!("../assets/graph-layout.js"),
    include_str!("../assets/graph.js"),
    include_str!("../assets/facts.js"),
    include_str!("../assets/documents.js"),
    include_str!("../assets/rules.js"),
];

/// The contents of an interactive HTML page. An empty section gets no tab.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// The heading of the page.
    pub title: String,
    /// The texts, with their entities and facts.
    pub documents: Option<DocumentsSection>,
    /// The rule sets, which share one tab.
    pub rules: Vec<RuleSetSection>,
    /// The training runs, whose learning curves share their charts.
    pub runs: Vec<TrainingRun>,
}

struct Tab {
    /// The URL fragment that selects the tab.
    id: &'static str,
    label: &'static str,
    content: Html,
}

impl Report {
    /// Renders the report as one HTML page, which loads no other resource.
    pub fn to_html(&self) -> String {
        let tabs = self.render_tabs();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (Html::from_already_escaped_const(STYLESHEET)) }
                }
                body {
                    header {
                        span.brand { "docrule" }
                        h1 { (self.title) }
                        nav { @for tab in &tabs { a href={ "#" (tab.id) } { (tab.label) } } }
                    }
                    @for tab in &tabs { section.tab data-tab=(tab.id) { (tab.content) } }
                    script { @for script in SCRIPTS { (Html::from_already_escaped_const(script)) } }
                }
            }
        };
        page.into_string()
    }

    fn render_tabs(&self) -> Vec<Tab> {
        let mut tabs = Vec::new();
        if let Some(documents) = &self.documents {
            tabs.push(Tab {
                id: "documents",
                label: "Documents",
                content: documents.render_section(),
            });
        }
        if !self.runs.is_empty() {
            tabs.push(Tab {
                id: "training",
                label: "Training",
                content: render_training_section(&self.runs),
            });
        }
        if !self.rules.is_empty() {
            tabs.push(Tab {
                id: "rules",
                label: "Rules",
                content: html! { @for rule_set in &self.rules { (rule_set.render_section()) } },
            });
        }
        tabs
    }
}
