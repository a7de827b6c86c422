//! The settings and the access policy that a new channel needs on each provider.

use nightwheel_store::BucketLocation;

const AZURE_FILES: &[(&str, &str)] = &[(
    "grant-access.sh",
    include_str!("../../templates/grant-access-az.sh"),
)];
const AZURE_CONTAINER: &str = r#"az storage account update --name "$account" --allow-blob-public-access true
az storage container set-permission --account-name "$account" --name '@BUCKET@' --public-access blob"#;
const AZURE_WEBSITE: &str = r#"az storage blob service-properties update --account-name "$account" --static-website --index-document index.html"#;

/// What `init` writes for one provider.
pub(super) struct Access {
    /// More lines for `[store]`.
    pub(super) settings: String,
    /// The config's line about retention.
    pub(super) retention: &'static str,
    /// The name and the text of each file.
    pub(super) files: Vec<(&'static str, String)>,
}

/// `url` has been checked. A folder needs nothing.
pub(super) fn for_store(url: &str) -> Access {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let folders = std::iter::once(bucket).chain(prefix.split('/').filter(|part| !part.is_empty()));
    let path = Vec::from_iter(folders).join("/");
    // The path stands only inside strings of JSON and TOML, and a bucket's name needs no escaping.
    let quoted = serde_json::Value::from(path).to_string();
    let fill = |template: &str| {
        let is_website = bucket == BucketLocation::AZURE_WEBSITE;
        template
            .replace(
                "@PUBLIC_ACCESS@",
                if is_website {
                    AZURE_WEBSITE
                } else {
                    AZURE_CONTAINER
                },
            )
            .replace("@BUCKET@", bucket)
            .replace("@PATH@", &quoted[1..quoted.len() - 1])
    };
    let (settings, files): (&str, &[(&str, &str)]) = match scheme.to_ascii_lowercase().as_str() {
        "s3" => (
            "# region = \"eu-west-1\"                    # by default, that of AWS_REGION or of your profile\n\
             # endpoint = \"https://s3.example.org\"     # for a server that is not AWS\n\
             # public_url = \"https://nightly.example.org\"\n",
            &[
                (
                    "policy-for-readers.json",
                    include_str!("../../templates/policy-for-readers.json"),
                ),
                (
                    "policy-for-publishers.json",
                    include_str!("../../templates/policy-for-publishers.json"),
                ),
            ],
        ),
        "gs" => (
            "public_url = \"https://storage.googleapis.com/@PATH@\"\n",
            &[(
                "grant-access.sh",
                include_str!("../../templates/grant-access-gs.sh"),
            )],
        ),
        "az" if bucket == BucketLocation::AZURE_WEBSITE => (
            "directory_keys = false    # the website finds index.html by itself\n\
             # endpoint = \"https://ACCOUNT.blob.core.windows.net\"    # by default, AZURE_STORAGE_ACCOUNT names the account\n\
             # public_url = \"https://ACCOUNT.ZONE.web.core.windows.net\"    # and then the prefix\n",
            AZURE_FILES,
        ),
        "az" => (
            "# endpoint = \"https://ACCOUNT.blob.core.windows.net\"    # by default, AZURE_STORAGE_ACCOUNT names the account\n\
             # public_url = \"https://ACCOUNT.blob.core.windows.net/@PATH@\"\n",
            AZURE_FILES,
        ),
        _ => ("# public_url = \"https://nightly.example.org\"\n", &[]),
    };
    Access {
        settings: fill(settings),
        retention: "# retention = { nights = 60 }    # without this, every night is kept",
        files: files
            .iter()
            .map(|(name, template)| (*name, fill(template)))
            .collect(),
    }
}
