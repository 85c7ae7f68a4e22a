//! Mines rules from a labelled corpus, and fits a refiner that corrects another system's predictions. No
//! neural network is involved.
//!
//! ```sh
//! cargo run --release --example mine_and_refine
//! ```

use std::error::Error;

use docrule::{
    data::{Document, Prediction},
    eval::Scorer,
    miner,
    refine::{self, Refiner},
    sample,
};

/// Simulates a system that finds the stated facts and misses citizenship, which is only implied.
fn simulate_predictions(document: &Document) -> Vec<Prediction> {
    let labels = document
        .facts()
        .iter()
        .filter(|label| label.relation != "citizen_of");
    let predictions = labels.map(|label| Prediction {
        title: document.title.clone(),
        head: label.head,
        tail: label.tail,
        relation: label.relation.clone(),
        score: Some(0.9),
        evidence: None,
        accepted: true,
    });
    predictions.collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let train = sample::generate(1, 300);
    let dev = sample::generate(2, 100);
    let test = sample::generate(3, 50);

    for rule in miner::mine(&train, &miner::Options::default())?.rules {
        println!("{:.3}  {rule}", rule.strength());
    }

    // The refiner mines its own rules from `train`, and learns on `dev` how far to trust them.
    let dev_predictions = Vec::from_iter(dev.iter().flat_map(simulate_predictions));
    let (refiner, report) =
        Refiner::fit(&dev_predictions, &dev, &train, &refine::Options::default())?;
    println!("\nthe refiner has {report}");

    let mut raw = Vec::new();
    let mut refined = Vec::new();
    for document in &test {
        let predictions = simulate_predictions(document);
        refined.extend(refiner.apply(document, &predictions)?.predictions);
        raw.extend(predictions);
    }
    let scorer = Scorer::new(&test)?;
    println!(
        "\ntest F1: {:.3} raw, {:.3} refined",
        scorer.score(&raw)?.f1,
        scorer.score(&refined)?.f1
    );
    for change in refiner
        .explain(&test[0], &simulate_predictions(&test[0]))?
        .changes
    {
        println!("{change}");
    }
    Ok(())
}
