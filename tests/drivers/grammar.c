// grammar MODEL: answers each line of JSON with another. A line has a "schema", or a composed "grammar", and any of:
//   "texts": strings, or lists of strings and token ids. Each gets "whole", "start" or "refused" in "verdicts".
//   "walks": that many random replies, in "replies". With "compare", each mask is checked token by token.
//   "timed": a text whose masks are timed, as the tokenizer splits it.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/sizes.h"
#include "text/grammar/grammar.h"

typedef struct {
    Tokenizer *tokenizer;
    TokenIndex *index;
    int32_t size, byte_tokens[256];
    Grammar *grammar;
    uint64_t random;
} Rig;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static Text text_at(json_object *object, const char *key) {
    return json_text(json_member(object, key));
}

static int integer_at(json_object *object, const char *key, int otherwise) {
    return json_member(object, key) ? json_object_get_int(json_member(object, key)) : otherwise;
}

static Rule compose(Grammar *grammar, json_object *part) {
    json_object *list = json_object_is_type(part, json_type_array) ? part : json_member(part, "choice");
    if (list) {
        Rule rules[64];
        size_t count = smaller((int64_t)json_object_array_length(list), COUNT_OF(rules));
        for (size_t i = 0; i < count; i++)
            rules[i] = compose(grammar, json_object_array_get_idx(list, i));
        return (list == part ? grammar_sequence : grammar_choice)(grammar, rules, count);
    }
    if (json_member(part, "repeat"))
        return grammar_repeat(grammar, compose(grammar, json_member(part, "repeat")), integer_at(part, "least", 0),
                              integer_at(part, "most", GRAMMAR_UNBOUNDED));
    if (json_member(part, "schema"))
        return grammar_schema(grammar, json_member(part, "schema"),
                              (SchemaStyle){integer_at(part, "is_object", 0), text_at(part, "quote"),
                                            text_at(part, "before_key"), text_at(part, "after_key"),
                                            text_at(part, "after_value")});
    if (json_member(part, "until"))
        return grammar_until(grammar, text_at(part, "until"));
    if (json_member(part, "marker"))
        return grammar_marker(grammar, text_at(part, "marker"));
    return json_object_is_type(part, json_type_int) ? grammar_token(grammar, json_object_get_int(part))
                                                    : grammar_text(grammar, json_text(part));
}

// One JSON value, after an optional space. A NULL schema stands for any object.
static Rule spaced_value(Grammar *grammar, json_object *schema) {
    Rule value = schema ? grammar_schema(grammar, schema, (SchemaStyle){0}) : grammar_any_object(grammar);
    return GRAMMAR_SEQUENCE(grammar, grammar_space(grammar), value);
}

static bool build(Rig *rig, json_object *job, Error *error) {
    rig->grammar = grammar_open(rig->tokenizer, error);
    if (!rig->grammar)
        return false;
    json_object *parts = json_member(job, "grammar");
    Rule root = parts ? compose(rig->grammar, parts) : spaced_value(rig->grammar, json_member(job, "schema"));
    return grammar_finish(rig->grammar, root, error);
}

static bool feed(const Rig *rig, GrammarMatcher *matcher, json_object *piece) {
    Error ignored = {0};
    if (json_object_is_type(piece, json_type_int))
        return grammar_accept(matcher, json_object_get_int(piece), &ignored);
    for (size_t i = 0; json_object_is_type(piece, json_type_array) && i < json_object_array_length(piece); i++)
        if (!feed(rig, matcher, json_object_array_get_idx(piece, i)))
            return false;
    Text text = json_text(piece);
    for (size_t i = 0; i < text.length; i++)
        if (!grammar_accept(matcher, rig->byte_tokens[(uint8_t)text.data[i]], &ignored))
            return false;
    return true;
}

static json_object *judge(const Rig *rig, json_object *text, Error *error) {
    GrammarMatcher *matcher = grammar_matcher_open(rig->grammar, rig->index, error);
    const char *verdict = !matcher || !feed(rig, matcher, text) ? "refused"
                          : grammar_may_end(matcher)            ? "whole"
                                                                : "start";
    grammar_matcher_close(matcher);
    return json_object_new_string(verdict);
}

static uint32_t draw(Rig *rig, uint32_t bound) {
    rig->random = rig->random * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(rig->random >> 33) % bound;
}

// Any allowed token, or more often a single byte, and ever more often one that closes something. -1 if there is none.
static int32_t pick(Rig *rig, const uint64_t *mask, int step) {
    static const char closers[] = "\"]}\",:<>/\n@.0";
    for (int tries = (int)draw(rig, 2 + step / 4); tries > 0; tries--) {
        int32_t token = rig->byte_tokens[(uint8_t)closers[draw(rig, step > 100 ? 4 : sizeof closers - 1)]];
        if (token >= 0 && mask_has(mask, token) && draw(rig, 4) == 0)
            return token;
    }
    for (int tries = draw(rig, 2) ? 200 : 0; tries > 0; tries--) {
        int32_t token = rig->byte_tokens[draw(rig, 256)];
        if (token >= 0 && mask_has(mask, token))
            return token;
    }
    int32_t words = divide_up(rig->size, 64), allowed = 0, word = 0;
    for (int32_t i = 0; i < words; i++)
        allowed += mask[i] ? __builtin_popcountll(mask[i]) : 0;
    int32_t left = allowed ? (int32_t)draw(rig, allowed) : 0;
    for (; allowed && left >= __builtin_popcountll(mask[word]); word++)
        left -= __builtin_popcountll(mask[word]);
    for (int32_t token = word * 64; allowed; token++)
        if (mask_has(mask, token) && left-- == 0)
            return token;
    return -1;
}

// The second matcher never makes a mask.
static bool compare(const Rig *rig, const uint64_t *mask, GrammarMatcher *checker, Text reply, Error *error) {
    for (int32_t token = 0; token < rig->size; token++)
        if (mask_has(mask, token) != grammar_allows(checker, token))
            return fail(error, "mask and check differ on the token %d after %.*s", token, TEXT_ARGUMENTS(reply));
    return true;
}

// The reply in hexadecimal, or null if it did not end in time.
static json_object *walk(Rig *rig, bool compares, Error *error) {
    GrammarMatcher *matcher = grammar_matcher_open(rig->grammar, rig->index, error);
    GrammarMatcher *checker = compares ? grammar_matcher_open(rig->grammar, rig->index, error) : NULL;
    Buffer reply = {0}, spelled = {0};
    bool has_ended = false;
    for (int step = 0; step < (compares ? 40 : 1500) && !failed(error); step++) {
        const uint64_t *mask = grammar_mask(matcher, error);
        if (!mask || (checker && !compare(rig, mask, checker, buffer_text(&reply), error)))
            break;
        int32_t token = pick(rig, mask, step);
        if (grammar_must_end(matcher) != (token < 0))
            error_set(error, "a dead end after %.*s", TEXT_ARGUMENTS(buffer_text(&reply)));
        if ((has_ended = token < 0 || (grammar_may_end(matcher) && draw(rig, 4) == 0)))
            break;
        if (grammar_accept(matcher, token, error) && (!checker || grammar_accept(checker, token, error)))
            buffer_append_text(&reply, tokenizer_bytes(rig->tokenizer, token, false));
    }
    for (size_t i = 0; i < reply.length; i++)
        buffer_print(&spelled, "%02x", (uint8_t)reply.data[i]);
    json_object *result = has_ended ? json_object_new_string(buffer_text(&spelled).data) : NULL;
    buffer_free(&reply);
    buffer_free(&spelled);
    grammar_matcher_close(matcher);
    grammar_matcher_close(checker);
    return result;
}

// Seconds for each token's mask and acceptance. The first includes opening the matcher.
static json_object *time_masks(const Rig *rig, Text text, Error *error) {
    Buffer ids = {0};
    json_object *seconds = json_object_new_array();
    tokenizer_encode(rig->tokenizer, text, (EncodeOptions){0}, &ids, error);
    double start = now();
    GrammarMatcher *matcher = grammar_matcher_open(rig->grammar, rig->index, error);
    for (size_t i = 0; i < BUFFER_COUNT(&ids, int32_t) && !failed(error); i++) {
        if (grammar_mask(matcher, error))
            grammar_accept(matcher, BUFFER_ITEMS(&ids, int32_t)[i], error);
        json_object_array_add(seconds, json_object_new_double(now() - start));
        start = now();
    }
    grammar_matcher_close(matcher);
    buffer_free(&ids);
    return seconds;
}

static void run(Rig *rig, json_object *job, json_object *answer, Error *error) {
    double start = now();
    bool is_built = build(rig, job, error);
    json_object_object_add(answer, "compile_seconds", json_object_new_double(now() - start));
    if (!is_built)
        return;
    json_object *verdicts = json_object_new_array(), *replies = json_object_new_array(),
                *texts = json_member(job, "texts");
    json_object_object_add(answer, "verdicts", verdicts);
    json_object_object_add(answer, "replies", replies);
    for (size_t i = 0; texts && i < json_object_array_length(texts); i++)
        json_object_array_add(verdicts, judge(rig, json_object_array_get_idx(texts, i), error));
    rig->random = integer_at(job, "seed", 1);
    for (int i = 0; i < integer_at(job, "walks", 0); i++)
        json_object_array_add(replies, walk(rig, integer_at(job, "compare", 0), error));
    if (json_member(job, "timed"))
        json_object_object_add(answer, "seconds", time_masks(rig, text_at(job, "timed"), error));
}

static void serve(Rig *rig, double index_seconds) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        Error error = {0};
        json_object *job = json_parse_object(text_of(line), &error), *answer = json_object_new_object();
        json_object_object_add(answer, "index_seconds", json_object_new_double(index_seconds));
        if (job)
            run(rig, job, answer, &error);
        if (failed(&error))
            json_object_object_add(answer, "error", json_object_new_string(error.message));
        puts(json_object_to_json_string_ext(answer, JSON_C_TO_STRING_PLAIN));
        grammar_close(rig->grammar);
        rig->grammar = NULL;
        json_object_put(answer);
        json_object_put(job);
    }
    free(line);
}

int main(int count, char **arguments) {
    Error error = {0};
    Source *source = count == 2 ? source_open(arguments[1], &error) : NULL;
    Rig rig = {.tokenizer = source ? tokenizer_open(source, &error) : NULL};
    source_close(source);
    double start = now();
    // Models often have more logits than tokens.
    rig.size = rig.tokenizer ? tokenizer_size(rig.tokenizer) + 5 : 0;
    rig.index = rig.tokenizer ? token_index_open(rig.tokenizer, rig.size, &error) : NULL;
    double index_seconds = now() - start;
    memset(rig.byte_tokens, -1, sizeof rig.byte_tokens);
    for (int32_t id = 0; id < rig.size; id++) {
        Text bytes = tokenizer_bytes(rig.tokenizer, id, false);
        if (bytes.length == 1 && !tokenizer_is_control(rig.tokenizer, id))
            rig.byte_tokens[(uint8_t)bytes.data[0]] = id;
    }
    if (rig.index)
        serve(&rig, index_seconds);
    else
        fprintf(stderr, "%s\n", count == 2 ? error.message : "usage: grammar MODEL");
    int status = !rig.index;
    token_index_close(rig.index);
    tokenizer_close(rig.tokenizer);
    return status;
}
