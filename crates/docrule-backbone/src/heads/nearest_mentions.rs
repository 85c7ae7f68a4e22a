//! Finds the two closest mentions of an entity pair, and buckets their distance.
//!
//! Pooling an entity's mentions dilutes the one that expresses a relation, as "German" does in
//! "German Chancellor Angela Merkel". That mention is most often the nearest to the other entity.

use std::cmp::Ordering;

use crate::tokenization::MentionSpan;

/// The number of distance buckets in one direction. Each is √2 times as wide as the previous one.
const BUCKETS_PER_DIRECTION: u32 = 21;

/// The number of buckets of signed distance.
pub const DISTANCE_BUCKET_COUNT: usize = 2 * BUCKETS_PER_DIRECTION as usize + 1;

/// Returns the indices in `mentions` of the two mentions of `entities` whose starts are closest.
/// A tie goes to the pair that is first in the text. `mentions` is sorted by entity and position.
pub fn find_nearest_mentions(mentions: &[MentionSpan], entities: [u32; 2]) -> [usize; 2] {
    let find_first_mention = |entity| mentions.partition_point(|mention| mention.entity < entity);
    let [first_range, second_range] =
        entities.map(|entity| find_first_mention(entity)..find_first_mention(entity + 1));
    let get_start = |index: usize| mentions[index].positions.start;
    let get_distance = |[first, second]: [usize; 2]| get_start(first).abs_diff(get_start(second));
    let mut first = first_range.start;
    let mut second = second_range.start;
    let mut nearest = [first, second];
    while first < first_range.end && second < second_range.end {
        if get_distance([first, second]) < get_distance(nearest) {
            nearest = [first, second];
        }
        if get_start(second) < get_start(first) {
            second += 1;
        } else {
            first += 1;
        }
    }
    nearest
}

/// Returns the bucket, below [`DISTANCE_BUCKET_COUNT`], of the signed gap in tokens from `source`
/// to `target`.
pub fn get_distance_bucket(source: &MentionSpan, target: &MentionSpan) -> u32 {
    let get_unsigned_bucket = |earlier: &MentionSpan, later: &MentionSpan| {
        let gap = u64::from(later.positions.start.saturating_sub(earlier.positions.end));
        let bucket = (gap * gap).checked_ilog2().map_or(1, |log| log + 2);
        bucket.min(BUCKETS_PER_DIRECTION)
    };
    match source.positions.start.cmp(&target.positions.start) {
        Ordering::Less => BUCKETS_PER_DIRECTION + get_unsigned_bucket(source, target),
        Ordering::Equal => BUCKETS_PER_DIRECTION,
        Ordering::Greater => BUCKETS_PER_DIRECTION - get_unsigned_bucket(target, source),
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn create_mention(entity: u32, start: u32) -> MentionSpan {
        MentionSpan {
            entity,
            positions: start..start + 2,
            ..MentionSpan::default()
        }
    }

    #[test]
    fn nearest_mentions_match_an_exhaustive_search() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let mut entities = vec![0, 1, 2];
            entities.extend((0..9).map(|_| rng.random_range(0..3)));
            let mut mentions: Vec<_> = entities
                .iter()
                .map(|&entity| create_mention(entity, rng.random_range(0..40)))
                .collect();
            mentions.sort_by_key(|mention| (mention.entity, mention.positions.start));
            let iter_starts = |entity| {
                let entity_mentions = mentions
                    .iter()
                    .filter(move |mention| mention.entity == entity);
                entity_mentions.map(|mention| mention.positions.start)
            };
            let get_sort_key =
                |first: u32, second: u32| (first.abs_diff(second), first.min(second));
            for pair @ [head, tail] in [[0, 2], [2, 0], [1, 2]] {
                let expected = iter_starts(head)
                    .flat_map(|first| {
                        iter_starts(tail).map(move |second| get_sort_key(first, second))
                    })
                    .min();
                let [first, second] =
                    find_nearest_mentions(&mentions, pair).map(|index| &mentions[index]);
                assert_eq!([first.entity, second.entity], pair);
                let actual = get_sort_key(first.positions.start, second.positions.start);
                assert_eq!(Some(actual), expected);
            }
        }
    }

    #[test]
    fn distance_buckets_are_signed_and_bounded() {
        let source = create_mention(0, 50_000);
        let target_starts = [
            0, 49_997, 49_998, 50_000, 50_001, 50_002, 50_003, 50_004, 99_999,
        ];
        let buckets =
            target_starts.map(|start| get_distance_bucket(&source, &create_mention(1, start)));
        let last_bucket = DISTANCE_BUCKET_COUNT as u32 - 1;
        assert_eq!(buckets, [0, 19, 20, 21, 22, 22, 23, 25, last_bucket]);
    }
}
