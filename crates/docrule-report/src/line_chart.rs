//! An SVG line chart of values by epoch.

use maud::{Html, html};

use crate::axis::{Axis, ValueKind};

const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 240.0;
const LEFT_MARGIN: f64 = 52.0;
const RIGHT_MARGIN: f64 = 14.0;
const TOP_MARGIN: f64 = 12.0;
const BOTTOM_MARGIN: f64 = 40.0;
/// The number of color classes in `report.css`.
const COLOR_COUNT: usize = 8;

pub(crate) struct LineSeries<'a> {
    pub name: &'a str,
    pub color_index: usize,
    /// The `(epoch, value)` points.
    pub points: Vec<(usize, f64)>,
    /// The epoch whose point is drawn as a ring.
    pub highlighted_epoch: Option<usize>,
}

/// Returns the CSS class that sets the color of a series. The colors repeat.
pub(crate) fn get_color_class(color_index: usize) -> String {
    format!("c{}", color_index % COLOR_COUNT)
}

/// Renders `all_series` on shared axes. `title` is only the chart's accessible name.
pub(crate) fn render_line_chart(title: &str, all_series: &[LineSeries]) -> Html {
    let points = all_series.iter().flat_map(|series| &series.points);
    let epochs = points.clone().map(|&(epoch, _)| epoch as f64);
    let x_axis = Axis::from_values_and_zero(epochs, ValueKind::Integer);
    let y_axis = Axis::from_values(points.map(|&(_, value)| value), ValueKind::Real);
    let plot_width = WIDTH - LEFT_MARGIN - RIGHT_MARGIN;
    let plot_bottom = HEIGHT - BOTTOM_MARGIN;
    let plot_height = plot_bottom - TOP_MARGIN;
    let format_x = |epoch| {
        format!(
            "{:.1}",
            LEFT_MARGIN + plot_width * x_axis.normalize_value(epoch)
        )
    };
    let format_y = |value| {
        format!(
            "{:.1}",
            plot_bottom - plot_height * y_axis.normalize_value(value)
        )
    };
    html! {
        svg.chart viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img"
            aria-label={ (title) " by epoch" } {
            @for tick in y_axis.iter_ticks() {
                @let y = format_y(tick.value);
                path.grid d={ "M" (LEFT_MARGIN) " " (y) "H" (WIDTH - RIGHT_MARGIN) } {}
                text x=(LEFT_MARGIN - 8.0) y=(y) dy="4" text-anchor="end" { (tick.label) }
            }
            @for tick in x_axis.iter_ticks() {
                text x=(format_x(tick.value)) y=(plot_bottom + 18.0) text-anchor="middle" {
                    (tick.label)
                }
            }
            text x=(LEFT_MARGIN + plot_width / 2.0) y=(HEIGHT - 4.0) text-anchor="middle" { "epoch" }
            @for series in all_series {
                g class=(get_color_class(series.color_index)) {
                    polyline points={
                        @for &(epoch, value) in &series.points {
                            (format_x(epoch as f64)) "," (format_y(value)) " "
                        }
                    } {}
                    @for &(epoch, value) in &series.points {
                        @let is_highlighted = series.highlighted_epoch == Some(epoch);
                        circle.kept[is_highlighted] cx=(format_x(epoch as f64)) cy=(format_y(value))
                            r=(if is_highlighted { 5.0 } else { 2.5 }) {
                            title { (series.name) ", epoch " (epoch) ": " (format!("{value:.4}")) }
                        }
                    }
                }
            }
        }
    }
}
