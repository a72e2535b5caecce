//! The console's files. They need no token, and tell nothing of the cluster.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use crate::wire::WORDS_JS;

/// The page runs its own scripts and nothing else, whatever text it is shown.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
                           connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
                           frame-ancestors 'none'";

/// Each file's route, and its text. Cargo rebuilds when a file that is named so changes.
macro_rules! files {
    ($($name:literal),+ $(,)?) => {
        [$((concat!("/console/", $name), include_str!(concat!("console/", $name)))),+]
    };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = [("/", include_str!("console/index.html")), ("/console/words.js", WORDS_JS)];
    let files = files![
        "api.js",
        "chart.js",
        "console.css",
        "dom.js",
        "forms.js",
        "format.js",
        "main.js",
        "parts.js",
        "route.js",
        "session.js",
        "table.js",
        "pages/app.js",
        "pages/apps.js",
        "pages/experiment.js",
        "pages/experiments.js",
        "pages/home.js",
        "pages/node.js",
        "pages/nodes.js",
        "pages/policies.js",
        "pages/queues.js",
    ];
    page.into_iter().chain(files).fold(Router::new(), |router, (path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript",
            Some("css") => "text/css",
            _ => "text/html; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        router.route(path, get(move || async move { (headers, text) }))
    })
}
