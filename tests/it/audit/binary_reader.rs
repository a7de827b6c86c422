//! The streaming reader of binaries: damaged input, its memory budget, and reading in one pass.

use std::io::Cursor;

use nightwheel_package::archive::Container;
use nightwheel_package::binary::{Binary, Depth, Reading, SpareBlocks, Stream, read};
use nightwheel_package::facts::{Contents, Facts};

use crate::support::compilers::compile;

/// Returns a library with 9 MB of data.
fn big_library() -> Vec<u8> {
    let script = "so big 'const char x[9000000] = {1}; int puts(); int f() { puts(x); }'";
    compile(script).read_bytes("big")
}

/// Reads all that can be read, holding at most `budget` bytes.
fn read_fully(bytes: &[u8], budget: usize) -> Reading {
    let copy = bytes.to_vec();
    let reopen = move |offset| {
        let rest = copy[usize::try_from(offset).unwrap()..].to_vec();
        Ok(Box::new(Cursor::new(rest)) as _)
    };
    let stream = Stream {
        reader: &mut &*bytes,
        size: bytes.len() as u64,
        reopen: &reopen,
        budget,
    };
    let depth = Depth {
        cpu: true,
        exports: true,
    };
    read(stream, depth, &SpareBlocks::default()).unwrap()
}

#[test]
fn tools_a_small_memory_budget_does_not_change_the_result() {
    need!("cc");
    let library = big_library();
    assert_eq!(
        format!("{:?}", read_fully(&library, 0)),
        format!("{:?}", read_fully(&library, 1 << 30))
    );
}

#[test]
fn tools_the_library_gives_every_export_when_asked_and_otherwise_only_pythons() {
    need!("cc");
    let project = compile("so two 'int f() { return 1; } int PyInit_two() { return 2; }'");
    let ours = |binary: &Binary| {
        let image = &binary.images[0];
        let mut names = image.python_exports.clone();
        names.extend(image.all_exports().map(str::to_owned));
        names.retain(|name| !name.starts_with('_'));
        names.sort();
        names.dedup();
        names
    };
    let Reading::Binary(binary) = read_fully(&project.read_bytes("two"), 1 << 30) else {
        panic!("the library is not read as a binary");
    };
    assert_eq!(ours(&binary), ["PyInit_two", "f"]);

    let container = Container::open(&project.root.join("two")).unwrap();
    for (exports, expected) in [(true, &["PyInit_two", "f"][..]), (false, &["PyInit_two"])] {
        let facts = Facts::gather(
            &container,
            Depth {
                cpu: false,
                exports,
            },
        )
        .unwrap();
        let Contents::Binary(binary) = &facts.entries[0].contents else {
            panic!("the library is not read as a binary");
        };
        assert_eq!(ours(binary), expected);
    }
}

#[test]
fn tools_a_damaged_binary_never_causes_a_panic() {
    need!("cc", ".tools/venv");
    let script = r"
        so elf 'int puts(); int f() { puts(0); }'
        dylib macho aarch64-macos.11.0 'int f() {}'
        dll pe.dll x86_64 python3.dll PyList_New
        ar rc static w.obj
    ";
    let project = compile(script);
    let originals = ["elf", "macho", "pe.dll", "static"].map(|file| project.read_bytes(file));
    let mut malformed = 0;
    for (seed, original) in (0..8000).zip(originals.iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = original.clone();
        for _ in 0..6 {
            let index = random.usize(..bytes.len().min(2048));
            bytes[index] = random.choice([0, 0xff, 0x7f, 1]).unwrap();
        }
        if matches!(read_fully(&bytes, 0), Reading::Malformed(_)) {
            malformed += 1;
        }
    }
    assert!(malformed > 100);
}

#[test]
fn tools_a_library_with_segments_after_its_section_headers_is_read_in_one_pass() {
    need!("cc");
    // Move the section headers into the data, far before the dynamic segment, as patchelf does.
    let mut bytes = big_library();
    let e_shoff = 40..48;
    let old_offset = u64::from_le_bytes(bytes[e_shoff.clone()].try_into().unwrap());
    let new_offset = 4 << 20;
    bytes.copy_within(usize::try_from(old_offset).unwrap().., new_offset);
    bytes[e_shoff].copy_from_slice(&(new_offset as u64).to_le_bytes());

    let stream = Stream {
        reader: &mut &*bytes,
        size: bytes.len() as u64,
        reopen: &|offset| panic!("the reader went back to {offset}"),
        budget: 0,
    };
    let Reading::Binary(binary) = read(stream, Depth::default(), &SpareBlocks::default()).unwrap()
    else {
        panic!("the library was not read as a binary")
    };
    let imports = &binary.images[0].imports;
    assert!(imports.iter().any(|import| import.name == "puts"));
}
