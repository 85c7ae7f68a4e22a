//! The collection of documents in a report, and the markup of their tab.

use docrule_data::{Document, Extraction};
use maud::{Html, html};

use super::{
    corpus::build_document_view,
    predictions::{PredictionMismatch, ReportedPredictions},
    summary::Summary,
    view::{DocumentView, strip_common_directory},
};

/// The documents of a [`Report`](crate::Report). All count toward the summary statistics, but only
/// the first few are stored and shown.
#[derive(Debug, Clone)]
pub struct DocumentsSection {
    max_shown: usize,
    shown_views: Vec<DocumentView>,
    summary: Summary,
}

impl DocumentsSection {
    /// Creates an empty section that shows at most `max_shown` documents.
    pub fn new(max_shown: usize) -> Self {
        Self {
            max_shown,
            shown_views: Vec::new(),
            summary: Summary::default(),
        }
    }

    /// Adds a raw text with the entities and facts that were extracted from it.
    pub fn add_extraction(&mut self, extraction: Extraction) {
        self.add_view(extraction.into());
    }

    /// Adds a corpus document. Its `predictions` are compared with its labels, if it has any.
    /// Without `predictions`, the labels themselves are shown.
    ///
    /// # Errors
    ///
    /// Returns an error if a fact has an entity index that is out of range for `document`, or if a
    /// change contradicts the final predictions.
    ///
    /// # Panics
    ///
    /// May panic if a mention of `document` is empty or outside its words. A document that was read
    /// from a file has no such mention.
    pub fn add_document(
        &mut self,
        document: &Document,
        predictions: Option<&ReportedPredictions>,
    ) -> Result<(), PredictionMismatch> {
        self.add_view(build_document_view(document, predictions)?);
        Ok(())
    }

    /// Returns the number of documents that were added, whether or not they are shown.
    pub fn document_count(&self) -> usize {
        self.summary.document_count
    }

    fn add_view(&mut self, view: DocumentView) {
        self.summary.add_document(&view);
        if self.shown_views.len() < self.max_shown {
            self.shown_views.push(view);
        }
    }

    pub(crate) fn render_section(&self) -> Html {
        let mut views = self.shown_views.clone();
        strip_common_directory(&mut views);
        let json = serde_json::to_string(&views).expect("a view has no map, so it serializes");
        // With every `<` escaped, no text can close the script element.
        let escaped_json = json.replace('<', "\\u003c");
        html! {
            (self.summary.render_statistics(views.len()))
            noscript { p.note { "Documents are drawn by a script, which this browser has turned off." } }
            script #data type="application/json" { (Html::from_already_escaped(escaped_json)) }
            div.workspace {
                aside.panel #documents-panel {
                    h2 { "Documents" }
                    input #find-document type="search" placeholder="Title or text"
                        aria-label="Find a document";
                    div.scroll #document-list {}
                }
                div.document-view {
                    article.panel {
                        h2 { span #document-title {} span.legend #types {} }
                        div.scroll #text dir="auto" {}
                    }
                    div.panel #graph-panel {
                        h2 { "Graph" span.legend #graph-note {} }
                        svg #graph role="img" aria-label="The document's entities and facts" {}
                    }
                }
                aside.panel #facts {
                    h2 { "Facts" span.legend #fact-count aria-live="polite" {} }
                    div.filters {
                        input #find-fact type="search" placeholder="Name" aria-label="Find a fact";
                        select #relation aria-label="Relation" {}
                        label #min-probability-label {
                            input #min-probability type="range" min="0" max="100" value="0";
                            output #min-probability-value {}
                        }
                    }
                    div.chips #kinds {}
                    div.scroll #fact-list {}
                }
            }
        }
    }
}
