/* Runs a network whose answer is known, through the shared library. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "tinyinfer.h"

/* |x0 - x8| + 1. Nine inputs fill one AVX2 register and leave one over. */
static const struct {
    char magic[4];
    uint32_t layers, first[3];
    float first_numbers[20];
    uint32_t second[3];
    float second_numbers[3];
} network = {{'T', 'I', 'N', 'Y'}, 2, {9, 2, 1}, {[0] = 1, [8] = -1, [9] = -1, [17] = 1}, {2, 1, 0}, {1, 1, 1}};

int main(void) {
    const float input[9] = {2, 9, 9, 9, 9, 9, 9, 9, 7};
    float output = 0;
    tinyinfer_model *model = tinyinfer_load(&network, sizeof network);
    int right = model && tinyinfer_run(model, input, &output) == 0 && output == 6;
    tinyinfer_free(model);
    puts(right ? tinyinfer_kernel() : "wrong answer");
    return !right;
}

#ifdef TINYINFER_NO_STARTUP
void __main(void) {}
void start(void) { exit(main()); }
#endif
