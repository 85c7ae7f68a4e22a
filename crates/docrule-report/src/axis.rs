//! A linear axis with ticks at round values.

/// The maximum number of steps that the range of the values may span.
const MAX_STEP_COUNT: f64 = 6.0;

/// A range of values that starts and ends at a tick.
pub(crate) struct Axis {
    /// The distance between two ticks: 1, 2 or 5 times a power of ten.
    step: f64,
    /// The lowest tick, as a multiple of `step`.
    first_tick: i32,
    /// The highest tick, as a multiple of `step`.
    last_tick: i32,
}

/// The kind of values on an axis.
#[derive(Clone, Copy)]
pub(crate) enum ValueKind {
    /// The step is at least 1, so that every tick is an integer.
    Integer,
    Real,
}

pub(crate) struct Tick {
    pub value: f64,
    pub label: String,
}

impl Axis {
    /// Returns the shortest axis of about five steps that covers `values`.
    pub fn from_values(values: impl Iterator<Item = f64>, kind: ValueKind) -> Self {
        let [min, max] = values
            .map(|value| [value; 2])
            .reduce(|[min, max], [value, _]| [min.min(value), max.max(value)])
            .unwrap_or_default();
        // Dividing before subtracting avoids overflow.
        let min_step = max / MAX_STEP_COUNT - min / MAX_STEP_COUNT;
        let min_step = if min_step.is_normal() { min_step } else { 1.0 };
        // Values that are large and nearly equal would otherwise overflow the `i32` of a tick.
        let min_step = min_step.max(1e-6 * min.abs().max(max.abs()));
        let magnitude = 10_f64.powf(min_step.log10().floor());
        let round_step = [1.0, 2.0, 5.0]
            .map(|factor| factor * magnitude)
            .into_iter()
            .find(|&step| step >= min_step)
            .unwrap_or(10.0 * magnitude);
        let step = match kind {
            ValueKind::Integer => round_step.max(1.0),
            ValueKind::Real => round_step,
        };
        let first_tick = (min / step).floor() as i32;
        Self {
            step,
            first_tick,
            last_tick: ((max / step).ceil() as i32).max(first_tick + 1),
        }
    }

    /// Returns an axis that covers `values` and zero, as bars need: a bar's length is its value.
    pub fn from_values_and_zero(values: impl Iterator<Item = f64>, kind: ValueKind) -> Self {
        Self::from_values(values.chain([0.0]), kind)
    }

    /// Maps `value` linearly so that the first tick is 0 and the last tick is 1.
    pub fn normalize_value(&self, value: f64) -> f64 {
        let step_count = f64::from(self.last_tick - self.first_tick);
        (value / self.step - f64::from(self.first_tick)) / step_count
    }

    /// Iterates over the ticks in ascending order.
    pub fn iter_ticks(&self) -> impl Iterator<Item = Tick> {
        let decimal_places = (-self.step.log10().floor()).max(0.0) as usize;
        (self.first_tick..=self.last_tick).map(move |multiple| {
            let value = f64::from(multiple) * self.step;
            let label = format!("{value:.decimal_places$}");
            Tick { value, label }
        })
    }
}
