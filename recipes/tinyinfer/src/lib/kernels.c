#include "kernels.h"

#include "tinyinfer.h"

static float dot_plain(const float *a, const float *b, size_t count) {
    float sum = 0;
    for (size_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

#ifdef TINYINFER_AVX2
#include <cpuid.h>
#include <immintrin.h>

__attribute__((target("avx2,fma"))) static float dot_avx2(const float *a, const float *b, size_t count) {
    __m256 sums = _mm256_setzero_ps();
    size_t i = 0;
    for (; i + 8 <= count; i += 8) sums = _mm256_fmadd_ps(_mm256_loadu_ps(a + i), _mm256_loadu_ps(b + i), sums);
    float lanes[8], sum = dot_plain(a + i, b + i, count - i);
    _mm256_storeu_ps(lanes, sums);
    for (int lane = 0; lane < 8; lane++) sum += lanes[lane];
    return sum;
}

/* The processor must have the instructions, and the system must save their registers. */
static int has_avx2(void) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_FMA)) return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}
#endif

dot_kernel choose_kernel(void) {
#ifdef TINYINFER_AVX2
    if (has_avx2()) return dot_avx2;
#endif
    return dot_plain;
}

const char *tinyinfer_kernel(void) { return choose_kernel() == dot_plain ? "plain" : "avx2"; }
