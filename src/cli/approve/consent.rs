//! Asks the user whether to approve.

use crate::base::fault::Problem;
use crate::cli::claims::question;
use crate::cli::failure::Failure;
use crate::cli::print;

/// Shows the plans, and succeeds only if the user agrees. With no terminal, it fails and gives the
/// `command` that approves them without a question.
pub async fn ask(plans: &str, question: &str, command: &str) -> Result<(), Failure> {
    if !question::can_ask() {
        print::to_stdout(plans)?;
        let remedy = format!("approve what is shown with: {command} --yes");
        return Err(Problem::new(
            "there is no terminal to ask on, so nothing was approved",
            remedy,
        )
        .into());
    }
    if !question::ask(plans, question).await? {
        return Err(Failure(vec!["nothing was approved".to_owned()]));
    }
    Ok(())
}
