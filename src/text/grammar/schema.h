// A value's rule is made from a list of terms, all of which it must satisfy. References and "allOf" only lengthen the
// list, each alternative of "anyOf" makes a list of its own, and a list that was met before gives the same rule, which
// is also how recursion ends.
#pragma once

#include "files/json.h"
#include "text/grammar/numbers.h"
#include "text/grammar/rules.h"

enum {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8,
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = 127,
};

typedef enum {
    TERM_KEYWORDS, // Those of a schema that speak of the value directly.
    TERM_BROKEN,   // A schema of one keyword, which the value must break.
    TERM_CONSTANT,
    TERM_LANGUAGE, // An automaton for a string.
    TERM_NEVER,
    TERM_ANY_OF, // These three hold an array of alternatives.
    TERM_ONE_OF,
    TERM_ENUM,
} TermKind;

typedef struct {
    int64_t kind; // As wide as a pointer, so that a list's bytes can be a key.
    union {
        json_object *json;
        const Automaton *language;
    };
} Term;

typedef struct {
    const Term *items;
    size_t count;
} Terms;

#define each_term(term, terms) \
    for (const Term *(term) = (terms).items; (term) != (terms).items + (terms).count; (term)++)

typedef enum { PLACE_INSIDE, PLACE_TOP, PLACE_KEY, PLACE_BARE_KEY, PLACE_PARAMETER } Place;

typedef struct {
    Grammar *grammar;
    Workspace *workspace;
    json_object *root;
    SchemaStyle style;
    Rule space, comma, colon;
    const Automaton *bare_text; // What a string without escapes may hold, in styles that have such.
    Interner lists, rewrites;
    json_object *owned; // An array of all JSON that was made here.
    int depth, level;   // Of calls, and of values inside values.
    // The question is only whether a value could exist. The rules may then allow too much, and are never used.
    bool is_probing;
} Compiler;

// What the terms say of one value.
typedef struct {
    Terms terms;
    Place place;
    int types;
    bool is_constant;
    json_object *constant;
} Subject;

// schema.c

// Adds a schema's terms to a list.
void add_schema(Compiler *compiler, Buffer *list, json_object *schema);
void add_term(Compiler *compiler, Buffer *list, Term term);
// The rule for a value inside the present one. Frees the list.
Rule compile_inner(Compiler *compiler, Buffer *list, Place place);

// schema_keywords.c

// Refuses a schema that is too large, and one whose references have more than one base.
bool check_document(Compiler *compiler);
// Refuses what is malformed or not supported. `*is_direct` tells whether the schema makes a TERM_KEYWORDS.
bool check_keywords(Compiler *compiler, json_object *schema, bool *is_direct);
// The types of value that a keyword can rule out: 0 for an annotation.
int keyword_types(const char *name);
int types_named(json_object *type);
json_object *follow_reference(Compiler *compiler, json_object *reference);

// schema_logic.c: other schemas that say the same. Each is made once.

json_object *keep_json(Compiler *compiler, json_object *json);
json_object *schema_negated(Compiler *compiler, json_object *schema);
// A schema's "if" and dependencies, as "allOf" and "anyOf". NULL if it has none.
json_object *schema_conditions(Compiler *compiler, json_object *schema);
bool is_broken_keyword(json_object *schema);
bool is_rewritten(json_object *schema);

// schema_values.c, and a file each for numbers, strings, arrays and objects.

Rule compile_value(Compiler *compiler, Terms terms, Place place);
// `excluded` holds the values that broken "const" and "enum" keywords rule out, as json_object pointers.
Rule compile_number(Compiler *compiler, const Subject *subject, const Buffer *excluded);
Rule compile_string(Compiler *compiler, const Subject *subject, const Buffer *excluded);
Rule compile_array(Compiler *compiler, const Subject *subject);
Rule compile_object(Compiler *compiler, const Subject *subject);

#define each_excluded(value, buffer)                                           \
    for (json_object *const *(value) = (const void *)buffer_text(buffer).data; \
         (const char *)(value) != buffer_text(buffer).data + (buffer)->length; (value)++)

typedef struct {
    int32_t least, most;
} Counts;

Counts gather_counts(Terms terms, const char *least, const char *most);
// A keyword's value in a TERM_KEYWORDS, or NULL.
json_object *keyword_of(const Term *term, const char *name);
// The schema that some item must break, or NULL.
json_object *broken_items(const Term *term);
const Automaton *compile_pattern(Compiler *compiler, Text pattern);
// A number in "const" or "enum".
Decimal read_constant(Compiler *compiler, json_object *number);
bool values_equal(Compiler *compiler, json_object *a, json_object *b);

// Gives RULE_NEVER.
Rule refuse_schema(Compiler *compiler, const char *format, ...) PRINTF_LIKE(2);

static inline bool json_is(const json_object *json, json_type type) {
    return json_object_is_type(json, type);
}

static inline bool json_is_number(const json_object *json) {
    return json_is(json, json_type_int) || json_is(json, json_type_double);
}

static inline bool json_is_true(const json_object *json) {
    return json_is(json, json_type_boolean) && json_object_get_boolean(json);
}

// NULL for what is no object.
static inline struct lh_entry *json_first_entry(const json_object *object) {
    return json_is(object, json_type_object) ? lh_table_head(json_object_get_object(object)) : NULL;
}

#define each_entry(entry, object) \
    for (struct lh_entry * (entry) = json_first_entry(object); entry; (entry) = lh_entry_next(entry))
