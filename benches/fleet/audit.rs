//! Counts the controller's requests in the API server's audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::RUNNERS;
use crate::sandbox::Sandbox;
use crate::until;

/// The requests that have ended since this was created.
pub struct Audit {
    log: BufReader<File>,
    line: String,
    requests: Vec<Request>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    verb: String,
    #[serde(default)]
    object_ref: Target,
    response_status: Status,
    #[serde(rename = "requestReceivedTimestamp")]
    started_at: Timestamp,
    #[serde(rename = "stageTimestamp")]
    ended_at: Timestamp,
}

#[derive(Deserialize)]
struct Status {
    code: u16,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    namespace: String,
    resource: String,
    subresource: String,
}

impl Request {
    /// Returns whether this is a write, even a failed one. Writes to the Lease do not count.
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&&*self.verb) && !self.is_election()
    }

    fn is_election(&self) -> bool {
        self.object_ref.resource == "leases" && self.object_ref.namespace != RUNNERS
    }

    pub fn is_write_for_a_claim(&self) -> bool {
        self.is_write() && !["events", "compositions"].contains(&&*self.object_ref.resource)
    }

    pub fn is_claim_status(&self) -> bool {
        let Target {
            resource,
            subresource,
            ..
        } = &self.object_ref;
        resource == "databases" && subresource == "status"
    }

    pub fn is_new_terraform(&self) -> bool {
        self.response_status.code == 201 && self.object_ref.resource == "terraforms"
    }

    pub fn is_read(&self) -> bool {
        self.verb == "get" && !self.is_election()
    }

    pub fn is_event(&self) -> bool {
        self.object_ref.resource == "events"
    }

    /// Returns whether this is for a readable plan, a log, or something that a runner needs.
    pub fn is_apart(&self) -> bool {
        ["planreports", "runlogs", "serviceaccounts"].contains(&&*self.object_ref.resource)
    }

    /// Returns whether this is a write that a claim's life takes, other than an Event.
    pub fn is_lifecycle_write(&self) -> bool {
        self.is_write_for_a_claim() && !self.is_apart()
    }

    /// Returns whether this is a get or a list that a claim's life takes.
    pub fn is_lifecycle_read(&self) -> bool {
        (self.is_read() || self.verb == "list") && !self.is_apart()
    }
}

impl Audit {
    pub fn from_now(sandbox: &Sandbox) -> Self {
        let mut log = File::open(sandbox.directory.join("audit.log")).unwrap();
        log.seek(SeekFrom::End(0)).unwrap();
        Self {
            log: BufReader::new(log),
            line: String::new(),
            requests: Vec::new(),
        }
    }

    /// Reads any new log entries, and returns how many requests so far match.
    pub fn count(&mut self, counts: fn(&Request) -> bool) -> usize {
        while self.log.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            self.requests
                .push(serde_json::from_str(&self.line).unwrap());
            self.line.clear();
        }
        self.requests
            .iter()
            .filter(|request| counts(request))
            .count()
    }

    /// Returns the time from the start of the first write for a claim to the end of the last.
    pub fn time_writing(&self) -> Duration {
        let writes = || self.requests.iter().filter(|it| it.is_write_for_a_claim());
        let start = writes().map(|it| it.started_at).min().unwrap();
        let end = writes().map(|it| it.ended_at).max().unwrap();
        end.duration_since(start).unsigned_abs()
    }

    /// Waits until this many claim statuses have been written.
    pub async fn until_statuses(&mut self, claims: usize) {
        let is_done = async || (self.count(Request::is_claim_status) >= claims).then_some(());
        until("every claim's status", is_done).await;
    }

    /// Waits until nothing has been written for longer than the controller delays a Composition's
    /// counts.
    pub async fn until_quiet(&mut self) {
        until("an end to the writes", async || {
            let before = self.count(Request::is_write);
            tokio::time::sleep(Duration::from_secs(4)).await;
            (self.count(Request::is_write) == before).then_some(())
        })
        .await;
    }
}
