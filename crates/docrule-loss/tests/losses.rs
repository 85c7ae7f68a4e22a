//! Tests the losses against direct implementations of their definitions in double precision.

use candle_core::{Device, Tensor, Var};
use docrule_data::{Vocabulary, ordered_pairs};
use docrule_loss::{
    ConsistencyLoss, Threshold, compute_adaptive_threshold_loss, compute_atgl_loss,
    compute_binary_cross_entropy,
};
use docrule_rules::{Atom, Direction, Rule};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const RELATIONS: [&str; 3] = ["a", "b", "c"];
const COLUMN_COUNT: usize = 4;

/// The positive classes of each row in the test of the classification losses.
const POSITIVE_CLASSES: [&[usize]; 4] = [&[], &[2], &[1, 3], &[1, 2, 3]];

fn create_variable(values: &[f64]) -> Var {
    let shape = (values.len() / COLUMN_COUNT, COLUMN_COUNT);
    let values = values.iter().map(|&value| value as f32).collect();
    Var::from_vec(values, shape, &Device::Cpu).unwrap()
}

fn compute_gradient(loss: &Tensor, logits: &Var) -> Vec<f32> {
    let gradients = loss.backward().unwrap();
    let gradient = gradients.get(logits).unwrap();
    gradient.flatten_all().unwrap().to_vec1().unwrap()
}

fn generate_logits(rng: &mut ChaCha8Rng, row_count: usize, magnitude: f32) -> Vec<f64> {
    (0..row_count * COLUMN_COUNT)
        .map(|_| f64::from(rng.random_range(-magnitude..magnitude)))
        .collect()
}

/// Compares `compute_loss` with `definition` at `logits`, and its gradient with finite differences.
/// Both are multiplied by 3, so that the incoming gradient is not 1.
#[track_caller]
fn check_loss(
    logits: &[f64],
    compute_loss: impl Fn(&Tensor) -> Tensor,
    definition: impl Fn(&[f64]) -> f64,
) {
    let variable = create_variable(logits);
    let loss = (compute_loss(&variable) * 3.0).unwrap();
    let expected = 3.0 * definition(logits);
    let actual = f64::from(loss.to_scalar::<f32>().unwrap());
    assert!(
        (actual - expected).abs() < 1e-4 * expected.max(1.0),
        "got {actual}, expected {expected}"
    );
    let gradient = compute_gradient(&loss, &variable);
    assert_eq!(gradient.len(), logits.len());
    for (index, analytic) in gradient.into_iter().enumerate() {
        let mut perturbed = logits.to_vec();
        perturbed[index] += 1e-7;
        let numeric = (3.0 * definition(&perturbed) - expected) / 1e-7;
        assert!(
            (f64::from(analytic) - numeric).abs() < 1e-3,
            "logit {index}: got {analytic}, expected {numeric}"
        );
    }
}

/// Returns the negative log-probability of `class`, in a softmax over column 0 of `row` and the
/// columns for which `is_included` holds.
fn compute_cross_entropy(row: &[f64], class: usize, is_included: impl Fn(usize) -> bool) -> f64 {
    let columns = (0..COLUMN_COUNT).filter(|&column| column == 0 || is_included(column));
    columns.map(|column| row[column].exp()).sum::<f64>().ln() - row[class]
}

fn define_adaptive_threshold_loss(row: &[f64], positives: &[usize]) -> f64 {
    let is_positive = |class| positives.contains(&class);
    let positive_loss: f64 = positives
        .iter()
        .map(|&class| compute_cross_entropy(row, class, is_positive))
        .sum();
    positive_loss + compute_cross_entropy(row, 0, |class| !is_positive(class))
}

fn define_binary_cross_entropy(row: &[f64], positives: &[usize]) -> f64 {
    let is_positive = |class| positives.contains(&class) || (class == 0 && positives.is_empty());
    let signed_logits = (0..COLUMN_COUNT).map(|class| {
        if is_positive(class) {
            -row[class]
        } else {
            row[class]
        }
    });
    signed_logits.map(|logit| logit.exp().ln_1p()).sum()
}

/// Defines the ATGL loss for an `alpha` of 6.
fn define_atgl_loss(row: &[f64], positives: &[usize]) -> f64 {
    let compute_class_loss = |&class: &usize| compute_cross_entropy(row, class, |_| true);
    compute_class_loss(&0) + 6.0 * positives.iter().map(compute_class_loss).sum::<f64>()
}

fn sum_row_losses(logits: &[f64], row_loss: fn(&[f64], &[usize]) -> f64) -> f64 {
    let rows = logits.chunks(COLUMN_COUNT).zip(POSITIVE_CLASSES);
    rows.map(|(row, positives)| row_loss(row, positives)).sum()
}

#[test]
fn classification_losses_match_their_definitions() {
    let labels: Vec<f64> = POSITIVE_CLASSES
        .iter()
        .flat_map(|positives| (0..COLUMN_COUNT).map(|class| f64::from(positives.contains(&class))))
        .collect();
    let labels = create_variable(&labels).as_detached_tensor();
    for magnitude in [3.0, 100.0] {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let logits = generate_logits(&mut rng, POSITIVE_CLASSES.len(), magnitude);
        check_loss(
            &logits,
            |logits| compute_adaptive_threshold_loss(logits, &labels).unwrap(),
            |logits| sum_row_losses(logits, define_adaptive_threshold_loss),
        );
        check_loss(
            &logits,
            |logits| compute_binary_cross_entropy(logits, &labels).unwrap(),
            |logits| sum_row_losses(logits, define_binary_cross_entropy),
        );
        check_loss(
            &logits,
            |logits| compute_atgl_loss(logits, &labels, 6.0).unwrap(),
            |logits| sum_row_losses(logits, define_atgl_loss),
        );
    }
}

/// One document's logits, with the definitions of the consistency losses over them.
struct ScoredDocument<'a> {
    logits: &'a [f64],
    entity_types: &'a [&'a str],
    threshold: Threshold,
}

/// BCBR's loss for one rule and one pair of entities.
struct LossTerm {
    loss: f64,
    /// Whether the thresholded predictions violate the rule.
    is_violation: bool,
}

impl ScoredDocument<'_> {
    fn get_probability(&self, relation: &str, head: usize, tail: usize) -> f64 {
        let pair_index = head * (self.entity_types.len() - 1) + tail - usize::from(tail > head);
        let row = &self.logits[pair_index * COLUMN_COUNT..];
        let threshold = match self.threshold {
            Threshold::Fixed(value) => f64::from(value),
            Threshold::FirstColumn => row[0],
        };
        let column = 1 + RELATIONS.iter().position(|&name| name == relation).unwrap();
        1.0 / (1.0 + (threshold - row[column]).exp())
    }

    fn get_atom_probability(&self, atom: &Atom, from: usize, to: usize) -> f64 {
        if atom.is_inverse {
            self.get_probability(&atom.relation, to, from)
        } else {
            self.get_probability(&atom.relation, from, to)
        }
    }

    /// Returns the maximum, over the ways to extend `path` to `tail` along `atoms` through distinct
    /// entities, of the minimum probability of those atoms.
    fn score_body(&self, atoms: &[Atom], path: &[usize], tail: usize) -> Option<f64> {
        let current = path[path.len() - 1];
        let is_last_atom = atoms.len() == 1;
        let candidates = (0..self.entity_types.len())
            .filter(|next| !path.contains(next) && (*next == tail) == is_last_atom);
        let scores = candidates.filter_map(|next| {
            let remaining_score = if is_last_atom {
                1.0
            } else {
                self.score_body(&atoms[1..], &[path, &[next]].concat(), tail)?
            };
            Some(
                self.get_atom_probability(&atoms[0], current, next)
                    .min(remaining_score),
            )
        });
        scores.reduce(f64::max)
    }

    /// Returns a term for each pair that BCBR's loss covers for `rule`.
    fn list_bcbr_terms(&self, rule: &Rule) -> Vec<LossTerm> {
        let mut terms = Vec::new();
        for (head, tail) in ordered_pairs(self.entity_types.len()) {
            let has_types = rule
                .entity_types
                .as_ref()
                .is_none_or(|(head_type, tail_type)| {
                    head_type == self.entity_types[head] && tail_type == self.entity_types[tail]
                });
            let Some(body_score) = self
                .score_body(&rule.body, &[head], tail)
                .filter(|_| has_types)
            else {
                continue;
            };
            let head_score = self.get_probability(&rule.head, head, tail);
            let gap = rule.strength().ln() + body_score.ln() - head_score.ln();
            match rule.direction {
                Direction::Forward if body_score > 0.5 => terms.push(LossTerm {
                    loss: gap.max(0.0),
                    is_violation: head_score < 0.5,
                }),
                Direction::Reverse if body_score < 0.5 => terms.push(LossTerm {
                    loss: (-gap).max(0.0),
                    is_violation: head_score > 0.5,
                }),
                _ => {}
            }
        }
        terms
    }

    /// Returns MILR's loss for `rule`, summed over the pairs.
    fn sum_milr_terms(&self, rule: &Rule, margins: [f32; 2]) -> f64 {
        let entity_count = self.entity_types.len();
        let margin = f64::from(margins[rule.body.len() - 1]);
        let score_atom = |atom, from, to| self.get_atom_probability(atom, from, to).ln();
        let compute_term = |(head, tail)| {
            let body_score = match &rule.body[..] {
                [first, second] => (0..entity_count)
                    .filter(|&middle| middle != head && middle != tail)
                    .map(|middle| {
                        score_atom(first, head, middle) + score_atom(second, middle, tail)
                    })
                    .fold(f64::MIN, f64::max),
                body => score_atom(&body[0], head, tail),
            };
            let head_score = self.get_probability(&rule.head, head, tail).ln();
            (body_score + rule.strength().ln() - head_score - margin).max(0.0)
        };
        ordered_pairs(entity_count).map(compute_term).sum()
    }
}

fn generate_rule(rng: &mut ChaCha8Rng, body_length: usize, direction: Direction) -> Rule {
    let body: Vec<_> = (0..body_length)
        .map(|_| ["a", "~a", "b", "~b", "~c"][rng.random_range(0..5)])
        .collect();
    Rule {
        fitness: Some(rng.random_range(0.8..1.0)),
        entity_types: rng.random_bool(0.2).then(|| ("x".into(), "y".into())),
        ..Rule::new(RELATIONS[rng.random_range(0..3)], &body, direction)
    }
}

#[test]
fn bcbr_loss_matches_its_definition() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let relations = Vocabulary::sorted(RELATIONS);
    let mut nonzero_count = 0;
    for case in 0..48 {
        let entity_count = [2, 3, 4, 5, 5, 9][case % 6];
        let entity_types: Vec<&str> = (0..entity_count)
            .map(|_| ["x", "y"][rng.random_range(0..2)])
            .collect();
        let max_body_length = if entity_count > 5 { 2 } else { 4 };
        let body_length = 1 + case / 6 % max_body_length;
        let rules = [Direction::Forward, Direction::Reverse]
            .map(|direction| generate_rule(&mut rng, body_length, direction));
        let threshold = if case % 5 == 0 {
            Threshold::Fixed(-0.5)
        } else {
            Threshold::FirstColumn
        };
        let loss = ConsistencyLoss::new(&rules, &relations, threshold).unwrap();
        let definition = |logits: &[f64]| -> f64 {
            let document = ScoredDocument {
                logits,
                entity_types: &entity_types,
                threshold,
            };
            let terms = rules.iter().flat_map(|rule| document.list_bcbr_terms(rule));
            terms.map(|term| term.loss).sum()
        };
        let logits = generate_logits(&mut rng, entity_count * (entity_count - 1), 4.0);
        nonzero_count += usize::from(definition(&logits) > 0.0);
        check_loss(
            &logits,
            |logits| loss.sum(logits, &entity_types).unwrap(),
            definition,
        );
    }
    assert!(nonzero_count >= 30);
}

#[test]
fn milr_loss_matches_its_definition_over_a_batch() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let margins = [0.1, 0.005];
    let relations = Vocabulary::sorted(RELATIONS);
    let bodies: [&[&str]; 4] = [&["~a"], &["b"], &["a", "~b"], &["~c", "b"]];
    let rules = bodies.map(|body| Rule {
        fitness: Some(0.9),
        ..Rule::new("a", body, Direction::Forward)
    });
    let loss = ConsistencyLoss::new_milr(&rules, &relations, margins).unwrap();
    let batch: [&[&str]; 4] = [&["x"; 5], &["x"], &["x"; 2], &["x"; 9]];
    let definition = |mut logits: &[f64]| -> f64 {
        let mut total = 0.0;
        for entity_types in batch {
            let pair_count = entity_types.len() * (entity_types.len() - 1);
            let document = ScoredDocument {
                logits: logits.split_off(..pair_count * COLUMN_COUNT).unwrap(),
                entity_types,
                threshold: Threshold::Fixed(0.0),
            };
            total += rules
                .iter()
                .map(|rule| document.sum_milr_terms(rule, margins))
                .sum::<f64>();
        }
        total
    };
    let logits = generate_logits(&mut rng, 20 + 2 + 72, 4.0);
    assert!(definition(&logits) > 10.0);
    check_loss(
        &logits,
        |logits| loss.sum_batch(logits, &batch).unwrap(),
        definition,
    );

    let reverse_rules = [Rule::new("a", &["b"], Direction::Reverse)];
    assert!(ConsistencyLoss::new_milr(&reverse_rules, &relations, margins).is_err());
}

#[test]
fn gradient_descent_on_bcbr_loss_removes_violations() {
    let rules = [
        Rule::new("c", &["a", "~b"], Direction::Forward),
        Rule::new("a", &["~a"], Direction::Forward),
        Rule::new("c", &["b", "a"], Direction::Reverse),
    ];
    let entity_types = ["x"; 7];
    let threshold = Threshold::Fixed(1.0);
    let loss = ConsistencyLoss::new(&rules, &Vocabulary::sorted(RELATIONS), threshold).unwrap();
    let count_violations = |logits: &[f64]| {
        let document = ScoredDocument {
            logits,
            entity_types: &entity_types,
            threshold,
        };
        rules.each_ref().map(|rule| {
            document
                .list_bcbr_terms(rule)
                .iter()
                .filter(|term| term.is_violation)
                .count()
        })
    };
    let mut logits = generate_logits(&mut ChaCha8Rng::seed_from_u64(3), 42, 3.0);
    assert!(count_violations(&logits).iter().all(|&count| count >= 5));
    for step in 0..600 {
        let variable = create_variable(&logits);
        let gradient = compute_gradient(&loss.sum(&variable, &entity_types).unwrap(), &variable);
        let learning_rate = 0.2 * (1.0 - f64::from(step) / 600.0);
        for (logit, grad) in logits.iter_mut().zip(gradient) {
            *logit -= learning_rate * f64::from(grad);
        }
    }
    assert_eq!(count_violations(&logits), [0; 3]);
    let positive_count = logits.iter().filter(|&&logit| logit > 1.0).count();
    assert!(
        positive_count > 20,
        "the loss must not push every logit below the threshold"
    );
}

#[test]
fn errors_describe_unsupported_rules_and_shapes() {
    let relations = Vocabulary::sorted(RELATIONS);
    let create_loss = |body| {
        let rules = [Rule::new("a", body, Direction::Forward)];
        ConsistencyLoss::new(&rules, &relations, Threshold::FirstColumn)
    };
    let message = create_loss(&["d"]).unwrap_err().to_string();
    assert!(message.contains("no relation \"d\""), "{message}");

    let loss = create_loss(&["b", "b", "c"]).unwrap();
    let logits = create_variable(&[0.0; 2 * COLUMN_COUNT]);
    let message = loss.sum(&logits, &["x"; 3]).unwrap_err().to_string();
    assert!(
        message.contains("do not match the 6 ordered entity pairs"),
        "{message}"
    );
    let message = loss.check_grounding_count(1000).unwrap_err().to_string();
    assert!(message.contains("too many groundings"), "{message}");

    let empty_loss = loss.sum(&create_variable(&[]), &["x"]).unwrap();
    assert_eq!(empty_loss.to_scalar::<f32>().unwrap(), 0.0);
}
