#include "text/grammar/schema.h"

#include "private/json_checked.h"

enum { MAX_DEPTH = 512 };

Rule refuse_schema(Compiler *compiler, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&compiler->workspace->error, format, arguments);
    va_end(arguments);
    return RULE_NEVER;
}

static Terms terms_of(const Buffer *list) {
    return (Terms){(const void *)buffer_text(list).data, BUFFER_COUNT(list, Term)};
}

void add_term(Compiler *compiler, Buffer *list, Term term) {
    Terms terms = terms_of(list);
    spend(compiler->workspace, 2 + (int64_t)terms.count / 4);
    each_term (other, terms) {
        if (other->kind == term.kind && other->json == term.json)
            return;
    }
    buffer_append(list, &term, sizeof term);
    workspace_check(compiler->workspace, list);
}

static bool descend(Compiler *compiler) {
    if (++compiler->depth > MAX_DEPTH)
        refuse_schema(compiler, "\"$ref\" leads in a circle, or schemas are nested more than %d deep", MAX_DEPTH);
    return spend(compiler->workspace, 8);
}

static void add_keywords(Compiler *compiler, Buffer *list, json_object *schema) {
    static const char *const names[] = {
        [TERM_CONSTANT] = "const", [TERM_ANY_OF] = "anyOf", [TERM_ONE_OF] = "oneOf", [TERM_ENUM] = "enum"};
    bool is_direct = false;
    if (!check_keywords(compiler, schema, &is_direct))
        return;
    json_object *value = json_member(schema, "$ref"), *all = json_member(schema, "allOf");
    if (value)
        add_schema(compiler, list, follow_reference(compiler, value));
    if (is_direct)
        add_term(compiler, list, (Term){TERM_KEYWORDS, .json = schema});
    for (size_t i = 0; i < json_length(all); i++)
        add_schema(compiler, list, json_object_array_get_idx(all, i));
    for (int kind = TERM_CONSTANT; kind <= TERM_ENUM; kind++)
        if (names[kind] && json_object_object_get_ex(schema, names[kind], &value) && (value || kind == TERM_CONSTANT))
            add_term(compiler, list, (Term){kind, .json = value});
    if ((value = json_member(schema, "not")))
        add_schema(compiler, list, schema_negated(compiler, value));
    if ((value = schema_conditions(compiler, schema)))
        add_schema(compiler, list, value);
}

void add_schema(Compiler *compiler, Buffer *list, json_object *schema) {
    if (descend(compiler)) {
        if (is_broken_keyword(schema))
            add_term(compiler, list, (Term){TERM_BROKEN, .json = schema});
        else if (!json_is(schema, json_type_boolean))
            add_keywords(compiler, list, schema);
        else if (!json_object_get_boolean(schema))
            add_term(compiler, list, (Term){.kind = TERM_NEVER});
    }
    compiler->depth--;
}

static bool has_alternatives(const Term *term) {
    return term->kind >= TERM_ANY_OF;
}

static Buffer list_without(Compiler *compiler, Terms terms, const Term *left_out) {
    Buffer list = {0};
    each_term (term, terms) {
        if (term != left_out)
            buffer_append(&list, term, sizeof *term);
    }
    workspace_check(compiler->workspace, &list);
    return list;
}

static Rule compile(Compiler *compiler, Buffer *list, Place place);

// False only if no value satisfies the list, which is freed.
static bool may_be_satisfied(Compiler *compiler, Buffer *list, Place place) {
    Rule first = rule_count(compiler->grammar);
    compiler->is_probing = true;
    Rule rule = compile(compiler, list, place);
    compiler->is_probing = false;
    grammar_settle(compiler->grammar, first);
    return is_live(compiler->grammar, rule);
}

// An alternative of "oneOf" must break each other one that could hold beside it.
static void exclude_rivals(Compiler *compiler, Buffer *list, json_object *alternatives, size_t chosen, Place place) {
    size_t own_count = terms_of(list).count;
    for (size_t i = 0; i < json_length(alternatives) && spend(compiler->workspace, 1); i++) {
        if (i == chosen)
            continue;
        json_object *rival = json_object_array_get_idx(alternatives, i);
        Buffer both = list_without(compiler, (Terms){terms_of(list).items, own_count}, NULL);
        add_schema(compiler, &both, rival);
        if (may_be_satisfied(compiler, &both, place))
            add_schema(compiler, list, schema_negated(compiler, rival));
    }
}

// An enum whose values have titles is written as a "oneOf" of constants, and is too long to compare pair by pair.
static bool are_distinct_constants(Compiler *compiler, json_object *alternatives) {
    Interner seen = {0};
    size_t count = 0;
    for (; count < json_length(alternatives) && spend(compiler->workspace, 8); count++) {
        json_object *value = json_member(json_object_array_get_idx(alternatives, count), "const");
        bool has_one_spelling = json_is(value, json_type_string) || json_is(value, json_type_int);
        const char *text = has_one_spelling ? print_json_checked(value, JSON_C_TO_STRING_PLAIN) : NULL;
        if (!text || intern(&seen, text, strlen(text), &compiler->workspace->error) != (int32_t)count)
            break;
    }
    interner_free(&seen);
    return count == json_length(alternatives);
}

static const Term *find_term(Terms terms, TermKind kind) {
    each_term (term, terms) {
        if (term->kind == kind)
            return term;
    }
    return NULL;
}

// Many strings share their opening quote, or each stretch of white space before them would have to hold them all.
static Rule choice_of(Grammar *grammar, Rule *rules, size_t count) {
    size_t quoted = 0;
    for (size_t i = 0; i < count && count > MAX_FLOATING_MEMBERS; i++) {
        Rule rule = rules[i];
        const RuleBody *body = rule_body(grammar, rule);
        if (body->form == FORM_TEXT && body->bytes[0] == '"') {
            rules[i] = rules[quoted];
            rules[quoted++] = grammar_text(grammar, (Text){body->bytes + 1, body->count - 1});
        }
    }
    if (quoted == 0)
        return grammar_choice(grammar, rules, count);
    Rule rests = grammar_choice(grammar, rules, quoted);
    rules[quoted - 1] = GRAMMAR_SEQUENCE(grammar, grammar_text(grammar, text_of("\"")), rests);
    return grammar_choice(grammar, rules + quoted - 1, count - quoted + 1);
}

static Rule compile_alternatives(Compiler *compiler, Terms terms, const Term *choice, Place place) {
    const Term *constant = find_term(terms, TERM_CONSTANT);
    bool has_rivals =
        choice->kind == TERM_ONE_OF && !compiler->is_probing && !are_distinct_constants(compiler, choice->json);
    Buffer rules = {0};
    for (size_t i = 0; i < json_length(choice->json) && spend(compiler->workspace, 1); i++) {
        json_object *alternative = json_object_array_get_idx(choice->json, i);
        if (choice->kind == TERM_ENUM && constant && !values_equal(compiler, constant->json, alternative))
            continue;
        Buffer list = list_without(compiler, terms, choice);
        if (choice->kind == TERM_ENUM)
            add_term(compiler, &list, (Term){TERM_CONSTANT, .json = alternative});
        else
            add_schema(compiler, &list, alternative);
        if (has_rivals)
            exclude_rivals(compiler, &list, choice->json, i, place);
        buffer_append(&rules, &(Rule){compile(compiler, &list, place)}, sizeof(Rule));
    }
    workspace_check(compiler->workspace, &rules);
    Rule rule = choice_of(compiler->grammar, BUFFER_ITEMS(&rules, Rule), BUFFER_COUNT(&rules, Rule));
    buffer_free(&rules);
    return rule;
}

// Choices multiply, so a contradiction among those made so far is looked for before several more are.
static bool is_hopeless(Compiler *compiler, Terms terms, Place place) {
    Buffer decided = {0};
    each_term (term, terms) {
        if (!has_alternatives(term))
            add_term(compiler, &decided, *term);
    }
    bool is_worth_asking = !compiler->is_probing && terms.count - terms_of(&decided).count > 1;
    bool is_contradiction = is_worth_asking && !may_be_satisfied(compiler, &decided, place);
    buffer_free(&decided);
    return is_contradiction;
}

static Rule compile_new(Compiler *compiler, Terms terms, Place place) {
    if (find_term(terms, TERM_NEVER))
        return RULE_NEVER;
    each_term (term, terms) {
        if (has_alternatives(term))
            return is_hopeless(compiler, terms, place) ? RULE_NEVER
                                                       : compile_alternatives(compiler, terms, term, place);
    }
    return compile_value(compiler, terms, place);
}

typedef struct {
    Rule rule; // Until it is done, a declared one if it was needed inside itself.
    int level;
    bool is_done;
} Outcome;

static Rule compile_once(Compiler *compiler, Interned *entry, Place place) {
    Outcome *outcome = (Outcome *)entry->value;
    if (outcome && !outcome->is_done && outcome->level == compiler->level)
        return refuse_schema(compiler, "\"$ref\" leads in a circle");
    if (outcome && !outcome->is_done && outcome->rule == RULE_NEVER)
        outcome->rule = grammar_declare(compiler->grammar);
    if (outcome)
        return outcome->rule;
    entry->value = outcome = workspace_copy(compiler->workspace, &(Outcome){.level = compiler->level}, sizeof *outcome);
    if (!outcome)
        return RULE_NEVER;
    Terms terms = {(const void *)entry->key.data, entry->key.length / sizeof(Term) - 1};
    Rule rule = compile_new(compiler, terms, place);
    if (outcome->rule != RULE_NEVER)
        grammar_define(compiler->grammar, outcome->rule, rule);
    *outcome = (Outcome){rule, .is_done = true};
    return rule;
}

static Rule compile(Compiler *compiler, Buffer *list, Place place) {
    buffer_append(list, &(Term){.kind = 2 * place + compiler->is_probing}, sizeof(Term));
    bool may_go_on = descend(compiler) && workspace_check(compiler->workspace, list) &&
                     spend(compiler->workspace, 32 + (int64_t)list->length / 4);
    int32_t id = may_go_on ? intern(&compiler->lists, list->data, list->length, &compiler->workspace->error) : -1;
    buffer_free(list);
    Rule rule = id < 0 ? RULE_NEVER : compile_once(compiler, interned(&compiler->lists, id), place);
    compiler->depth--;
    return rule;
}

Rule compile_inner(Compiler *compiler, Buffer *list, Place place) {
    compiler->level++;
    Rule rule = compile(compiler, list, place);
    compiler->level--;
    return rule;
}

static void set_style(Compiler *compiler) {
    Grammar *grammar = compiler->grammar;
    bool is_compact = compiler->style.quote.length > 0;
    Text delimiter = is_compact ? compiler->style.quote : compiler->style.after_value;
    if (delimiter.length)
        compiler->bare_text = automaton_before(compiler->workspace, delimiter);
    else if (compiler->style.before_key.length)
        refuse_schema(compiler, "a style with a text before keys needs one after values");
    compiler->space = is_compact ? RULE_EMPTY : grammar_space(grammar);
    compiler->comma = grammar_text(grammar, text_of(","));
    compiler->colon = grammar_text(grammar, text_of(":"));
    if (!is_compact)
        compiler->colon = GRAMMAR_CHOICE(grammar, compiler->colon, grammar_text(grammar, text_of(": ")));
}

Rule grammar_schema(Grammar *grammar, json_object *schema, SchemaStyle style) {
    Compiler compiler = {grammar, &grammar->workspace, schema, style, .owned = json_object_new_array()};
    if (!compiler.owned)
        fail_memory(&grammar->workspace.error);
    Rule first = rule_count(grammar);
    Buffer list = {0};
    set_style(&compiler);
    if (check_document(&compiler))
        add_schema(&compiler, &list, schema);
    Rule rule = compile(&compiler, &list, PLACE_TOP);
    grammar_settle(grammar, first);
    if (!is_live(grammar, rule))
        refuse_schema(&compiler, "no %s satisfies the schema", style.is_object ? "object" : "value");
    interner_free(&compiler.lists);
    interner_free(&compiler.rewrites);
    json_object_put(compiler.owned);
    return grammar_failed(grammar) ? RULE_NEVER : rule;
}

Rule grammar_any_object(Grammar *grammar) {
    json_object *anything = json_object_new_object();
    if (!anything)
        fail_memory(&grammar->workspace.error);
    Rule rule = grammar_schema(grammar, anything, (SchemaStyle){.is_object = true});
    json_object_put(anything);
    return rule;
}
