#include "text/tools/reply_grammar.h"

#include "base/sizes.h"
#include "private/json_checked.h"

typedef struct {
    Grammar *grammar;
    const ReplyPlan *plan;
    const CallFormat *format; // NULL without tools.
    SchemaStyle style;
    json_object *any_arguments, *no_arguments;
    Arena arena;
    bool failed; // Memory ran out.
} Builder;

static Rule text(Builder *builder, const char *string) {
    builder->failed |= !string;
    return grammar_text(builder->grammar, text_of(string ? string : ""));
}

static Rule marker(const Builder *builder, const char *spelling) {
    return grammar_marker(builder->grammar, text_of(spelling));
}

static Rule optional(const Builder *builder, Rule rule) {
    return grammar_repeat(builder->grammar, rule, 0, 1);
}

// One item, or several if the request and the format allow it.
static Rule series(Builder *builder, Rule item, const char *separator) {
    Grammar *grammar = builder->grammar;
    if (builder->plan->calls_once || !separator)
        return item;
    Rule another = GRAMMAR_SEQUENCE(grammar, text(builder, separator), item);
    return GRAMMAR_SEQUENCE(grammar, item, grammar_repeat(grammar, another, 0, GRAMMAR_UNBOUNDED));
}

// Calls

static Text joined(Builder *builder, const char *first, const char *second, const char *third) {
    const char *made = arena_print(&builder->arena, "%s%s%s", first, second, third);
    builder->failed |= !made;
    return text_of(made ? made : "");
}

static void prepare_arguments(Builder *builder) {
    const ArgumentTags *tags = &builder->format->tags;
    builder->style =
        (SchemaStyle){.is_object = true, .quote = text_of(builder->format->quote ? builder->format->quote : "")};
    if (tags->before_key) {
        builder->style.before_key = text_of(tags->before_key);
        builder->style.after_key = joined(builder, tags->after_key, tags->before_value, tags->padding);
        builder->style.after_value = joined(builder, tags->padding, tags->after_value, tags->padding);
    }
    builder->any_arguments = parse_own_json("{\"additionalProperties\":true}");
    builder->no_arguments = parse_own_json("{\"additionalProperties\":false}");
    builder->failed |= !builder->any_arguments || !builder->no_arguments;
}

static Rule arguments_of(Builder *builder, const char *name, json_object *function) {
    json_object *schema = json_member(function, "parameters");
    if (!builder->plan->must_call && !json_object_get_boolean(json_member(function, "strict")))
        schema = builder->any_arguments;
    bool had_failed = grammar_failed(builder->grammar);
    Rule rule = grammar_schema(builder->grammar, schema ? schema : builder->no_arguments, builder->style);
    if (!had_failed && grammar_failed(builder->grammar))
        grammar_add_scope(builder->grammar, joined(builder, "the tool \"", name, "\""));
    return rule;
}

static Rule piece_rule(Builder *builder, Piece piece, const char *name, Rule arguments) {
    switch (piece.kind) {
    case PIECE_MARKER:
        return marker(builder, piece.text);
    case PIECE_LAYOUT:
        return text(builder, piece.text);
    case PIECE_NAME:
        return text(builder, name);
    case PIECE_ARGUMENTS:
        return arguments;
    case PIECE_OBJECT:
    case PIECE_LIST:
        return GRAMMAR_SEQUENCE(
            builder->grammar,
            text(builder, arena_print(&builder->arena, "{\"name\": \"%s\", \"%s\": ", name, piece.text)), arguments,
            text(builder, "}"));
    case PIECE_ID:
    case PIECE_END:
        break;
    }
    return text(builder, "");
}

// The pieces from `first` to `end`, for one tool.
static Rule pieces_rule(Builder *builder, size_t first, size_t end, const char *name, Rule arguments) {
    Rule rules[COUNT_OF(builder->format->pieces)];
    for (size_t i = first; i < end; i++)
        rules[i] = piece_rule(builder, builder->format->pieces[i], name, arguments);
    return first < end ? grammar_sequence(builder->grammar, rules + first, end - first) : text(builder, "");
}

// Models put the recipient after the channel, and templates before it.
static Rule addressed_call(Builder *builder, const char *name, Rule arguments) {
    Grammar *grammar = builder->grammar;
    Rule recipient = text(builder, arena_print(&builder->arena, " " HARMONY_RECIPIENT "%s", name));
    Rule channel = GRAMMAR_SEQUENCE(grammar, marker(builder, HARMONY_CHANNEL), text(builder, "commentary"));
    Rule header = GRAMMAR_CHOICE(grammar, GRAMMAR_SEQUENCE(grammar, channel, recipient),
                                 GRAMMAR_SEQUENCE(grammar, recipient, channel));
    return GRAMMAR_SEQUENCE(grammar, header, text(builder, " "), optional(builder, marker(builder, HARMONY_CONSTRAIN)),
                            text(builder, "json"), marker(builder, HARMONY_MESSAGE), arguments);
}

// One call, or one list of them, from piece `first` on.
static Rule call_rule(Builder *builder, size_t first) {
    Grammar *grammar = builder->grammar;
    const Piece *pieces = builder->format->pieces;
    size_t shared = first, count = 0;
    while (pieces[shared].kind == PIECE_MARKER || pieces[shared].kind == PIECE_LAYOUT)
        shared++;
    Rule *calls = ARENA_NEW(&builder->arena, Rule, (size_t)json_object_object_length(builder->plan->tools));
    if (!calls)
        return text(builder, NULL);
    json_object_object_foreach(builder->plan->tools, name, function) {
        Rule arguments = arguments_of(builder, name, function);
        calls[count++] = builder->format->has_recipient
                             ? addressed_call(builder, name, arguments)
                             : pieces_rule(builder, shared, COUNT_OF(builder->format->pieces), name, arguments);
    }
    Rule call = grammar_choice(grammar, calls, count);
    if (pieces[shared].kind == PIECE_LIST)
        call = GRAMMAR_SEQUENCE(grammar, text(builder, "["), series(builder, call, ", "), text(builder, "]"));
    return GRAMMAR_SEQUENCE(grammar, pieces_rule(builder, first, shared, "", call), call);
}

// The reply

static Rule channel_rule(Builder *builder, const char *channel) {
    return GRAMMAR_SEQUENCE(builder->grammar, marker(builder, HARMONY_CHANNEL), text(builder, channel),
                            marker(builder, HARMONY_MESSAGE));
}

static Rule thinking_rule(Builder *builder) {
    Grammar *grammar = builder->grammar;
    const ReplyPlan *plan = builder->plan;
    if (plan->style && plan->thinking == THINKING_HAS_BEGUN)
        return grammar_until(grammar, text_of(plan->style->thinking->closer));
    if (!plan->style || !plan->style->thinks || plan->thinking == THINKING_IS_OVER ||
        plan->thinking_switch == SWITCH_OFF)
        return text(builder, "");
    if (plan->style->has_channels)
        return optional(builder, GRAMMAR_SEQUENCE(grammar, channel_rule(builder, "analysis"),
                                                  grammar_until(grammar, text_of(HARMONY_END)),
                                                  marker(builder, HARMONY_START), text(builder, "assistant")));
    return optional(builder,
                    GRAMMAR_SEQUENCE(grammar, grammar_space(grammar), marker(builder, plan->style->thinking->opener),
                                     grammar_until(grammar, text_of(plan->style->thinking->closer))));
}

static Rule schema_rule(Builder *builder, json_object *request) {
    Grammar *grammar = builder->grammar;
    json_object *schema = response_schema(request);
    Rule rule = schema ? grammar_schema(grammar, schema, (SchemaStyle){0}) : grammar_any_object(grammar);
    if (grammar_failed(grammar))
        grammar_add_scope(grammar, text_of("\"response_format\""));
    return rule;
}

// Free text, in which each opener begins a whole call.
static Rule text_with_calls(Builder *builder) {
    Grammar *grammar = builder->grammar;
    Rule item = GRAMMAR_SEQUENCE(grammar, grammar_until(grammar, text_of(builder->format->pieces[0].text)),
                                 call_rule(builder, 1));
    return GRAMMAR_SEQUENCE(grammar, grammar_repeat(grammar, item, 1, GRAMMAR_UNBOUNDED), grammar_space(grammar));
}

// What follows the thinking, apart from calls that are messages of their own.
static Rule answer_rule(Builder *builder, json_object *request, GrammarReach reach) {
    Grammar *grammar = builder->grammar;
    const ReplyPlan *plan = builder->plan;
    Rule options[2];
    size_t count = 0;
    if (builder->format && reach == REACH_FREE_END)
        return text_with_calls(builder);
    if (plan->has_schema && !plan->must_call)
        options[count++] = schema_rule(builder, request);
    if (builder->format && !builder->format->has_recipient)
        options[count++] = series(builder, call_rule(builder, 0), builder->format->separator);
    return count ? GRAMMAR_SEQUENCE(grammar, grammar_space(grammar), grammar_choice(grammar, options, count))
                 : grammar_until(grammar, text_of(""));
}

static Rule reply_rule(Builder *builder, json_object *request, GrammarReach reach) {
    Grammar *grammar = builder->grammar;
    const ReplyPlan *plan = builder->plan;
    Rule answer = answer_rule(builder, request, reach);
    if (reach == REACH_FROM_BRACE)
        return answer;
    if (plan->style && plan->style->has_channels && plan->thinking == THINKING_MAY_BEGIN) {
        answer = GRAMMAR_SEQUENCE(grammar, channel_rule(builder, "final"), answer);
        if (builder->format && builder->format->has_recipient)
            answer = plan->must_call ? call_rule(builder, 0) : GRAMMAR_CHOICE(grammar, call_rule(builder, 0), answer);
    }
    return GRAMMAR_SEQUENCE(grammar, thinking_rule(builder), answer);
}

bool reply_grammar_build(ReplyGrammar *built, const ReplyPlan *plan, json_object *request, const Tokenizer *tokenizer,
                         Error *error) {
    bool is_forced = plan->must_call || plan->has_schema;
    *built = (ReplyGrammar){0};
    if (!is_forced && !plan->has_strict_tool)
        return true;
    if (plan->continues)
        return fail(error, "\"continue_final_message\" cannot go with %s",
                    plan->has_schema ? "\"response_format\"" : "a forced or \"strict\" tool");
    Builder builder = {built->grammar = grammar_open(tokenizer, error), plan,
                       .format = plan->tools ? plan->style->format : NULL};
    if (!builder.grammar)
        return false;
    if (builder.format) {
        prepare_arguments(&builder);
        if (!is_forced && !builder.format->has_recipient)
            built->reach = format_has_opener(builder.format) ? REACH_FREE_END : REACH_FROM_BRACE;
    }
    Rule root = reply_rule(&builder, request, built->reach);
    json_object_put(builder.any_arguments);
    json_object_put(builder.no_arguments);
    arena_free(&builder.arena);
    return builder.failed ? fail_memory(error) : grammar_finish(builder.grammar, root, error);
}
