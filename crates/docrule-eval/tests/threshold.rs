//! Tests of the best-F1 threshold search.

use docrule_eval::{
    BestThreshold, LabelledScore,
    ThresholdPlacement::{self, ClampedMidpoint, Midpoint},
    find_best_threshold,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const MIDPOINT: ThresholdPlacement = Midpoint { min_gap: 1e-4 };

/// Returns the threshold and the F1 for `(score, is_gold)` candidates.
fn run_search(
    candidates: &[(f32, bool)],
    gold_count: usize,
    placement: ThresholdPlacement,
) -> (f32, f64) {
    let candidates = candidates
        .iter()
        .map(|&(score, is_gold)| LabelledScore::new(score, is_gold))
        .collect();
    let best = find_best_threshold(candidates, gold_count, placement);
    (best.threshold, best.f1)
}

fn compute_f1(candidates: &[LabelledScore], gold_count: usize, threshold: f32) -> f64 {
    let accepted = candidates.iter().filter(|entry| entry.score > threshold);
    let accepted_count: u32 = accepted.clone().map(|entry| entry.count).sum();
    let correct = accepted.filter(|entry| entry.is_gold);
    let correct_count: u32 = correct.map(|entry| entry.count).sum();
    2.0 * f64::from(correct_count) / (f64::from(accepted_count) + gold_count as f64)
}

#[test]
fn best_threshold_matches_brute_force() {
    for seed in 0..200 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        // Scores are multiples of 0.5 from -5 to 5, so many are tied.
        let mut candidates: Vec<_> = (0..rng.random_range(1..40))
            .map(|_| LabelledScore {
                score: rng.random_range(-10..=10) as f32 / 2.0,
                is_gold: rng.random_bool(0.3),
                count: rng.random_range(1..4),
            })
            .collect();
        candidates[0].is_gold = true;
        let gold_entries = candidates.iter().filter(|entry| entry.is_gold);
        let covered_count: usize = gold_entries.map(|entry| entry.count as usize).sum();
        let gold_count = covered_count + rng.random_range(0..5);

        // `max_by` returns the last maximum, which has the highest threshold.
        let expected = (-10..=10)
            .map(|index| index as f32 / 2.0 - 0.25)
            .map(|threshold| BestThreshold {
                threshold,
                f1: compute_f1(&candidates, gold_count, threshold),
            })
            .max_by(|left, right| left.f1.total_cmp(&right.f1))
            .unwrap();
        assert!(expected.f1 > 0.0);
        for placement in [ClampedMidpoint, MIDPOINT] {
            let actual = find_best_threshold(candidates.clone(), gold_count, placement);
            assert_eq!(actual.f1, expected.f1, "seed {seed}");
            for LabelledScore { score, .. } in &candidates {
                assert_eq!(*score > actual.threshold, *score > expected.threshold);
            }
        }
    }
}

#[test]
fn clamped_midpoint_is_finite_and_never_separates_ties() {
    let candidates = [
        (1.0, false),
        (3.0, true),
        (0.5, true),
        (-1.0, true),
        (-1.0, false),
        (-1.0, false),
    ];
    // F1 is 2/4, 2/5, 4/6 and 6/9 after each distinct score, and the first maximum is chosen.
    let best = run_search(&candidates, 3, ClampedMidpoint);
    assert_eq!(best, (-0.25, 4.0 / 6.0));
    assert_eq!(run_search(&candidates, 30, ClampedMidpoint).0, -1.5);
    let infinite = [(f32::INFINITY, true), (2.0, false)];
    assert_eq!(run_search(&infinite, 1, ClampedMidpoint), (3.0, 1.0));
    assert_eq!(run_search(&[(5.0, true)], 1, ClampedMidpoint), (0.0, 1.0));
}

#[test]
fn midpoint_never_separates_scores_within_the_minimum_gap() {
    let candidates = [(1.00005, true), (1.0, false), (-5.0, false)];
    let (threshold, f1) = run_search(&candidates, 1, MIDPOINT);
    assert_eq!(threshold, -2.0);
    assert_eq!(f1, 2.0 / 3.0);
    assert_eq!(run_search(&candidates, 1, ClampedMidpoint).1, 1.0);
    assert_eq!(run_search(&[(5.0, true)], 1, MIDPOINT), (4.0, 1.0));
}

#[test]
fn an_entry_is_weighted_by_its_count() {
    let entries = [
        (3.0, true, 2),
        (1.0, true, 1),
        (1.0, false, 9),
        (-2.0, false, 5),
    ];
    let candidates = entries.map(|(score, is_gold, count)| LabelledScore {
        score,
        is_gold,
        count,
    });
    let best = find_best_threshold(candidates.into(), 4, MIDPOINT);
    assert_eq!(best.threshold, 2.0);
    assert_eq!(best.f1, 4.0 / 6.0);
}

#[test]
fn the_fallback_threshold_applies_without_a_gold_candidate() {
    assert_eq!(run_search(&[], 0, ClampedMidpoint), (0.0, 0.0));
    assert_eq!(run_search(&[], 0, MIDPOINT), (0.0, 0.0));
    assert_eq!(run_search(&[(2.0, false)], 1, ClampedMidpoint), (0.0, 0.0));
    assert_eq!(run_search(&[(2.0, false)], 1, MIDPOINT), (3.0, 0.0));
}
