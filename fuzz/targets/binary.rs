//! ELF, Mach-O, PE, static libraries and CUDA fat binaries.
#![no_main]

use nightwheel_package::binary::{Depth, SpareBlocks, Stream, read};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let reopen =
        |offset| Ok(Box::new(std::io::Cursor::new(bytes[offset as usize..].to_vec())) as _);
    let stream = Stream {
        reader: &mut &*bytes,
        size: bytes.len() as u64,
        reopen: &reopen,
        budget: 0,
    };
    read(
        stream,
        Depth {
            cpu: bytes.len() < 8192,
            exports: true,
        },
        &SpareBlocks::default(),
    )
    .expect("memory can always be read");
});
