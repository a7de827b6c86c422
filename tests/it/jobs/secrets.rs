//! Secrets: which variables a step inherits, and masking in what is logged and published.

use nightwheel_build::config::Config;
use nightwheel_core::process::{Masker, Secrets};

use crate::support::Project;
use crate::support::fake_s3::FakeS3;

#[test]
fn a_secret_is_masked_wherever_the_reads_split_it() {
    let text = b"a hunter2hunter2x, hunter2 and hunt";
    for chunk_size in 1..text.len() {
        let mut masker = Masker::new(Secrets::new(["hunter2".into(), "2hunter2x".into()]));
        let mut masked = Vec::new();
        for chunk in text.chunks(chunk_size) {
            masked.extend(masker.push(chunk));
        }
        masked.extend(masker.finish());
        assert_eq!(masked, b"a ***, *** and hunt");
    }
}

#[test]
fn a_token_that_a_step_prints_in_two_pieces_is_masked_in_the_published_log() {
    let recipe = r#"
        build.run = "printf $HF_TOKEN | head -c 5; sleep .2; printf $HF_TOKEN | tail -c +6"
    "#;
    let project = Project::new("").recipe("pkg", recipe);
    project.sh("HF_TOKEN=hunter2hunter2 nightwheel publish");
    project.nw(0, "logs 'pkg-*'").prints("\n***");
    project.try_sh("grep -r hunter public").exits(1);
}

#[test]
fn a_token_in_any_url_that_a_step_inherits_is_masked() {
    let recipe = r#"
        [build]
        env.OWN_INDEX = "https://ci:t0ken-of-the-recipe@127.0.0.1:9/simple"
        run = ["env", "echo $PIP_INDEX_URL | cut -d: -f3 | cut -d@ -f1", "false"]
    "#;
    let project = Project::new("").recipe("p", recipe);
    let script = r"
        export PIP_INDEX_URL=http://ci:t0ken-of-pip@127.0.0.1:9/simple
        export PIP_EXTRA_INDEX_URL='http://127.0.0.1:9/a http://t0ken-as-the-user@127.0.0.1:9/b'
        export HTTPS_PROXY=http://ci:t0ken%40the-proxy@127.0.0.1:9
        export all_proxy=ci:t0ken-with-no-scheme@127.0.0.1:9
        export CMAKE_ARGS='-DDATA=http://127.0.0.1:9/x?sig=t0ken-in-a-query'
        nightwheel -v publish
    ";
    let output = project
        .try_sh(script)
        .exits(1)
        .warns("PIP_INDEX_URL=http://ci:***@127.0.0.1:9/simple");
    assert!(!output.out.contains("t0ken"), "{output}");
    assert!(!output.err.contains("t0ken"), "{output}");
    project.try_sh("grep -r t0ken public").exits(1);
}

#[test]
fn no_credential_of_the_store_reaches_a_step_under_any_name() {
    let server = FakeS3::start();
    let project = Project::on_s3(server.port, "").recipe("p", "build.run = 'env >ROOT/env'");
    project.sh(r"
        export DEPLOY=testsecret
        export MIRROR=http://testkey:testsecret@127.0.0.1:9
        export MINIO_ROOT_PASSWORD=of-the-server
        export AZURE_SIGNING_TENANT=for-the-build
        nightwheel publish
    ");
    let env = project.read("env");
    assert!(!env.contains("testsecret"), "{env}");
    assert!(!env.contains("of-the-server"), "{env}");
    assert!(env.contains("for-the-build"), "{env}");
}

/// Reads a config with this endpoint. That connects to nothing.
fn config_with_endpoint(endpoint: &str) -> Config {
    let project = Project::with_config(&format!(
        r#"
        [store]
        url = "s3://b"
        endpoint = "{endpoint}"
        "#
    ));
    Config::load(&project.root.join("publish.toml")).unwrap()
}

#[test]
fn only_the_variables_of_the_stores_own_provider_are_withheld() {
    let google = config_with_endpoint("https://storage.googleapis.com");
    assert!(google.withholds("GOOGLE_APPLICATION_CREDENTIALS"));
    assert!(!google.withholds("CLOUDFLARE_API_TOKEN"));

    let cloudflare = config_with_endpoint("https://id.r2.cloudflarestorage.com");
    assert!(cloudflare.withholds("CLOUDFLARE_API_TOKEN"));
    assert!(!cloudflare.withholds("GOOGLE_APPLICATION_CREDENTIALS"));

    let alibaba = config_with_endpoint("https://s3.oss-cn-beijing.aliyuncs.com");
    assert!(alibaba.withholds("alibaba_cloud_access_key_secret"));
    assert!(!alibaba.withholds("AWS_REGION"));
}

#[test]
fn an_inherited_value_is_shown_by_its_name_unless_it_is_known_to_be_harmless() {
    let recipe = r#"
        build.env.BUILD_TOKEN = "hunter2-of-the-recipe"
        build.run = "echo login $ODD_NAME at $SDK_DIR with $CFLAGS; env; false"
    "#;
    let project = Project::new("").recipe("pkg", recipe);
    let variables = "ODD_NAME=hunter2-inherited PGPASSWORD=hunter2-by-name SDK_DIR=/opt/sdk-12.6 CFLAGS='-O2 -fPIC'";
    project
        .try_sh(&format!("{variables} nightwheel publish"))
        .exits(1);
    project
        .nw(0, "logs 'pkg-*'")
        .prints("login ${ODD_NAME} at /opt/sdk-12.6 with -O2 -fPIC");
    project.try_sh("grep -r hunter2 public").exits(1);
}
