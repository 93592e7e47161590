// Weights [n][k] as independently compressed tiles:
//
//     CompressedHeader   uint64_t ends[tiles]   the tiles, in row-major order
//
// A tile is row-major, and clipped at the matrix's edges. One that would not shrink is stored as it is.
#pragma once

#include "tensor/descriptor.h"

typedef struct {
    uint32_t magic;
    Type type;
    int32_t rows, columns, tile_rows, tile_columns;
} CompressedHeader;

typedef struct {
    CompressedHeader header;
    inlay_codec codec;
} Compressed;

static inline size_t compressed_tile_bytes(const CompressedHeader *header) {
    return (size_t)header->tile_rows * header->tile_columns * type_bytes(header->type);
}

// `weights` is strided, and `data` is its buffer.
bool compressed_write(const Descriptor *weights, const void *data, const inlay_codec *codec, int tiling_n, int tiling_k,
                      Buffer *out, Error *error);

// Checks the header and the index, and that every tile expands.
bool compressed_open(Compressed *out, const inlay_codec *codec, const uint8_t *data, size_t size, Error *error);

// Expands rows [first, end) into row-major `out`. `room` holds one tile. False if a tile is damaged.
bool compressed_read(const Compressed *compressed, const uint8_t *data, int first, int end, uint8_t *room,
                     uint8_t *out);
