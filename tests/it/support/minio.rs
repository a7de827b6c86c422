//! A real S3 server on loopback, and projects whose store is a bucket.

use std::path::Path;
use std::sync::Arc;

use aws_sdk_s3::config::Credentials;
use nightwheel_store::{Location, ServerSettings, Store};

use super::output::Output;
use super::process::{Process, eventually};
use super::project::Project;
use super::web::free_port;

const PUBLIC_READ_POLICY: &str = r#"{
    "Version": "2012-10-17",
    "Statement": [{
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": "arn:aws:s3:::nightly/*"
    }]
}"#;

pub(crate) struct Minio {
    _server: Process,
    data: Project,
    pub(crate) port: u16,
}

impl Minio {
    /// Starts a server with the publicly readable bucket `nightly`. It needs `minio` and `curl`.
    pub(crate) fn start() -> Self {
        let data = Project::empty();
        let port = free_port();
        let server = data.spawn(&format!(
            r"env MINIO_ROOT_USER=testkey MINIO_ROOT_PASSWORD=testsecret \
                MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on \
                minio server --quiet --address 127.0.0.1:{port} data"
        ));
        let minio = Self {
            _server: server,
            data,
            port,
        };
        eventually("MinIO creates the bucket", || {
            minio.request("PUT", "", "").code == 0
        });
        minio
            .request("PUT", "?policy=", PUBLIC_READ_POLICY)
            .exits(0);
        minio
    }

    /// Sends a signed request for a path in the bucket.
    pub(crate) fn request(&self, method: &str, path: &str, body: &str) -> Output {
        let data = if body.is_empty() {
            String::new()
        } else {
            format!("--data-binary '{body}'")
        };
        let port = self.port;
        self.data.try_sh(&format!(
            r"curl -sf -X {method} {data} 'http://127.0.0.1:{port}/nightly{path}' \
                --aws-sigv4 aws:amz:us-east-1:s3 --user testkey:testsecret \
                -H x-amz-content-sha256:UNSIGNED-PAYLOAD"
        ))
    }

    /// Returns the channel's public URL.
    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/nightly/ch", self.port)
    }
}

impl Project {
    /// Like [`Project::new`], but the store is `s3://nightly/ch` on the server or proxy at `port`.
    pub(crate) fn on_s3(port: u16, more_config: &str) -> Self {
        Self::with_config(&format!(
            r#"default_variant = "cpu"
            [store]
            url = "s3://nightly/ch"
            endpoint = "http://127.0.0.1:{port}"
            {more_config}"#
        ))
    }
}

/// Opens the store of [`Project::on_s3`], for tests that use the library.
pub(crate) fn open_s3(port: u16) -> Arc<dyn Store> {
    open_bucket("s3://nightly/ch", &format!("http://127.0.0.1:{port}"))
}

/// For Google Cloud and Azure, the environment must hold dummy credentials.
pub(crate) fn open_bucket(url: &str, endpoint: &str) -> Arc<dyn Store> {
    // With a region and credentials given, the SDK asks no metadata service.
    let credentials = Credentials::new("testkey", "testsecret", None, None, "test");
    let server = ServerSettings {
        endpoint: Some(endpoint.into()),
        region: Some("us-east-1".into()),
        credentials: Some(credentials),
        ..ServerSettings::default()
    };
    Location::parse(url, Path::new(""), server)
        .unwrap()
        .open()
        .unwrap()
}
