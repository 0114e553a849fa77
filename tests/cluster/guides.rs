//! Follows each guide in `docs/guides` as its reader would, in a new sandbox and a single shell.
//!
//! The first line of a fenced block says what the test does with the block:
//!
//! | First line | The test |
//! |---|---|
//! | `console` | runs each command that follows a `$ `, which must succeed and print what is shown |
//! | `console fails` | does the same, but the block's last command must fail |
//! | `LANGUAGE title="PATH"` | saves the block as that file, from the shell's present directory |
//! | `LANGUAGE not-run="REASON"` | does not run it, and each test lists the reasons that it expects |
//!
//! Any other block fails the test, so that none is skipped by accident. In the output that a guide
//! shows, `…` stands for any text within a line, and a line with only `…` for any number of lines.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use regex::Regex;
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The reader runs `make sandbox`. The test starts the same sandbox without `make`, which would
/// compile claimform again.
const STARTS_THE_SANDBOX: &str = "the test starts the sandbox itself";

#[test]
fn the_app_developers_guide_works_as_written() {
    let not_run = follow("app-developer");
    assert_eq!(not_run, [STARTS_THE_SANDBOX, "runs until interrupted"]);
}

#[test]
fn the_approvers_guide_works_as_written() {
    let not_run = follow("approver");
    assert_eq!(not_run, [STARTS_THE_SANDBOX, "needs a terminal"]);
}

#[test]
fn the_platform_engineers_guide_works_as_written() {
    let not_run = follow("platform-engineer");
    let expected = [
        STARTS_THE_SANDBOX,
        "needs a real cluster",
        "needs the internet",
        "needs a runner pod",
        "needs credentials in the namespace for previews",
    ];
    assert_eq!(not_run, expected);
}

/// These share a sandbox to save time, and so give their claims different names.
#[test]
fn the_guides_to_changing_a_live_platform_work_as_written() {
    let checkout = make_checkout("live-platform");
    let _sandbox = Sandbox::start(&checkout);
    for guide in ["move", "delete", "leave-crossplane", "cluster-scope"] {
        assert_eq!(follow_in(&checkout, guide), [STARTS_THE_SANDBOX]);
    }
    let expected = [STARTS_THE_SANDBOX, "needs a hand-written Terraform object"];
    assert_eq!(follow_in(&checkout, "import"), expected);
    let expected = ["an excerpt", STARTS_THE_SANDBOX];
    assert_eq!(follow_in(&checkout, "rename-a-field"), expected);
}

/// Follows one guide to its end, and returns the reasons of the blocks that are marked `not-run`.
fn follow(guide: &str) -> Vec<String> {
    let checkout = make_checkout(guide);
    let _sandbox = Sandbox::start(&checkout);
    follow_in(&checkout, guide)
}

/// Does the same in a checkout whose sandbox runs already.
fn follow_in(checkout: &Path, guide: &str) -> Vec<String> {
    let text = fs::read_to_string(format!("{ROOT}/docs/guides/{guide}.md")).unwrap();
    let steps = parse_steps(&text);
    let mut shell = Shell::start(checkout);

    let mut not_run = Vec::new();
    let mut wrong_outputs = Vec::new();
    for step in steps {
        match step {
            Step::NotRun { reason } => not_run.push(reason),
            Step::Save { path, content } => shell.save(&path, &content),
            Step::Run {
                command,
                shown,
                should_succeed,
            } => {
                let (printed, succeeded) = shell.run(&command);
                println!("$ {command}\n{printed}");
                assert_eq!(succeeded, should_succeed, "$ {command}\n{printed}");
                if !output_matches(&printed, &shown) {
                    wrong_outputs.push(format!(
                        "$ {command}\nThe guide shows:\n{shown}It printed:\n{printed}"
                    ));
                }
            }
        }
    }
    assert!(wrong_outputs.is_empty(), "{}", wrong_outputs.join("\n"));
    not_run
}

enum Step {
    Run {
        command: String,
        shown: String,
        should_succeed: bool,
    },
    Save {
        path: String,
        content: String,
    },
    NotRun {
        reason: String,
    },
}

fn parse_steps(guide: &str) -> Vec<Step> {
    let attribute = Regex::new(r#"^\w+ (title|not-run)="([^"]+)"$"#).unwrap();
    let mut steps = Vec::new();
    let mut lines = guide.lines();
    while let Some(line) = lines.next() {
        let Some(kind) = line.strip_prefix("```") else {
            let is_another_fence = line.contains("```") || line.contains("~~~");
            assert!(!is_another_fence, "start the line with ```: {line}");
            continue;
        };
        let body: Vec<_> = lines.by_ref().take_while(|line| *line != "```").collect();
        match (kind, attribute.captures(kind)) {
            ("console", _) => steps.extend(parse_commands(&body, true)),
            ("console fails", _) => steps.extend(parse_commands(&body, false)),
            (_, Some(found)) if &found[1] == "title" => steps.push(Step::Save {
                path: found[2].to_owned(),
                content: body.join("\n"),
            }),
            (_, Some(found)) => steps.push(Step::NotRun {
                reason: found[2].to_owned(),
            }),
            (_, None) => panic!("the block ```{kind} is neither run, saved nor marked `not-run`"),
        }
    }
    steps
}

/// Splits a `console` block into commands. A line that ends with `\` or `|` continues its command.
fn parse_commands(block: &[&str], last_should_succeed: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut lines = block.iter().peekable();
    while let Some(line) = lines.next() {
        let command = line.strip_prefix("$ ");
        let mut command = command.expect("a block starts with `$ `").to_owned();
        while command.ends_with(['\\', '|']) {
            command = format!("{command}\n{}", lines.next().unwrap());
        }
        let mut shown = String::new();
        while let Some(line) = lines.next_if(|line| !line.starts_with("$ ")) {
            shown.push_str(line);
            shown.push('\n');
        }
        steps.push(Step::Run {
            command,
            shown,
            should_succeed: last_should_succeed || lines.peek().is_some(),
        });
    }
    steps
}

/// Compares output with what a guide shows. Runs of spaces and empty lines are not compared, because
/// the width of a table's column depends on generated names.
fn output_matches(printed: &str, shown: &str) -> bool {
    let normalized_lines = |text: &str| -> Vec<String> {
        text.lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .filter(|line| !line.is_empty())
            .map(|line| line + "\n")
            .collect()
    };
    let pattern: String = normalized_lines(shown)
        .iter()
        .map(|line| match line.as_str() {
            "…\n" => "(?:.*\n)*".to_owned(),
            _ => regex::escape(line).replace('…', ".*"),
        })
        .collect();
    let pattern = Regex::new(&format!("^{pattern}$")).unwrap();
    pattern.is_match(&normalized_lines(printed).concat())
}

/// Returns a directory that looks like the checkout to a guide, but has a `.sandbox` of its own.
/// It outlives the test, so that `.sandbox/logs` can be read after a failure.
fn make_checkout(guide: &str) -> PathBuf {
    let checkout = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("guide-{guide}"));
    if checkout.exists() {
        fs::remove_dir_all(&checkout).unwrap();
    }
    fs::create_dir_all(&checkout).unwrap();
    for folder in ["compositions", "deploy", "docs", "examples", "tests"] {
        symlink(Path::new(ROOT).join(folder), checkout.join(folder)).unwrap();
    }
    checkout
}

/// What `make sandbox` runs. A guide does not use the sandbox of the other tests, because it
/// upgrades the Helm release and lists objects across the cluster.
struct Sandbox(Child);

impl Sandbox {
    fn start(checkout: &Path) -> Self {
        let mut process = Command::new("python3")
            .current_dir(checkout)
            .args(["tests/sandbox", "up", "--until-stdin-closes"])
            .args(["--claimform", env!("CARGO_BIN_EXE_claimform")])
            // The real tofu-controller needs a fixed port, which the other tests' sandbox holds.
            .env_remove("CLAIMFORM_TOFU_CONTROLLER")
            .env_remove("CLAIMFORM_SOURCE_CONTROLLER")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        let mut stdout = BufReader::new(process.stdout.as_mut().unwrap());
        stdout.read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "the sandbox did not start");
        Self(process)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the sandbox's standard input first, which stops it.
        _ = self.0.wait();
    }
}

/// One `bash` process, so that a guide's variables and its directory last from command to command.
struct Shell {
    process: Child,
    output: BufReader<ChildStdout>,
    /// Is outside the repository, whose `.gitignore` would make `package push` print a warning.
    _home: TempDir,
}

impl Shell {
    /// Precedes a command's exit status, on the line after its output.
    const END: &str = "end of the guide's command: ";

    /// The shell sees none of the user's configuration, so no command can reach another cluster.
    fn start(checkout: &Path) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut process = Command::new("bash")
            .current_dir(checkout)
            .args(["-o", "pipefail"])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", home.path())
            .env("TMPDIR", home.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        Self {
            process,
            output,
            _home: home,
        }
    }

    /// Returns what the command printed on both streams, and whether it succeeded.
    fn run(&mut self, command: &str) -> (String, bool) {
        let end = Self::END;
        let script = format!("{{ {command}\n}} < /dev/null 2>&1; printf \"\\n{end}$?\\n\"\n");
        let input = self.process.stdin.as_mut().unwrap();
        input.write_all(script.as_bytes()).unwrap();

        let mut printed = String::new();
        for line in (&mut self.output).lines() {
            let line = line.unwrap();
            if let Some(status) = line.strip_prefix(end) {
                return (printed, status == "0");
            }
            printed.push_str(&line);
            printed.push('\n');
        }
        panic!("the shell ended during:\n$ {command}\n{printed}");
    }

    fn save(&mut self, path: &str, content: &str) {
        let (directory, _) = self.run("pwd");
        let file = Path::new(directory.trim_end()).join(path);
        fs::write(file, format!("{content}\n")).unwrap();
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        _ = self.process.wait();
    }
}
