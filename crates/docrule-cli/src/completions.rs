//! `docrule completions`.

use std::io::{self, Write};

use clap_complete::Shell;

/// Print a script that completes docrule's commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                        docrule completions bash > ~/.local/share/bash-completion/completions/docrule\n  \
                        docrule completions fish > ~/.config/fish/completions/docrule.fish")]
pub struct CompletionsArgs {
    /// The shell to generate the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// Prints the completion script for `command` to standard output.
pub fn run_completions(args: CompletionsArgs, mut command: clap::Command) -> anyhow::Result<()> {
    // The generator panics on a write error such as a broken pipe, so it writes to a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "docrule", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
