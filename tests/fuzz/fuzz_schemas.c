// A schema, or else a pattern; how a reply begins; and a third part, whose length chooses the style.
#include "base/sizes.h"
#include "files/json_build.h"
#include "support/support.h"
#include "text/grammar/rules.h"
#include "text/unicode.h"

// A twentieth of the real allowance, so that runaway schemas leave time for others.
enum { STEPS = WORKSPACE_STEPS / 20 };

static Tokenizer *tokenizer;
static TokenIndex *token_index;

static json_object *read_schema(Text text) {
    Error error = {0};
    if (!text_starts_with(text, text_of("{")) && is_valid_text(text)) {
        json_object *schema = json_tokener_parse("{\"type\": \"string\"}");
        REQUIRE(json_put(schema, "pattern", json_new_text(text)));
        return schema;
    }
    json_object *schema = json_parse(text, &error);
    return succeeded(schema, &error) ? schema : NULL;
}

static void check_reply(const Buffer *ids, bool is_json) {
    Buffer reply = {0};
    for (size_t i = 0; i < BUFFER_COUNT(ids, int32_t); i++)
        buffer_append_text(&reply, tokenizer_bytes(tokenizer, BUFFER_ITEMS(ids, int32_t)[i], false));
    REQUIRE(is_valid_text(buffer_text(&reply)));
    if (is_json)
        require_json(buffer_text(&reply));
    buffer_free(&reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const SchemaStyle styles[] = {
        {.is_object = false},
        {true, .quote = text_of("<|\"|>")},
        {true, .before_key = text_of("<p="), .after_key = text_of(">\n"), .after_value = text_of("\n</p>\n")},
    };
    Error error = {0};
    if (!tokenizer) {
        put_tokenizer("model", "", true);
        REQUIRE(tokenizer = open_tokenizer(scratch_path("model")));
        REQUIRE(token_index = token_index_open(tokenizer, tokenizer_size(tokenizer), &error));
    }
    Text input = {(const char *)data, size};
    json_object *schema = read_schema(take_part(&input));
    if (!schema)
        return 0;
    const Text start = take_part(&input);
    const size_t style = input.length % COUNT_OF(styles);
    Grammar *grammar = grammar_open(tokenizer, &error);
    REQUIRE(grammar);
    spend(&grammar->workspace, WORKSPACE_STEPS - STEPS);
    bool is_built = grammar_finish(grammar, grammar_schema(grammar, schema, styles[style]), &error);
    json_object_put(schema);
    Buffer ids = {0};
    if (succeeded(is_built, &error) && walk_grammar(grammar, tokenizer, token_index, start, &ids))
        check_reply(&ids, style == 0);
    buffer_free(&ids);
    grammar_close(grammar);
    return 0;
}
