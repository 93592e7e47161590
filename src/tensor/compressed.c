#include "tensor/compressed.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC = 0x31546e49, ROW_STEP = 16, COLUMN_STEP = 32, MAX_TILING = 64, MAX_SIZE = 1 << 24 };

typedef struct {
    int row, column, rows, columns;
    size_t bytes;
} Tile;

static int64_t tiles_across(const CompressedHeader *header) {
    return divide_up(header->columns, header->tile_columns);
}

static int64_t tile_count(const CompressedHeader *header) {
    return divide_up(header->rows, header->tile_rows) * tiles_across(header);
}

static Tile tile_at(const CompressedHeader *header, int64_t index) {
    Tile tile = {.row = (int)(index / tiles_across(header)) * header->tile_rows,
                 .column = (int)(index % tiles_across(header)) * header->tile_columns};
    tile.rows = (int)smaller(header->tile_rows, header->rows - tile.row);
    tile.columns = (int)smaller(header->tile_columns, header->columns - tile.column);
    tile.bytes = (size_t)tile.rows * tile.columns * type_bytes(header->type);
    return tile;
}

static uint64_t tile_start(const CompressedHeader *header, const uint8_t *data, int64_t index) {
    uint64_t start = sizeof *header + tile_count(header) * sizeof start;
    if (index > 0)
        memcpy(&start, data + sizeof *header + (index - 1) * sizeof start, sizeof start);
    return start;
}

static bool check_header(const CompressedHeader *header, Error *error) {
    if (!type_is_float(header->type) && header->type != INLAY_S8)
        return fail(error, "the weights must be f32, f16, bf16 or s8");
    if (header->rows < 1 || header->rows > MAX_SIZE || header->columns < 1 || header->columns > MAX_SIZE)
        return fail(error, "the weights' sizes are outside 1 to %d", MAX_SIZE);
    return (header->tile_rows >= ROW_STEP && header->tile_rows <= ROW_STEP * MAX_TILING &&
            header->tile_columns >= COLUMN_STEP && header->tile_columns <= COLUMN_STEP * MAX_TILING) ||
           fail(error, "its tiles' sizes are damaged");
}

static void gather_tile(const Descriptor *weights, const uint8_t *data, Tile tile, uint8_t *out) {
    const int size = type_bytes(weights->type);
    for (int64_t row = tile.row; row < tile.row + tile.rows; row++)
        for (int64_t column = tile.column; column < tile.column + tile.columns; column++, out += size)
            memcpy(out, data + (weights->offset + column * weights->strides[0] + row * weights->strides[1]) * size,
                   size);
}

bool compressed_write(const Descriptor *weights, const void *data, const inlay_codec *codec, int tiling_n, int tiling_k,
                      Buffer *out, Error *error) {
    if (weights->rank != 2 || !descriptor_is_strided(weights))
        return fail(error, "the weights are %s, expected a strided matrix", descriptor_text(weights).text);
    if (tiling_n < 1 || tiling_n > MAX_TILING || tiling_k < 1 || tiling_k > MAX_TILING)
        return fail(error, "the tiling is outside 1 to %d", MAX_TILING);
    const CompressedHeader header = {MAGIC,
                                     weights->type,
                                     (int)smaller(weights->sizes[1], INT32_MAX),
                                     (int)smaller(weights->sizes[0], INT32_MAX),
                                     ROW_STEP * tiling_n,
                                     COLUMN_STEP * tiling_k};
    if (!check_header(&header, error))
        return false;
    uint8_t *plain = malloc(2 * compressed_tile_bytes(&header));
    bool done = plain && buffer_append(out, &header, sizeof header);
    for (int64_t i = 0; done && i < tile_count(&header); i++)
        done = buffer_append(out, &(uint64_t){0}, sizeof(uint64_t));
    for (int64_t i = 0; done && i < tile_count(&header); i++) {
        Tile tile = tile_at(&header, i);
        gather_tile(weights, data, tile, plain);
        errno = 0;
        int32_t size = codec->compress(plain, (int32_t)tile.bytes, plain + tile.bytes, (int32_t)tile.bytes - 1);
        done = size > 0 ? buffer_append(out, plain + tile.bytes, size)
                        : errno != ENOMEM && buffer_append(out, plain, tile.bytes);
        memcpy(out->data + sizeof header + i * sizeof(uint64_t), &(uint64_t){out->length}, sizeof(uint64_t));
    }
    free(plain);
    return done || fail_memory(error);
}

// NULL if it is damaged.
static const uint8_t *expand(const Compressed *compressed, const uint8_t *data, int64_t index, uint8_t *room) {
    const CompressedHeader *header = &compressed->header;
    const uint64_t start = tile_start(header, data, index), size = tile_start(header, data, index + 1) - start;
    const int32_t bytes = (int32_t)tile_at(header, index).bytes;
    if (size == (uint64_t)bytes)
        return data + start;
    return compressed->codec.expand(data + start, (int32_t)size, room, bytes) == bytes ? room : NULL;
}

bool compressed_open(Compressed *out, const inlay_codec *codec, const uint8_t *data, size_t size, Error *error) {
    *out = (Compressed){.codec = *codec};
    const CompressedHeader *header = &out->header;
    if (size >= sizeof *header)
        memcpy(&out->header, data, sizeof *header);
    if (header->magic != MAGIC)
        return fail(error, "it was not made by inlay_compress_weights");
    if (!check_header(header, error))
        return false;
    if (tile_start(header, data, 0) > size)
        return fail(error, "its index is cut short");
    uint8_t *room = malloc(compressed_tile_bytes(header));
    if (!room)
        return fail_memory(error);
    for (int64_t i = 0; i < tile_count(header) && !failed(error); i++) {
        uint64_t start = tile_start(header, data, i), end = tile_start(header, data, i + 1);
        if (end <= start || end > size || end - start > tile_at(header, i).bytes || !expand(out, data, i, room))
            error_set(error, "tile %lld is damaged or cut short", (long long)i);
    }
    free(room);
    return !failed(error);
}

bool compressed_read(const Compressed *compressed, const uint8_t *data, int first, int end, uint8_t *room,
                     uint8_t *out) {
    const CompressedHeader *header = &compressed->header;
    const size_t size = type_bytes(header->type);
    const int64_t across = tiles_across(header);
    for (int64_t i = first / header->tile_rows * across; i < divide_up(end, header->tile_rows) * across; i++) {
        const Tile tile = tile_at(header, i);
        const uint8_t *plain = expand(compressed, data, i, room);
        if (!plain)
            return false;
        for (int64_t row = larger(first, tile.row); row < smaller(end, tile.row + tile.rows); row++)
            memcpy(out + ((row - first) * header->columns + tile.column) * size,
                   plain + (row - tile.row) * tile.columns * size, tile.columns * size);
    }
    return true;
}
