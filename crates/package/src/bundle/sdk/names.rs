//! The names that one library goes by: for a linker, in CMake, and in `#include` lines.

use nightwheel_core::Os;

use crate::bundle::binary::{Binary, BinaryOrigin};
use crate::config_file::link_name;

/// Returns the file that `-lNAME` stands for.
pub(super) fn shared_file_name(name: &str, os: Os) -> String {
    match os {
        Os::Linux => format!("lib{name}.so"),
        Os::MacOs => format!("lib{name}.dylib"),
        Os::Windows => format!("{name}.dll"),
    }
}

/// Returns the link name that a library of the machine has by the name under which it was found.
pub(super) fn link_name_of(library: &Binary) -> Option<&str> {
    let BinaryOrigin::Machine { name, .. } = &library.source else {
        return None;
    };
    link_name(name).or_else(|| Some(name.rsplit_once('.')?.0))
}

/// Returns a name of a package, a target, a header's folder or a library in a form in which those can be compared:
/// `png` for both `PNG` and `libpng16`.
pub(super) fn simplified(name: &str) -> String {
    let letters = name
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphabetic(), "");
    let letters = letters.strip_suffix("shared").unwrap_or(&letters);
    match letters.strip_prefix("lib").unwrap_or(letters) {
        "zlib" => "z",
        "zlibng" => "zng",
        "bzip" | "bzlib" => "bz",
        other => other,
    }
    .to_owned()
}

/// Whether a package or a target, such as `ZLIB`, `OpenSSL::Crypto` or `Boost::filesystem`, goes by the name of a library.
pub(super) fn stands_for(name: &str, link_name: &str) -> bool {
    let library = simplified(link_name);
    let last = name.rsplit("::").next().unwrap_or(name);
    let has_library = match simplified(name).as_str() {
        "openssl" => ["ssl", "crypto"].contains(&library.as_str()),
        "icu" | "unicode" => library.starts_with("icu"),
        _ => false,
    };
    !library.is_empty() && (has_library || [name, last].iter().any(|it| simplified(it) == library))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cmakes_own_find_modules_name_these_libraries() {
        for (name, library) in [
            ("ZLIB::ZLIB", "z"),
            ("BZip2", "bz2"),
            ("PNG::PNG", "png16"),
            ("LibXml2::LibXml2", "xml2"),
            ("CURL::libcurl", "curl"),
            ("OpenSSL::Crypto", "crypto"),
            ("Boost::filesystem", "boost_filesystem"),
        ] {
            assert!(stands_for(name, library), "{name}");
        }
        assert!(!stands_for("OpenSSL::SSL", "crypto"));
        assert!(!stands_for("Boost::headers", "boost_filesystem"));
    }
}
