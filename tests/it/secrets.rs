//! What a step inherits, and what of that may be published.

use crate::support::Project;
use crate::support::scripted_s3::ScriptedS3;
use crate::support::servers::Minio;

#[test]
fn a_token_in_any_url_that_a_step_inherits_is_masked() {
    let recipe = r#"
        [build]
        env.OWN_INDEX = "https://ci:t0ken-of-the-recipe@127.0.0.1:9/simple"
        run = ["env", "echo $PIP_INDEX_URL | cut -d: -f3 | cut -d@ -f1", "false"]
    "#;
    let project = Project::new("").recipe("p", recipe);
    let ran = project.try_sh(
        r"export PIP_INDEX_URL=http://ci:t0ken-of-pip@127.0.0.1:9/simple
        export PIP_EXTRA_INDEX_URL='http://127.0.0.1:9/a http://t0ken-as-the-user@127.0.0.1:9/b'
        export HTTPS_PROXY=http://ci:t0ken%40the-proxy@127.0.0.1:9 all_proxy=ci:t0ken-with-no-scheme@127.0.0.1:9
        export CMAKE_ARGS='-DDATA=http://127.0.0.1:9/x?sig=t0ken-in-a-query'
        nightwheel -v publish",
    );
    let ran = ran
        .exits(1)
        .warns("PIP_INDEX_URL=http://ci:***@127.0.0.1:9/simple");
    assert!(
        !ran.err.contains("t0ken") && !ran.out.contains("t0ken"),
        "{}",
        ran.err
    );
    project.try_sh("grep -r t0ken public").exits(1);
}

#[test]
fn no_credential_of_the_store_reaches_a_step_under_any_name() {
    let server = ScriptedS3::start();
    let project = Minio::project(server.port, "").recipe("p", "build.run = 'env >ROOT/env'");
    project.sh(
        r"export DEPLOY=testsecret MIRROR=http://testkey:testsecret@127.0.0.1:9 MINIO_ROOT_PASSWORD=of-the-server
        export AZURE_SIGNING_TENANT=for-the-build
        nightwheel publish",
    );
    let env = project.read("env");
    assert!(
        !env.contains("testsecret")
            && !env.contains("of-the-server")
            && env.contains("for-the-build"),
        "{env}"
    );
}

#[test]
fn the_variables_of_the_stores_own_provider_are_withheld() {
    for (endpoint, withheld, passed) in [
        (
            "https://storage.googleapis.com",
            "GOOGLE_APPLICATION_CREDENTIALS",
            "CLOUDFLARE_API_TOKEN",
        ),
        (
            "https://id.r2.cloudflarestorage.com",
            "CLOUDFLARE_API_TOKEN",
            "GOOGLE_APPLICATION_CREDENTIALS",
        ),
        (
            "https://s3.oss-cn-beijing.aliyuncs.com",
            "alibaba_cloud_access_key_secret",
            "AWS_REGION",
        ),
    ] {
        let project = Project::empty();
        project.write(
            "publish.toml",
            format!("[store]\nurl = 's3://b'\nendpoint = '{endpoint}'"),
        );
        // Reading a config connects to nothing.
        let config = nightwheel::config::Config::load(&project.root.join("publish.toml")).unwrap();
        assert!(
            config.withholds(withheld) && !config.withholds(passed),
            "{endpoint}"
        );
    }
}
