// A model's folder: its configs, its index and the headers of its safetensors files.
#include "support/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    use_model(put_folder("model", (Text){(const char *)data, size}));
    return 0;
}
