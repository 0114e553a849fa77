//! Commands for the user to paste. They repeat the flags that chose the cluster, so that they
//! cannot reach a claim of the same name in another one.

use super::claim::Claim;

/// Builds the commands that messages suggest.
#[derive(Default)]
pub struct Commands {
    cluster_flags: String,
}

impl Commands {
    /// Takes the values of `--kubeconfig` and `--context`.
    pub fn new(kubeconfig: Option<&str>, context: Option<&str>) -> Self {
        let flag = |name: &str, value: Option<&str>| {
            Some(format!(" --{name} {}", shlex::try_quote(value?).ok()?))
        };
        let flags = [flag("kubeconfig", kubeconfig), flag("context", context)];
        Self {
            cluster_flags: flags.into_iter().flatten().collect(),
        }
    }

    /// Returns a command for a namespace. `command` is a program and its verb, such as `claimform
    /// status`.
    pub fn within(&self, command: &str, namespace: &str) -> String {
        match namespace {
            "" => format!("{command}{}", self.cluster_flags),
            namespace => format!("{command}{} -n {namespace}", self.cluster_flags),
        }
    }

    /// Returns a command for a namespace, or for all of them if that is `None`.
    pub fn across(&self, command: &str, namespace: Option<&str>) -> String {
        match namespace {
            Some(namespace) => self.within(command, namespace),
            None => format!("{command}{} -A", self.cluster_flags),
        }
    }

    /// Returns a command for one claim.
    pub fn on(&self, command: &str, claim: &Claim) -> String {
        format!(
            "{} {}",
            self.within(command, &claim.namespace),
            claim.target
        )
    }

    /// Returns the command that approves a plan.
    pub fn approve(&self, claim: &Claim, plan_id: &str) -> String {
        format!("{} --plan {plan_id}", self.on("claimform approve", claim))
    }

    /// Returns the command that follows a claim's progress.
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
