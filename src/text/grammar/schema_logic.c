// Negation and conditions, said with "allOf", "anyOf" and single broken keywords.
#include "base/sizes.h"
#include "text/grammar/schema.h"

// Their addresses mark the objects that were made here.
static char rewritten_mark, broken_mark;

static bool has_mark(json_object *schema, const char *mark) {
    return json_is(schema, json_type_object) && json_object_get_userdata(schema) == mark;
}

bool is_broken_keyword(json_object *schema) {
    return has_mark(schema, &broken_mark);
}

bool is_rewritten(json_object *schema) {
    return has_mark(schema, &rewritten_mark);
}

json_object *keep_json(Compiler *compiler, json_object *json) {
    if (spend(compiler->workspace, 200) && json && json_object_array_add(compiler->owned, json) == 0)
        return json;
    json_object_put(json);
    fail_memory(&compiler->workspace->error);
    return NULL;
}

// Adds to an object, or without a key to an array.
static json_object *with(Compiler *compiler, json_object *container, const char *key, json_object *value) {
    if (failed(&compiler->workspace->error))
        return NULL;
    if ((key ? json_object_object_add(container, key, value) : json_object_array_add(container, value)) == 0)
        json_object_get(value);
    else
        fail_memory(&compiler->workspace->error);
    return container;
}

static json_object *marked(Compiler *compiler, char *mark, const char *key, json_object *value) {
    json_object *object = with(compiler, keep_json(compiler, json_object_new_object()), key, value);
    if (object)
        json_object_set_userdata(object, mark, NULL);
    return object;
}

static json_object *object_of(Compiler *compiler, const char *key, json_object *value) {
    return marked(compiler, &rewritten_mark, key, value);
}

static json_object *new_array(Compiler *compiler) {
    return keep_json(compiler, json_object_new_array());
}

static json_object *joined(Compiler *compiler, const char *keyword, json_object *a, json_object *b) {
    return object_of(compiler, keyword, with(compiler, with(compiler, new_array(compiler), NULL, a), NULL, b));
}

static json_object *boolean(Compiler *compiler, bool value) {
    return keep_json(compiler, json_object_new_boolean(value));
}

// An object whose member `name` satisfies `schema`, and is there if it `is_required`.
static json_object *object_with(Compiler *compiler, const char *name, json_object *schema, bool is_required) {
    json_object *object = object_of(compiler, "properties", object_of(compiler, name, schema));
    json_object *names = with(compiler, new_array(compiler), NULL, keep_json(compiler, json_object_new_string(name)));
    with(compiler, object, "type", keep_json(compiler, json_object_new_string("object")));
    return is_required ? with(compiler, object, "required", names) : object;
}

static json_object *each_negated(Compiler *compiler, const char *keyword, json_object *schemas) {
    json_object *negations = new_array(compiler);
    for (size_t i = 0; i < json_length(schemas); i++)
        with(compiler, negations, NULL, object_of(compiler, "not", json_object_array_get_idx(schemas, i)));
    return object_of(compiler, keyword, negations);
}

// Draft 4 spells an exclusive bound with two keywords.
static const char *modern_name(json_object *schema, const char *name) {
    bool is_low = strcmp(name, "minimum") == 0;
    const char *exclusive = is_low ? "exclusiveMinimum" : "exclusiveMaximum";
    json_object *flag = is_low || strcmp(name, "maximum") == 0 ? json_member(schema, exclusive) : NULL;
    return json_is_true(flag) ? exclusive : name;
}

// Adds the ways in which a value can break one keyword.
static void add_breaches(Compiler *compiler, json_object *ways, json_object *schema, Text name, json_object *value) {
    if (text_is(name, "not")) {
        with(compiler, ways, NULL, value);
    } else if (text_is(name, "$ref")) {
        with(compiler, ways, NULL, object_of(compiler, "not", follow_reference(compiler, value)));
    } else if (text_is(name, "allOf") || text_is(name, "anyOf")) {
        with(compiler, ways, NULL, each_negated(compiler, text_is(name, "allOf") ? "anyOf" : "allOf", value));
    } else if (text_is(name, "required")) {
        for (size_t i = 0; i < json_length(value); i++) {
            const char *key = json_text(json_object_array_get_idx(value, i)).data;
            with(compiler, ways, NULL, object_with(compiler, key, boolean(compiler, false), false));
        }
    } else if (text_is(name, "properties")) {
        each_entry (entry, value) {
            json_object *negation = object_of(compiler, "not", lh_entry_v(entry));
            with(compiler, ways, NULL, object_with(compiler, lh_entry_k(entry), negation, true));
        }
    } else if (text_is(name, "items") && json_member(schema, "prefixItems")) {
        with(compiler, ways, NULL, marked(compiler, &broken_mark, "prefixItems", value));
    } else if (!text_starts_with(name, text_of("exclusive")) || json_is_number(value)) {
        with(compiler, ways, NULL, marked(compiler, &broken_mark, modern_name(schema, name.data), value));
    }
}

static json_object *negate(Compiler *compiler, json_object *schema) {
    if (json_is(schema, json_type_boolean))
        return boolean(compiler, !json_object_get_boolean(schema));
    if (!check_keywords(compiler, schema, &(bool){false}))
        return NULL;
    json_object *ways = new_array(compiler), *conditions = schema_conditions(compiler, schema);
    each_entry (entry, schema) {
        Text name = text_of(lh_entry_k(entry));
        if (keyword_types(name.data) && (lh_entry_v(entry) || text_is(name, "const")))
            add_breaches(compiler, ways, schema, name, lh_entry_v(entry));
    }
    if (conditions)
        with(compiler, ways, NULL, object_of(compiler, "not", conditions));
    return json_length(ways) == 1 ? json_object_array_get_idx(ways, 0) : object_of(compiler, "anyOf", ways);
}

static json_object *condition(Compiler *compiler, json_object *test, json_object *then, json_object *otherwise) {
    json_object *passed = joined(compiler, "allOf", test, then ? then : boolean(compiler, true));
    json_object *failed_test = object_of(compiler, "not", test);
    return joined(compiler, "anyOf", passed,
                  otherwise ? joined(compiler, "allOf", failed_test, otherwise) : failed_test);
}

static const char *const dependencies[] = {"dependencies", "dependentRequired", "dependentSchemas"};

static json_object *list_conditions(Compiler *compiler, json_object *schema) {
    json_object *all = new_array(compiler), *test = json_member(schema, "if");
    json_object *then = json_member(schema, "then"), *otherwise = json_member(schema, "else");
    if (test && (then || otherwise))
        with(compiler, all, NULL, condition(compiler, test, then, otherwise));
    for (size_t i = 0; i < COUNT_OF(dependencies); i++) {
        each_entry (entry, json_member(schema, dependencies[i])) {
            json_object *is_there = object_with(compiler, lh_entry_k(entry), boolean(compiler, true), true);
            json_object *needs = lh_entry_v(entry);
            needs = json_is(needs, json_type_array) ? object_of(compiler, "required", needs) : needs;
            with(compiler, all, NULL, condition(compiler, is_there, needs, NULL));
        }
    }
    return object_of(compiler, "allOf", all);
}

typedef json_object *Rewrite(Compiler *compiler, json_object *schema);

static json_object *rewrite_once(Compiler *compiler, json_object *schema, Rewrite *rewrite) {
    uintptr_t key[] = {(uintptr_t)schema, (uintptr_t)rewrite};
    int32_t id = intern(&compiler->rewrites, key, sizeof key, &compiler->workspace->error);
    if (id < 0)
        return NULL;
    if (!interned(&compiler->rewrites, id)->value) {
        json_object *result = rewrite(compiler, schema);
        interned(&compiler->rewrites, id)->value = result;
    }
    return (json_object *)interned(&compiler->rewrites, id)->value;
}

json_object *schema_negated(Compiler *compiler, json_object *schema) {
    return rewrite_once(compiler, schema, negate);
}

json_object *schema_conditions(Compiler *compiler, json_object *schema) {
    bool has_any = json_member(schema, "if");
    for (size_t i = 0; i < COUNT_OF(dependencies); i++)
        has_any |= json_member(schema, dependencies[i]) != NULL;
    return has_any ? rewrite_once(compiler, schema, list_conditions) : NULL;
}
