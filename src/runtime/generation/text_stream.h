// Turns tokens' bytes into text that is safe to show: valid UTF-8, with no part of a stop string.
#pragma once

#include "base/buffer.h"

// Zeroed but for the stop strings, it is ready to use.
typedef struct {
    const Text *stops; // Valid UTF-8, and none is empty.
    size_t stop_count;
    const Text *stopped_by; // Once this is set, nothing more comes out.
    Buffer held;            // Text that may be the start of a stop string.
    size_t shown_length;    // Of all that has come out.
    char character[4];      // An unfinished one.
    int character_length;
} TextStream;

// Both append what can now be shown to `out`, and are false when memory runs out. Bytes that are not UTF-8 become
// U+FFFD, as in Hugging Face's decoders.
bool text_stream_push(TextStream *stream, Text bytes, Buffer *out);
bool text_stream_finish(TextStream *stream, Buffer *out);

void text_stream_free(TextStream *stream);

// Appends the bytes as valid UTF-8.
bool text_mend(Text bytes, Buffer *out);

// The same, as a JSON string. A failure is left in `out`.
void append_mended_json_string(Buffer *out, Text bytes);
