//! Why a runner could not run a task. A step that fails is a result, and not one of these.

/// Why a runner could not run a task.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot start `{program}`: {cause}")]
    #[diagnostic(help("install it, and check `PATH`: cron and systemd give a short one"))]
    Start {
        program: String,
        #[source]
        cause: std::io::Error,
    },
    #[error("the runner `{runner}` cannot be used: {cause}")]
    #[diagnostic(help(
        "`nightwheel check` tries every runner; an ssh host's key must be known, and login must need no prompt"
    ))]
    Unreachable { runner: String, cause: String },
    /// The connection or the node failed while the task ran.
    #[error("the runner `{runner}` was lost: {cause}")]
    #[diagnostic(help("this is no fault of the build; run the job again"))]
    Lost { runner: String, cause: String },
    #[error("cannot use the work folder: {0}")]
    #[diagnostic(help("check its permissions and free space"))]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Transfer(#[from] nightwheel_package::archive::Error),
}
