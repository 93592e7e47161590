// wander MODEL LENGTH [OPTIONS [TOLERANCE]]: takes random steps, partial commits, forks and rewinds in several sessions
// at once, and fails unless every row of logits has the bytes that one plain run gives. With a tolerance, that run is
// the reference backend's, and each logit may differ by so much.
// wander --distributed LENGTH MODEL...: the same under mpirun, with the sessions across the ranks.
#include <inlay/inlay.h>
#include <json-c/json.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SESSIONS = 3, TEXTS = 2, MAX_LENGTH = 512, ROUNDS = 60 };

static inlay_session *sessions[SESSIONS];
static int text_of[SESSIONS], length, vocabulary;
static int32_t texts[TEXTS][MAX_LENGTH];
static float *expected[TEXTS], *found[SESSIONS], tolerance;

static void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s: %s\n", what, inlay_last_error());
        exit(1);
    }
}

static int below(int limit) {
    static unsigned short state[3] = {1, 2, 3};
    return (int)(nrand48(state) % limit);
}

static void jump(int s) {
    int position = inlay_session_length(sessions[s]), other = (s + 1) % SESSIONS;
    if (position == length || below(5) == 0) {
        int target = below(position < length ? position + 1 : length);
        int reached = inlay_session_rewind(sessions[s], target);
        require(reached >= 0 && reached <= target, "rewind");
    } else if (below(8) == 0 && inlay_session_length(sessions[other]) < length) {
        inlay_session_close(sessions[s]);
        sessions[s] = inlay_session_fork(sessions[other]);
        text_of[s] = text_of[other];
        require(sessions[s], "fork");
    }
    if (inlay_session_length(sessions[s]) == 0)
        text_of[s] = below(TEXTS);
}

static bool are_alike(const float *a, const float *b, size_t count) {
    bool alike = tolerance > 0 || memcmp((const void *)a, (const void *)b, count * sizeof *a) == 0;
    for (size_t i = 0; tolerance > 0 && i < count; i++)
        alike &= fabsf(a[i] - b[i]) <= tolerance;
    return alike;
}

static void step_together(void) {
    inlay_span spans[SESSIONS];
    for (int s = 0; s < SESSIONS; s++) {
        int position = inlay_session_length(sessions[s]), left = length - position;
        int count = 1 + below(below(2) && left > 30 ? 30 : left > 3 ? 3 : left);
        spans[s] = (inlay_span){sessions[s], texts[text_of[s]] + position, found[s], count, below(count + 1)};
    }
    require(inlay_step(spans, SESSIONS) == 0, "step");
    for (int s = 0; s < SESSIONS; s++) {
        size_t first = inlay_session_length(sessions[s]) + spans[s].count - spans[s].wanted;
        require(are_alike(found[s], expected[text_of[s]] + first * vocabulary, (size_t)spans[s].wanted * vocabulary),
                "the logits differ");
        require(inlay_session_commit(sessions[s], below(3) ? spans[s].count : below(spans[s].count)) == 0, "commit");
    }
}

static inlay_model *open_model(const char *path, const char *options) {
    inlay_model *model = inlay_model_open(path, options);
    char *text = inlay_model_describe(model);
    require(text, "open");
    json_object *description = json_tokener_parse(text);
    vocabulary = json_object_get_int(json_object_object_get(description, "vocabulary"));
    json_object_put(description);
    inlay_free(text);
    return model;
}

static void wander(const char *path, const char *plain_options, const char *options) {
    inlay_model *plain = open_model(path, plain_options), *model = options ? open_model(path, options) : plain;
    require(length > 0 && length <= MAX_LENGTH && vocabulary > 0, "sizes");
    size_t floats = (size_t)length * vocabulary;
    float *memory = calloc((TEXTS + SESSIONS) * floats, sizeof(float));
    require(memory, "memory");
    for (int t = 0; t < TEXTS; t++) {
        for (int i = 0; i < length; i++)
            texts[t][i] = below(vocabulary);
        expected[t] = memory + t * floats;
        inlay_session *session = inlay_session_open(plain);
        require(inlay_step(&(inlay_span){session, texts[t], expected[t], length, length}, 1) == 0, "the plain run");
        inlay_session_close(session);
    }
    for (int s = 0; s < SESSIONS; s++) {
        sessions[s] = inlay_session_open(model);
        require(sessions[s], "a session");
        text_of[s] = 0;
        found[s] = memory + (TEXTS + s) * floats;
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int s = 0; s < SESSIONS; s++)
            jump(s);
        step_together();
    }
    for (int s = 0; s < SESSIONS; s++)
        inlay_session_close(sessions[s]);
    inlay_model_close(options ? model : NULL);
    inlay_model_close(plain);
    free(memory);
}

static void wander_on_ranks(char **paths) {
    const char *options = "{\"threads\": 1, \"distributed\": true}";
    int rank = inlay_ranks_join(NULL);
    require(rank >= 0, "join");
    for (; *paths; paths++) {
        if (rank == 0) {
            fprintf(stderr, "%s\n", *paths);
            wander(*paths, "{\"threads\": 1}", options);
        } else {
            inlay_model *model = open_model(*paths, options);
            require(inlay_ranks_follow(model) == 1 && (paths[1] || inlay_ranks_follow(model) == 0), "follow");
            inlay_model_close(model);
        }
    }
    inlay_ranks_leave();
}

int main(int argc, char **argv) {
    require(argc >= 3, "usage");
    length = (int)strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "--distributed") == 0) {
        wander_on_ranks(argv + 3);
    } else if (argc == 5) {
        tolerance = strtof(argv[4], NULL);
        wander(argv[1], "{\"backend\": \"reference\"}", argv[3]);
    } else {
        wander(argv[1], argc == 4 ? argv[3] : "{\"threads\": 2}", NULL);
    }
    return 0;
}
