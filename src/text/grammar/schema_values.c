// The rule for terms that leave no choice open, and in particular for strings and numbers.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/sizes.h"
#include "private/json_checked.h"
#include "text/grammar/formats.h"
#include "text/grammar/schema.h"
#include "text/unicode.h"

json_object *keyword_of(const Term *term, const char *name) {
    return term->kind == TERM_KEYWORDS ? json_member(term->json, name) : NULL;
}

static json_object *broken_keyword_of(const Term *term, const char *name) {
    return term->kind == TERM_BROKEN ? json_member(term->json, name) : NULL;
}

static const char *broken_name(const Term *term) {
    return lh_entry_k(json_first_entry(term->json));
}

json_object *broken_items(const Term *term) {
    json_object *items = broken_keyword_of(term, "items");
    return json_is(items, json_type_array) ? NULL : items;
}

static int64_t count_of(json_object *number) {
    return json_object_get_double(number) < GRAMMAR_UNBOUNDED ? json_object_get_int64(number) : GRAMMAR_UNBOUNDED;
}

Counts gather_counts(Terms terms, const char *least, const char *most) {
    Counts counts = {0, GRAMMAR_UNBOUNDED};
    json_object *value;
    each_term (term, terms) {
        if ((value = keyword_of(term, least)))
            counts.least = larger(counts.least, count_of(value));
        if ((value = keyword_of(term, most)))
            counts.most = smaller(counts.most, count_of(value));
        if ((value = broken_keyword_of(term, least)))
            counts.most = smaller(counts.most, count_of(value) - 1);
        if ((value = broken_keyword_of(term, most)))
            counts.least = larger(counts.least, smaller(count_of(value) + 1, GRAMMAR_UNBOUNDED));
    }
    return counts;
}

// json-c clamps integers past 64 bits, so one at either end may have been any beyond it. That is harmless only in a
// bound on that `side`.
static Decimal read_number(Compiler *compiler, json_object *number, const char *name, int side) {
    Decimal value = {0};
    bool is_clamped = json_is(number, json_type_int) && ((side <= 0 && json_object_get_uint64(number) == UINT64_MAX) ||
                                                         (side >= 0 && json_object_get_int64(number) == INT64_MIN));
    if (grammar_failed(compiler->grammar))
        return value;
    const char *text = print_json_checked(number, JSON_C_TO_STRING_PLAIN);
    if (!text)
        refuse_schema(compiler, "out of memory");
    else if (spend(compiler->workspace, 8 + (int64_t)strlen(text) / 4) &&
             (is_clamped || !isfinite(json_object_get_double(number)) || !decimal_parse(text, &value)))
        refuse_schema(compiler, "a number in \"%s\" has more than 19 digits, or is out of range", name);
    return value;
}

static Decimal read_constant(Compiler *compiler, json_object *number) {
    return read_number(compiler, number, "enum\" or \"const", 0);
}

bool values_equal(Compiler *compiler, json_object *a, json_object *b) {
    if (!spend(compiler->workspace, json_is_number(a) ? 4 : 1 + (int64_t)json_text(a).length / 64))
        return false;
    if (json_is_number(a) && json_is_number(b))
        return decimal_compare(read_constant(compiler, a), read_constant(compiler, b)) == 0;
    if (json_object_get_type(a) != json_object_get_type(b) || json_length(a) != json_length(b))
        return false;
    for (size_t i = 0; i < json_length(a); i++)
        if (!values_equal(compiler, json_object_array_get_idx(a, i), json_object_array_get_idx(b, i)))
            return false;
    each_entry (entry, a) {
        json_object *other;
        if (!spend(compiler->workspace, 2 + (int64_t)strlen(lh_entry_k(entry)) / 16) ||
            !json_object_object_get_ex(b, lh_entry_k(entry), &other) ||
            !values_equal(compiler, lh_entry_v(entry), other))
            return false;
    }
    return json_is(a, json_type_object) ? json_object_object_length(a) == json_object_object_length(b)
                                        : json_is(a, json_type_array) || json_object_equal(a, b);
}

static int type_of(Compiler *compiler, json_object *value) {
    static const int types[] = {[json_type_null] = TYPE_NULL,
                                [json_type_boolean] = TYPE_BOOLEAN,
                                [json_type_object] = TYPE_OBJECT,
                                [json_type_array] = TYPE_ARRAY,
                                [json_type_string] = TYPE_STRING};
    if (json_is_number(value))
        return read_constant(compiler, value).exponent >= 0 ? TYPE_INTEGER : TYPE_FRACTION;
    return types[json_object_get_type(value)];
}

// The values that broken "const" and "enum" keywords rule out, as json_object pointers.
static Buffer list_excluded(Compiler *compiler, Terms terms) {
    Buffer values = {0};
    each_term (term, terms) {
        json_object *value, *all = broken_keyword_of(term, "enum");
        if (term->kind == TERM_BROKEN && json_object_object_get_ex(term->json, "const", &value))
            buffer_append(&values, &value, sizeof(json_object *));
        for (size_t i = 0; i < json_length(all) && spend(compiler->workspace, 2); i++)
            buffer_append(&values, &(json_object *){json_object_array_get_idx(all, i)}, sizeof(json_object *));
    }
    workspace_check(compiler->workspace, &values);
    return values;
}

#define each_excluded(value, buffer)                                           \
    for (json_object *const *(value) = (const void *)buffer_text(buffer).data; \
         (const char *)(value) != buffer_text(buffer).data + (buffer)->length; (value)++)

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
    int64_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += !is_continuation(text.data[i]);
    if (wording->is_refuted || count < length.least || count > length.most)
        return RULE_NEVER;
    return is_bare ? grammar_text(grammar, text) : spell_json(compiler, constant);
}

static Rule compile_string(Compiler *compiler, const Subject *subject, const Buffer *excluded) {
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
    if (is_bare && !is_key)
        demand(compiler, &wording, compiler->bare_text, true);
    else if (is_bare && !subject->is_constant)
        demand(compiler, &wording, grammar_pattern(compiler->grammar, text_of("^[^\\0- \"<>{}[\\],:=]+$")), true);
    Rule text = spell_string(compiler, &wording, length, is_bare);
    Rule marker = quote.length && !is_key ? grammar_marker(compiler->grammar, quote) : RULE_EMPTY;
    return GRAMMAR_SEQUENCE(compiler->grammar, marker, text, marker);
}

static void gather_bound(Compiler *compiler, const Term *term, int side, NumberRange *range) {
    const char *names[] = {side < 0 ? "minimum" : "maximum", side < 0 ? "exclusiveMinimum" : "exclusiveMaximum"};
    json_object *flag = keyword_of(term, names[1]);
    bool is_broken = term->kind == TERM_BROKEN;
    side = is_broken ? -side : side;
    for (int i = 0; i < 2 && term->kind <= TERM_BROKEN; i++) {
        json_object *bound = json_member(term->json, names[i]);
        bool is_exclusive = i == 1 || (json_is(flag, json_type_boolean) && json_object_get_boolean(flag));
        if (json_is_number(bound))
            range_add_bound(range, side, read_number(compiler, bound, names[i], side), is_exclusive != is_broken);
    }
}

static NumberRange gather_range(Compiler *compiler, const Subject *subject) {
    NumberRange range = {.is_integer = !(subject->types & TYPE_FRACTION)};
    each_term (term, subject->terms) {
        gather_bound(compiler, term, -1, &range);
        gather_bound(compiler, term, 1, &range);
        json_object *step = keyword_of(term, "multipleOf");
        Decimal value = step ? read_number(compiler, step, "multipleOf", 0) : (Decimal){0};
        if (value.digits && !range_add_step(&range, value))
            refuse_schema(compiler, "the values of \"multipleOf\" have no common multiple that fits 64 bits");
        const ValueFormat *format = value_format_named(json_text(keyword_of(term, "format")));
        if (format && format->above_zero && !compiler->is_probing) {
            range_add_bound(&range, -1, (Decimal){format->below_zero, 0, format->below_zero ? -1 : 0}, false);
            range_add_bound(&range, 1, (Decimal){format->above_zero, 0, 1}, false);
        }
    }
    return range;
}

// Equal numbers are spelled alike, and whole ones without a point.
static Rule spell_number(Compiler *compiler, Decimal value) {
    static const char zeros[] = "00000000000000000000";
    char digits[24], text[80];
    const char *sign = value.sign < 0 ? "-" : "";
    int whole = snprintf(digits, sizeof digits, "%" PRIu64, value.digits) + value.exponent;
    if (whole > 20 || whole < -6)
        snprintf(text, sizeof text, "%s%se%d", sign, digits, value.exponent);
    else if (value.exponent >= 0)
        snprintf(text, sizeof text, "%s%s%.*s", sign, digits, value.exponent, zeros);
    else if (whole > 0)
        snprintf(text, sizeof text, "%s%.*s.%s", sign, whole, digits, digits + whole);
    else
        snprintf(text, sizeof text, "%s0.%.*s%s", sign, -whole, zeros, digits);
    return grammar_text(compiler->grammar, text_of(text));
}

static const Automaton *numbers_in(Compiler *compiler, NumberRange range) {
    Interner *ranges = &compiler->grammar->ranges;
    int32_t id = intern(ranges, &range, sizeof range, &compiler->workspace->error);
    if (id >= 0 && !interned(ranges, id)->value)
        interned(ranges, id)->value = automaton_of_range(compiler->workspace, &range);
    return id < 0 ? NULL : interned(ranges, id)->value;
}

// Only numbers that a double tells apart can be kept from equalling another.
static const Automaton *without_numbers(Compiler *compiler, const Automaton *numbers, const Automaton *unwanted) {
    const Automaton *exact = grammar_pattern(compiler->grammar, text_of("^-?(?=.{1,15}$)[\\d.]+$"));
    numbers = automaton_both(compiler->workspace, numbers, exact);
    return automaton_both(compiler->workspace, numbers, automaton_complement(compiler->workspace, unwanted));
}

static Rule compile_number(Compiler *compiler, const Subject *subject, const Buffer *excluded) {
    NumberRange range = gather_range(compiler, subject);
    if (subject->is_constant) {
        Decimal value = read_constant(compiler, subject->constant);
        return range_holds(&range, value) ? spell_number(compiler, value) : RULE_NEVER;
    }
    const Automaton *numbers = numbers_in(compiler, range);
    if (!(subject->types & TYPE_INTEGER) && !compiler->is_probing)
        numbers = without_numbers(compiler, numbers, grammar_pattern(compiler->grammar, text_of("^-?\\d+(\\.0+)?$")));
    each_excluded (value, excluded) {
        if (!json_is_number(*value) || compiler->is_probing)
            continue;
        Bound bound = {read_constant(compiler, *value), .is_set = true};
        numbers = without_numbers(compiler, numbers, numbers_in(compiler, (NumberRange){bound, .high = bound}));
    }
    return grammar_characters(compiler->grammar, numbers, 0, GRAMMAR_UNBOUNDED, false);
}

// null, false or true.
static Rule compile_word(Compiler *compiler, const Subject *subject, const Buffer *excluded, const char *word) {
    int type = *word == 'n' ? TYPE_NULL : TYPE_BOOLEAN;
    bool is_true = *word == 't', is_allowed = subject->types & type;
    is_allowed &= !subject->is_constant || json_object_get_boolean(subject->constant) == is_true;
    each_excluded (value, excluded) {
        is_allowed &= type_of(compiler, *value) != type || json_object_get_boolean(*value) != is_true;
    }
    return is_allowed ? grammar_text(compiler->grammar, text_of(word)) : RULE_NEVER;
}

static int types_allowed_by(Compiler *compiler, const Term *term) {
    json_object *type = term->kind <= TERM_BROKEN ? json_member(term->json, "type") : NULL;
    if (type)
        return term->kind == TERM_BROKEN ? ~types_named(type) : types_named(type);
    if (term->kind == TERM_BROKEN)
        return keyword_types(broken_name(term));
    return term->kind == TERM_CONSTANT ? type_of(compiler, term->json) : TYPE_ANY;
}

static Subject gather_subject(Compiler *compiler, Terms terms, Place place, const Buffer *excluded) {
    Subject subject = {terms, place, .types = place == PLACE_KEY || place == PLACE_BARE_KEY ? TYPE_STRING : TYPE_ANY};
    if (place == PLACE_TOP && (compiler->style.is_object || compiler->style.before_key.length))
        subject.types = TYPE_OBJECT;
    each_term (term, terms) {
        subject.types &= types_allowed_by(compiler, term);
        if (term->kind != TERM_CONSTANT)
            continue;
        if (subject.is_constant && !values_equal(compiler, subject.constant, term->json))
            subject.types = 0;
        subject.is_constant = true;
        subject.constant = term->json;
    }
    each_excluded (value, excluded) {
        if (subject.is_constant && values_equal(compiler, subject.constant, *value))
            subject.types = 0;
    }
    return subject;
}

static void refuse_unbreakable(Compiler *compiler, const Subject *subject, const Buffer *excluded) {
    static const char *const breakable[] = {"type", "const", "enum", "pattern", "min", "max", "exclusive"};
    const char *name = NULL;
    each_term (term, subject->terms) {
        bool is_breakable = term->kind != TERM_BROKEN || broken_items(term);
        for (size_t i = 0; i < COUNT_OF(breakable) && !is_breakable; i++)
            is_breakable = text_starts_with(text_of(broken_name(term)), text_of(breakable[i])) &&
                           !broken_keyword_of(term, "patternProperties");
        name = is_breakable ? name : broken_name(term);
    }
    each_excluded (value, excluded) {
        if (!subject->is_constant && type_of(compiler, *value) & subject->types & (TYPE_ARRAY | TYPE_OBJECT))
            name = "const";
    }
    if (name && subject->types && !compiler->is_probing)
        refuse_schema(
            compiler,
            "\"%s\" is not supported inside \"not\" or \"if\", or where the alternatives of \"oneOf\" overlap", name);
}

Rule compile_value(Compiler *compiler, Terms terms, Place place) {
    spend(compiler->workspace, 40 * (int64_t)terms.count);
    Buffer excluded = list_excluded(compiler, terms);
    Subject subject = gather_subject(compiler, terms, place, &excluded);
    refuse_unbreakable(compiler, &subject, &excluded);
    Rule rules[7] = {compile_word(compiler, &subject, &excluded, "null")};
    rules[1] = compile_word(compiler, &subject, &excluded, "false");
    rules[2] = compile_word(compiler, &subject, &excluded, "true");
    rules[3] = subject.types & TYPE_NUMBER ? compile_number(compiler, &subject, &excluded) : RULE_NEVER;
    rules[4] = subject.types & TYPE_STRING ? compile_string(compiler, &subject, &excluded) : RULE_NEVER;
    buffer_free(&excluded);
    rules[5] = subject.types & TYPE_ARRAY ? compile_array(compiler, &subject) : RULE_NEVER;
    rules[6] = subject.types & TYPE_OBJECT ? compile_object(compiler, &subject) : RULE_NEVER;
    return grammar_choice(compiler->grammar, rules, COUNT_OF(rules));
}
