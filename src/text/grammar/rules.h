// What a grammar is made of.
#pragma once

#include "text/grammar/automaton.h"
#include "text/grammar/grammar.h"

// Every grammar begins with these. Builders give the first after a failure.
enum { RULE_NEVER, RULE_EMPTY, RULE_FINISHED };

typedef enum {
    FORM_FINISHED,
    FORM_TEXT,
    FORM_TOKEN,
    FORM_CHARACTERS,
    FORM_SEQUENCE,
    FORM_CHOICE,
    FORM_REPEAT,
    FORM_MEMBERS,
} RuleForm;

enum { MAX_FLOATING_MEMBERS = 64 };

typedef struct {
    Rule rule;
    bool is_required;
    uint64_t bit; // Its own, if it may come at any point. Members without one keep their order.
} Member;

typedef struct {
    RuleForm form;
    bool is_live; // Something matches it. Nothing else is ever entered, so there are no dead ends.
    bool may_be_empty;
    int32_t least, most; // Of characters, repetitions or members.
    int32_t count;       // Of bytes, parts or members.
    union {
        const char *bytes;
        int32_t token;
        Rule repeated;
        const Rule *parts;
        struct {
            const Automaton *automaton;
            const int32_t *lengths; // See automaton_lengths.
            bool is_escaped;        // As in a JSON string, whose closing quote belongs to the rule.
        };
        struct {
            const Member *members; // Each comes at most once.
            Rule other, separator; // The first may come any number of times.
        };
    };
} RuleBody;

struct Grammar {
    const Tokenizer *tokenizer;
    Workspace workspace;
    Buffer rules;
    Interner texts, patterns, ranges; // The same text is the same rule, and so on.
    Rule root, space;
};

static inline const RuleBody *rule_body(const Grammar *grammar, Rule rule) {
    return &BUFFER_ITEMS(&grammar->rules, RuleBody)[rule];
}

static inline bool is_live(const Grammar *grammar, Rule rule) {
    return rule_body(grammar, rule)->is_live;
}

static inline Rule rule_count(const Grammar *grammar) {
    return (Rule)BUFFER_COUNT(&grammar->rules, RuleBody);
}

// Whether a text that has `count` characters and is in `state` can still end with an allowed length.
static inline bool can_finish(const RuleBody *rule, int32_t state, int64_t count) {
    int64_t missing = rule->least > count ? rule->least - count : 0;
    int32_t length = rule->lengths[missing * rule->automaton->count + state];
    return length != UNREACHABLE && count + length <= rule->most;
}

// Whether a token counts as its bytes. Any other is allowed only where a grammar names it.
static inline bool spells_text(const Tokenizer *tokenizer, int32_t id) {
    return !tokenizer_is_control(tokenizer, id) && !tokenizer_ends_generation(tokenizer, id);
}

const Automaton *grammar_pattern(Grammar *grammar, Text pattern);
Rule grammar_characters(Grammar *grammar, const Automaton *automaton, int32_t least, int32_t most, bool is_escaped);
// Takes the fields of the kind, and copies the members.
Rule grammar_members(Grammar *grammar, RuleBody body);

// For recursion: a rule that can be used before it is defined. Once every such rule from `first` on has its
// definition, grammar_settle finds which of the rules from there on are live.
Rule grammar_declare(Grammar *grammar);
void grammar_define(Grammar *grammar, Rule declared, Rule definition);
void grammar_settle(Grammar *grammar, Rule first);
