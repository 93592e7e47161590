#include <stdlib.h>

#include "text/grammar/rules.h"
#include "text/unicode.h"

static bool has_live_members(const Grammar *grammar, const RuleBody *body) {
    int32_t required = 0, live = 0;
    for (const Member *member = body->members; member < body->members + body->count; member++) {
        if (member->is_required && !is_live(grammar, member->rule))
            return false;
        required += member->is_required;
        live += is_live(grammar, member->rule);
    }
    return required <= body->most && body->least <= body->most &&
           (live >= body->least || is_live(grammar, body->other));
}

// Works out is_live and may_be_empty from the rule's parts.
static void judge(const Grammar *grammar, RuleBody *body) {
    if (body->form == FORM_SEQUENCE || body->form == FORM_CHOICE) {
        int32_t live = 0, empty = 0, needed = body->form == FORM_SEQUENCE ? body->count : 1;
        for (int32_t i = 0; i < body->count; i++) {
            live += is_live(grammar, body->parts[i]);
            empty += rule_body(grammar, body->parts[i])->may_be_empty;
        }
        body->is_live = live >= needed;
        body->may_be_empty = empty >= needed;
    } else if (body->form == FORM_REPEAT) {
        body->is_live = body->least == 0 || is_live(grammar, body->repeated);
        body->may_be_empty = body->least == 0 || rule_body(grammar, body->repeated)->may_be_empty;
    } else if (body->form == FORM_MEMBERS) {
        body->is_live = has_live_members(grammar, body);
        body->may_be_empty = body->least == 0;
    } else {
        body->is_live = true;
    }
}

static Rule add_rule(Grammar *grammar, RuleBody body) {
    if (!spend(&grammar->workspace, sizeof body))
        return RULE_NEVER;
    judge(grammar, &body);
    buffer_append(&grammar->rules, &body, sizeof body);
    return workspace_check(&grammar->workspace, &grammar->rules) ? rule_count(grammar) - 1 : RULE_NEVER;
}

Grammar *grammar_open(const Tokenizer *tokenizer, Error *error) {
    Grammar *grammar = calloc(1, sizeof *grammar);
    if (grammar) {
        grammar->tokenizer = tokenizer;
        add_rule(grammar, (RuleBody){.form = FORM_CHOICE});
        add_rule(grammar, (RuleBody){.form = FORM_SEQUENCE});
        if (add_rule(grammar, (RuleBody){.form = FORM_FINISHED}) == RULE_FINISHED)
            return grammar;
    }
    grammar_close(grammar);
    fail_memory(error);
    return NULL;
}

void grammar_close(Grammar *grammar) {
    if (!grammar)
        return;
    arena_free(&grammar->workspace.arena);
    buffer_free(&grammar->rules);
    interner_free(&grammar->texts);
    interner_free(&grammar->patterns);
    interner_free(&grammar->ranges);
    free(grammar);
}

bool grammar_failed(const Grammar *grammar) {
    return failed(&grammar->workspace.error);
}

void grammar_add_scope(Grammar *grammar, Text scope) {
    Error *error = &grammar->workspace.error;
    // The cause must not be pushed out of the message.
    if (failed(error) && strlen(error->message) < sizeof error->message / 2)
        error_add_scope(error, "%.*s", TEXT_ARGUMENTS(scope));
}

Rule grammar_text(Grammar *grammar, Text text) {
    Workspace *workspace = &grammar->workspace;
    if (text.length == 0)
        return RULE_EMPTY;
    if (!is_valid_text(text))
        error_set(&workspace->error, "a text in the grammar is not valid UTF-8");
    bool may_go_on = spend(workspace, 8 + (int64_t)text.length / 4);
    int32_t id = may_go_on ? intern(&grammar->texts, text.data, text.length, &workspace->error) : -1;
    if (id < 0)
        return RULE_NEVER;
    Interned *entry = interned(&grammar->texts, id);
    if (!entry->value) {
        Rule rule = add_rule(grammar, (RuleBody){FORM_TEXT, .count = text.length, .bytes = entry->key.data});
        entry->value = workspace_copy(workspace, &rule, sizeof rule);
    }
    return entry->value ? *(const Rule *)entry->value : RULE_NEVER;
}

Rule grammar_token(Grammar *grammar, int32_t id) {
    if (id < 0 || id >= tokenizer_size(grammar->tokenizer))
        error_set(&grammar->workspace.error, "the token %d is not in the vocabulary", id);
    return add_rule(grammar, (RuleBody){FORM_TOKEN, .token = id});
}

Rule grammar_marker(Grammar *grammar, Text spelling) {
    int32_t id = tokenizer_find(grammar->tokenizer, spelling);
    bool is_token = id >= 0 && !spells_text(grammar->tokenizer, id);
    return is_token ? grammar_token(grammar, id) : grammar_text(grammar, spelling);
}

const Automaton *grammar_pattern(Grammar *grammar, Text pattern) {
    bool may_go_on = spend(&grammar->workspace, 8 + (int64_t)pattern.length / 32);
    int32_t id = may_go_on ? intern(&grammar->patterns, pattern.data, pattern.length, &grammar->workspace.error) : -1;
    if (id < 0)
        return NULL;
    Interned *entry = interned(&grammar->patterns, id);
    if (!entry->value)
        entry->value = automaton_of_pattern(&grammar->workspace, pattern);
    return entry->value;
}

Rule grammar_characters(Grammar *grammar, const Automaton *automaton, int32_t least, int32_t most, bool is_escaped) {
    if (!automaton || least > most)
        return RULE_NEVER;
    RuleBody body = {FORM_CHARACTERS, .least = least, .most = most, .automaton = automaton, .is_escaped = is_escaped};
    body.lengths = automaton_lengths(&grammar->workspace, automaton, least);
    body.may_be_empty = !is_escaped && least == 0 && automaton->shortest[0] == 0;
    return body.lengths && can_finish(&body, 0, 0) ? add_rule(grammar, body) : RULE_NEVER;
}

Rule grammar_until(Grammar *grammar, Text delimiter) {
    const Automaton *before =
        delimiter.length ? automaton_before(&grammar->workspace, delimiter) : grammar_pattern(grammar, text_of(""));
    Rule text = grammar_characters(grammar, before, 0, GRAMMAR_UNBOUNDED, false);
    return delimiter.length ? GRAMMAR_SEQUENCE(grammar, text, grammar_marker(grammar, delimiter)) : text;
}

Rule grammar_space(Grammar *grammar) {
    if (grammar->space == RULE_NEVER) {
        const Automaton *space = grammar_pattern(grammar, text_of("^( |\n\n?( {0,64}|\t{1,16}))?$"));
        grammar->space = grammar_characters(grammar, space, 0, GRAMMAR_UNBOUNDED, false);
    }
    return grammar->space;
}

// Leaves out the parts that are `neutral`.
static Rule add_list(Grammar *grammar, RuleForm form, const Rule *rules, size_t count, Rule neutral) {
    Rule *parts = workspace_allocate(&grammar->workspace, count, sizeof *parts);
    int32_t kept = 0;
    for (size_t i = 0; parts && i < count; i++)
        if (rules[i] != neutral)
            parts[kept++] = rules[i];
    if (parts && kept < 2)
        return kept ? parts[0] : neutral;
    return add_rule(grammar, (RuleBody){form, .count = kept, .parts = parts});
}

Rule grammar_sequence(Grammar *grammar, const Rule *rules, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (rules[i] == RULE_NEVER)
            return RULE_NEVER;
    return add_list(grammar, FORM_SEQUENCE, rules, count, RULE_EMPTY);
}

Rule grammar_choice(Grammar *grammar, const Rule *rules, size_t count) {
    return add_list(grammar, FORM_CHOICE, rules, count, RULE_NEVER);
}

Rule grammar_repeat(Grammar *grammar, Rule rule, int32_t least, int32_t most) {
    if (least > most)
        return RULE_NEVER;
    if (most > 1 && rule_body(grammar, rule)->may_be_empty)
        error_set(&grammar->workspace.error, "a rule that matches the empty text cannot be repeated");
    return add_rule(grammar, (RuleBody){FORM_REPEAT, .least = least, .most = most, .repeated = rule});
}

Rule grammar_members(Grammar *grammar, RuleBody body) {
    body.form = FORM_MEMBERS;
    body.members = workspace_copy(&grammar->workspace, body.members, body.count * sizeof(Member));
    return add_rule(grammar, body);
}

Rule grammar_declare(Grammar *grammar) {
    Rule *definition = workspace_allocate(&grammar->workspace, 1, sizeof *definition);
    return add_rule(grammar, (RuleBody){FORM_CHOICE, .count = 1, .parts = definition});
}

void grammar_define(Grammar *grammar, Rule declared, Rule definition) {
    if (!grammar_failed(grammar))
        *(Rule *)rule_body(grammar, declared)->parts = definition;
}

void grammar_settle(Grammar *grammar, Rule first) {
    for (bool changed = true; changed;) {
        changed = false;
        for (Rule rule = first; rule < rule_count(grammar); rule++) {
            RuleBody *body = &BUFFER_ITEMS(&grammar->rules, RuleBody)[rule];
            if (body->is_live || !spend(&grammar->workspace, 1 + body->count))
                continue;
            judge(grammar, body);
            changed |= body->is_live;
        }
    }
}

bool grammar_finish(Grammar *grammar, Rule root, Error *error) {
    if (grammar_failed(grammar))
        return fail(error, "%s", grammar->workspace.error.message);
    grammar->root = root;
    return is_live(grammar, root) || fail(error, "no reply satisfies the grammar");
}
