#include "base/sizes.h"
#include "text/grammar/schema.h"

enum { MAX_KEY_PATTERNS = 6 };

typedef struct {
    Compiler *compiler;
    const Subject *subject;
    bool is_parameter_list; // Written with the style's texts.
    Interner names;         // The value of a required one is not NULL.
    const Automaton *patterns[MAX_KEY_PATTERNS];
    int pattern_count;
    bool lists_properties, invites_others;
} Shape;

static void add_name(Shape *shape, const char *name, bool is_required) {
    Workspace *workspace = shape->compiler->workspace;
    int32_t id = spend(workspace, 16 + (int64_t)strlen(name) / 4)
                     ? intern(&shape->names, name, strlen(name), &workspace->error)
                     : -1;
    if (id >= 0 && is_required)
        interned(&shape->names, id)->value = name;
}

static void gather_patterns(Shape *shape, const Term *term) {
    each_entry (entry, keyword_of(term, "patternProperties")) {
        if (shape->pattern_count == MAX_KEY_PATTERNS) {
            refuse_schema(shape->compiler, "\"patternProperties\" may have %d patterns", MAX_KEY_PATTERNS);
            return;
        }
        shape->patterns[shape->pattern_count++] = compile_pattern(shape->compiler, text_of(lh_entry_k(entry)));
    }
}

static void gather_shape(Shape *shape) {
    each_entry (entry, shape->subject->constant) {
        add_name(shape, lh_entry_k(entry), true);
    }
    each_term (term, shape->subject->terms) {
        each_entry (entry, keyword_of(term, "properties")) {
            add_name(shape, lh_entry_k(entry), false);
        }
        gather_patterns(shape, term);
        shape->lists_properties |= keyword_of(term, "properties") && !is_rewritten(term->json);
        shape->invites_others |= keyword_of(term, "additionalProperties") || keyword_of(term, "patternProperties");
    }
    each_term (term, shape->subject->terms) {
        json_object *required = keyword_of(term, "required");
        for (size_t i = 0; i < json_length(required); i++)
            add_name(shape, json_text(json_object_array_get_idx(required, i)).data, true);
    }
}

// `matched` has a bit for each pattern that the key matches. `name` is NULL for a key that no term names.
static Rule compile_member_value(const Shape *shape, const char *name, unsigned matched) {
    Compiler *compiler = shape->compiler;
    Buffer list = {0};
    json_object *schema = NULL;
    spend(compiler->workspace, (32 + (name ? (int64_t)strlen(name) / 8 : 0)) * (int64_t)shape->subject->terms.count);
    each_term (term, shape->subject->terms) {
        bool is_covered = name && json_object_object_get_ex(keyword_of(term, "properties"), name, &schema);
        if (is_covered)
            add_schema(compiler, &list, schema);
        each_entry (entry, keyword_of(term, "patternProperties")) {
            if (matched & 1)
                add_schema(compiler, &list, lh_entry_v(entry));
            is_covered |= matched & 1;
            matched >>= 1;
        }
        if (!is_covered && (schema = keyword_of(term, "additionalProperties")))
            add_schema(compiler, &list, schema);
    }
    if (name && shape->subject->is_constant) {
        bool is_there = json_object_object_get_ex(shape->subject->constant, name, &schema);
        add_term(compiler, &list, (Term){is_there ? TERM_CONSTANT : TERM_NEVER, .json = schema});
    }
    return compile_inner(compiler, &list, shape->is_parameter_list ? PLACE_PARAMETER : PLACE_INSIDE);
}

static Rule compile_member(const Shape *shape, Term key, Rule value) {
    Compiler *compiler = shape->compiler;
    Grammar *grammar = compiler->grammar;
    Buffer list = {0};
    add_term(compiler, &list, key);
    each_term (term, shape->subject->terms) {
        if (keyword_of(term, "propertyNames"))
            add_schema(compiler, &list, keyword_of(term, "propertyNames"));
    }
    Rule name = compile_inner(compiler, &list, shape->is_parameter_list ? PLACE_BARE_KEY : PLACE_KEY);
    if (!shape->is_parameter_list)
        return GRAMMAR_SEQUENCE(grammar, compiler->space, name, compiler->colon, value);
    const SchemaStyle *style = &compiler->style;
    return GRAMMAR_SEQUENCE(grammar, grammar_text(grammar, style->before_key), name,
                            grammar_text(grammar, style->after_key), value, grammar_text(grammar, style->after_value));
}

static Rule compile_named(const Shape *shape, Text name) {
    Compiler *compiler = shape->compiler;
    if (grammar_failed(compiler->grammar))
        return RULE_NEVER;
    unsigned matched = 0;
    for (int i = 0; i < shape->pattern_count; i++)
        matched |= (unsigned)automaton_matches(shape->patterns[i], name) << i;
    Rule value = compile_member_value(shape, name.data, matched);
    grammar_add_scope(compiler->grammar, name);
    if (value == RULE_NEVER)
        return value;
    return compile_member(shape, (Term){TERM_CONSTANT, .json = keep_json(compiler, json_object_new_string(name.data))},
                          value);
}

static const Automaton *unnamed_keys(const Shape *shape) {
    Workspace *workspace = shape->compiler->workspace;
    int32_t count = interner_count(&shape->names);
    Text *names = workspace_allocate(workspace, count, sizeof *names);
    for (int32_t i = 0; names && i < count; i++)
        names[i] = interned(&shape->names, i)->key;
    return names ? automaton_complement(workspace, automaton_of_texts(workspace, names, count)) : NULL;
}

// Members whose keys no term names: one alternative for each set of patterns that such a key can match.
static Rule compile_others(const Shape *shape) {
    Workspace *workspace = shape->compiler->workspace;
    Rule rules[1 << MAX_KEY_PATTERNS] = {0};
    const Automaton *unnamed = NULL;
    for (unsigned matched = 0; matched < 1U << shape->pattern_count && !failed(&workspace->error); matched++) {
        Rule value = compile_member_value(shape, NULL, matched);
        if (value == RULE_NEVER)
            continue;
        const Automaton *keys = unnamed = unnamed ? unnamed : unnamed_keys(shape);
        for (int i = 0; i < shape->pattern_count; i++) {
            const Automaton *pattern = shape->patterns[i];
            keys =
                automaton_both(workspace, keys, matched >> i & 1 ? pattern : automaton_complement(workspace, pattern));
        }
        rules[matched] = compile_member(shape, (Term){TERM_LANGUAGE, .language = keys}, value);
    }
    return grammar_choice(shape->compiler->grammar, rules, 1U << shape->pattern_count);
}

// Listed properties are taken to be all that is wanted, unless others are asked for.
static Rule choose_others(const Shape *shape, int32_t least, int32_t required, int32_t possible) {
    Compiler *compiler = shape->compiler;
    bool is_wanted = !shape->lists_properties || shape->invites_others || least > possible || compiler->is_probing;
    Rule others = is_wanted && !shape->subject->is_constant ? compile_others(shape) : RULE_NEVER;
    // Such a key could be repeated, and would count only once.
    if (others == RULE_NEVER || least <= required + 1 || compiler->is_probing)
        return others;
    if (least > possible)
        refuse_schema(compiler,
                      "\"minProperties\" is supported only where it needs at most one key that is not listed");
    return RULE_NEVER;
}

// Required members keep the schema's order, on which users rely to have reasons come before an answer. A tool's
// arguments come in the order that the model prefers.
static Rule compile_members(const Shape *shape, Member *members) {
    Compiler *compiler = shape->compiler;
    Counts counts = gather_counts(shape->subject->terms, "minProperties", "maxProperties");
    int32_t count = interner_count(&shape->names), required = 0, possible = 0, floating = 0;
    bool is_order_free = compiler->style.is_object || compiler->bare_text;
    for (int32_t i = 0; i < count; i++) {
        const Interned *name = interned(&shape->names, i);
        members[i] = (Member){compile_named(shape, name->key), .is_required = name->value};
        if (members[i].rule == RULE_NEVER && members[i].is_required)
            return RULE_NEVER;
        if (members[i].rule == RULE_NEVER)
            continue;
        if ((!members[i].is_required || is_order_free) && floating < MAX_FLOATING_MEMBERS)
            members[i].bit = 1ULL << floating++;
        else if (!members[i].is_required && counts.least > 1 && !compiler->is_probing)
            refuse_schema(compiler, "\"minProperties\" is supported for up to %d properties", MAX_FLOATING_MEMBERS);
        required += members[i].is_required;
        possible++;
    }
    RuleBody body = {.least = counts.least, .most = counts.most, .count = count, .members = members};
    body.other = choose_others(shape, counts.least, required, possible);
    body.separator = shape->is_parameter_list ? RULE_EMPTY : compiler->comma;
    return grammar_members(compiler->grammar, body);
}

Rule compile_object(Compiler *compiler, const Subject *subject) {
    Grammar *grammar = compiler->grammar;
    Shape shape = {compiler, subject,
                   .is_parameter_list = subject->place == PLACE_TOP && compiler->style.before_key.length};
    gather_shape(&shape);
    Member *members = workspace_allocate(compiler->workspace, interner_count(&shape.names), sizeof *members);
    Rule inside = members ? compile_members(&shape, members) : RULE_NEVER;
    interner_free(&shape.names);
    if (shape.is_parameter_list)
        return inside;
    return GRAMMAR_SEQUENCE(grammar, grammar_text(grammar, text_of("{")), inside, compiler->space,
                            grammar_text(grammar, text_of("}")));
}
