// A GGUF file, whose tensors' data is added if it is missing. It is used as a tokenizer and as a model.
#include "support/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const Text file = {(const char *)data, size};
    Error error = {0};
    const char *path = put_file("model.gguf", file, 0);
    Source *source = source_open(path, &error);
    if (size_wanted(&error) > size) {
        put_file("model.gguf", file, size_wanted(&error) - size);
        error_clear(&error);
        source = source_open(path, &error);
    }
    if (!succeeded(source, &error))
        return 0;
    if (metadata_find(&source->metadata, "tokenizer.ggml.tokens"))
        use_tokenizer(path, text_of("<s>ab  a\tÀb's 12 界</s> abab\n\n"));
    if (source->tensor_count)
        use_model(path);
    source_close(source);
    return 0;
}
