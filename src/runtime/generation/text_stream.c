#include "runtime/generation/text_stream.h"

#include <stdint.h>

#include "base/sizes.h"
#include "files/json_build.h"

// 0 for a byte that cannot begin a character.
static int character_size(uint8_t first) {
    return first < 0x80 ? 1 : first < 0xC2 ? 0 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : first < 0xF5 ? 4 : 0;
}

// The second byte's range is narrower where it would give an overlong form, a surrogate, or more than U+10FFFF.
static bool continues_character(const TextStream *stream, uint8_t byte) {
    uint8_t first = stream->character_length == 1 ? (uint8_t)stream->character[0] : 0;
    return byte >= (first == 0xE0   ? 0xA0
                    : first == 0xF0 ? 0x90
                                    : 0x80) &&
           byte <= (first == 0xED   ? 0x9F
                    : first == 0xF4 ? 0x8F
                                    : 0xBF);
}

static void end_character(TextStream *stream) {
    if (stream->character_length == character_size(stream->character[0]))
        buffer_append(&stream->held, stream->character, stream->character_length);
    else
        buffer_append_text(&stream->held, text_of("\xEF\xBF\xBD"));
    stream->character_length = 0;
}

static void decode(TextStream *stream, char byte) {
    if (stream->character_length && !continues_character(stream, byte))
        end_character(stream);
    stream->character[stream->character_length++] = byte;
    if (stream->character_length >= character_size(stream->character[0]))
        end_character(stream);
}

// How much of the held text comes before the first stop string or, failing that, before what could become one.
static size_t safe_length(TextStream *stream, bool more_may_come) {
    Text held = buffer_text(&stream->held);
    size_t safe = held.length;
    for (size_t at = 0; at < held.length; at++) {
        Text rest = text_slice(held, at, held.length);
        for (const Text *stop = stream->stops; stop && stop < stream->stops + stream->stop_count; stop++) {
            if (text_starts_with(rest, *stop)) {
                stream->stopped_by = stop;
                return at;
            }
            if (more_may_come && at < safe && text_starts_with(*stop, rest))
                safe = at;
        }
    }
    return safe;
}

static bool release(TextStream *stream, bool more_may_come, Buffer *out) {
    Buffer *held = &stream->held;
    size_t length = stream->stopped_by ? 0 : safe_length(stream, more_may_come);
    if (length) {
        buffer_append(out, held->data, length);
        buffer_drop_front(held, length);
        stream->shown_length += length;
    }
    return !held->failed && !out->failed;
}

bool text_stream_push(TextStream *stream, Text bytes, Buffer *out) {
    for (size_t i = 0; i < bytes.length; i++)
        decode(stream, bytes.data[i]);
    return release(stream, true, out);
}

bool text_stream_finish(TextStream *stream, Buffer *out) {
    if (stream->character_length)
        end_character(stream);
    return release(stream, false, out);
}

void text_stream_free(TextStream *stream) {
    buffer_free(&stream->held);
}

bool text_mend(Text bytes, Buffer *out) {
    TextStream stream = {0};
    bool mended = text_stream_push(&stream, bytes, out) && text_stream_finish(&stream, out);
    text_stream_free(&stream);
    return mended;
}

void append_mended_json_string(Buffer *out, Text bytes) {
    Buffer mended = {0};
    out->failed |= !text_mend(bytes, &mended);
    append_json_string(out, buffer_text(&mended));
    buffer_free(&mended);
}
