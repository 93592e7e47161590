// An EXIF block is a small TIFF file: a byte order, the offset of a directory, and there a count of 12-byte entries.
#include "image/decoders.h"

enum { ENTRY_BYTES = 12, TAG_ORIENTATION = 0x112, TYPE_LONG = 4 };

// 0 past the end.
static size_t number_at(Text tiff, size_t offset, int bytes) {
    size_t number = 0;
    for (int i = 0; i < bytes && offset + bytes <= tiff.length; i++)
        number = number << 8 | (uint8_t)tiff.data[offset + (tiff.data[0] == 'M' ? i : bytes - 1 - i)];
    return number;
}

int exif_orientation(Text exif) {
    Text prefix = {"Exif\0\0", 6};
    Text tiff = text_starts_with(exif, prefix) ? text_slice(exif, prefix.length, exif.length) : exif;
    if (number_at(tiff, 2, 2) != 42)
        return 0;
    size_t directory = number_at(tiff, 4, 4), count = number_at(tiff, directory, 2);
    for (size_t i = 0, entry = directory + 2; i < count; i++, entry += ENTRY_BYTES) {
        if (number_at(tiff, entry, 2) != TAG_ORIENTATION)
            continue;
        size_t value = number_at(tiff, entry + 8, number_at(tiff, entry + 2, 2) == TYPE_LONG ? 4 : 2);
        return value <= 8 ? (int)value : 0;
    }
    return 0;
}
