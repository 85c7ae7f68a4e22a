//! `docrule stats`.

use std::path::PathBuf;

use docrule_cli::print_status;
use docrule_data::CorpusStats;

use crate::output::print_result;

/// Count a corpus's documents, entities, facts and relations, and report its validation warnings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule stats dwie/train_annotated.json")]
pub struct StatsArgs {
    /// DocRED's or DyGIE's JSON or JSON Lines, or PubTator (each may be gzipped), or DWIE's native
    /// directory
    corpus: PathBuf,
    /// Print JSON, with a count for each relation and entity type
    #[arg(long)]
    json: bool,
}

/// Prints the statistics of the corpus.
pub fn run_stats(args: StatsArgs) -> anyhow::Result<()> {
    let stats = CorpusStats::read(&args.corpus)?;
    for names in stats.find_similar_names() {
        print_status!(
            "warning: these names are nearly identical, but count as distinct: {names:?}"
        );
    }
    print_result(&stats, args.json)
}
