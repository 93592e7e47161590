// unpack TYPE_ID FILE: writes the file's blocks to standard output as floats.
#include <stdio.h>
#include <stdlib.h>

#include "base/mapping.h"
#include "quant/format.h"

int main(int count, char **arguments) {
    Error error = {0};
    Mapping file;
    const Format *format = count == 3 ? format_find(strtoul(arguments[1], NULL, 10)) : NULL;
    if (!format || !mapping_open(&file, arguments[2], &error)) {
        fprintf(stderr, "%s\n", format ? error.message : "usage: unpack TYPE_ID FILE");
        return 1;
    }
    size_t length = file.size / format->block_bytes * format->block_length;
    float *values = malloc(length * sizeof *values);
    if (values)
        format_to_floats(format, file.bytes, length, values);
    bool written = values && fwrite(values, sizeof *values, length, stdout) == length;
    free(values);
    mapping_close(&file);
    return !written;
}
