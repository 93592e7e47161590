// A template, which is compiled and then rendered with a conversation.
#include "support/support.h"
#include "text/conversation.h"

// A hundredth of the real allowance, so that runaway templates leave time for others.
enum { STEPS = 200000, MEMORY = 4 << 20 };

static const char request[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \"Be brief.\"},"
    "{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"Hi\"}]},"
    "{\"role\": \"assistant\", \"tool_calls\": [{\"function\": {\"name\": \"f\", \"arguments\": \"{\\\"a\\\": 1}\"}}]},"
    "{\"role\": \"tool\", \"content\": \"2\"}],"
    "\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"f\", \"parameters\": {\"properties\": {}}}}],"
    "\"chat_template_kwargs\": {\"word\": \" Héllo wörld, 世界 🙂\\n\", \"numbers\": [3, 1, 2],"
    "\"people\": [{\"name\": \"bo\", \"age\": 9, \"pet\": {\"kind\": \"cat\"}}, {\"name\": \"Al\", \"age\": 30.5}],"
    "\"schema\": {\"type\": \"array\", \"items\": {}, \"é\": null, \"B\": [1.5, true]}, \"awkward\": "
    "\"'\\\"\\\\\\u0000\\u0085<&>\"}}";

static void inputs(Run *run, Dict *variables, const void *conversation) {
    conversation_inputs(run, variables, conversation);
    run->step_limit = STEPS;
    run->arena.limit = MEMORY;
}

static void check_ranges(const Buffer *plain, size_t length) {
    const Range *ranges = BUFFER_ITEMS(plain, Range);
    for (size_t i = 0; i < BUFFER_COUNT(plain, Range); i++)
        REQUIRE(ranges[i].start < ranges[i].end && ranges[i].end <= length &&
                (i == 0 || ranges[i - 1].end < ranges[i].start));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Conversation conversation = {.adds_generation_prompt = true};
    Error error = {0};
    if (!conversation.request) {
        REQUIRE(conversation.request = json_parse(text_of(request), &error));
        REQUIRE(conversation.tokens = json_parse(text_of("{\"bos_token\": \"<s>\"}"), &error));
    }
    Jinja *jinja = jinja_compile((Text){(const char *)data, size}, &error);
    Buffer text = {0}, plain = {0};
    if (succeeded(jinja, &error) &&
        succeeded(jinja_render(jinja, inputs, &conversation, &text, &plain, &error), &error))
        check_ranges(&plain, text.length);
    buffer_free(&text);
    buffer_free(&plain);
    jinja_free(jinja);
    return 0;
}
