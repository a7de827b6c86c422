//! Finds the objects in a static library, which is an `ar` archive named `.a` or `.lib`.
//!
//! The GNU and BSD forms are described in <https://man.freebsd.org/cgi/man.cgi?query=ar&sektion=5>.

use object::archive::{Header, TERMINATOR};

use super::error::{Error, malformed};
use super::image::Image;
use super::view::{Extent, View};

pub(super) const MAGIC: &[u8] = b"!<arch>\n";
const BSD_SYMBOL_TABLE: &[u8] = b"__.SYMDEF";

/// A cursor over the objects of a static library.
pub(super) struct Objects {
    next_header: u64,
}

impl Objects {
    pub(super) fn new() -> Self {
        Self {
            next_header: MAGIC.len() as u64,
        }
    }

    /// Returns where the next object is in `library`, skipping the tables of symbols and names.
    pub(super) fn next_in(&mut self, library: &mut View) -> Result<Option<Extent>, Error> {
        // The last member may be followed by one byte of padding.
        while self.next_header + 1 < library.size() {
            let header: Header = library.read(self.next_header)?;
            let (Some(size), TERMINATOR) = (parse_decimal(&header.size), header.terminator) else {
                return malformed("a member of the static library has a damaged header");
            };
            let start = self.next_header + size_of::<Header>() as u64;
            library.check_bounds(start, size)?;
            self.next_header = start + size + size % 2;

            // In the GNU form, `/` is the symbol table, `//` holds long names, and `/123` is an object with one.
            if header.name[0] == b'/' && !header.name[1].is_ascii_digit() {
                continue;
            }
            // In the BSD form, `#1/20` says that the data starts with a name of 20 bytes.
            let name_length = header.name.strip_prefix(b"#1/").and_then(parse_decimal);
            let name_length = name_length.unwrap_or(0).min(size);
            let prefix_length = name_length.min(BSD_SYMBOL_TABLE.len() as u64);
            if header.name.starts_with(BSD_SYMBOL_TABLE)
                || library.bytes(start, prefix_length)? == BSD_SYMBOL_TABLE
            {
                continue;
            }
            return Ok(Some(Extent {
                offset: start + name_length,
                size: size - name_length,
            }));
        }
        Ok(None)
    }
}

fn parse_decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.trim().parse().ok()
}

/// Adds an object to `images`, which keeps one image for each platform, with the highest needs of its objects.
pub(super) fn merge(images: &mut Vec<Image>, object: Image) {
    let has_same_platform = |image: &&mut Image| image.os == object.os && image.arch == object.arch;
    let Some(image) = images.iter_mut().find(has_same_platform) else {
        images.push(object);
        return;
    };
    let details = &mut image.details;
    details.minimum_macos = details.minimum_macos.max(object.details.minimum_macos);
    for (set, sighting) in object.cpu {
        image.cpu.entry(set).or_insert(sighting);
    }
}
