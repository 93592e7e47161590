// The pre-tokenizer: cuts a text into the words that the subword model sees. A zeroed Splitter cuts nothing.
#pragma once

#include "base/buffer.h"
#include "text/tokenizer/pattern.h"

enum { MAX_SPLITTER_STEPS = 32 };

typedef enum {
    SPLIT_ISOLATED, // The first five cut at `pattern`, and differ in what becomes of a match.
    SPLIT_REMOVED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS,
    SPLIT_MARK_SPACES, // Writes `mark` for each space, and in front as `prepend` says.
    SPLIT_SPELL_BYTES,
} SplitKind;

typedef enum { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER } Prepend;

typedef struct {
    SplitKind kind;
    Pattern pattern;
    bool is_inverted;
    Text mark; // Owned by someone else.
    Prepend prepend;
} SplitStep;

typedef struct {
    SplitStep steps[MAX_SPLITTER_STEPS];
    size_t count;
} Splitter;

// The splitter owns the step's pattern, even if this fails.
bool splitter_add(Splitter *splitter, SplitStep step, Error *error);
bool splitter_add_class(Splitter *splitter, SplitKind kind, bool (*is_member)(int32_t point), Error *error);
bool splitter_add_expression(Splitter *splitter, const char *expression, Error *error);
bool splitter_add_byte_level(Splitter *splitter, bool adds_space, bool cuts_words, Error *error);
bool splitter_add_metaspace(Splitter *splitter, Text mark, Prepend prepend, bool cuts_words, Error *error);
bool splitter_add_bert(Splitter *splitter, Error *error);
bool prepend_from_name(Text name, Prepend *prepend, Error *error);
void splitter_free(Splitter *splitter);

typedef struct {
    const Splitter *splitter;
    void (*take_word)(void *context, Text word);
    void *context;
    Matcher *matcher;
    Error *error;
    Buffer rewritten[MAX_SPLITTER_STEPS];
} Splitting;

// Hands each word of a valid text to `take_word`. `is_first` says that nothing precedes the text.
void splitting_run(Splitting *splitting, Text text, bool is_first);
void splitting_free(Splitting *splitting);
