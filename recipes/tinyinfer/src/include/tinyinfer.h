/* tinyinfer: loads a dense network's weights and runs it.
 *
 * A model is "TINY", a layer count, and then for each layer its inputs, outputs and activation
 * (0: none, 1: ReLU), its weights row by row, and its biases. Counts are 32-bit unsigned integers,
 * and weights are 32-bit floats, all little-endian. */
#ifndef TINYINFER_H
#define TINYINFER_H

#include <stddef.h>

#if defined(_WIN32) && defined(TINYINFER_BUILDING)
#define TINYINFER_API __declspec(dllexport)
#elif defined(_WIN32)
#define TINYINFER_API __declspec(dllimport)
#else
#define TINYINFER_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tinyinfer_model tinyinfer_model;

/* Copies a model from memory. Gives NULL if the bytes are not a model. */
TINYINFER_API tinyinfer_model *tinyinfer_load(const void *bytes, size_t size);
TINYINFER_API void tinyinfer_free(tinyinfer_model *model);

TINYINFER_API size_t tinyinfer_inputs(const tinyinfer_model *model);
TINYINFER_API size_t tinyinfer_outputs(const tinyinfer_model *model);

/* Gives 0, or -1 if there is no memory. Several threads may run one model at once. */
TINYINFER_API int tinyinfer_run(const tinyinfer_model *model, const float *input, float *output);

/* "avx2" or "plain": the kernel that this build uses on this processor. */
TINYINFER_API const char *tinyinfer_kernel(void);

#ifdef __cplusplus
}
#endif

#endif
