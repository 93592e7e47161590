#include "text/tokenizer/splitter.h"

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/spelling.h"
#include "text/unicode.h"

bool splitter_add(Splitter *splitter, SplitStep step, Error *error) {
    if (splitter->count == MAX_SPLITTER_STEPS) {
        pattern_free(&step.pattern);
        return fail(error, "more than %d steps", MAX_SPLITTER_STEPS);
    }
    splitter->steps[splitter->count++] = step;
    return true;
}

bool splitter_add_class(Splitter *splitter, SplitKind kind, bool (*is_member)(int32_t point), Error *error) {
    return splitter_add(splitter, (SplitStep){.kind = kind, .pattern = pattern_of_class(is_member)}, error);
}

bool splitter_add_expression(Splitter *splitter, const char *expression, Error *error) {
    SplitStep step = {.kind = SPLIT_ISOLATED};
    return pattern_compile(&step.pattern, text_of(expression), error) && splitter_add(splitter, step, error);
}

bool splitter_add_byte_level(Splitter *splitter, bool adds_space, bool cuts_words, Error *error) {
    const char *words = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
    return (!adds_space || splitter_add_metaspace(splitter, text_of(" "), PREPEND_ALWAYS, false, error)) &&
           (!cuts_words || splitter_add_expression(splitter, words, error)) &&
           splitter_add(splitter, (SplitStep){.kind = SPLIT_SPELL_BYTES}, error);
}

bool splitter_add_metaspace(Splitter *splitter, Text mark, Prepend prepend, bool cuts_words, Error *error) {
    SplitStep marking = {.kind = SPLIT_MARK_SPACES, .pattern.literal = text_of(" "), .mark = mark, .prepend = prepend};
    SplitStep cutting = {.kind = SPLIT_MERGED_WITH_NEXT, .pattern.literal = mark};
    return splitter_add(splitter, marking, error) && (!cuts_words || splitter_add(splitter, cutting, error));
}

bool splitter_add_bert(Splitter *splitter, Error *error) {
    return splitter_add_class(splitter, SPLIT_REMOVED, point_is_space, error) &&
           splitter_add_class(splitter, SPLIT_ISOLATED, point_is_punctuation, error);
}

bool prepend_from_name(Text name, Prepend *prepend, Error *error) {
    static const char *const names[] = {"always", "first", "never"};
    for (*prepend = PREPEND_ALWAYS; *prepend <= PREPEND_NEVER; ++*prepend)
        if (text_is(name, names[*prepend]))
            return true;
    return fail(error, "unknown prepend scheme \"%.*s\"", TEXT_ARGUMENTS(name));
}

void splitter_free(Splitter *splitter) {
    for (size_t i = 0; i < splitter->count; i++)
        pattern_free(&splitter->steps[i].pattern);
}

static void run_step(Splitting *splitting, size_t index, Text text, bool is_first);

static inline void pass_on(Splitting *splitting, size_t index, Text text, bool is_first) {
    if (text.length == 0)
        return;
    if (index == splitting->splitter->count)
        splitting->take_word(splitting->context, text);
    else
        run_step(splitting, index, text, is_first);
}

// Matches and the gaps between them arrive in order, and each either joins the word before it or starts one.
typedef struct {
    Splitting *splitting;
    size_t index;
    Text text;
    bool is_first;
    Range word;
    bool ends_in_match;
} Cutting;

static inline void finish_word(Cutting *cutting, SplitKind kind) {
    Range word = cutting->word;
    if (kind != SPLIT_REMOVED || !cutting->ends_in_match)
        pass_on(cutting->splitting, cutting->index + 1, text_slice(cutting->text, word.start, word.end),
                cutting->is_first && word.start == 0);
    cutting->word.start = word.end;
}

static inline void add_stretch(Cutting *cutting, SplitKind kind, size_t end, bool is_match) {
    bool was_match = cutting->ends_in_match;
    bool joins = (kind == SPLIT_MERGED_WITH_PREVIOUS && is_match && !was_match) ||
                 (kind == SPLIT_MERGED_WITH_NEXT && !is_match && was_match) ||
                 (kind == SPLIT_CONTIGUOUS && is_match == was_match);
    if (!joins)
        finish_word(cutting, kind);
    cutting->word.end = end;
    cutting->ends_in_match = is_match;
}

static void cut(Splitting *splitting, size_t index, Text text, bool is_first) {
    const SplitStep *step = &splitting->splitter->steps[index];
    Cutting cutting = {.splitting = splitting, .index = index, .text = text, .is_first = is_first};
    Search search = {.pattern = &step->pattern, .text = text};
    while (!failed(splitting->error) && search_next(&search, splitting->matcher, splitting->error)) {
        if (search.match.start > cutting.word.end)
            add_stretch(&cutting, step->kind, search.match.start, step->is_inverted);
        add_stretch(&cutting, step->kind, search.match.end, !step->is_inverted);
    }
    if (text.length > cutting.word.end)
        add_stretch(&cutting, step->kind, text.length, step->is_inverted);
    finish_word(&cutting, step->kind);
}

static void mark_spaces(const SplitStep *step, Text text, bool is_first, Buffer *out, Matcher *matcher) {
    bool wants_mark = step->prepend == PREPEND_ALWAYS || (step->prepend == PREPEND_FIRST && is_first);
    if (wants_mark && text.data[0] != ' ' && !text_starts_with(text, step->mark))
        buffer_append_text(out, step->mark);
    replace_matches(text, &step->pattern, step->mark, out, matcher, NULL);
}

static void run_step(Splitting *splitting, size_t index, Text text, bool is_first) {
    const SplitStep *step = &splitting->splitter->steps[index];
    if (step->kind <= SPLIT_CONTIGUOUS) {
        cut(splitting, index, text, is_first);
        return;
    }
    Buffer *out = &splitting->rewritten[index];
    buffer_truncate(out, 0);
    if (step->kind == SPLIT_MARK_SPACES)
        mark_spaces(step, text, is_first, out, splitting->matcher);
    else
        append_byte_spelling(out, text);
    if (matcher_charge(splitting->matcher, out, splitting->error))
        pass_on(splitting, index + 1, buffer_text(out), is_first);
}

void splitting_run(Splitting *splitting, Text text, bool is_first) {
    pass_on(splitting, 0, text, is_first);
}

void splitting_free(Splitting *splitting) {
    for (size_t i = 0; i < splitting->splitter->count; i++)
        buffer_free(&splitting->rewritten[i]);
}
