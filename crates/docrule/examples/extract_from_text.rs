//! Extracts facts from raw text with a trained model.
//!
//! ```sh
//! cargo run --release --example train_and_evaluate -- model
//! cargo run --release --example extract_from_text -- model "Ada was born in Kelby. Kelby lies in Westmark."
//! ```

use std::{env, error::Error};

use docrule::{Pipeline, PredictOptions, data::RawText, open_device};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let model_directory = arguments
        .next()
        .ok_or("usage: extract_from_text MODEL TEXT...")?;
    let texts = arguments
        .zip(1..)
        .map(|(text, number)| RawText::new(format!("text {number}"), text));
    let texts = Vec::from_iter(texts);

    let pipeline = Pipeline::load(model_directory.as_ref(), &open_device("auto")?)?;
    for result in pipeline.extract(&texts, &PredictOptions::default()) {
        let extraction = result?;
        println!("{}:", extraction.id);
        for fact in &extraction.facts {
            let [head, tail] = extraction.ends(fact);
            println!(
                "  {:.2} {}({}, {})",
                fact.probability, fact.relation, head.name, tail.name
            );
            println!("       {}", fact.support());
        }
    }
    Ok(())
}
