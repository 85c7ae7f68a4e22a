//! Tests of bar charts, which are read back with an XML parser.

use docrule_report::{BarChart, Series, bar_chart};
use roxmltree::{Document, Node};

/// Renders a chart of one series, with `label` as every text.
fn render_chart(label: &str, values: &[Option<f64>], errors: &[Option<f64>]) -> String {
    bar_chart(&BarChart {
        title: label.into(),
        x_label: label.into(),
        y_label: label.into(),
        groups: vec![label.into(); values.len()],
        series: vec![Series {
            name: label.into(),
            values: values.into(),
            errors: errors.into(),
        }],
    })
}

fn find_by_class<'a>(svg: &'a Document, class: &str) -> Vec<Node<'a, 'a>> {
    svg.descendants()
        .filter(|node| node.attribute("class") == Some(class))
        .collect()
}

fn parse_attribute(node: Node, name: &str) -> f64 {
    node.attribute(name).unwrap().parse().unwrap()
}

fn join_tick_labels(svg: &Document) -> String {
    let ticks = find_by_class(svg, "tick");
    Vec::from_iter(ticks.iter().map(|tick| tick.text().unwrap())).join(" ")
}

#[test]
fn bars_and_error_bars_match_their_values_on_the_axis() {
    let values = [Some(72.5), None, Some(-15.0), Some(f64::NAN)];
    let markup = render_chart("x", &values, &[Some(10.0)]);
    let svg = Document::parse(&markup).unwrap();
    assert_eq!(join_tick_labels(&svg), "-20 0 20 40 60 80 100");
    let ticks = find_by_class(&svg, "tick");
    let get_gridline_y = |index: usize| parse_attribute(ticks[index].prev_sibling().unwrap(), "y1");
    let zero_y = get_gridline_y(1);
    let hundred_y = get_gridline_y(6);
    // The result is rounded to the nearest 0.5.
    let to_value = |y: f64| (200.0 * (zero_y - y) / (zero_y - hundred_y)).round() / 2.0;

    let bar_extents = Vec::from_iter(find_by_class(&svg, "bar").into_iter().map(|bar| {
        let top = parse_attribute(bar, "y");
        [top, top + parse_attribute(bar, "height")].map(to_value)
    }));
    assert_eq!(bar_extents, [[72.5, 0.0], [0.0, -15.0]]);

    let [error_bar] = find_by_class(&svg, "error").try_into().unwrap();
    // The path starts with `M{x} {top}V{bottom}`.
    let coordinates = error_bar.attribute("d").unwrap().split([' ', 'M', 'V']);
    let error_extent = coordinates
        .skip(2)
        .take(2)
        .map(|y| to_value(y.parse().unwrap()));
    assert_eq!(Vec::from_iter(error_extent), [82.5, 62.5]);
    assert_eq!(markup.matches(">–<").count(), 2);
}

#[test]
fn ticks_are_round_for_integers_fractions_and_missing_values() {
    for (value, expected) in [
        (Some(2.0), "0 1 2"),
        (Some(2620.0), "0 500 1000 1500 2000 2500 3000"),
        (Some(0.13), "0.00 0.05 0.10 0.15"),
        (Some(0.0), "0 1"),
        (None, "0 1"),
    ] {
        let markup = render_chart("x", &[value], &[]);
        assert_eq!(
            join_tick_labels(&Document::parse(&markup).unwrap()),
            expected
        );
    }
    let empty_chart = bar_chart(&BarChart::default());
    assert!(Document::parse(&empty_chart).is_ok() && !empty_chart.contains("NaN"));
}

#[test]
fn labels_are_escaped() {
    let markup = render_chart("</text><b>&\"\u{1}", &[Some(1.0)], &[]);
    let svg = Document::parse(&markup).unwrap();
    let label_nodes = svg
        .descendants()
        .filter(|node| node.is_text() && node.text() == Some("</text><b>&\"\u{fffd}"));
    assert_eq!(label_nodes.count(), 6);
}
