#include <png.h>
#include <stdlib.h>

#include "image/decoders.h"

static void give_up(png_structp png, const char *cause) {
    error_set(png_get_error_ptr(png), "the PNG image is damaged: %s", cause);
    png_longjmp(png, 1);
}

// libpng would call the image damaged, or go on without a chunk such as the one that turns it.
static png_voidp allocate(png_structp png, png_alloc_size_t size) {
    void *memory = malloc(size);
    if (!memory)
        fail_memory(png_get_mem_ptr(png));
    return memory;
}

static void ignore_warning(png_structp png, const char *warning) {
    (void)png, (void)warning;
}

static void read_bytes(png_structp png, png_bytep out, size_t count) {
    Text *rest = png_get_io_ptr(png);
    if (count > rest->length)
        png_error(png, "it is cut short");
    memcpy(out, rest->data, count);
    *rest = text_slice(*rest, count, rest->length);
}

static bool read_pixels(png_structp png, png_infop info, Decoded *decoded, Error *error) {
    // Text and colour profiles are not used, so they are not inflated either.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    Image *image = &decoded->image;
    if (!image_allocate(image, png_get_image_width(png, info), png_get_image_height(png, info), 4, error))
        return false;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, UINT8_MAX, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < image->size.height; y++)
            png_read_row(png, image->pixels + (size_t)y * image->size.width * 4, NULL);
    png_read_end(png, info);
    image_flatten(image, image->pixels);
    png_bytep exif;
    png_uint_32 length;
    if (png_get_eXIf_1(png, info, &length, &exif))
        decoded->orientation = exif_orientation((Text){(const char *)exif, length});
    return true;
}

static bool read_or_escape(png_structp png, png_infop info, Decoded *decoded, Text *file, Error *error) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_read_fn(png, file, read_bytes);
    return read_pixels(png, info, decoded, error);
}

bool decode_png(Decoded *decoded, Text file, Error *error) {
    png_structp png =
        png_create_read_struct_2(PNG_LIBPNG_VER_STRING, error, give_up, ignore_warning, error, allocate, NULL);
    png_infop info = png_create_info_struct(png);
    bool valid = info ? read_or_escape(png, info, decoded, &file, error) : fail_memory(error);
    png_destroy_read_struct(&png, &info, NULL);
    return valid && !failed(error);
}
