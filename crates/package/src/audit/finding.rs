//! What an audit can find. The codes are stable, and docs/findings.md is generated from this table.

use std::fmt;

use serde::Serialize;

/// How serious a finding is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The package is not published as it is. It is refused, unless a corrected tag fixes the problem.
    Error,
    /// The package is published, and the user is told.
    Warning,
}

/// Defines `Code` from a table. Each row has the variant, its name in output, its usual severity, what it means,
/// and how to fix it. Findings of one severity are sorted in the order of the rows.
macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident $meaning:literal $fix:literal)*) => {
        /// The kind of problem that a finding is about.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Code {
            $(#[doc = $meaning] #[serde(rename = $name)] $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Returns the stable name that is used in output, such as `glibc-too-new`.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Returns the severity that a finding has unless the meaning names an exception.
            pub fn usual_severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity,)* }
            }

            /// Returns a description of the problem.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }

            /// Returns advice on how to fix the problem.
            pub fn fix(self) -> &'static str {
                match self { $(Self::$variant => $fix,)* }
            }
        }
    };
}

codes! {
    Unreadable "unreadable" Error
        "The file is cut short, damaged, or not the format that its name says"
        "build or download it again"
    PastLimit "past-limit" Error
        "The package exceeds a limit on members, size or nesting"
        "split it into several packages"
    PathEscapes "path-escapes" Error
        "A member's path is absolute or has `..`"
        "pack it with relative paths that have no `..`"
    DuplicateMember "duplicate-member" Error
        "Two members have one name, or a member lies below a file or symlink"
        "pack each path once"
    SpecialFile "special-file" Error
        "A member is a device, pipe or socket"
        "leave it out"
    BackslashInName "backslash-in-name" Error
        "A member's path has a backslash. Only a warning in a zip archive, where packaging corrects it"
        "pack it with a tool that writes `/`"
    CaseCollision "case-collision" Error
        "Two names differ only in letter case. Only a warning for Linux"
        "rename one: Windows and macOS would keep only one of them"
    WindowsName "windows-name" Warning
        "A path is too long for Windows, or has a name that Windows reserves. An error if it is too long for any system"
        "shorten or rename it"
    BrokenSymlink "broken-symlink" Error
        "A link leads to nothing"
        "pack its target, or leave the link out"
    EscapingSymlink "escaping-symlink" Error
        "A symlink is absolute, leaves the package, or loops"
        "make it relative, to a file in the package"
    BuildPath "build-path" Warning
        "A CMake, pkg-config or libtool file names a path of the build machine"
        "use paths relative to `${CMAKE_CURRENT_LIST_DIR}` or `${pcfiledir}`; bundling does that for an archive's own prefix and libraries"
    OutsidePackage "outside-package" Warning
        "An archive's CMake or pkg-config file needs a package or a library that the archive lacks"
        "bundle it, with `--include` if no binary needs it, or install its headers and config files into the archive too; if users must install it, name it in `require.external` (`--external`)"
    MalformedBinary "malformed-binary" Error
        "A member starts as a binary and cannot be read as one"
        "build it again; a tool may have cut it short"
    NotABinary "not-a-binary" Warning
        "A member is named like a library and is not one"
        "pack the library itself, not a Git LFS pointer or a link saved as text"
    BadWheelName "bad-wheel-name" Error
        "The file name is not a wheel's"
        "name it `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl`, with a PEP 440 version"
    BadMetadata "bad-metadata" Error
        "`METADATA` or `WHEEL` is missing, or the wheel has something that pip or uv refuses"
        "build the wheel with a build back end"
    NameMismatch "name-mismatch" Error
        "The file name, the `.dist-info` folder and `METADATA` disagree on the project or version"
        "give the wheel its original name; renaming does not change what is inside"
    WheelTagMismatch "wheel-tag-mismatch" Error
        "The tags in `WHEEL` are not those of the file name. Only a warning if they are for the same platform"
        "retag the wheel, do not rename it; `nightwheel upload` rewrites both"
    RecordMismatch "record-mismatch" Error
        "`RECORD` shows that a file has changed or is gone. Only a warning for a row that is missing, oddly spelt or about the metadata, which packaging mends"
        "build the wheel again, or edit it with `wheel unpack` and `wheel pack`"
    WrongPlatform "wrong-platform" Error
        "The binaries are for another platform than the tag's or the job's"
        "check the compiler's target, or correct the tag"
    ForeignBinary "foreign-binary" Warning
        "Another platform's binary is carried as data. It does not count toward the tag"
        "leave it out if nothing uses it"
    NativeInAny "native-in-any" Error
        "A wheel tagged `any` holds native code"
        "build it as a platform wheel"
    UnknownTag "unknown-tag" Warning
        "The tag names no platform that can be proved. An error if the binaries prove another"
        "use a manylinux, musllinux, macOS or Windows tag"
    GlibcTooNew "glibc-too-new" Error
        "A binary needs a newer glibc than the tag says"
        "build against an older glibc, or use the proved tag"
    SymbolVersionTooNew "symbol-version-too-new" Error
        "A binary needs a newer libstdc++, libgcc, libatomic or zlib than the tag allows"
        "build with an older toolchain, link that library statically, or use the proved tag"
    LibraryTooNew "library-too-new" Error
        "A binary needs a system library that only later policies allow"
        "bundle the library, or use the proved tag"
    ForbiddenSymbol "forbidden-symbol" Error
        "A binary uses a symbol that not all systems of the tag export"
        "avoid the symbol, or bundle its library"
    PrivateSymbol "private-symbol" Warning
        "A binary uses a `GLIBC_PRIVATE` symbol, which any glibc release may drop. It does not count toward the tag"
        "use a public function instead"
    MuslTooNew "musl-too-new" Error
        "A binary needs musl 1.2 and the tag says 1.1"
        "use the proved tag"
    GlibcUnproved "glibc-unproved" Warning
        "The package holds only static libraries or objects, which name no glibc version"
        "ship a shared library beside them to get a manylinux tag"
    IsaLevel "isa-level" Error
        "A binary is marked to load only on x86-64-v3 or later, which no tag can say. Only a warning for v2"
        "lower `-march`, or state the level in `require.cpu`"
    ExecutableStack "executable-stack" Warning
        "A binary asks for an executable stack; glibc 2.41 refuses to `dlopen` such a library"
        "link with `-Wl,-z,noexecstack`"
    StrandedPayload "stranded-payload" Warning
        "An ELF file had bytes appended to it, such as a zip file, and a tool has since added tables after them. A program that looks for them at its end does not find them"
        "bundle the original with nightwheel, or append them after the last change"
    AbsoluteRunPath "absolute-run-path" Warning
        "A run path points outside the package"
        "make it start with `$ORIGIN` or `@loader_path`"
    OutsideLibrary "outside-library" Warning
        "A needed library is in neither the package nor the platform. An error once `require.external` is set"
        "bundle it (`bundle = true`, `--bundle`) or link it statically; only if a driver or a required package always supplies it, name it in `require.external` (`--external`)"
    UnreachableLibrary "unreachable-library" Warning
        "A needed library is in the package, but no run path leads to it, or it is not beside the Windows program that needs it"
        "add a run path or a copy, as bundling does, unless Python code loads the library first"
    DuplicateLibrary "duplicate-library" Warning
        "Copies of one library are needed under different names, so a process can load it twice, each with its own state"
        "link everything to one of the names, as bundling does"
    MissingLibrary "missing-library" Error
        "A binary names a place in the package, and the library is not there"
        "bundle it at that place"
    AbsoluteLibraryPath "absolute-library-path" Warning
        "A binary links to a library by a path on the build machine, such as Homebrew's"
        "bundle the library, and link to it through `@loader_path` or `$ORIGIN`"
    MacosTooNew "macos-too-new" Error
        "A binary needs a newer macOS or iOS than the tag says"
        "set `MACOSX_DEPLOYMENT_TARGET` for everything that is bundled, or use the proved tag"
    MacosMinor "macos-minor" Warning
        "A binary needs a minor release of macOS 11 or later, which no tag can say"
        "set `MACOSX_DEPLOYMENT_TARGET` to a major release"
    MacosTagUnused "macos-tag-unused" Error
        "No installer looks for this macOS tag"
        "use the proved tag: from 11 on the minor version is 0, and arm64 starts at 11"
    MissingSlice "missing-slice" Error
        "A binary in a `universal2` package lacks an architecture"
        "build it for both, and join them with `lipo`"
    UnsignedArm64 "unsigned-arm64" Error
        "An arm64 Mach-O file has no code signature, so macOS will not load it"
        "run `codesign -s - FILE` after the last change to it"
    RepeatedLoadCommand "repeated-load-command" Warning
        "A Mach-O file names one run path or library twice, which macOS 15.4 and later can refuse. An error if it was linked with the SDK of macOS 26 or later"
        "bundle it, or give the linker each `-rpath` and library once"
    OldRuntime "old-runtime" Warning
        "The package's Visual C++ runtime is older than the toolset of a binary that uses it, which can then crash"
        "replace it with the copy from that toolset's `VCToolsRedistDir`, or leave it out and let bundling take that"
    SharedNamespace "shared-namespace" Warning
        "The `__init__.py` of a namespace package tells Windows where the DLLs are, and installing another wheel of that namespace overwrites it"
        "bundle the original wheel with nightwheel, or move that code into the wheel's own package"
    DebugRuntime "debug-runtime" Error
        "A binary imports a debug runtime, which users do not have"
        "build in the Release configuration"
    PythonDllMismatch "python-dll-mismatch" Error
        "A binary imports the DLL of another Python than the tag's"
        "build with the Python of the tag; an abi3 module links `python3.dll`"
    ExtensionMismatch "extension-mismatch" Error
        "The Python of the tag would not import an extension module with this suffix"
        "build the wheel with the Python, and for the platform, that its tag names"
    NotStableAbi "not-stable-abi" Error
        "An abi3 wheel uses a symbol outside the stable ABI"
        "define `Py_LIMITED_API`, or drop the abi3 tag"
    StableAbiTooNew "stable-abi-too-new" Error
        "An abi3 wheel uses a symbol that joined the stable ABI after the Python of its tag. Only a warning if that Python is known to have the symbol"
        "raise the Python tag, or lower `Py_LIMITED_API`"
    CudaMismatch "cuda-mismatch" Error
        "The variant or `require.cuda` names a CUDA or cuDNN version or an architecture that the binaries contradict"
        "build with the toolkit and architectures that it names, or rename the variant"
    CudaUnproved "cuda-unproved" Warning
        "The variant names something of CUDA that the binaries neither show nor contradict"
        "check that the build turned CUDA on"
    RequireGlibc "require-glibc" Error
        "A binary needs a newer glibc than `require.glibc`"
        "build against an older glibc, or raise `require.glibc`"
    RequireMacos "require-macos" Error
        "A binary needs a newer macOS than `require.macos`"
        "lower `MACOSX_DEPLOYMENT_TARGET`, or raise `require.macos`"
    RequireCpu "require-cpu" Error
        "The code uses instructions above `require.cpu`"
        "lower `-march`; if the code chooses at run time, raise `require.cpu`"
    TooLarge "too-large" Error
        "The file is larger than `require.max_size`"
        "strip the binaries, build for fewer architectures, or raise `require.max_size`"
}

/// One problem that an audit found.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// How serious it is.
    pub severity: Severity,
    /// What kind of problem it is.
    pub code: Code,
    /// The member that has the problem, unless it is one of the whole package.
    pub member: Option<String>,
    /// The symbol, library, path or instruction that causes it, if there is one.
    pub symbol: Option<String>,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub fix: &'static str,
    /// Whether it is about what the file's name claims, so that publishing under a corrected name fixes it.
    #[serde(skip)]
    pub about_claim: bool,
}

impl Finding {
    /// Returns a finding about the whole package, with the usual severity of `code`.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            severity: code.usual_severity(),
            code,
            member: None,
            symbol: None,
            message: on_one_line(&message.into()),
            fix: code.fix(),
            about_claim: false,
        }
    }

    /// Returns a finding about one member. Its message is the member's name followed by `problem`.
    pub(super) fn about(code: Code, member: &str, problem: impl fmt::Display) -> Self {
        Self {
            member: Some(member.to_owned()),
            ..Self::new(code, format!("`{member}` {problem}"))
        }
    }

    pub(super) fn with_symbol(self, symbol: Option<&str>) -> Self {
        Self {
            symbol: symbol.map(str::to_owned),
            ..self
        }
    }

    /// Makes the finding an error if `is_error` holds, and otherwise a warning.
    pub(super) fn error_if(mut self, is_error: bool) -> Self {
        self.severity = if is_error {
            Severity::Error
        } else {
            Severity::Warning
        };
        self
    }

    /// Marks the finding as one that publishing under a corrected name fixes.
    pub(super) fn about_claim(self) -> Self {
        Self {
            about_claim: true,
            ..self
        }
    }

    /// Whether the finding is an error and not a warning.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// A message quotes names from the package. A line break in one could pass for a command to a CI system.
fn on_one_line(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{}]", self.message, self.code.as_str())
    }
}
