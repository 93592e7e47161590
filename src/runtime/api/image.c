// Images outside requests, for callers that run their own steps.
#include "runtime/api/handles.h"
#include "runtime/input/image_prompt.h"

int32_t inlay_image_check(inlay_model *model, const void *image, uint64_t length) {
    Error error = {0};
    Picture *picture = model_load(model, PART_GRAPH, &error) && check_given(image, "image", &error)
                           ? gallery_add(model->gallery, (Text){image, length}, 0, &error)
                           : NULL;
    int32_t count = picture ? picture->plan.token_count : report_status(&error);
    picture_release(picture);
    return count;
}

// Where the first run of the placeholder starts. GGUF files name none, and then any token that is repeated as often as
// the image needs will do. `count` if there is no such run.
static int find_run(const int32_t *tokens, int count, int placeholder, int needed, int *length) {
    for (int first = 0; first < count; first += *length) {
        for (*length = 1; first + *length < count && tokens[first + *length] == tokens[first];)
            ++*length;
        if (tokens[first] >= 0 && (placeholder >= 0 ? tokens[first] == placeholder : needed > 1 && *length == needed))
            return first;
    }
    *length = 0;
    return count;
}

static bool add_image(inlay_session *session, Text file, int32_t *tokens, int count, Error *error) {
    Gallery *gallery = session->model->gallery;
    const ImageEncoder *encoder = gallery_encoder(gallery, error);
    if (!encoder)
        return false;
    int run, first = find_run(tokens, count, encoder->placeholder, 1, &run),
             length = sequence_length(session->sequence);
    int32_t previous = first > 0 ? tokens[first - 1] : length ? sequence_tokens(session->sequence)[length - 1] : 0;
    Picture *picture = gallery_add(gallery, file, previous, error);
    if (!picture || !pictures_append(&session->pictures, picture, error))
        return false;
    int needed = picture->plan.token_count;
    first = find_run(tokens, count, encoder->placeholder, needed, &run);
    if (!run && encoder->placeholder < 0)
        return fail(error, "the image takes the place of %d image tokens in a row, which the tokens lack", needed);
    if (run < needed || (run > needed && picture->entry != IMAGE_AS_KEYS))
        return fail(error, "the image takes the place of %d of token %d in a row, but the tokens have %d", needed,
                    encoder->placeholder, run);
    for (int i = 0; i < needed; i++)
        tokens[first + i] = picture->token;
    return true;
}

int32_t inlay_session_add_image(inlay_session *session, const void *image, uint64_t length, int32_t *tokens,
                                int32_t count) {
    Error error = {0};
    bool added = session_check_idle(session, &error) && check_given(image, "image", &error) &&
                 check_given(tokens, "list of tokens", &error) &&
                 add_image(session, (Text){image, length}, tokens, count, &error);
    return added ? 0 : report_status(&error);
}
