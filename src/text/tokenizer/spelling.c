#include "text/tokenizer/spelling.h"

#include <utf8proc.h>

// Printable Latin-1 spells itself. The rest, in order, take U+0100 onwards: 00 to 20, then 7F to A0, then AD.
enum { LOW_BYTES = 0x100, MIDDLE_BYTES = 0x121, SOFT_HYPHEN = 0x143 };

static int32_t byte_point(int byte) {
    if (byte <= 0x20)
        return LOW_BYTES + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return MIDDLE_BYTES + byte - 0x7F;
    return byte == 0xAD ? SOFT_HYPHEN : byte;
}

void append_byte_spelling(Buffer *buffer, Text bytes) {
    uint8_t *out = buffer_extend(buffer, 2 * bytes.length);
    if (!out)
        return;
    for (size_t i = 0; i < bytes.length; i++)
        out += utf8proc_encode_char(byte_point((uint8_t)bytes.data[i]), out);
    buffer_truncate(buffer, (char *)out - buffer->data);
}

int spelled_byte(int32_t point) {
    if (point < LOW_BYTES)
        return byte_point(point) == point ? point : -1;
    if (point < MIDDLE_BYTES)
        return point - LOW_BYTES;
    if (point < SOFT_HYPHEN)
        return point - MIDDLE_BYTES + 0x7F;
    return point == SOFT_HYPHEN ? 0xAD : -1;
}
