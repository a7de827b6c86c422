#include <stddef.h>

typedef float (*dot_kernel)(const float *a, const float *b, size_t count);

/* The fastest kernel that this build has and this processor runs. */
dot_kernel choose_kernel(void);
