//! Google Cloud and Azure against what their owners document: limits on writes, and signing in with a CI job's token.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use nightwheel_core::parallel::in_parallel;
use serde_json::json;

use crate::support::Project;
use crate::support::buckets::Bucket;
use crate::support::fake_gcs::WriteLimit;
use crate::support::fake_s3::FakeS3;
use crate::support::web::{Request, WebServer, response};

const WHEEL: &str = "p-1-py3-none-any.whl";

/// It waits for minutes, and leaves the cores to other tests.
#[test]
fn slow_idle_24_publishers_all_succeed_on_google_cloud_however_it_counts_its_limit() {
    let publish = |limit: &WriteLimit| {
        let project = Bucket::on_fake_gcs_with(Some(*limit)).project();
        project.wheel(WHEEL, "", "");
        let start = Instant::now();
        let upload =
            |number| project.spawn(&format!("nightwheel upload --variant v{number} {WHEEL}"));
        for mut uploader in Vec::from_iter((0..24).map(upload)) {
            assert_eq!(
                uploader.wait(),
                Some(0),
                "{limit:?}: {}",
                project.read("log")
            );
        }
        project.sh(&format!("echo {limit:?} took {:?}", start.elapsed()));
        let verdict = project.nw(0, "verify --deep --json").json();
        assert_eq!(
            (&verdict["files"], &verdict["problems"]),
            (&json!(24), &json!([]))
        );
        Ok::<_, ()>(())
    };
    let limits = [
        WriteLimit::RefusalsAreFree,
        WriteLimit::RefusalsCount,
        WriteLimit::ConditionFirst,
    ];
    in_parallel(&limits, limits.len(), publish).unwrap();
}

fn form(request: &Request) -> HashMap<String, String> {
    url::form_urlencoded::parse(&request.body)
        .into_owned()
        .collect()
}

/// Stands in for GitHub's token service, and for the clouds' own. Each job token is good for one exchange,
/// and each access token is too near its end to be used for a second request.
fn token_services() -> WebServer {
    let issued = AtomicUsize::new(0);
    WebServer::start(move |request, _| {
        let ok = |body: serde_json::Value| response("200 OK", &[], body.to_string().as_bytes());
        let form = form(&request);
        let has = |name: &str, value: &str| form.get(name).is_some_and(|it| it == value);
        let job_token = |audience: &str| format!("{audience} {}", issued.load(Ordering::SeqCst));
        match (
            request.target().split_once("&audience="),
            request.header("authorization"),
        ) {
            (Some(("/job?v=2", audience)), Some("Bearer request-token")) => {
                issued.fetch_add(1, Ordering::SeqCst);
                return ok(json!({ "value": job_token(audience) }));
            }
            (None, Some("Bearer federated"))
                if request.target().ends_with(":generateAccessToken") =>
            {
                return ok(json!({ "accessToken": "dummy-token" }));
            }
            _ => {}
        }
        if request.target() == "/v1/token"
            && has(
                "grant_type",
                "urn:ietf:params:oauth:grant-type:token-exchange",
            )
            && has("audience", "//iam.googleapis.com/ours")
            && has("subject_token", &job_token("google"))
        {
            ok(json!({ "access_token": "federated", "expires_in": 3600 }))
        } else if request.target() == "/tenant/oauth2/v2.0/token"
            && has("client_id", "client")
            && has("scope", "https://storage.azure.com/.default")
            && has(
                "client_assertion",
                &job_token("api%3A%2F%2FAzureADTokenExchange"),
            )
        {
            ok(json!({ "access_token": "of-entra", "expires_in": 60 }))
        } else {
            response(
                "400 Bad Request",
                &[],
                br#"{ "error_description": "This repository is not trusted" }"#,
            )
        }
    })
}

#[test]
fn google_cloud_takes_the_keyless_credentials_that_its_action_writes() {
    let (services, project) = (token_services(), Bucket::on_fake_gcs().project());
    let url = services.url();
    let credentials = json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/ours",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{url}/v1/token"),
        "service_account_impersonation_url": format!("{url}/v1/projects/-/serviceAccounts/us:generateAccessToken"),
        "credential_source": {
            "url": format!("{url}/job?v=2&audience=google"),
            "headers": { "Authorization": "Bearer request-token" },
            "format": { "type": "json", "subject_token_field_name": "value" },
        },
    });
    project.write("google.json", credentials.to_string());
    project.wheel(WHEEL, "", "");
    let upload = "GOOGLE_BEARER_TOKEN=wrong GOOGLE_APPLICATION_CREDENTIALS=google.json nightwheel -vv upload *.whl";
    let output = project.sh(upload);
    assert!(!output.err.contains("request-token") && !output.err.contains("dummy-token"));
    assert_eq!(services.requests_with("/v1/token").len(), 1);

    project.replace("google.json", "/ours", "/theirs");
    let refused = project.try_sh(upload).exits(2);
    let refused = refused
        .warns("This repository is not trusted")
        .warns("for `gs://`");
    assert!(!refused.err.contains("AWS"));
}

#[test]
fn azure_takes_a_jobs_own_token_and_gets_a_new_one_when_its_access_ends() {
    let services = token_services();
    let storage = WebServer::start(|request, _| match request.header("authorization") {
        Some("Bearer of-entra") if request.target().contains("comp=list") => response(
            "200 OK",
            &[],
            b"<EnumerationResults><Blobs/></EnumerationResults>",
        ),
        Some("Bearer of-entra") => {
            response("404 Not Found", &["x-ms-error-code: BlobNotFound"], b"")
        }
        _ => response("403 Forbidden", &[], b""),
    });
    let project = Project::with_config(&format!(
        "[store]\nurl = 'az://$web/ch'\nendpoint = '{}/ours'",
        storage.url()
    ));
    let url = services.url();
    let status = |client: &str| {
        project.try_sh(&format!(
            "export AZURE_STORAGE_KEY= AZURE_CLIENT_ID={client} AZURE_TENANT_ID=tenant AZURE_AUTHORITY_HOST={url}
             export ACTIONS_ID_TOKEN_REQUEST_URL='{url}/job?v=2' ACTIONS_ID_TOKEN_REQUEST_TOKEN=request-token
             nightwheel status; "
        ))
    };
    status("client").warns("ledger");
    let requests = storage.requests_with("Bearer of-entra").len();
    assert!(
        requests > 1
            && requests
                == storage.requests_with("/ours/$web/ch").len()
                    + storage.requests_with("/ours/$web?").len()
    );
    assert_eq!(services.requests_with("oauth2").len(), requests);
    status("stranger")
        .exits(2)
        .warns("This repository is not trusted");
}

#[test]
fn verify_fails_if_readers_are_shown_the_token_that_a_file_was_copied_with() {
    let project = Project::new("");
    project.sh("mkdir sdk; touch sdk/sdk.h; nightwheel upload sdk --name sdk --version 1");
    let site = project.serve("");
    let port: u16 = site.url.rsplit(':').next().unwrap().parse().unwrap();
    for (query, code) in [("sv=1", 0), ("sv=1&sig=secret", 1)] {
        let azurite = WebServer::start(move |request, _| {
            let mut response = request.forward(port);
            if request.target().starts_with("/latest/") {
                let end = memchr::memchr(b'\n', &response).unwrap() + 1;
                response.splice(
                    end..end,
                    format!("x-ms-copy-source: http://127.0.0.1/a?{query}\r\n").bytes(),
                );
            }
            response
        });
        let output = project
            .nw(code, &format!("verify {}", azurite.url()))
            .omits("secret");
        assert_eq!(output.out.contains("revoke that token"), code == 1);
    }
}

#[test]
fn a_channels_own_address_in_a_bucket_opens_unless_another_page_is_there() {
    let server = FakeS3::start();
    let project = Project::on_s3(server.port, "");
    project.wheel(WHEEL, "", "");
    let bytes = |key: &str| server.objects()[&key.parse().unwrap()].bytes.clone();
    for date in ["2026-06-01", "2026-06-02"] {
        project.nw(0, &format!("upload --date {date} {WHEEL}"));
        assert_eq!(bytes(""), bytes("index.html"));
    }
    server
        .edit(|objects| objects.get_mut(&"".parse().unwrap()).unwrap().bytes = b"Theirs".to_vec());
    project.nw(0, &format!("upload {WHEEL}"));
    assert_eq!(bytes(""), b"Theirs");
}
