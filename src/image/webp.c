// libwebp's animation decoder reads still images too, as one frame.
#include <errno.h>
#include <webp/demux.h>

#include "image/decoders.h"

// Only errno tells whether the decoder failed for lack of memory.
static bool fail_decoding(const char *cause, Error *error) {
    return errno == ENOMEM ? fail_memory(error) : fail(error, "the WebP image is %s", cause);
}

static int find_orientation(const WebPDemuxer *demuxer) {
    WebPChunkIterator exif;
    if (!WebPDemuxGetChunk(demuxer, "EXIF", 1, &exif))
        return 0;
    int orientation = exif_orientation((Text){(const char *)exif.chunk.bytes, exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
    return orientation;
}

static bool read_first_frame(WebPAnimDecoder *decoder, Decoded *decoded, Error *error) {
    WebPAnimInfo info;
    uint8_t *pixels;
    int time;
    if (!WebPAnimDecoderGetInfo(decoder, &info) || !WebPAnimDecoderGetNext(decoder, &pixels, &time))
        return fail_decoding("damaged: its pixels cannot be decoded", error);
    if (!image_allocate(&decoded->image, info.canvas_width, info.canvas_height, CHANNELS, error))
        return false;
    image_flatten(&decoded->image, pixels);
    decoded->orientation = find_orientation(WebPAnimDecoderGetDemuxer(decoder));
    return true;
}

bool decode_webp(Decoded *decoded, Text file, Error *error) {
    WebPData data = {(const uint8_t *)file.data, file.length};
    int width, height;
    if (!WebPGetInfo(data.bytes, data.size, &width, &height))
        return fail(error, "the WebP image is damaged: its header is not valid");
    if (!image_check_size(width, height, error))
        return false;
    errno = 0;
    WebPAnimDecoder *decoder = WebPAnimDecoderNew(&data, NULL);
    if (!decoder)
        return fail_decoding("damaged or cut short", error);
    bool valid = read_first_frame(decoder, decoded, error);
    WebPAnimDecoderDelete(decoder);
    return valid;
}
