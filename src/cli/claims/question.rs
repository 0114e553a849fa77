//! Asks the person at the terminal before a command does what cannot be undone.

use std::io::{self, IsTerminal, Write};

use crate::base::fault::Problem;
use crate::cli::failure::Failure;
use crate::cli::print;

/// Returns whether there is a terminal to ask on.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Returns whether the answer is yes. The `subject` is printed with the question, so that
/// redirecting the output cannot hide it.
pub async fn ask(subject: &str, question: &str) -> Result<bool, Failure> {
    write!(io::stderr(), "{subject}\n{question} [y/N] ")?;
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
    let answer = answer.unwrap_or_default().trim().to_lowercase();
    Ok(matches!(answer.as_str(), "y" | "yes"))
}

/// Shows `subject`, and succeeds only if the user agrees or has given `--yes`.
pub async fn confirm(subject: &str, question: &str, is_confirmed: bool) -> Result<(), Failure> {
    if is_confirmed {
        print::to_stdout(subject)
    } else if !can_ask() {
        print::to_stdout(subject)?;
        let cause = "there is no terminal to ask on, so nothing was changed";
        Err(Problem::new(cause, "add --yes to go on").into())
    } else if ask(subject, question).await? {
        Ok(())
    } else {
        Err(Failure(vec!["nothing was changed".to_owned()]))
    }
}
