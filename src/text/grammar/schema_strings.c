#include "base/sizes.h"
#include "private/json_checked.h"
#include "text/grammar/formats.h"
#include "text/grammar/schema.h"
#include "text/unicode.h"

const Automaton *compile_pattern(Compiler *compiler, Text pattern) {
    bool was_sound = !grammar_failed(compiler->grammar);
    const Automaton *automaton = grammar_pattern(compiler->grammar, pattern);
    if (!automaton && was_sound)
        error_add_scope(&compiler->workspace->error, "\"pattern\" %.*s", TEXT_ARGUMENTS(pattern));
    return automaton;
}

// What a string must be. For a constant, only whether it passes is worked out.
typedef struct {
    const Subject *subject;
    const Automaton *language; // NULL for any text.
    bool is_refuted;
} Wording;

static void demand(Compiler *compiler, Wording *wording, const Automaton *language, bool must_match) {
    Text constant = json_text(wording->subject->constant);
    if (wording->subject->is_constant && spend(compiler->workspace, (int64_t)constant.length)) {
        wording->is_refuted |= automaton_matches(language, constant) != must_match;
        return;
    }
    language = must_match ? language : automaton_complement(compiler->workspace, language);
    wording->language = wording->language ? automaton_both(compiler->workspace, wording->language, language) : language;
}

static bool contradicts(Compiler *compiler, json_object *pattern, const Automaton *language) {
    const Automaton *both =
        automaton_both(compiler->workspace, compile_pattern(compiler, json_text(pattern)), language);
    return both && both->shortest[0] == UNREACHABLE;
}

// zod spells out what it means by a format in a pattern beside it. Some are its own, and its "time" has no offset.
static void demand_format(Compiler *compiler, Wording *wording, const Term *term, Counts *length) {
    json_object *name = keyword_of(term, "format"), *pattern = keyword_of(term, "pattern");
    if (!name || compiler->is_probing)
        return;
    const ValueFormat *format = value_format_named(json_text(name));
    if (!format && !pattern)
        refuse_schema(compiler, "the \"format\" %.*s is not supported", TEXT_ARGUMENTS(json_text(name)));
    if (!format || !format->pattern)
        return;
    const Automaton *language = grammar_pattern(compiler->grammar, text_of(format->pattern));
    if (pattern && contradicts(compiler, pattern, language))
        return;
    demand(compiler, wording, language, true);
    if (format->longest)
        length->most = smaller(length->most, format->longest);
}

static void demand_none_of(Compiler *compiler, Wording *wording, const Buffer *excluded) {
    Buffer texts = {0};
    each_excluded (value, excluded) {
        Text text = json_text(*value);
        if (json_is(*value, json_type_string))
            buffer_append(&texts, &text, sizeof text);
    }
    size_t count = BUFFER_COUNT(&texts, Text);
    if (workspace_check(compiler->workspace, &texts) && count)
        demand(compiler, wording, automaton_of_texts(compiler->workspace, BUFFER_ITEMS(&texts, Text), count), false);
    buffer_free(&texts);
}

static Rule spell_json(Compiler *compiler, json_object *value) {
    const char *text = print_json_checked(value, JSON_C_TO_STRING_NOSLASHESCAPE);
    return text ? grammar_text(compiler->grammar, text_of(text)) : refuse_schema(compiler, "out of memory");
}

static Rule spell_string(Compiler *compiler, const Wording *wording, Counts length, bool is_bare) {
    Grammar *grammar = compiler->grammar;
    json_object *constant = wording->subject->constant;
    if (!constant) {
        const Automaton *language = wording->language ? wording->language : grammar_pattern(grammar, text_of(""));
        Rule text = grammar_characters(grammar, language, length.least, length.most, !is_bare);
        return is_bare ? text : GRAMMAR_SEQUENCE(grammar, grammar_text(grammar, text_of("\"")), text);
    }
    Text text = json_text(constant);
    if (!spend(compiler->workspace, (int64_t)text.length / 8))
        return RULE_NEVER;
    int64_t count = (int64_t)count_points(text);
    if (wording->is_refuted || count < length.least || count > length.most)
        return RULE_NEVER;
    return is_bare ? grammar_text(grammar, text) : spell_json(compiler, constant);
}

// Whether a call's reader would find where this key ends, were it written bare.
static bool may_stand_bare(const SchemaStyle *style, Text key) {
    for (size_t i = 0; i < key.length; i++)
        if ((uint8_t)key.data[i] < ' ' || (style->quote.length && strchr(i ? ":,{}" : ":,{} \"<", key.data[i])))
            return false;
    if (style->quote.length)
        return key.length;
    const char *tag = style->after_key.data, *last = memchr(tag, '>', style->after_key.length);
    return !memmem(key.data, key.length, tag, last ? (size_t)(last + 1 - tag) : style->after_key.length);
}

Rule compile_string(Compiler *compiler, const Subject *subject, const Buffer *excluded) {
    Wording wording = {.subject = subject};
    Counts length = gather_counts(subject->terms, "minLength", "maxLength");
    each_term (term, subject->terms) {
        json_object *pattern = term->kind <= TERM_BROKEN ? json_member(term->json, "pattern") : NULL;
        if (pattern)
            demand(compiler, &wording, compile_pattern(compiler, json_text(pattern)), term->kind == TERM_KEYWORDS);
        if (term->kind == TERM_LANGUAGE)
            demand(compiler, &wording, term->language, true);
        demand_format(compiler, &wording, term, &length);
    }
    demand_none_of(compiler, &wording, excluded);
    Text quote = compiler->style.quote;
    bool is_key = subject->place == PLACE_KEY || subject->place == PLACE_BARE_KEY;
    bool is_bare = quote.length || subject->place == PLACE_PARAMETER || subject->place == PLACE_BARE_KEY;
    if (is_bare && is_key && subject->constant && !may_stand_bare(&compiler->style, json_text(subject->constant))) {
        if (!quote.length)
            error_set(&compiler->workspace->error,
                      "the model's format of calls cannot write a parameter named \"%.*s\"",
                      TEXT_ARGUMENTS(json_text(subject->constant)));
        is_key = false; // It is quoted as a value is.
    }
    if (is_bare && !is_key)
        demand(compiler, &wording, compiler->bare_text, true);
    else if (is_bare && !subject->is_constant)
        demand(compiler, &wording, grammar_pattern(compiler->grammar, text_of("^[^\\0- \"<>{}[\\],:=]+$")), true);
    Rule text = spell_string(compiler, &wording, length, is_bare);
    Rule marker = quote.length && !is_key ? grammar_marker(compiler->grammar, quote) : RULE_EMPTY;
    return GRAMMAR_SEQUENCE(compiler->grammar, marker, text, marker);
}
