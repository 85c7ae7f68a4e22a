//! Formats tables and durations for the reports.

/// Formats a Markdown table with padded columns. The first column is aligned left, and the others right.
pub fn format_table(header: &[&str], rows: &[Vec<String>]) -> String {
    let header: Vec<String> = header.iter().map(|&cell| cell.to_owned()).collect();
    // Markdown's separator row needs three characters.
    let mut column_widths = vec![3; header.len()];
    for row in rows.iter().chain([&header]) {
        for (width, cell) in column_widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let separator: Vec<String> = column_widths
        .iter()
        .enumerate()
        .map(|(column, width)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" })
        .collect();

    let mut table = String::new();
    for row in [&header, &separator].into_iter().chain(rows) {
        for (column, (cell, &width)) in row.iter().zip(&column_widths).enumerate() {
            table += &match column {
                0 => format!("| {cell:<width$} "),
                _ => format!("| {cell:>width$} "),
            };
        }
        table += "|\n";
    }
    table
}

/// Formats `seconds` in seconds, minutes or hours, rounded up.
pub fn format_duration(seconds: u64) -> String {
    match seconds {
        0..2 => "a second".into(),
        2..120 => format!("{seconds} seconds"),
        120..7200 => format!("{} minutes", seconds.div_ceil(60)),
        _ => format!("{} hours", seconds.div_ceil(3600)),
    }
}
