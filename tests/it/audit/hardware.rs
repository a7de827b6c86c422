//! The GPU architectures and CPU instruction sets that a binary needs.

use serde_json::json;

use crate::support::compilers::compile;

/// Builds `k.so`, with kernels for four architectures. Its relocatable section does not count.
const CUDA_LIBRARY: &str = r#"
images=
for sm in 75 90a 100f 100a; do
    echo "
        .version 8.8
        .target sm_$sm
        .address_size 64
        .visible .entry k() { ret; }
    " >$sm.ptx
    ptxas -arch sm_$sm $sm.ptx -o $sm.cubin
    images+=" --image3=kind=elf,sm=$sm,file=$sm.cubin"
done
fatbinary --create k.fatbin -64 $images --image3=kind=ptx,sm=90a,file=90a.ptx

printf '%s\n' '.version 8.8' '.target sm_80' >80.ptx
fatbinary --create rel.fatbin -64 --image3=kind=ptx,sm=80,file=80.ptx

so libcudart.so.12 'int c() {}' -Wl,-soname,libcudart.so.12
so k.so '
    asm(".section .nv_fatbin,\"a\"; .incbin \"k.fatbin\";"
        ".section __nv_relfatbin,\"a\"; .incbin \"rel.fatbin\"; .text");
    int c();
    int f() { return c(); }
' libcudart.so.12
"#;

#[test]
fn tools_gpu_architectures_are_read_with_their_suffixes_and_checked_against_the_variant() {
    need!("cc", "ptxas", "fatbinary", "cuobjdump");
    let project = compile(CUDA_LIBRARY);
    project
        .sh("cuobjdump -lelf k.so")
        .prints("sm_75")
        .prints("sm_90a")
        .prints("sm_100a");
    let expected = json!({
        "sass": ["sm_75", "sm_90a", "sm_100a", "sm_100f"],
        "ptx": ["compute_90a"],
        "runtime": [12],
        "cudnn": [],
    });
    assert_eq!(
        project.nw(0, "inspect --json k.so").json()[0]["cuda"],
        expected
    );

    let mismatches = |options: &str| {
        let verdict = project.verdict(&format!("--external 'libcu*' {options} k.so"));
        verdict.contains("CUDA-MISMATCH")
    };
    assert!(!mismatches("--variant cu126_sm75"));
    assert!(mismatches("--variant cu118"));
    assert!(mismatches("--variant cu126_sm86"));
    assert!(mismatches("--variant sm90"));
    assert!(!mismatches("--require-cuda 12,sm_90a"));
    assert!(mismatches("--require-cuda sm_100"));
}

/// Builds one loop as a library for each level, and with AVX2 as `libs.a`.
const VECTOR_LOOPS: &str = r"
for level in x86-64 x86-64-v3 x86-64-v4; do
    so $level.so '
        void f(float *restrict a, float *restrict b) {
            for (int i = 0; i < 999; i++) a[i] += b[i] * b[i];
        }
    ' -O3 -march=$level
done
cc -O3 -mavx2 -c c.c
ar rc libs.a c.o
";

#[test]
fn tools_the_instruction_set_level_is_reported_and_is_an_error_only_on_request() {
    need!("cc");
    let project = compile(VECTOR_LOOPS);
    for level in ["x86-64", "x86-64-v3", "x86-64-v4"] {
        let reports = project
            .nw(0, &format!("inspect --cpu --json {level}.so"))
            .json();
        assert_eq!(reports[0]["cpu"]["level"], level);
    }
    assert_eq!(
        project.verdict("--require-cpu avx2 x86-64-v4.so"),
        "manylinux_2_5_x86_64 REQUIRE-CPU"
    );
    assert_eq!(
        project.verdict("--require-cpu noavx libs.a"),
        "linux_x86_64 REQUIRE-CPU glibc-unproved"
    );
}
