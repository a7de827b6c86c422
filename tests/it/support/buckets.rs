//! The servers other than MinIO. Each has the publicly readable bucket `nightly`, and the channel is its prefix `ch`.

use std::net::TcpListener;

use super::fake_gcs::{self, WriteLimit};
use super::process::{Process, eventually};
use super::project::Project;
use super::web::{free_port, wait_for_port};

pub(crate) struct Bucket {
    /// The server's process, and its folder.
    _server: Option<(Process, Project)>,
    pub(crate) port: u16,
    pub(crate) url: &'static str,
    pub(crate) endpoint: String,
}

/// SeaweedFS also listens 10,000 above each of its ports.
fn free_pair_of_ports() -> u16 {
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut ports = std::iter::repeat_with(|| fastrand::u16(12_000..22_000));
    ports
        .find(|port| is_free(*port) && is_free(port + 10_000))
        .unwrap()
}

impl Bucket {
    pub(crate) fn on_fake_gcs() -> Self {
        Self::on_fake_gcs_with(None)
    }

    pub(crate) fn on_fake_gcs_with(limit: Option<WriteLimit>) -> Self {
        let server = fake_gcs::start(limit);
        Self {
            _server: None,
            port: server.port,
            url: "gs://nightly/ch",
            endpoint: server.url(),
        }
    }

    pub(crate) fn on_azurite() -> Self {
        let (data, port) = (Project::empty(), free_port());
        let server = data.spawn(&format!(
            "env AZURITE_ACCOUNTS=ours:$AZURE_STORAGE_KEY node $REPO/.tools/node_modules/.bin/azurite-blob \
                --blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent"
        ));
        wait_for_port(port);
        let endpoint = format!("http://127.0.0.1:{port}/ours");
        data.write("create.py", include_str!("create_container.py"));
        data.sh(&format!("python3 create.py {endpoint}"));
        Self {
            _server: Some((server, data)),
            port,
            url: "az://nightly/ch",
            endpoint,
        }
    }

    pub(crate) fn on_seaweedfs() -> Self {
        let data = Project::empty();
        data.write(
            "s3.json",
            r#"{"identities": [
                {"name": "us", "credentials": [{"accessKey": "testkey", "secretKey": "testsecret"}], "actions": ["Admin", "Read", "Write", "List"]},
                {"name": "anonymous", "actions": ["Read"]}
            ]}"#,
        );
        let [master, volume, filer, port] = [(); 4].map(|()| free_pair_of_ports());
        let server = data.spawn(&format!(
            "weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.port={master} -volume.port={volume} -filer.port={filer} \
                -s3 -s3.port={port} -s3.port.iceberg=0 -s3.config=s3.json -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=0"
        ));
        let endpoint = format!("http://127.0.0.1:{port}");
        let put = format!(
            "curl -sf -X PUT --aws-sigv4 aws:amz:us-east-1:s3 --user testkey:testsecret -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' {endpoint}"
        );
        eventually("SeaweedFS takes an object", || {
            data.try_sh(&format!("{put}/nightly || true; {put}/nightly/ready -d x"))
                .code
                == 0
        });
        Self {
            _server: Some((server, data)),
            port,
            url: "s3://nightly/ch",
            endpoint,
        }
    }

    /// Returns a project whose config says nothing but where the store is.
    pub(crate) fn project(&self) -> Project {
        Project::with_config(&format!(
            "[store]\nurl = '{}'\nendpoint = '{}'\n",
            self.url, self.endpoint
        ))
    }

    pub(crate) fn public_url(&self) -> String {
        format!("{}/nightly/ch", self.endpoint)
    }
}
