//! `/healthz` answers while the process runs, and `/readyz` once it serves claims.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

pub async fn serve(listener: TcpListener, ready: Arc<AtomicBool>) {
    let readiness = move || async move {
        match ready.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ok\n"),
            false => (
                StatusCode::SERVICE_UNAVAILABLE,
                "waiting for the API server; see the log\n",
            ),
        }
    };
    let routes = Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(readiness));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the health endpoints have stopped");
    }
}
