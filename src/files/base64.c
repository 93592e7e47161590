#include "files/base64.h"

#include <stdint.h>

bool base64_decode(Text digits, char *out, size_t *length) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t values[UINT8_MAX + 1] = {['-'] = 63, ['_'] = 64}; // One more than each digit's.
    for (int i = 0; alphabet[i]; i++)
        values[(uint8_t)alphabet[i]] = (uint8_t)(i + 1);
    size_t written = 0;
    uint32_t bits = 0, bit_count = 0;
    for (size_t i = 0; i < digits.length; i++) {
        uint32_t value = values[(uint8_t)digits.data[i]];
        if (!value && digits.data[i] != '=' && !byte_is_blank(digits.data[i]))
            return false;
        if (!value)
            continue;
        bits = bits << 6 | (value - 1);
        if ((bit_count += 6) >= 8)
            out[written++] = (char)(bits >> (bit_count -= 8));
    }
    *length = written;
    return true;
}
