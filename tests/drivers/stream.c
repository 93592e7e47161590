// Each line of input is {"stops": [text], "pieces": [[byte]]}. Each line of output lists what came out after each
// piece, and at the end.
#include <stdio.h>
#include <stdlib.h>

#include "files/json.h"
#include "runtime/generation/text_stream.h"

static void push(TextStream *stream, json_object *bytes, Buffer *out) {
    Buffer piece = {0};
    for (size_t i = 0; i < json_object_array_length(bytes); i++)
        buffer_append(&piece, &(char){(char)json_object_get_int(json_object_array_get_idx(bytes, i))}, 1);
    text_stream_push(stream, buffer_text(&piece), out);
    buffer_free(&piece);
}

static void run(json_object *job) {
    json_object *strings = json_member(job, "stops"), *pieces = json_member(job, "pieces");
    json_object *shown = json_object_new_array();
    Text stops[8];
    TextStream stream = {.stops = stops, .stop_count = json_object_array_length(strings)};
    for (size_t i = 0; i < stream.stop_count; i++)
        stops[i] = json_text(json_object_array_get_idx(strings, i));
    for (size_t i = 0; i <= json_object_array_length(pieces); i++) {
        Buffer out = {0};
        if (i < json_object_array_length(pieces))
            push(&stream, json_object_array_get_idx(pieces, i), &out);
        else
            text_stream_finish(&stream, &out);
        json_object_array_add(shown, json_object_new_string_len(buffer_text(&out).data, (int)out.length));
        buffer_free(&out);
    }
    puts(json_object_to_json_string(shown));
    json_object_put(shown);
    text_stream_free(&stream);
}

int main(void) {
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        json_object *job = json_tokener_parse(line);
        run(job);
        json_object_put(job);
    }
    free(line);
    return 0;
}
