#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "image/decoders.h"

// Each scan of a progressive file is a pass over the whole image, however few bytes it has. Encoders write about ten.
enum { MAX_SCANS = 100, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Error *error;
} Reader;

static void give_up(j_common_ptr jpeg) {
    Reader *reader = (Reader *)jpeg;
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        fail_memory(reader->error);
    error_set(reader->error, "the JPEG image is damaged or of an unknown kind: %s", cause);
    longjmp(reader->escape, 1);
}

// libjpeg only warns of data that it lacks, and makes up the pixels. Stray bytes and odd headers lose nothing.
static void check_warning(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL)
        give_up(jpeg);
}

static void limit_scans(j_common_ptr jpeg) {
    Reader *reader = (Reader *)jpeg;
    if (reader->jpeg.input_scan_number <= MAX_SCANS)
        return;
    error_set(reader->error, "the JPEG image has more than %d scans", MAX_SCANS);
    longjmp(reader->escape, 1);
}

// Inks are stored inverted, as Adobe's programs write them.
static void mix_inks(Image *image) {
    for (size_t i = 0; i < (size_t)image->size.width * image->size.height; i++) {
        int light = image->pixels[4 * i + 3];
        for (int c = 0; c < CHANNELS; c++)
            image->pixels[CHANNELS * i + c] = (uint8_t)((image->pixels[4 * i + c] * light + 127) / 255);
    }
}

static bool read_pixels(Reader *reader, Decoded *decoded, Text file) {
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, (const unsigned char *)file.data, file.length);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker && !decoded->orientation; marker = marker->next)
        decoded->orientation = exif_orientation((Text){(const char *)marker->data, marker->data_length});
    int channels = jpeg->num_components == 4 ? 4 : CHANNELS;
    jpeg->out_color_space = channels == 4 ? JCS_CMYK : JCS_RGB;
    if (!image_allocate(&decoded->image, jpeg->image_width, jpeg->image_height, channels, reader->error))
        return false;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        uint8_t *row = decoded->image.pixels + (size_t)jpeg->output_scanline * jpeg->output_width * channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (channels == 4)
        mix_inks(&decoded->image);
    return true;
}

static bool read_or_escape(Reader *reader, Decoded *decoded, Text file) {
    if (setjmp(reader->escape))
        return false;
    return read_pixels(reader, decoded, file);
}

bool decode_jpeg(Decoded *decoded, Text file, Error *error) {
    Reader reader = {.progress.progress_monitor = limit_scans, .error = error};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = give_up;
    reader.errors.emit_message = check_warning;
    bool valid = read_or_escape(&reader, decoded, file);
    jpeg_destroy_decompress(&reader.jpeg);
    return valid;
}
