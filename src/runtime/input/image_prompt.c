#include "runtime/input/image_prompt.h"

#include "files/base64.h"

// Steps through the parts of a request's messages that are images. A zeroed one is at the start.
typedef struct {
    size_t message, part;
} Cursor;

static json_object *next_image(json_object *request, Cursor *cursor) {
    json_object *messages = json_member(request, "messages");
    for (json_object *message; (message = json_item(messages, cursor->message)); cursor->message++, cursor->part = 0)
        for (json_object *part; (part = json_item(json_member(message, "content"), cursor->part++));) {
            Text type = json_text(json_member(part, "type"));
            if (text_is(type, "image_url") || text_is(type, "image"))
                return part;
        }
    return NULL;
}

bool request_has_images(json_object *request) {
    return next_image(request, &(Cursor){0}) != NULL;
}

static bool decode_file(Text digits, Buffer *file, Error *error) {
    size_t length = digits.length / 4 * 3 + 2;
    if (!buffer_extend(file, length))
        return fail_memory(error);
    if (!base64_decode(digits, file->data, &length))
        return fail(error, "the image's data is not base64");
    buffer_truncate(file, length);
    return true;
}

// OpenAI's {"image_url": {"url": …}} or {"image_url": …}, or transformers' {"url": …} or {"image": …}.
static Text url_of(json_object *part) {
    json_object *places[] = {json_member(json_member(part, "image_url"), "url"), json_member(part, "image_url"),
                             json_member(part, "url"), json_member(part, "image")};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (json_text(places[i]).length)
            return json_text(places[i]);
    return text_of("");
}

static Picture *read_picture(Gallery *gallery, json_object *part, int32_t previous, Error *error) {
    Text url = url_of(part);
    size_t comma = strcspn(url.data, ",");
    if (!text_starts_with(url, text_of("data:")) || url.data[comma] != ',' ||
        !text_ends_with(text_slice(url, 0, comma), text_of(";base64"))) {
        error_set(error, "an image must be a data URL (data:image/png;base64,...): no file is read and no URL fetched");
        return NULL;
    }
    Buffer file = {0};
    Picture *picture = decode_file(text_slice(url, comma + 1, url.length), &file, error)
                           ? gallery_add(gallery, buffer_text(&file), previous, error)
                           : NULL;
    buffer_free(&file);
    return picture;
}

// `text` is the template's own.
static void append_framed(Buffer *out, Text text, const Vision *vision) {
    Text marker = text_of(vision->marker);
    for (const char *found; (found = memmem(text.data, text.length, marker.data, marker.length));) {
        buffer_append(out, text.data, found - text.data);
        buffer_print(out, "%s%s%s", vision->before, vision->marker, vision->after);
        text = text_slice(text, found - text.data + marker.length, text.length);
    }
    buffer_append_text(out, text);
}

bool image_prompt_frame(Gallery *gallery, ChatPrompt *prompt, Error *error) {
    const ImageEncoder *encoder = gallery_encoder(gallery, error);
    if (!encoder)
        return false;
    Text text = buffer_text(&prompt->text);
    Buffer framed = {0};
    size_t done = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&prompt->plain, Range); i++) {
        Range *plain = &BUFFER_ITEMS(&prompt->plain, Range)[i], was = *plain;
        append_framed(&framed, text_slice(text, done, was.start), encoder->vision);
        *plain = (Range){framed.length, framed.length + was.end - was.start};
        buffer_append_text(&framed, text_slice(text, was.start, done = was.end));
    }
    append_framed(&framed, text_slice(text, done, text.length), encoder->vision);
    buffer_free(&prompt->text);
    prompt->text = framed;
    return !framed.failed || fail_memory(error);
}

static bool check_marks(json_object *request, const Buffer *tokens, int32_t marker, const char *spelling,
                        Error *error) {
    size_t images = 0, marks = 0;
    for (Cursor cursor = {0}; next_image(request, &cursor);)
        images++;
    for (size_t i = 0; i < BUFFER_COUNT(tokens, int32_t); i++)
        marks += BUFFER_ITEMS(tokens, int32_t)[i] == marker;
    if (images > MAX_REQUEST_IMAGES)
        return fail(error, "the request has %zu images, past the limit of %d", images, MAX_REQUEST_IMAGES);
    return marks == images || fail(error, "the request has %zu image%s, but the chat template's prompt has %zu of %s",
                                   images, images == 1 ? "" : "s", marks, spelling);
}

bool image_prompt_place(Gallery *gallery, const Tokenizer *tokenizer, json_object *request, int context, Buffer *tokens,
                        Buffer *pictures, Error *error) {
    const ImageEncoder *encoder = gallery_encoder(gallery, error);
    int32_t marker = encoder ? tokenizer_find(tokenizer, text_of(encoder->vision->marker)) : -1, previous = 0;
    if (!encoder || !check_marks(request, tokens, marker, encoder->vision->marker, error))
        return false;
    Buffer placed = {0};
    Cursor cursor = {0};
    for (size_t i = 0; i < BUFFER_COUNT(tokens, int32_t) && !failed(error); i++) {
        int32_t token = BUFFER_ITEMS(tokens, int32_t)[i];
        if (token != marker || encoder->vision->keeps_marker)
            buffer_append(&placed, &token, sizeof token);
        if (token == marker) {
            Picture *picture = read_picture(gallery, next_image(request, &cursor), previous, error);
            if (!picture || !pictures_append(pictures, picture, error)) {
                error_add_scope(error, "messages[%zu].content[%zu]", cursor.message, cursor.part - 1);
                break;
            }
            token = picture->token;
            for (int k = 0; k < picture->plan.token_count; k++)
                buffer_append(&placed, &token, sizeof token);
            if (BUFFER_COUNT(&placed, int32_t) >= (size_t)context)
                error_set(error, "the prompt has %zu tokens up to image %zu, but the context holds %d",
                          BUFFER_COUNT(&placed, int32_t), pictures->length / sizeof(Picture *), context);
        }
        previous = token;
    }
    buffer_free(tokens);
    *tokens = placed;
    return !failed(error) && (!placed.failed || fail_memory(error));
}

bool pictures_append(Buffer *pictures, Picture *picture, Error *error) {
    if (buffer_append(pictures, (const void *)&picture, sizeof(Picture *)))
        return true;
    picture_release(picture);
    return fail_memory(error);
}

void pictures_free(Buffer *pictures) {
    for (size_t i = 0; i < BUFFER_COUNT(pictures, Picture *); i++)
        picture_release(BUFFER_ITEMS(pictures, Picture *)[i]);
    buffer_free(pictures);
}
