//! A plot of the posterior of a rule's confidence, Beta(support + 1, total − support + 1).

use maud::{Html, html};

use crate::axis::Axis;

/// The number of standard deviations around the mean that are plotted, however narrow the peak is.
const PLOTTED_DEVIATIONS: f64 = 5.0;
/// The number of line segments that approximate each part of the curve.
const SEGMENT_COUNT: u32 = 48;

/// The posterior of a success probability under a uniform prior.
#[derive(Clone, Copy)]
pub(crate) struct BetaPosterior {
    success_count: f64,
    failure_count: f64,
}

/// The dimensions of a plot, in pixels.
#[derive(Clone, Copy)]
pub(crate) struct PlotStyle {
    width: f64,
    height: f64,
    horizontal_margin: f64,
    bottom_margin: f64,
    has_tick_labels: bool,
}

impl PlotStyle {
    /// The small plot in a rule's table row.
    pub const SPARKLINE: Self = Self {
        width: 150.0,
        height: 30.0,
        horizontal_margin: 2.0,
        bottom_margin: 2.0,
        has_tick_labels: false,
    };
    /// The large plot in a rule's details.
    pub const DETAILED: Self = Self {
        width: 340.0,
        height: 130.0,
        horizontal_margin: 22.0,
        bottom_margin: 20.0,
        has_tick_labels: true,
    };
}

impl BetaPosterior {
    /// Creates the posterior of a rule that held in `support` of `total` instances.
    pub fn new(support: u64, total: u64) -> Self {
        Self {
            success_count: support as f64,
            failure_count: total.saturating_sub(support) as f64,
        }
    }

    /// Returns the lowest and the highest plotted confidence. Nearly all of the mass is between
    /// them.
    pub fn compute_plotted_range(self) -> [f64; 2] {
        let concentration = self.success_count + self.failure_count + 2.0;
        let mean = (self.success_count + 1.0) / concentration;
        let variance = mean * (1.0 - mean) / (concentration + 1.0);
        let radius = PLOTTED_DEVIATIONS * variance.sqrt();
        [(mean - radius).max(0.0), (mean + radius).min(1.0)]
    }

    /// Renders the density as SVG over `axis`, whose values are percentages. The area above
    /// `fitness_threshold`, which is the rule's fitness, is highlighted.
    pub fn render_plot(
        self,
        axis: &Axis,
        fitness_threshold: Option<f64>,
        style: PlotStyle,
    ) -> Html {
        let PlotStyle { width, height, .. } = style;
        let margin = style.horizontal_margin;
        let baseline = height - style.bottom_margin;
        let format_x = |confidence: f64| {
            let x = margin + (width - 2.0 * margin) * axis.normalize_value(100.0 * confidence);
            format!("{x:.1}")
        };
        let format_area_path = |start: f64, end: f64| {
            let segments = (0..=SEGMENT_COUNT).map(|index| {
                let offset = (end - start) * f64::from(index) / f64::from(SEGMENT_COUNT);
                let confidence = (start + offset).min(end);
                let y = baseline - (baseline - 6.0) * self.compute_relative_density(confidence);
                format!("L{} {y:.1}", format_x(confidence))
            });
            let segments = String::from_iter(segments);
            format!("M{} {baseline}{segments}V{baseline}", format_x(start))
        };
        let [min, max] = self.compute_plotted_range();
        let boundary = fitness_threshold.unwrap_or(min).clamp(min, max);
        html! {
            svg.beta viewBox={ "0 0 " (width) " " (height) } width=(width) role="img"
                aria-label={ "Held " (self.success_count) " times and failed " (self.failure_count) } {
                @if min < boundary { path.below d=(format_area_path(min, boundary)) {} }
                @if boundary < max { path.above d=(format_area_path(boundary, max)) {} }
                path.baseline d={ "M" (margin) " " (baseline) "H" (width - margin) } {}
                @if let Some(threshold) = fitness_threshold {
                    path.threshold d={ "M" (format_x(threshold)) " 0V" (baseline) } {}
                }
                @if style.has_tick_labels {
                    @for tick in axis.iter_ticks() {
                        text x=(format_x(tick.value / 100.0)) y=(height - 4.0) text-anchor="middle" {
                            (tick.label) "%"
                        }
                    }
                }
            }
        }
    }

    /// Returns the density at `confidence` divided by the density at the mode.
    fn compute_relative_density(self, confidence: f64) -> f64 {
        // This is `x * ln(y)`, with `0 * ln(0)` defined as 0.
        let xlogy = |x: f64, y: f64| if x == 0.0 { 0.0 } else { x * y.ln() };
        let compute_log_likelihood = |probability: f64| {
            xlogy(self.success_count, probability) + xlogy(self.failure_count, 1.0 - probability)
        };
        let mode = self.success_count / (self.success_count + self.failure_count).max(1.0);
        (compute_log_likelihood(confidence) - compute_log_likelihood(mode)).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::BetaPosterior;

    #[test]
    fn relative_densities_match_the_closed_form() {
        let compute_densities = |support, total| {
            let posterior = BetaPosterior::new(support, total);
            [0.0, 0.5, 1.0].map(|confidence| posterior.compute_relative_density(confidence))
        };
        // The maximum of x²(1 − x) is 4/27, at 2/3.
        assert!((compute_densities(2, 3)[1] - 0.125 * 27.0 / 4.0).abs() < 1e-12);
        assert_eq!(compute_densities(1, 1), [0.0, 0.5, 1.0]);
        assert_eq!(compute_densities(0, 0), [1.0; 3]);
    }
}
