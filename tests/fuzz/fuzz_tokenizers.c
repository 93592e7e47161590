// A text to encode and decode, and then the files of a tokenizer.
#include "support/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Text input = {(const char *)data, size}, text = take_part(&input);
    use_tokenizer(put_folder("model", input), text);
    return 0;
}
