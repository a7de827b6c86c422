//! `ar` archives: `.a` and `.lib` files.

use super::input::View;
use super::{Depth, Fault, Image, images, malformed};

/// One image for each platform among the objects, with their strictest needs.
pub(super) fn read(view: &mut View, depth: Depth, nesting: u8) -> Result<Vec<Image>, Fault> {
    let number = |digits: &[u8]| str::from_utf8(digits).ok()?.trim().parse::<u64>().ok();
    let mut merged: Vec<Image> = Vec::new();
    let mut offset = object::archive::MAGIC.len() as u64;
    // The last member may be followed by a byte of padding.
    while offset + 1 < view.size() {
        let header: object::archive::Header = view.read(offset)?;
        let Some(size) =
            number(&header.size).filter(|_| header.terminator == object::archive::TERMINATOR)
        else {
            return malformed("a member of the static library has a damaged header");
        };
        let start = offset + size_of_val(&header) as u64;
        view.check(start, size)?;
        offset = start + size + size % 2;
        // `/` is the symbol table and `//` the long names; `/123` is an object with a long name.
        if header.name[0] == b'/' && !header.name[1].is_ascii_digit() {
            continue;
        }
        // BSD puts a long name in front of the data.
        let name = header
            .name
            .strip_prefix(b"#1/")
            .and_then(number)
            .unwrap_or(0)
            .min(size);
        if header.name.starts_with(b"__.SYMDEF") || view.bytes(start, name.min(9))? == b"__.SYMDEF"
        {
            continue;
        }
        for image in images(
            &mut view.part(start + name, size - name)?,
            depth,
            nesting + 1,
        )? {
            match merged
                .iter_mut()
                .find(|known| (known.os, &known.arch) == (image.os, &image.arch))
            {
                Some(known) => {
                    known.details.minimum_macos =
                        known.details.minimum_macos.max(image.details.minimum_macos);
                    for (set, sighting) in image.cpu {
                        known.cpu.entry(set).or_insert(sighting);
                    }
                }
                None => merged.push(image),
            }
        }
    }
    Ok(merged)
}
