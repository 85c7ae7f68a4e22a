//! Splits a document's tokens into the windows that an encoder processes.
//!
//! A *row* is a token in a window, and a *position* is a token in the document. A position has
//! several rows where windows overlap. The text's tokens have the first positions, and the windows'
//! start and end tokens have the positions after them.

use std::ops::Range;

use docrule_kernels::CsrMatrix;

use super::tokenizer::Tokenizer;
use crate::config::BackboneSettings;

/// The maximum number of rows in a window that have no position in the document. A batch pads each
/// document with at least this many positions, which receive the attention to such rows.
pub const MAX_DISCARDED_ROWS: usize = 3;

/// The windows of one document, concatenated.
#[derive(Clone, Debug)]
pub struct WindowLayout {
    /// The token id of each row.
    pub token_ids: Vec<u32>,
    /// The number of rows in each window.
    pub window_lengths: Vec<usize>,
    row_positions: Vec<RowPosition>,
    /// For each position, its rows as the columns of a sparse matrix.
    pub position_rows: CsrMatrix,
}

/// The position that a row belongs to.
#[derive(Clone, Copy, Debug)]
enum RowPosition {
    Kept(u32),
    /// The row is a special token that replaced a token of the text. The value is below
    /// [`MAX_DISCARDED_ROWS`], and is unique within the window.
    Discarded(u32),
}

#[derive(Clone, Copy)]
struct WindowRow {
    token_id: u32,
    position: RowPosition,
}

impl WindowLayout {
    /// Splits `token_ids` into windows, preferably at the ascending positions `sentence_starts`.
    pub fn new(
        token_ids: &[u32],
        sentence_starts: &[usize],
        tokenizer: &Tokenizer,
        settings: &BackboneSettings,
    ) -> Self {
        let windows = if settings.published_windows {
            build_published_windows(token_ids, tokenizer, settings.window_size)
        } else {
            let ranges = find_window_ranges(token_ids.len(), sentence_starts, settings);
            let special_positions = (token_ids.len() as u32..).step_by(2);
            ranges
                .into_iter()
                .zip(special_positions)
                .map(|(range, position)| build_window(token_ids, range, position, tokenizer))
                .collect()
        };
        let rows = windows.iter().flatten();
        let kept_positions = rows.clone().map(|row| match row.position {
            RowPosition::Kept(position) => Some(position),
            RowPosition::Discarded(_) => None,
        });
        let max_position = kept_positions.clone().flatten().max();
        let position_count = max_position.map_or(0, |position| position as usize + 1);
        Self {
            token_ids: rows.clone().map(|row| row.token_id).collect(),
            window_lengths: windows.iter().map(Vec::len).collect(),
            row_positions: rows.map(|row| row.position).collect(),
            position_rows: CsrMatrix::from_iter(kept_positions).transpose(position_count),
        }
    }

    /// Returns the number of positions, including those of start and end tokens.
    pub fn position_count(&self) -> usize {
        self.position_rows.row_count()
    }

    /// Returns the position of each row, for a document that is padded to `padded_length`
    /// positions. Discarded rows get the last positions of the padding.
    pub fn iter_row_positions(&self, padded_length: usize) -> impl Iterator<Item = u32> {
        self.row_positions
            .iter()
            .map(move |&position| match position {
                RowPosition::Kept(position) => position,
                RowPosition::Discarded(offset) => padded_length as u32 - 1 - offset,
            })
    }
}

/// Encloses the tokens in `range` between a start token at `special_position` and an end token at
/// the position after that.
fn build_window(
    token_ids: &[u32],
    range: Range<usize>,
    special_position: u32,
    tokenizer: &Tokenizer,
) -> Vec<WindowRow> {
    let create_row = |token_id, position| WindowRow {
        token_id,
        position: RowPosition::Kept(position),
    };
    let mut rows = Vec::with_capacity(range.len() + 2);
    rows.push(create_row(tokenizer.start_token_id, special_position));
    rows.extend(range.map(|position| create_row(token_ids[position], position as u32)));
    rows.push(create_row(tokenizer.end_token_id, special_position + 1));
    rows
}

/// Builds the windows of the published ATLOP implementation. It encloses the whole text between one
/// start and one end token, takes full-size windows of that, and overwrites the tokens at each
/// interior window boundary with special tokens.
fn build_published_windows(
    token_ids: &[u32],
    tokenizer: &Tokenizer,
    window_size: usize,
) -> Vec<Vec<WindowRow>> {
    let token_count = token_ids.len();
    let all_rows = build_window(token_ids, 0..token_count, token_count as u32, tokenizer);
    let end_token_count = tokenizer.published_end_token_count();
    let create_discarded_row = |token_id, offset: usize| WindowRow {
        token_id,
        position: RowPosition::Discarded(offset as u32),
    };
    let mut windows = Vec::new();
    for start in find_published_window_starts(all_rows.len(), window_size, end_token_count) {
        let end = all_rows.len().min(start + window_size);
        let mut rows = all_rows[start..end].to_vec();
        if start > 0 {
            rows[0] = create_discarded_row(tokenizer.start_token_id, 0);
        }
        if end < all_rows.len() {
            for offset in 1..=end_token_count {
                rows[window_size - offset] = create_discarded_row(tokenizer.end_token_id, offset);
            }
        }
        windows.push(rows);
    }
    windows
}

/// Returns evenly spaced window starts for a sequence of `length` tokens. If `length` is at most
/// twice `window_size`, there are at most two windows, as in the published implementation, and up
/// to three tokens between them are lost.
fn find_published_window_starts(
    length: usize,
    window_size: usize,
    end_token_count: usize,
) -> Vec<usize> {
    let Some(last_start @ 1..) = length.checked_sub(window_size) else {
        return vec![0];
    };
    let step_count = if last_start <= window_size {
        1
    } else {
        last_start.div_ceil(window_size - 1 - end_token_count)
    };
    (0..=step_count)
        .map(|step| step * last_start / step_count)
        .collect()
}

/// Covers the positions `0..token_count` with the minimum number of windows, of about equal size.
/// A window ends at one of `sentence_starts` if one is near.
fn find_window_ranges(
    token_count: usize,
    sentence_starts: &[usize],
    settings: &BackboneSettings,
) -> Vec<Range<usize>> {
    // The start and end tokens take two rows of each window.
    let capacity = settings.window_size - 2;
    let overlap = settings.overlap;
    let max_stride = capacity - overlap;
    let mut ranges = Vec::new();
    let mut start = 0;
    while token_count - start > capacity {
        let remaining_count = token_count - start - overlap;
        let window_count = remaining_count.div_ceil(max_stride);
        let even_stride = remaining_count.div_ceil(window_count);
        let even_end = start + overlap + even_stride;
        // An earlier end would leave more tokens than the remaining windows can hold.
        let min_feasible_end = token_count - (window_count - 1) * max_stride;
        let min_end = min_feasible_end.max(even_end - even_stride / 4);
        let first_candidate = sentence_starts.partition_point(|&position| position < min_end);
        let end = sentence_starts[first_candidate..]
            .iter()
            .copied()
            .take_while(|&position| position <= start + capacity)
            .min_by_key(|position| position.abs_diff(even_end))
            .unwrap_or(even_end);
        ranges.push(start..end);
        start = end - overlap;
    }
    ranges.push(start..token_count);
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_settings(window_size: usize, overlap: usize) -> BackboneSettings {
        BackboneSettings {
            window_size,
            overlap,
            ..BackboneSettings::default()
        }
    }

    #[test]
    fn the_minimum_number_of_windows_covers_every_token() {
        for (window_size, overlap) in [(8, 0), (8, 3), (30, 0), (30, 5), (30, 14)] {
            let settings = create_settings(window_size, overlap);
            for token_count in 0..200 {
                for sentence_length in [1, 7, 500] {
                    let sentence_starts: Vec<_> =
                        (0..token_count).step_by(sentence_length).collect();
                    let ranges = find_window_ranges(token_count, &sentence_starts, &settings);
                    assert_eq!(ranges[0].start, 0);
                    assert_eq!(ranges[ranges.len() - 1].end, token_count);
                    assert!(ranges.iter().all(|range| range.len() + 2 <= window_size));
                    for [previous, next] in ranges.array_windows() {
                        assert_eq!(previous.end, next.start + overlap);
                    }
                    let max_stride = window_size - 2 - overlap;
                    let min_count = token_count.saturating_sub(overlap).div_ceil(max_stride);
                    assert_eq!(ranges.len(), min_count.max(1));
                }
            }
        }
    }

    #[test]
    fn a_window_ends_at_a_sentence_boundary() {
        let ranges = find_window_ranges(100, &[0, 20, 56, 90], &create_settings(62, 0));
        assert_eq!(ranges, [0..56, 56..100]);
    }

    #[test]
    fn published_windows_are_the_first_and_the_last_until_more_are_needed() {
        assert_eq!(find_published_window_starts(12, 12, 1), [0]);
        assert_eq!(find_published_window_starts(13, 12, 1), [0, 1]);
        assert_eq!(find_published_window_starts(24, 12, 1), [0, 12]);
        for length in 25..200 {
            for end_token_count in [1, 2] {
                let starts = find_published_window_starts(length, 12, end_token_count);
                assert_eq!(starts[0], 0);
                assert_eq!(starts[starts.len() - 1] + 12, length);
                // No token is lost between the kept rows of consecutive windows.
                for &[previous, next] in starts.array_windows() {
                    assert!(next < previous + 12 - end_token_count, "{starts:?}");
                }
            }
        }
    }
}
