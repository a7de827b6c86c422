//! When functions came to glibc, for imports that do not say so themselves.
//!
//! A linker gives an import its version only if the libc at hand has it. Code from a newer system that is
//! linked on an older one thus has imports with no version, and fails to load on that older system.

use std::collections::HashMap;
use std::sync::LazyLock;

use nightwheel_core::OsVersion;

/// The minor version of glibc 2, and the functions that it added which builds are known to pick up.
const ADDED: [(u16, &str); 13] = [
    (
        25,
        "explicit_bzero __explicit_bzero_chk getentropy getrandom",
    ),
    (26, "preadv2 preadv64v2 pwritev2 pwritev64v2 reallocarray"),
    (27, "copy_file_range memfd_create mlock2"),
    (28, "fcntl64 renameat2 statx"),
    (29, "getcpu posix_spawn_file_actions_addchdir_np"),
    (
        30,
        "getdents64 gettid tgkill pthread_cond_clockwait pthread_mutex_clocklock sem_clockwait",
    ),
    (
        32,
        "__libc_single_threaded sigabbrev_np sigdescr_np strerrordesc_np strerrorname_np",
    ),
    (
        33,
        "fstat fstat64 fstatat fstatat64 lstat lstat64 mallinfo2 mknod mknodat stat stat64",
    ),
    (34, "_Fork close_range closefrom"),
    (35, "_dl_find_object epoll_pwait2"),
    (
        36,
        "arc4random arc4random_buf arc4random_uniform pidfd_open",
    ),
    (
        38,
        "strlcat strlcpy __strlcat_chk __strlcpy_chk wcslcat wcslcpy",
    ),
    (39, "pidfd_getpid pidfd_spawn pidfd_spawnp"),
];

/// Returns the release of glibc that added `symbol`, if that is known and recent.
pub(super) fn added_in(symbol: &str) -> Option<OsVersion> {
    static BY_NAME: LazyLock<HashMap<&str, u16>> = LazyLock::new(|| {
        let rows = ADDED.iter();
        rows.flat_map(|(minor, names)| names.split(' ').map(|name| (name, *minor)))
            .collect()
    });
    // From 2.38 on, the headers turn each call of `strtol` or `scanf` into one of these.
    let minor = if symbol.starts_with("__isoc23_") {
        38
    } else {
        *BY_NAME.get(symbol)?
    };
    Some(OsVersion(2, minor))
}
