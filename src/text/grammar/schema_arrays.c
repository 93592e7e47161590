#include "base/sizes.h"
#include "text/grammar/schema.h"

// Before 2020, an array in "items" meant "prefixItems".
static json_object *prefix_of(const Term *term) {
    json_object *items = keyword_of(term, "items");
    return json_is(items, json_type_array) ? items : keyword_of(term, "prefixItems");
}

static Rule compile_item(Compiler *compiler, const Subject *subject, size_t index) {
    Buffer list = {0};
    spend(compiler->workspace, 12 * (int64_t)subject->terms.count);
    each_term (term, subject->terms) {
        json_object *prefix = prefix_of(term), *rest = keyword_of(term, "items");
        if (json_is(rest, json_type_array) && keyword_of(term, "prefixItems"))
            refuse_schema(compiler, "\"items\" must be a schema beside \"prefixItems\"");
        rest = json_is(rest, json_type_array) ? keyword_of(term, "additionalItems") : rest;
        if (index < json_length(prefix) || rest)
            add_schema(compiler, &list, index < json_length(prefix) ? json_object_array_get_idx(prefix, index) : rest);
        // Some item must break it, and the first will do.
        if (index == 0 && broken_items(term) && !compiler->is_probing)
            add_schema(compiler, &list, schema_negated(compiler, broken_items(term)));
    }
    if (subject->is_constant)
        add_term(compiler, &list, (Term){TERM_CONSTANT, .json = json_object_array_get_idx(subject->constant, index)});
    return compile_inner(compiler, &list, PLACE_INSIDE);
}

static Rule with_lead(Compiler *compiler, Rule item, bool is_first) {
    return GRAMMAR_SEQUENCE(compiler->grammar, is_first ? RULE_EMPTY : compiler->comma, compiler->space, item);
}

// The first `listed` items have a rule each, and the others share one.
static Rule compile_items(Compiler *compiler, const Subject *subject, Counts counts, int32_t listed) {
    Grammar *grammar = compiler->grammar;
    Rule rest = RULE_EMPTY;
    if (counts.most > listed) {
        int32_t most = counts.most == GRAMMAR_UNBOUNDED ? counts.most : counts.most - listed;
        Rule item = with_lead(compiler, compile_item(compiler, subject, listed), false);
        rest = grammar_repeat(grammar, item, larger(counts.least - listed, 0), most);
    }
    for (int32_t i = smaller(listed, counts.most) - 1; i >= 0 && !grammar_failed(grammar); i--) {
        rest = GRAMMAR_SEQUENCE(grammar, with_lead(compiler, compile_item(compiler, subject, i), i == 0), rest);
        rest = i < counts.least ? rest : GRAMMAR_CHOICE(grammar, rest, RULE_EMPTY);
    }
    return rest;
}

typedef struct {
    Member items[MAX_FLOATING_MEMBERS];
    int32_t count;
} Constants;

// A constant is a text, perhaps between markers. Equal ones share that text's rule.
static Rule text_in(const Grammar *grammar, Rule rule, bool has_markers) {
    const RuleBody *body = rule_body(grammar, rule);
    if (has_markers && body->form == FORM_SEQUENCE && body->count == 3 && body->parts[0] == body->parts[2])
        rule = body->parts[1];
    return rule_body(grammar, rule)->form == FORM_TEXT ? rule : RULE_NEVER;
}

// False unless the rule is a choice among few enough constants.
static bool list_constants(Compiler *compiler, Rule rule, Constants *constants) {
    const Grammar *grammar = compiler->grammar;
    const RuleBody *body = rule_body(grammar, rule);
    if (body->form == FORM_CHOICE) {
        bool is_list = body->count != 1 && spend(compiler->workspace, 8); // One with a single part is recursive.
        for (int32_t i = 0; is_list && i < body->count; i++)
            is_list = list_constants(compiler, body->parts[i], constants);
        return is_list;
    }
    Rule text = text_in(grammar, rule, compiler->style.quote.length);
    for (int32_t i = 0; i < constants->count; i++) {
        Rule known = constants->items[i].rule;
        if (text_in(grammar, known, compiler->style.quote.length) == text &&
            rule_body(grammar, known)->form == body->form)
            return true;
    }
    if (text == RULE_NEVER || constants->count == MAX_FLOATING_MEMBERS)
        return false;
    constants->items[constants->count] = (Member){rule, .bit = 1ULL << constants->count};
    constants->count++;
    return true;
}

static Rule compile_set(Compiler *compiler, const Subject *subject, Counts counts, bool is_uniform) {
    Constants constants = {0};
    if (!is_uniform || !list_constants(compiler, compile_item(compiler, subject, 0), &constants))
        return refuse_schema(compiler,
                             "\"uniqueItems\" is supported only for items from an \"enum\" of up to %d values",
                             MAX_FLOATING_MEMBERS);
    for (int32_t i = 0; i < constants.count; i++)
        constants.items[i].rule = with_lead(compiler, constants.items[i].rule, true);
    return grammar_members(compiler->grammar, (RuleBody){.least = counts.least,
                                                         .most = counts.most,
                                                         .count = constants.count,
                                                         .members = constants.items,
                                                         .separator = compiler->comma});
}

static bool has_duplicates(Compiler *compiler, json_object *array) {
    for (size_t i = 0; i < json_length(array) && !grammar_failed(compiler->grammar); i++)
        for (size_t j = 0; j < i; j++)
            if (values_equal(compiler, json_object_array_get_idx(array, i), json_object_array_get_idx(array, j)))
                return true;
    return false;
}

Rule compile_array(Compiler *compiler, const Subject *subject) {
    Grammar *grammar = compiler->grammar;
    Counts counts = gather_counts(subject->terms, "minItems", "maxItems");
    int32_t listed = (int32_t)json_length(subject->constant);
    bool is_unique = false;
    if (subject->is_constant)
        counts = (Counts){larger(counts.least, listed), smaller(counts.most, listed)};
    each_term (term, subject->terms) {
        counts.least = larger(counts.least, broken_items(term) != NULL);
        listed = larger(listed, larger((int64_t)json_length(prefix_of(term)), broken_items(term) != NULL));
        is_unique |= json_object_get_boolean(keyword_of(term, "uniqueItems"));
    }
    if (counts.least > counts.most || (is_unique && has_duplicates(compiler, subject->constant)))
        return RULE_NEVER;
    bool is_set = is_unique && counts.most > 1 && !subject->is_constant && !compiler->is_probing;
    Rule items = is_set ? compile_set(compiler, subject, counts, listed == 0)
                        : compile_items(compiler, subject, counts, larger(listed, 1));
    return GRAMMAR_SEQUENCE(grammar, grammar_text(grammar, text_of("[")), items, compiler->space,
                            grammar_text(grammar, text_of("]")));
}
