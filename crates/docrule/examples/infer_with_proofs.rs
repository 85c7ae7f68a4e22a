//! Derives probabilities from uncertain facts and weighted rules, and prints the proofs of each answer.
//!
//! ```sh
//! cargo run --release --example infer_with_proofs
//! ```

use docrule::blp::{Error, Facts, Options, Program};

const PROGRAM: &str = "
    0.9::citizen_of(A,B) :- born_in(A,C), city_in(C,B).
    0.6::citizen_of(A,B) :- spouse_of(A,C), citizen_of(C,B).
    query(citizen_of(_,_)).
";

fn main() -> Result<(), Error> {
    let mut facts = Facts::default();
    facts.add("born_in", &["ada", "kelby"], 0.95)?;
    facts.add("born_in", &["kai", "jarrow"], 0.4)?;
    facts.add("city_in", &["kelby", "westmark"], 1.0)?;
    facts.add("city_in", &["jarrow", "westmark"], 1.0)?;
    facts.add("spouse_of", &["kai", "ada"], 0.8)?;

    let options = Options {
        proofs: 2,
        ..Options::default()
    };
    for answer in Program::parse(PROGRAM)?.infer(&facts, &options)? {
        println!("{:.3}  {}", answer.probability, answer.atom);
        for proof in &answer.proofs {
            println!("{proof}");
        }
    }
    Ok(())
}
