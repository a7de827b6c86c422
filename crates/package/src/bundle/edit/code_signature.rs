//! An ad hoc code signature for Mach-O: a hash of each page, and no certificate.
//!
//! It has the form that Apple's linker writes, so `strip` and `install_name_tool` renew it by themselves. The format
//! is defined in <https://github.com/apple-oss-distributions/xnu/blob/main/osfmk/kern/cs_blobs.h>.

use std::io::{BufReader, Read};

use nightwheel_core::Digest;
use object::macho;
use object::write::macho::{CodeDirectory, CodeSignatureEncoder};

use super::error::{Error, narrow};
use super::patched::Patched;

const PAGE_BITS: u8 = 12;
const PAGE_BYTES: u64 = 1 << PAGE_BITS;
const HASH_BYTES: u8 = 32;
const VERSION: macho::CsVersion = macho::CS_SUPPORTSEXECSEG;
/// Where the code directory starts: after the outer header and its one index entry, at a multiple of 8.
const DIRECTORY_OFFSET: u32 = 24;

pub(super) struct AdHocSignature<'a> {
    pub(super) identifier: &'a str,
    /// The number of bytes that are signed. The signature follows them.
    pub(super) code_size: u64,
    /// The size of the `__TEXT` segment.
    pub(super) text_size: u64,
    pub(super) is_program: bool,
}

impl AdHocSignature<'_> {
    fn page_count(&self) -> u64 {
        self.code_size.div_ceil(PAGE_BYTES)
    }

    /// Returns where the hashes start in the signature.
    fn hashes_offset(&self) -> u64 {
        let identifier_offset =
            DIRECTORY_OFFSET + CodeSignatureEncoder.code_directory_size(VERSION);
        (u64::from(identifier_offset) + self.identifier.len() as u64 + 1).next_multiple_of(16)
    }

    /// The size must be known first, because it is in the load commands, which are signed too.
    pub(super) fn size(&self) -> u64 {
        self.hashes_offset() + self.page_count() * u64::from(HASH_BYTES)
    }

    pub(super) fn sign(&self, code: &Patched) -> Result<Vec<u8>, Error> {
        let encoder = CodeSignatureEncoder;
        let size: u32 = narrow(self.size())?;
        let hashes_offset: u32 = narrow(self.hashes_offset())?;
        let directory = CodeDirectory {
            length: size - DIRECTORY_OFFSET,
            version: VERSION,
            flags: macho::CS_ADHOC | macho::CS_LINKER_SIGNED,
            hash_offset: hashes_offset - DIRECTORY_OFFSET,
            ident_offset: encoder.code_directory_size(VERSION),
            n_special_slots: 0,
            n_code_slots: narrow(self.page_count())?,
            code_limit: self.code_size,
            hash_size: HASH_BYTES,
            hash_type: macho::CS_HASHTYPE_SHA256,
            platform: 0,
            page_size: PAGE_BITS,
            scatter_offset: 0,
            team_offset: 0,
            exec_seg_base: 0,
            exec_seg_limit: self.text_size,
            exec_seg_flags: if self.is_program {
                macho::CS_EXECSEG_MAIN_BINARY
            } else {
                macho::CsExecSegFlags(0)
            },
        };

        let mut bytes = Vec::new();
        encoder.signature_super_blob(&mut bytes, size, 1);
        encoder.blob_index(&mut bytes, macho::CSSLOT_CODEDIRECTORY, DIRECTORY_OFFSET);
        bytes.resize(DIRECTORY_OFFSET as usize, 0);
        encoder.code_directory(&mut bytes, &directory);
        bytes.extend(self.identifier.as_bytes());
        bytes.resize(hashes_offset as usize, 0);

        let mut reader = BufReader::with_capacity(1 << 18, code.reader());
        let mut page = Vec::new();
        for _ in 0..self.page_count() {
            page.clear();
            (&mut reader).take(PAGE_BYTES).read_to_end(&mut page)?;
            bytes.extend(Digest::of(&page).bytes());
        }
        Ok(bytes)
    }
}
