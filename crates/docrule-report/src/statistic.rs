//! The summary statistics at the top of a tab.

use maud::{Html, html};

/// Renders one entry of a `dl.statistics` list: a large `value`, with `name` above and `note`
/// beside it.
pub(crate) fn render_statistic(name: &str, value: impl ToString, note: &str) -> Html {
    html! { div { dt { (name) } dd { b { (value.to_string()) } " " (note) } } }
}

/// Renders the statistic `total_count`, with a note if the tab shows only `shown_count` of the
/// items.
pub(crate) fn render_item_count(name: &str, shown_count: usize, total_count: usize) -> Html {
    let note = (shown_count < total_count).then(|| format!("the first {shown_count} are shown"));
    render_statistic(name, total_count, &note.unwrap_or_default())
}

/// Formats `fraction` as a percentage with one decimal place, without the percent sign.
pub(crate) fn format_percentage(fraction: f64) -> String {
    format!("{:.1}", 100.0 * fraction)
}
