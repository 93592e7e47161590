// The rule for terms that leave no choice open: which types of value they allow, and whether just one constant.
#include "base/sizes.h"
#include "text/grammar/schema.h"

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
