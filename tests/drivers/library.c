// library MODEL: cmocka tests of the public interface, on a small chat model whose context is at least 2,048.
#include <inlay/inlay.h>
#include <json-c/json.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { LENGTH = 150, THREADS = 4 };

static const char *path;
static inlay_model *model;
static size_t vocabulary;
static int32_t tokens[LENGTH], others[LENGTH];
static float *expected, *found; // [LENGTH][vocabulary]

static const char seeded[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}], \"seed\": 5, \"max_tokens\": 12}";

static void assert_error(bool has_failed, const char *cause) {
    assert_true(has_failed);
    if (!strstr(inlay_last_error(), cause))
        fail_msg("\"%s\" does not say \"%s\"", inlay_last_error(), cause);
}

// Frees the text.
static int64_t integer_in(char *text, const char *key) {
    json_object *object = json_tokener_parse(text);
    int64_t value = json_object_get_int64(json_object_object_get(object, key));
    json_object_put(object);
    inlay_free(text);
    return value;
}

static void feed(inlay_session *session, const int32_t *first, int count, int kept) {
    assert_int_equal(inlay_step(&(inlay_span){session, first, found, count, count}, 1), 0);
    assert_int_equal(inlay_session_commit(session, kept), 0);
}

static void assert_rows(const float *logits, int first, int count) {
    assert_int_equal(memcmp(logits, expected + first * vocabulary, count * vocabulary * sizeof(float)), 0);
}

static void assert_continues(inlay_session *session, int position) {
    assert_int_equal(inlay_session_length(session), position);
    assert_int_equal(inlay_step_and_commit(&(inlay_span){session, tokens + position, found, 7, 7}, 1), 0);
    assert_int_equal(inlay_session_length(session), position + 7);
    assert_rows(found, position, 7);
}

static int open_model(void **state) {
    (void)state;
    assert_non_null(model = inlay_model_open(path, "{\"threads\": 2, \"context\": 2048, \"preload\": true}"));
    vocabulary = integer_in(inlay_model_describe(model), "vocabulary");
    for (int i = 0; i < LENGTH; i++) {
        tokens[i] = (int32_t)(random() % vocabulary);
        others[i] = (int32_t)(random() % vocabulary);
    }
    expected = calloc(LENGTH * vocabulary, sizeof(float));
    found = calloc(LENGTH * vocabulary, sizeof(float));
    inlay_session *session = inlay_session_open(model);
    assert_int_equal(inlay_step(&(inlay_span){session, tokens, expected, LENGTH, LENGTH}, 1), 0);
    assert_memory_not_equal(expected, expected + vocabulary, vocabulary * sizeof(float));
    inlay_session_close(session);
    return 0;
}

static int close_model(void **state) {
    (void)state;
    inlay_model_close(model);
    free(expected);
    free(found);
    return 0;
}

static void dropped_tokens_leave_no_trace(void **state) {
    (void)state;
    inlay_session *session = inlay_session_open(model);
    int32_t draft[40];
    memcpy(draft, others, sizeof draft);
    memcpy(draft, tokens, 21 * sizeof *draft);
    feed(session, draft, 40, 21);
    assert_continues(session, 21);
    assert_int_equal(inlay_step(&(inlay_span){session, others, NULL, 70, 0}, 1), 0);
    assert_continues(session, 28);
    inlay_session_close(session);
}

static void rewinding_gives_the_same_bytes(void **state) {
    (void)state;
    inlay_session *session = inlay_session_open(model);
    feed(session, tokens, 70, 70);
    feed(session, others, 70, 70);
    assert_int_equal(inlay_session_rewind(session, 1000), 140);
    for (int position = 70; position >= 0; position -= 35) {
        assert_int_equal(inlay_session_rewind(session, position), position);
        assert_continues(session, position);
    }
    inlay_session_close(session);
}

static void forks_do_not_touch_each_other(void **state) {
    (void)state;
    inlay_session *parent = inlay_session_open(model);
    feed(parent, tokens, 77, 77);
    inlay_session *child = inlay_session_fork(parent);
    feed(child, others, 9, 9);
    assert_continues(parent, 77);
    inlay_session_rewind(parent, 3);
    feed(parent, others, 80, 80);
    inlay_session_close(parent);
    inlay_session_rewind(child, 77);
    assert_continues(child, 77);
    inlay_session_close(child);
}

static void neighbours_change_nothing(void **state) {
    (void)state;
    inlay_session *a = inlay_session_open(model), *b = inlay_session_open(model), *c = inlay_session_open(model);
    feed(b, tokens, 33, 33);
    inlay_span spans[] = {
        {a, others, NULL, 50, 0}, {b, tokens + 33, found, 1, 1}, {c, tokens, found + vocabulary, 90, 4}};
    assert_int_equal(inlay_step(spans, 3), 0);
    assert_rows(found, 33, 1);
    assert_rows(found + vocabulary, 86, 4);
    for (int i = 0; i < 3; i++)
        inlay_session_close(spans[i].session);
}

static void *read_reply(void *reply) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    const char *piece;
    for (int32_t length; (length = inlay_reply_next(reply, &piece)) > 0;)
        fwrite(piece, 1, length, out);
    fclose(out);
    inlay_reply_close(reply);
    return text;
}

static void *answer_alone(void *shared_model) {
    inlay_session *session = inlay_session_open(shared_model);
    inlay_reply *reply = inlay_reply_open(session, seeded);
    inlay_session_close(session);
    return read_reply(reply);
}

static void threads_share_a_model_that_is_not_loaded_yet(void **state) {
    (void)state;
    inlay_model *fresh = inlay_model_open(path, "{\"threads\": 1}");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, answer_alone, fresh), 0);
    char *alone = answer_alone(model);
    for (int i = 0; i < THREADS; i++) {
        void *text;
        pthread_join(threads[i], &text);
        assert_string_equal(text, alone);
        free(text);
    }
    free(alone);
    inlay_model_close(fresh);
}

static void a_reply_holds_its_session_until_it_is_cancelled(void **state) {
    (void)state;
    inlay_session *session = inlay_session_open(model);
    inlay_reply *first = inlay_reply_open(session, seeded);
    const char *piece;
    assert_true(inlay_reply_next(first, &piece) > 0);
    assert_error(!inlay_reply_open(session, seeded), "middle of a reply");
    assert_error(inlay_session_rewind(session, 0) < 0, "middle of a reply");
    assert_error(inlay_session_commit(session, 0) < 0, "middle of a reply");
    assert_error(inlay_step(&(inlay_span){session, tokens, NULL, 1, 0}, 1) < 0, "middle of a reply");
    inlay_reply_cancel(first);
    assert_int_equal(inlay_reply_next(first, &piece), 0);
    char *summary = inlay_reply_summary(first);
    assert_non_null(strstr(summary, "\"cancelled\""));
    int64_t prompt_count = integer_in(summary, "prompt_tokens");

    inlay_reply *second = inlay_reply_open(session, seeded);
    assert_int_equal(integer_in(inlay_reply_summary(second), "cached_tokens"), prompt_count - 1);
    inlay_reply_close(first);
    assert_error(inlay_session_rewind(session, 0) < 0, "middle of a reply");
    inlay_reply_close(second);
    assert_int_equal(inlay_session_rewind(session, 0), 0);
    inlay_session_close(session);
}

static void text_goes_there_and_back(void **state) {
    (void)state;
    static const char text[] = "na\xC3\xAFve\0<|im_end|>";
    int32_t count, plain_count;
    uint64_t length;
    int32_t *ids = inlay_tokenize(model, text, sizeof text - 1, NULL, &count);
    inlay_free(inlay_tokenize(model, text, sizeof text - 1, "{\"parse_special_tokens\": false}", &plain_count));
    assert_true(plain_count > count);
    char *back = inlay_detokenize(model, ids, count, &length);
    assert_int_equal(length, sizeof text - 1);
    assert_memory_equal(back, text, sizeof text);
    inlay_free(back);
    inlay_free(ids);
    assert_non_null(ids = inlay_tokenize(model, "", 0, NULL, &count));
    assert_int_equal(count, 0);
    inlay_free(ids);
}

static void bad_arguments_are_errors(void **state) {
    (void)state;
    int32_t count;
    assert_error(!inlay_model_open(NULL, NULL), "path is NULL");
    assert_error(!inlay_model_open("/no/such/\xFF", NULL), "/no/such/?");
    assert_error(!inlay_model_open(path, "{\"thread\": 2}"), "\"thread\"");
    assert_error(!inlay_model_open(path, "{\"threads\": 0}"), "\"threads\"");
    assert_error(!inlay_model_open(path, "{"), "JSON");
    assert_error(!inlay_model_open(path, "{\"backend\": \"abacus\", \"preload\": true}"), "abacus");
    assert_error(!inlay_model_describe(NULL), "model is NULL");
    assert_error(!inlay_model_measure(NULL), "model is NULL");
    assert_error(inlay_model_can_chat(NULL) < 0, "model is NULL");
    assert_error(!inlay_tokenize(model, "a", 1, NULL, NULL), "count is NULL");
    assert_error(!inlay_tokenize(model, "\xFF", 1, NULL, &count), "UTF-8");
    assert_error(!inlay_detokenize(model, (int32_t[]){-1}, 1, NULL), "outside the vocabulary");
    assert_error(!inlay_render(model, NULL, NULL), "request is NULL");
    assert_error(!inlay_session_open(NULL), "model is NULL");
    assert_error(!inlay_session_fork(NULL), "session is NULL");
    assert_error(inlay_session_length(NULL) < 0, "session is NULL");
    assert_error(!inlay_reply_open(NULL, seeded), "session is NULL");
    assert_error(inlay_reply_next(NULL, NULL) < 0, "reply is NULL");
    assert_error(!inlay_reply_summary(NULL), "reply is NULL");
    inlay_reply_cancel(NULL);
    inlay_reply_close(NULL);
    inlay_session_close(NULL);
    inlay_model_close(NULL);
}

static void bad_steps_are_errors_and_lose_nothing(void **state) {
    (void)state;
    inlay_model *second = inlay_model_open(path, "{\"context\": 8, \"threads\": 1}");
    inlay_session *session = inlay_session_open(model), *stranger = inlay_session_open(second);
    inlay_model_close(second);
    feed(session, tokens, 5, 5);
    inlay_span good = {session, tokens, found, 2, 1};
    assert_error(inlay_step(NULL, 1) < 0, "NULL");
    assert_error(inlay_step(&good, 0) < 0, "at least one span");
    assert_error(inlay_step((inlay_span[]){good, good}, 2) < 0, "distinct");
    assert_error(inlay_step((inlay_span[]){good, {stranger, tokens, NULL, 1, 0}}, 2) < 0, "one model");
    assert_error(inlay_step(&(inlay_span){session, tokens, NULL, 2, 1}, 1) < 0, "logits is NULL");
    assert_error(inlay_step(&(inlay_span){session, tokens, found, 2, 3}, 1) < 0, "3 of");
    assert_error(inlay_step(&(inlay_span){session, &(int32_t){(int32_t)vocabulary}, NULL, 1, 0}, 1) < 0, "vocabulary");
    assert_error(inlay_step(&(inlay_span){stranger, tokens, NULL, 9, 0}, 1) < 0, "context of 8");
    assert_error(inlay_session_commit(session, 1) < 0, "pending");
    assert_error(inlay_session_commit(session, -1) < 0, "-1");
    assert_error(inlay_session_rewind(session, -1) < 0, "-1");
    assert_continues(session, 5);
    inlay_session_close(stranger);
    inlay_session_close(session);
}

static void weights_quantised_at_load_are_not_exported(void **state) {
    (void)state;
    inlay_model *quantised = inlay_model_open(path, "{\"quantize\": \"Q8_0\"}");
    assert_non_null(quantised);
    assert_error(inlay_model_export(quantised, "/dev/null/folder") < 0, "convert it first");
    inlay_model_close(quantised);
}

int main(int argc, char **argv) {
    path = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dropped_tokens_leave_no_trace),
        cmocka_unit_test(rewinding_gives_the_same_bytes),
        cmocka_unit_test(forks_do_not_touch_each_other),
        cmocka_unit_test(neighbours_change_nothing),
        cmocka_unit_test(threads_share_a_model_that_is_not_loaded_yet),
        cmocka_unit_test(a_reply_holds_its_session_until_it_is_cancelled),
        cmocka_unit_test(text_goes_there_and_back),
        cmocka_unit_test(bad_arguments_are_errors),
        cmocka_unit_test(bad_steps_are_errors_and_lose_nothing),
        cmocka_unit_test(weights_quantised_at_load_are_not_exported),
    };
    return cmocka_run_group_tests(tests, open_model, close_model);
}
