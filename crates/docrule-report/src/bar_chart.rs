//! A standalone SVG chart of grouped bars.

use docrule_data::sanitize_for_display;
use maud::{Html, html};

use crate::{
    axis::{Axis, ValueKind},
    text::{estimate_max_width, estimate_text_width, wrap_text},
};

/// A grouped bar chart, with one bar of each series in each group. It is legible up to 16 groups.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BarChart {
    /// The heading of the chart.
    pub title: String,
    /// The label of the horizontal axis, which may be empty.
    pub x_label: String,
    /// The label of the vertical axis, which may be empty.
    pub y_label: String,
    /// The label under each group.
    pub groups: Vec<String>,
    /// The data. The colors repeat after 8 series, and a single unnamed series gets no legend.
    pub series: Vec<Series>,
}

/// The bars of one color in a [`BarChart`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Series {
    /// The label in the legend.
    pub name: String,
    /// The value for each group. One that is missing or not finite is shown as a dash.
    pub values: Vec<Option<f64>>,
    /// The half-length of the error bar for each group. The list may be empty.
    pub errors: Vec<Option<f64>>,
}

/// The Okabe–Ito palette, which is distinguishable with any common color vision deficiency.
const COLORS: [&str; 8] = [
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555",
];
const FOREGROUND_COLOR: &str = "#1f2933";
const MARGIN: f64 = 20.0;
const PLOT_HEIGHT: f64 = 260.0;
const LINE_HEIGHT: f64 = 18.0;
const TITLE_FONT_SIZE: f64 = 16.0;
const TITLE_LINE_HEIGHT: f64 = TITLE_FONT_SIZE + 6.0;
const LABEL_FONT_SIZE: f64 = 12.0;
const VALUE_FONT_SIZE: f64 = 10.0;

/// Renders `chart` as a standalone SVG that is as wide as its bars and labels need. Each bar is
/// labelled with its value, which is not scaled.
pub fn bar_chart(chart: &BarChart) -> String {
    ChartLayout::new(chart).render_chart().into_string()
}

struct Bar {
    group_index: usize,
    series_index: usize,
    value: Option<f64>,
    /// The half-length of the error bar, or 0 if there is none.
    error: f64,
}

#[derive(Clone, Copy)]
struct Point {
    x: f64,
    y: f64,
}

/// The positions of a chart's elements, in pixels from its top left corner.
struct ChartLayout<'a> {
    chart: &'a BarChart,
    bars: Vec<Bar>,
    axis: Axis,
    decimal_places: usize,
    /// Whether the value labels are rotated by 90 degrees, because the bars are too narrow for
    /// them.
    has_rotated_values: bool,
    title_lines: Vec<String>,
    /// The top left corner of each series' legend entry.
    legend_positions: Vec<Point>,
    /// The wrapped lines of each group's label.
    group_label_lines: Vec<Vec<String>>,
    bar_width: f64,
    group_width: f64,
    plot_left: f64,
    plot_right: f64,
    plot_top: f64,
    group_labels_top: f64,
}

impl<'a> ChartLayout<'a> {
    fn new(chart: &'a BarChart) -> Self {
        let bars = collect_bars(chart);
        let values = Vec::from_iter(bars.iter().filter_map(|bar| bar.value));
        let decimal_places = select_decimal_places(&values);
        let value_kind = match decimal_places {
            0 => ValueKind::Integer,
            _ => ValueKind::Real,
        };
        let extents = bars
            .iter()
            .filter_map(|bar| {
                bar.value
                    .map(|value| [value - bar.error, value + bar.error])
            })
            .flatten()
            .filter(|extent| extent.is_finite());
        let axis = Axis::from_values_and_zero(extents, value_kind);

        let group_count = chart.groups.len().max(1) as f64;
        let series_count = chart.series.len().max(1) as f64;
        let bar_width = (600.0 / (group_count * series_count))
            .clamp(12.0, 48.0)
            .floor();
        let group_gap = (0.8 * bar_width).max(14.0);
        let label_words = chart
            .groups
            .iter()
            .flat_map(|label| label.split_whitespace());
        let group_width = (estimate_max_width(label_words, LABEL_FONT_SIZE) + 12.0)
            .max(series_count * bar_width + group_gap)
            .max(440.0 / group_count);
        let tick_labels = axis.iter_ticks().map(|tick| tick.label);
        let plot_left = MARGIN + 30.0 + estimate_max_width(tick_labels, LABEL_FONT_SIZE);
        let plot_right = plot_left + group_count * group_width;

        let value_labels = values
            .iter()
            .map(|value| format!("{value:.decimal_places$}"));
        let value_width = estimate_max_width(value_labels, VALUE_FONT_SIZE);
        let has_rotated_values = value_width > bar_width;
        let value_height = if has_rotated_values {
            value_width
        } else {
            VALUE_FONT_SIZE
        };
        let value_padding = 8.0 + value_height;
        // Bold text is about a tenth wider.
        let title_lines = wrap_text(&chart.title, 1.1 * TITLE_FONT_SIZE, plot_right - MARGIN);
        let title_bottom = MARGIN + title_lines.len() as f64 * TITLE_LINE_HEIGHT;
        let legend_positions = lay_out_legend(&chart.series, title_bottom + 4.0, plot_right);
        let legend_bottom = legend_positions
            .last()
            .map_or(title_bottom, |position| position.y + LINE_HEIGHT);
        let plot_top = legend_bottom + value_padding;
        let has_negative_value = values.iter().any(|&value| value < 0.0);
        let bottom_padding = if has_negative_value {
            value_padding
        } else {
            0.0
        };
        let group_label_lines = chart
            .groups
            .iter()
            .map(|label| wrap_text(label, LABEL_FONT_SIZE, group_width - 8.0))
            .collect();
        Self {
            chart,
            bars,
            axis,
            decimal_places,
            has_rotated_values,
            title_lines,
            legend_positions,
            group_label_lines,
            bar_width,
            group_width,
            plot_left,
            plot_right,
            plot_top,
            group_labels_top: plot_top + PLOT_HEIGHT + bottom_padding,
        }
    }

    fn compute_y(&self, value: f64) -> f64 {
        round_pixels(self.plot_top + PLOT_HEIGHT * (1.0 - self.axis.normalize_value(value)))
    }

    fn compute_group_center(&self, group_index: usize) -> f64 {
        round_pixels(self.plot_left + (group_index as f64 + 0.5) * self.group_width)
    }

    fn render_chart(&self) -> Html {
        let chart = self.chart;
        let group_line_count = self
            .group_label_lines
            .iter()
            .map(Vec::len)
            .max()
            .unwrap_or(0);
        let x_label_line_count = if chart.x_label.is_empty() { 0.0 } else { 1.4 };
        let bottom =
            self.group_labels_top + LINE_HEIGHT * (group_line_count as f64 + x_label_line_count);
        let width = (self.plot_right + MARGIN).ceil();
        let height = (bottom + MARGIN).ceil();
        let left = round_pixels(self.plot_left);
        let right = round_pixels(self.plot_right);
        let zero_y = self.compute_y(0.0);
        let y_label_transform = format_rotation(MARGIN + 8.0, self.plot_top + PLOT_HEIGHT / 2.0);
        html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) role="img"
                viewBox={ "0 0 " (width) " " (height) } fill=(FOREGROUND_COLOR)
                font-size=(LABEL_FONT_SIZE) font-family="Helvetica, Arial, sans-serif" {
                title { (sanitize_for_display(&chart.title)) }
                // Without an opaque background, the text would be invisible on a dark page.
                rect width=(width) height=(height) fill="#ffffff" {}
                @for (line_index, line) in self.title_lines.iter().enumerate() {
                    text x=(MARGIN) y=(MARGIN + 14.0 + line_index as f64 * TITLE_LINE_HEIGHT)
                        font-size=(TITLE_FONT_SIZE) font-weight="bold" { (line) }
                }
                @for (series_index, &Point { x, y }) in self.legend_positions.iter().enumerate() {
                    rect x=(round_pixels(x)) y=(y) width="11" height="11" rx="2"
                        fill=(get_color(series_index)) {}
                    text x=(round_pixels(x + 16.0)) y=(y + 10.0) {
                        (sanitize_for_display(&chart.series[series_index].name))
                    }
                }
                @for tick in self.axis.iter_ticks() {
                    @let y = self.compute_y(tick.value);
                    line x1=(left) x2=(right) y1=(y) y2=(y) stroke="#e4e7eb" {}
                    text.tick x=(round_pixels(left - 8.0)) y=(round_pixels(y + 4.0))
                        text-anchor="end" { (tick.label) }
                }
                @for bar in &self.bars { (self.render_bar(bar)) }
                line x1=(left) x2=(right) y1=(zero_y) y2=(zero_y) stroke=(FOREGROUND_COLOR) {}
                g text-anchor="middle" {
                    @for (group_index, lines) in self.group_label_lines.iter().enumerate() {
                        @for (line, line_number) in lines.iter().zip(1..) {
                            @let y = self.group_labels_top + f64::from(line_number) * LINE_HEIGHT;
                            text x=(self.compute_group_center(group_index)) y=(round_pixels(y)) {
                                (line)
                            }
                        }
                    }
                    text x=(round_pixels((left + right) / 2.0)) y=(round_pixels(bottom)) {
                        (sanitize_for_display(&chart.x_label))
                    }
                    text transform=(y_label_transform) { (sanitize_for_display(&chart.y_label)) }
                }
            }
        }
    }

    /// Renders `bar` with its error bar and its value label, or a dash if it has no value.
    fn render_bar(&self, bar: &Bar) -> Html {
        let offset_in_bars = bar.series_index as f64 - (self.chart.series.len() - 1) as f64 / 2.0;
        let x = round_pixels(
            self.compute_group_center(bar.group_index) + offset_in_bars * self.bar_width,
        );
        let zero_y = self.compute_y(0.0);
        let Some(value) = bar.value else {
            return html! { text x=(x) y=(round_pixels(zero_y - 4.0)) text-anchor="middle" { "–" } };
        };
        let value_y = self.compute_y(value);
        let half_width = self.bar_width / 2.0 - 0.5;
        let error_top = self.compute_y(value + bar.error);
        let error_bottom = self.compute_y(value - bar.error);
        let cap_radius = round_pixels(half_width / 2.0);
        let format_cap =
            |y: f64| format!("M{} {y}h{}", round_pixels(x - cap_radius), 2.0 * cap_radius);
        let label = format!("{value:.*}", self.decimal_places);
        let is_upward = value >= 0.0;
        html! {
            rect.bar x=(round_pixels(x - half_width)) y=(value_y.min(zero_y)) width=(2.0 * half_width)
                height=(round_pixels((value_y - zero_y).abs())) fill=(get_color(bar.series_index)) {}
            @if bar.error > 0.0 {
                path.error d={
                    "M" (x) " " (error_top) "V" (error_bottom)
                    (format_cap(error_top)) (format_cap(error_bottom))
                } stroke=(FOREGROUND_COLOR) {}
            }
            @if self.has_rotated_values {
                @let y = if is_upward { error_top - 4.0 } else { error_bottom + 4.0 };
                text transform=(format_rotation(x + 3.5, y))
                    text-anchor=(if is_upward { "start" } else { "end" })
                    font-size=(VALUE_FONT_SIZE) { (label) }
            } @else {
                @let y = if is_upward { error_top - 4.0 } else { error_bottom + 12.0 };
                text x=(x) y=(round_pixels(y)) text-anchor="middle" font-size=(VALUE_FONT_SIZE) {
                    (label)
                }
            }
        }
    }
}

/// Returns one bar for each group and series, in that order.
fn collect_bars(chart: &BarChart) -> Vec<Bar> {
    let mut bars = Vec::new();
    for group_index in 0..chart.groups.len() {
        let get_finite = |numbers: &[Option<f64>]| {
            let number = numbers.get(group_index).copied()?;
            number.filter(|number| number.is_finite())
        };
        for (series_index, series) in chart.series.iter().enumerate() {
            bars.push(Bar {
                group_index,
                series_index,
                value: get_finite(&series.values),
                error: get_finite(&series.errors).map_or(0.0, f64::abs),
            });
        }
    }
    bars
}

/// Returns 0 if all `values` are integers, and otherwise from 1 to 3, more for smaller values.
fn select_decimal_places(values: &[f64]) -> usize {
    if values.iter().all(|value| value.fract() == 0.0) {
        return 0;
    }
    match values.iter().map(|value| value.abs()).fold(0.0, f64::max) {
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    }
}

/// Returns the position of each legend entry, in rows that start at `top` and wrap before `right`.
fn lay_out_legend(all_series: &[Series], top: f64, right: f64) -> Vec<Point> {
    if matches!(all_series, [series] if series.name.is_empty()) {
        return Vec::new();
    }
    let mut cursor = Point { x: MARGIN, y: top };
    let mut positions = Vec::new();
    for series in all_series {
        let entry_width = 16.0 + estimate_text_width(&series.name, LABEL_FONT_SIZE);
        if cursor.x > MARGIN && cursor.x + entry_width > right {
            cursor.x = MARGIN;
            cursor.y += LINE_HEIGHT;
        }
        positions.push(cursor);
        cursor.x += entry_width + 14.0;
    }
    positions
}

fn get_color(series_index: usize) -> &'static str {
    COLORS[series_index % COLORS.len()]
}

/// Returns the SVG transform for text that is anchored at (`x`, `y`) and runs upward.
fn format_rotation(x: f64, y: f64) -> String {
    format!(
        "translate({} {}) rotate(-90)",
        round_pixels(x),
        round_pixels(y)
    )
}

/// Rounds `length` to a tenth of a pixel, which is precise enough and keeps the file small.
fn round_pixels(length: f64) -> f64 {
    (10.0 * length).round() / 10.0
}
