//! The parts of a workflow that depend on where the store is.

use nightwheel_store::Location;

/// How a workflow gets its right to a store. Each text is whole lines of YAML, indented for its place.
pub(super) struct SignIn {
    /// What the repository's settings must have, in sentences.
    pub(super) settings: &'static [&'static str],
    /// The permissions of a job that only reads the store, and of one that publishes.
    pub(super) reader: &'static str,
    pub(super) publisher: &'static str,
    /// The steps before the one that runs nightwheel, where they first appear and where they appear again.
    pub(super) steps: &'static str,
    pub(super) steps_again: &'static str,
    /// The variables of the step that runs nightwheel.
    pub(super) variables: &'static str,
}

const WITH_ID_TOKEN: &str = "      contents: read\n      id-token: write\n";

const GITHUB: SignIn = SignIn {
    settings: &[],
    reader: "      contents: read\n",
    publisher: "      contents: write\n      pages: write\n",
    steps: "",
    steps_again: "",
    variables: "          GITHUB_TOKEN: ${{ github.token }}\n",
};

/// The workflow's own token is good only for its own repository.
const OTHER_REPOSITORY: SignIn = SignIn {
    settings: &[
        "The secret NIGHTLY_REPOSITORY_TOKEN: a token that may write the contents and the Pages of the repository in `store.url`.",
    ],
    publisher: GITHUB.reader,
    variables: "          GITHUB_TOKEN: ${{ secrets.NIGHTLY_REPOSITORY_TOKEN }}\n",
    ..GITHUB
};

const AWS: SignIn = SignIn {
    settings: &[
        "The secrets AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, with `store.region` in the config; or the variables AWS_ROLE_ARN and AWS_REGION. \
         Raise that role's maximum session duration to 12 hours. The default of one hour is less than a job asks for.",
    ],
    reader: WITH_ID_TOKEN,
    publisher: WITH_ID_TOKEN,
    steps: include_str!("../templates/sign-in-aws.yml"),
    steps_again: "      - *sign-in\n",
    variables: concat!(
        "          AWS_ACCESS_KEY_ID: ${{ env.AWS_ACCESS_KEY_ID || secrets.AWS_ACCESS_KEY_ID }}\n",
        "          AWS_SECRET_ACCESS_KEY: ${{ env.AWS_SECRET_ACCESS_KEY || secrets.AWS_SECRET_ACCESS_KEY }}\n",
    ),
};

const GOOGLE: SignIn = SignIn {
    settings: &[
        "The variable GOOGLE_WORKLOAD_IDENTITY_PROVIDER: the full name of a provider that trusts this repository, which starts with `projects/`.",
        "The variable GOOGLE_SERVICE_ACCOUNT: the email address of the account that publishes, unless the provider's identities have the right themselves.",
    ],
    steps: include_str!("../templates/sign-in-google.yml"),
    steps_again: "      - *sign-in\n      - *move-credentials\n",
    variables: "",
    ..AWS
};

/// `azure/login` would sign in only once, for about an hour, so nightwheel makes the same exchange whenever it needs to.
const AZURE: SignIn = SignIn {
    settings: &[
        "The variables AZURE_CLIENT_ID and AZURE_TENANT_ID: an identity that has a federated credential for this repository's default branch.",
        "The variable AZURE_STORAGE_ACCOUNT, unless the config has `store.endpoint`.",
    ],
    steps: "",
    steps_again: "",
    variables: concat!(
        "          AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID || secrets.AZURE_CLIENT_ID }}\n",
        "          AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID || secrets.AZURE_TENANT_ID }}\n",
        "          AZURE_STORAGE_ACCOUNT: ${{ vars.AZURE_STORAGE_ACCOUNT || secrets.AZURE_STORAGE_ACCOUNT }}\n",
    ),
    ..AWS
};

impl SignIn {
    /// `is_own` says whether a store on GitHub is in the workflow's own repository.
    pub(super) fn of(store: &Location, is_own: bool) -> &'static Self {
        match store {
            Location::GitHub(_) if is_own => &GITHUB,
            Location::GitHub(_) => &OTHER_REPOSITORY,
            Location::Gcs(_) => &GOOGLE,
            Location::Azure(_) => &AZURE,
            Location::S3(_) | Location::Folder(_) | Location::Web(_) => &AWS,
        }
    }
}
