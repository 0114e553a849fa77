//! An imitation of a cloud that answers a module only when the test says so.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::{TestEnv, eventually};

/// What the module `held` talks to.
pub struct Cloud(TcpListener);

/// A request whose apply or destroy waits for the answer.
pub struct Request(TcpStream);

impl Cloud {
    /// Starts a cloud, and replaces the stages with one named `held`, which uses it.
    pub fn serving(env: &mut TestEnv) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let vars =
            json!({"port": listener.local_addr().unwrap().port(), "size": "{{ claim.spec.size }}"});
        env.spec["stages"] = json!([{"name": "held", "module": "held", "vars": vars}]);
        env.spec["status"] = json!({"size": "$.stages.held.outputs.size"});
        env.spec.as_object_mut().unwrap().remove("connectionSecret");
        Self(listener)
    }

    /// Waits for the next request, which must be this one.
    #[track_caller]
    pub fn expect(&self, wanted: &str) -> Request {
        let (stream, _) = eventually(&format!("a request to {wanted}"), || self.0.accept());
        let mut request = String::new();
        BufReader::new(&stream).read_line(&mut request).unwrap();
        assert_eq!(request.trim(), wanted);
        Request(stream)
    }

    /// Asserts that no other request has come.
    #[track_caller]
    pub fn expect_nothing(&self) {
        assert!(
            self.0.accept().is_err(),
            "the module has made another request"
        );
    }
}

impl Request {
    pub fn succeed(mut self) {
        self.0.write_all(b"done\n").unwrap();
    }

    pub fn fail(mut self) {
        self.0.write_all(b"refused\n").unwrap();
    }
}
