//! Gives each test one of a few sandboxes, so that a test that must run alone holds up no other.

use std::cell::{Cell, OnceCell};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

use super::sandbox::Sandbox;
use crate::ON_NODE;

/// The most sandboxes that start for tofu-controller alone. If more tests than this run at once,
/// they share them.
const MAX_SANDBOXES: usize = 4;

pub(super) const TOFU_CONTROLLER: &str = "tofu-controller";
const BOTH_ENGINES: &str = "tofu-controller,terraform-operator";

/// Each of these lists of engines has one sandbox, whose index follows those of the pool.
const DEDICATED: [&str; 2] = ["terraform-operator", BOTH_ENGINES];

const ALL_SANDBOXES: usize = MAX_SANDBOXES + DEDICATED.len();

/// The calling test's sandbox. It starts on first use, serves later tests too, and stops when the
/// test process ends.
pub static SANDBOX: CurrentSandbox = CurrentSandbox;

static SANDBOXES: [LazyLock<Sandbox>; ALL_SANDBOXES] =
    [const { LazyLock::new(|| start(current_index())) }; ALL_SANDBOXES];

/// How many tests are using each sandbox.
static USERS: Mutex<[usize; MAX_SANDBOXES]> = Mutex::new([0; MAX_SANDBOXES]);

thread_local! {
    /// The reservation of the test that runs on this thread. It ends with the thread.
    static RESERVATION: OnceCell<Reservation> = const { OnceCell::new() };
    /// The index of the sandbox that this thread was given by the thread that started it.
    static INHERITED: Cell<Option<usize>> = const { Cell::new(None) };
    /// Whether the test that this thread belongs to has asked for terraform-operator.
    static USES_THE_OPERATOR: Cell<bool> = const { Cell::new(false) };
}

/// Dereferences to the sandbox of the calling thread.
pub struct CurrentSandbox;

impl Deref for CurrentSandbox {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &SANDBOXES[current_index()]
    }
}

/// Wraps the body of a new thread, so that it uses the sandbox of the calling thread.
pub fn in_this_sandbox<T>(body: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let inherit = inherit_sandbox();
    move || {
        inherit();
        body()
    }
}

/// Returns a function that gives any thread that calls it the sandbox of the calling thread.
pub(super) fn inherit_sandbox() -> impl Fn() + Send + Sync + 'static {
    let index = current_index();
    let uses_the_operator = uses_the_operator();
    move || {
        INHERITED.set(Some(index));
        USES_THE_OPERATOR.set(uses_the_operator);
    }
}

/// Gives the calling test a sandbox with these engines, which are written as for `--engines`. A test
/// calls this first. On the node, all tests share one sandbox, which must have these among its own.
pub fn use_engines(engines: &'static str) {
    USES_THE_OPERATOR.set(engines != TOFU_CONTROLLER);
    if ON_NODE {
        let present = node_engines();
        let is_present = |engine: &str| present.split(',').any(|it| it == engine);
        assert!(
            engines.split(',').all(is_present),
            "this test needs {engines}, but CLAIMFORM_NODE_ENGINES is {present}"
        );
    } else if engines != TOFU_CONTROLLER {
        assert!(
            RESERVATION.with(|it| it.get().is_none()),
            "this test has a sandbox already; call `use_engines` first"
        );
        let Some(position) = DEDICATED.iter().position(|it| *it == engines) else {
            panic!("no sandbox has the engines {engines}; ask for one of {DEDICATED:?}");
        };
        let index = MAX_SANDBOXES + position;
        println!("the logs are in {}/logs", directory(index).display());
        INHERITED.set(Some(index));
    }
}

/// Gives a test in a module named `on_terraform_operator` that engine. So a file of tests runs on both
/// engines if it is included twice.
fn use_the_modules_engine() {
    let is_in_it = |name: &str| name.contains("on_terraform_operator::");
    if !USES_THE_OPERATOR.get() && thread::current().name().is_some_and(is_in_it) {
        use_engines("terraform-operator");
    }
}

/// Returns whether the calling test's stages run on terraform-operator.
pub fn uses_the_operator() -> bool {
    use_the_modules_engine();
    USES_THE_OPERATOR.get()
}

fn node_engines() -> String {
    let chosen = std::env::var("CLAIMFORM_NODE_ENGINES").unwrap_or_default();
    if chosen.is_empty() {
        BOTH_ENGINES.to_owned()
    } else {
        chosen
    }
}

/// Gives the calling test a sandbox with the stand-in, even if the others use the real controller. That
/// runs no pods here, and so ignores the pod's `PATH` and `envFrom`, which the stand-in follows.
pub fn use_the_stand_in() {
    if has_real_engine() && !uses_the_operator() {
        INHERITED.set(Some(1));
    }
}

fn has_real_engine() -> bool {
    std::env::var_os("CLAIMFORM_TOFU_CONTROLLER").is_some_and(|it| !it.is_empty())
}

fn current_index() -> usize {
    use_the_modules_engine();
    let reserved = || RESERVATION.with(|it| it.get_or_init(Reservation::new).index);
    INHERITED.get().unwrap_or_else(reserved)
}

fn start(index: usize) -> Sandbox {
    let engines = match index.checked_sub(MAX_SANDBOXES) {
        Some(position) => DEDICATED[position].to_owned(),
        None if ON_NODE => node_engines(),
        None => TOFU_CONTROLLER.to_owned(),
    };
    Sandbox::start(directory(index), &engines, index == 0)
}

fn directory(index: usize) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cluster-{}", index + 1))
}

/// One test's use of a sandbox.
struct Reservation {
    index: usize,
}

impl Reservation {
    /// Chooses the first of the sandboxes that have the fewest users.
    fn new() -> Self {
        // The test harness names each thread after its test.
        let is_a_test = |name: &str| name == "main" || name.contains("::");
        assert!(
            thread::current().name().is_some_and(is_a_test),
            "this thread has no sandbox; wrap its body in `in_this_sandbox`"
        );
        // The node and the real tofu-controller need fixed ports, so only one sandbox can run them.
        let is_alone = ON_NODE || has_real_engine();
        let count = if is_alone { 1 } else { MAX_SANDBOXES };
        let mut users = USERS.lock();
        let index = (0..count).min_by_key(|index| users[*index]).unwrap();
        users[index] += 1;
        println!("the logs are in {}/logs", directory(index).display());
        Self { index }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        USERS.lock()[self.index] -= 1;
    }
}
