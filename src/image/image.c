#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "image/decoders.h"

bool image_check_size(int64_t width, int64_t height, Error *error) {
    if (width >= 1 && height >= 1 && larger(width, height) <= MAX_IMAGE_SIDE && width * height <= MAX_IMAGE_PIXELS)
        return true;
    return fail(error, "the image is %" PRId64 "x%" PRId64 " pixels: the limits are %d million in all and %d a side",
                width, height, MAX_IMAGE_PIXELS / 1000000, MAX_IMAGE_SIDE);
}

bool image_allocate(Image *image, int64_t width, int64_t height, int channels, Error *error) {
    if (!image_check_size(width, height, error))
        return false;
    *image = (Image){{(int)width, (int)height}, malloc((size_t)(width * height * channels))};
    return image->pixels || fail_memory(error);
}

void image_free(Image *image) {
    free(image->pixels);
    *image = (Image){0};
}

void image_flatten(Image *image, const uint8_t *pixels) {
    for (size_t i = 0; i < (size_t)image->size.width * image->size.height; i++) {
        int alpha = pixels[4 * i + 3];
        for (int c = 0; c < CHANNELS; c++)
            image->pixels[CHANNELS * i + c] = (uint8_t)((pixels[4 * i + c] * alpha + 255 * (255 - alpha) + 127) / 255);
    }
}

static bool turn_upright(Image *image, int orientation, Error *error) {
    if (orientation < 2)
        return true;
    bool transposes = orientation >= 5;
    bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    int width = image->size.width, height = image->size.height;
    Image upright;
    if (!image_allocate(&upright, transposes ? height : width, transposes ? width : height, CHANNELS, error))
        return false;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            memcpy(image_pixel(&upright, transposes ? y : x, transposes ? x : y),
                   image_pixel(image, from_right ? width - 1 - x : x, from_bottom ? height - 1 - y : y), CHANNELS);
    image_free(image);
    *image = upright;
    return true;
}

static bool has_at(Text file, size_t offset, const char *bytes) {
    return file.length >= offset && text_starts_with(text_slice(file, offset, file.length), text_of(bytes));
}

static bool refuse_format(Text file, Error *error) {
    static const struct {
        size_t offset;
        const char *signature, *name;
    } others[] = {{0, "GIF8", "GIF"},      {0, "BM", "BMP"},       {0, "II*", "TIFF"},      {0, "%PDF", "PDF"},
                  {4, "ftypavif", "AVIF"}, {4, "ftyphei", "HEIC"}, {4, "ftypmif1", "HEIC"}, {0, "<svg", "SVG"}};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (has_at(file, others[i].offset, others[i].signature))
            return fail(error, "%s is not supported: an image must be JPEG, PNG or WebP", others[i].name);
    return fail(error, file.length ? "the data is not a JPEG, PNG or WebP image" : "the image is empty");
}

static bool decode(Decoded *decoded, Text file, Error *error) {
    if (file.length > MAX_IMAGE_BYTES)
        return fail(error, "the image is larger than the limit of %d MiB", MAX_IMAGE_BYTES >> 20);
    if (has_at(file, 0, "\xff\xd8\xff"))
        return decode_jpeg(decoded, file, error);
    if (has_at(file, 0, "\x89PNG"))
        return decode_png(decoded, file, error);
    if (has_at(file, 0, "RIFF") && has_at(file, 8, "WEBP"))
        return decode_webp(decoded, file, error);
    return refuse_format(file, error);
}

bool image_decode(Image *image, Text file, Error *error) {
    Decoded decoded = {0};
    bool valid = decode(&decoded, file, error) && turn_upright(&decoded.image, decoded.orientation, error);
    if (!valid)
        image_free(&decoded.image);
    *image = decoded.image;
    return valid;
}

void image_patch(const Image *image, const Normalisation *normalisation, int left, int top, int side, float *out) {
    for (int c = 0; c < CHANNELS; c++)
        for (int y = top; y < top + side; y++)
            for (int x = left; x < left + side; x++) {
                int value = x < image->size.width && y < image->size.height ? image_pixel(image, x, y)[c] : 0;
                *out++ = ((float)(value * normalisation->scale) - normalisation->mean[c]) / normalisation->deviation[c];
            }
}
