//! Commands for the user to paste. They repeat the flags that chose the cluster, so that they
//! cannot reach a claim of the same name in another one.

use super::Claim;

#[derive(Default)]
pub struct Commands {
    cluster_flags: String,
}

impl Commands {
    pub fn new(kubeconfig: Option<&str>, context: Option<&str>) -> Self {
        let flag = |(name, value): (&str, Option<&str>)| {
            Some(format!(" --{name} {}", shlex::try_quote(value?).ok()?))
        };
        let flags = [("kubeconfig", kubeconfig), ("context", context)];
        Self {
            cluster_flags: flags.into_iter().filter_map(flag).collect(),
        }
    }

    /// `command` is a program and its verb, such as `claimform status`.
    pub fn within(&self, command: &str, namespace: &str) -> String {
        format!("{command}{} -n {namespace}", self.cluster_flags)
    }

    pub fn on(&self, command: &str, claim: &Claim) -> String {
        format!(
            "{} {}",
            self.within(command, &claim.namespace),
            claim.target
        )
    }

    pub fn approve(&self, claim: &Claim, plan_id: &str) -> String {
        format!("{} --plan {plan_id}", self.on("claimform approve", claim))
    }

    pub fn watch(&self, claim: &Claim) -> String {
        format!("{} --watch", self.on("claimform status", claim))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_names_the_same_cluster() {
        assert_eq!(
            Commands::new(Some("my config"), Some("prod")).within("claimform status", "shop"),
            "claimform status --kubeconfig 'my config' --context prod -n shop"
        );
    }
}
