#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "tinyinfer.h"

enum { MOST_LAYERS = 64, WIDEST = 1 << 16 };

struct layer {
    uint32_t inputs, outputs, relu;
    float numbers[]; /* The weights, and then the biases. */
};

struct tinyinfer_model {
    void *bytes;
    const struct layer *layers[MOST_LAYERS];
    uint32_t count, widest;
    dot_kernel dot;
};

static int find_layers(tinyinfer_model *model, size_t size) {
    size_t offset = 8;
    memcpy(&model->count, (char *)model->bytes + 4, 4);
    if (memcmp(model->bytes, "TINY", 4) != 0 || model->count == 0 || model->count > MOST_LAYERS) return 0;
    for (uint32_t i = 0; i < model->count; i++) {
        if (size - offset < sizeof(struct layer)) return 0;
        const struct layer *layer = model->layers[i] = (const struct layer *)((char *)model->bytes + offset);
        if (!layer->inputs || layer->inputs > WIDEST || !layer->outputs || layer->outputs > WIDEST) return 0;
        if (layer->relu > 1 || (i > 0 && layer->inputs != model->layers[i - 1]->outputs)) return 0;
        uint64_t length = sizeof *layer + ((uint64_t)layer->inputs + 1) * layer->outputs * sizeof(float);
        if (length > size - offset) return 0;
        offset += (size_t)length;
        if (layer->outputs > model->widest) model->widest = layer->outputs;
    }
    return offset == size;
}

tinyinfer_model *tinyinfer_load(const void *bytes, size_t size) {
    tinyinfer_model *model = size < 8 ? NULL : calloc(1, sizeof *model);
    if (model && (model->bytes = malloc(size))) {
        memcpy(model->bytes, bytes, size);
        model->dot = choose_kernel();
        if (find_layers(model, size)) return model;
    }
    tinyinfer_free(model);
    return NULL;
}

void tinyinfer_free(tinyinfer_model *model) {
    if (model) free(model->bytes);
    free(model);
}

size_t tinyinfer_inputs(const tinyinfer_model *model) { return model->layers[0]->inputs; }

size_t tinyinfer_outputs(const tinyinfer_model *model) { return model->layers[model->count - 1]->outputs; }

int tinyinfer_run(const tinyinfer_model *model, const float *input, float *output) {
    float *scratch = malloc(2 * model->widest * sizeof(float));
    if (!scratch) return -1;
    for (uint32_t i = 0; i < model->count; i++) {
        const struct layer *layer = model->layers[i];
        const float *biases = layer->numbers + (size_t)layer->inputs * layer->outputs;
        float *result = scratch + i % 2 * model->widest;
        for (size_t row = 0; row < layer->outputs; row++) {
            float value = model->dot(layer->numbers + row * layer->inputs, input, layer->inputs) + biases[row];
            result[row] = layer->relu && value < 0 ? 0 : value;
        }
        input = result;
    }
    memcpy(output, input, tinyinfer_outputs(model) * sizeof(float));
    free(scratch);
    return 0;
}
