// Sessions and steps: the engine's sequences, with their arguments checked.
#include <stdlib.h>

#include "runtime/api/handles.h"
#include "runtime/input/image_prompt.h"

static inlay_session *session_around(inlay_model *model, Sequence *sequence, Error *error) {
    inlay_session *session = sequence ? malloc(sizeof *session) : NULL;
    if (!session) {
        sequence_close(sequence);
        fail_memory(error);
        return report_null(error);
    }
    model->references++;
    *session = (inlay_session){.references = 1, .model = model, .sequence = sequence};
    return session;
}

inlay_session *inlay_session_open(inlay_model *model) {
    Error error = {0};
    if (!model_check_task(model, TASK_GENERATE, &error) || !model_load(model, PART_ENGINE, &error))
        return report_null(&error);
    return session_around(model, sequence_open(model->engine, &error), &error);
}

inlay_session *inlay_session_fork(inlay_session *session) {
    Error error = {0};
    if (!check_given(session, "session", &error))
        return report_null(&error);
    return session_around(session->model, sequence_fork(session->sequence, &error), &error);
}

void inlay_session_close(inlay_session *session) {
    if (!session || --session->references > 0)
        return;
    batch_close(session->batch);
    sequence_close(session->sequence);
    pictures_free(&session->pictures);
    inlay_model_close(session->model);
    free(session);
}

int32_t inlay_session_length(inlay_session *session) {
    Error error = {0};
    return check_given(session, "session", &error) ? sequence_length(session->sequence) : report_status(&error);
}

bool session_check_idle(const inlay_session *session, Error *error) {
    return check_given(session, "session", error) &&
           (!session->reply || fail(error, "the session is in the middle of a reply"));
}

// The engine checks the rest.
static bool check_span(const inlay_span *span, Error *error) {
    return session_check_idle(span->session, error) && check_given(span->tokens, "list of tokens", error) &&
           (!span->wanted || check_given(span->logits, "place for the logits", error));
}

typedef bool Stepper(Engine *engine, const Feed *feeds, int count, const atomic_bool *cancel, Error *error);

static bool step(Stepper *stepper, const inlay_span *spans, int count, bool commits, Error *error) {
    if (count < 1)
        return fail(error, "a step needs at least one span");
    if (!check_given(spans, "list of spans", error))
        return false;
    Buffer feeds = {0};
    for (int i = 0; i < count && check_span(&spans[i], error); i++) {
        Feed feed = {spans[i].session->sequence, spans[i].tokens,   spans[i].count, spans[i].wanted,
                     .logits = spans[i].logits,  .commits = commits};
        if (!buffer_append(&feeds, &feed, sizeof feed))
            fail_memory(error);
    }
    bool stepped =
        !failed(error) && stepper(spans[0].session->model->engine, BUFFER_ITEMS(&feeds, Feed), count, NULL, error);
    buffer_free(&feeds);
    return stepped;
}

int32_t inlay_step(const inlay_span *spans, int32_t count) {
    Error error = {0};
    return step(engine_step, spans, count, false, &error) ? 0 : report_status(&error);
}

int32_t inlay_step_and_commit(const inlay_span *spans, int32_t count) {
    Error error = {0};
    return step(engine_step, spans, count, true, &error) ? 0 : report_status(&error);
}

int32_t inlay_step_start(const inlay_span *spans, int32_t count) {
    Error error = {0};
    return step(engine_start, spans, count, true, &error) ? 0 : report_status(&error);
}

int32_t inlay_session_await(inlay_session *session) {
    Error error = {0};
    return session_check_idle(session, &error) && sequence_await(session->sequence, &error) ? 0 : report_status(&error);
}

int32_t inlay_session_commit(inlay_session *session, int32_t count) {
    Error error = {0};
    if (!session_check_idle(session, &error) || !sequence_commit(session->sequence, count, &error))
        return report_status(&error);
    return 0;
}

int32_t inlay_session_rewind(inlay_session *session, int32_t position) {
    Error error = {0};
    if (session_check_idle(session, &error) && position < 0)
        error_set(&error, "cannot rewind to position %d", position);
    return failed(&error) ? report_status(&error) : sequence_rewind(session->sequence, position);
}
