// The codec for compressed weight tiles. It lies here so that the tensor library itself needs only libc.
#include <lz4.h>
#include <lz4hc.h>

#include <inlay/tensor.h>

static int32_t compress(const void *from, int32_t size, void *to, int32_t capacity) {
    return LZ4_compress_HC(from, to, size, capacity, LZ4HC_CLEVEL_DEFAULT);
}

static int32_t expand(const void *from, int32_t size, void *to, int32_t capacity) {
    return LZ4_decompress_safe(from, to, size, capacity);
}

const inlay_codec *inlay_lz4(void) {
    static const inlay_codec codec = {compress, expand};
    return &codec;
}
