// Rewrites a text before it is cut into words. A zeroed Normalizer changes nothing.
#pragma once

#include "base/buffer.h"
#include "text/tokenizer/pattern.h"

enum { MAX_NORMALIZER_STEPS = 32 };

typedef enum {
    NORMALIZE_NFC,
    NORMALIZE_NFD,
    NORMALIZE_NFKC,
    NORMALIZE_NFKD,
    NORMALIZE_PREPEND,  // `text`
    NORMALIZE_REPLACE,  // `pattern` with `text`
    NORMALIZE_CHARSMAP, // in `text`
    NORMALIZE_STRIP_LEFT,
    NORMALIZE_STRIP_RIGHT,
    // These look at one character at a time.
    NORMALIZE_LOWERCASE,
    NORMALIZE_DROP_MARKS,
    NORMALIZE_DROP_NONSPACING_MARKS,
    NORMALIZE_DROP_CONTROLS,
    NORMALIZE_SPACE_IDEOGRAPHS,
    NORMALIZE_NMT,
} NormalizerKind;

typedef struct {
    NormalizerKind kind;
    Pattern pattern;
    Text text;       // Owned by someone else.
    char ascii[128]; // What a step on single characters makes of each; -1 for nothing.
} NormalizerStep;

typedef struct {
    NormalizerStep steps[MAX_NORMALIZER_STEPS];
    size_t count;
} Normalizer;

typedef struct {
    Buffer texts[2], points;
} NormalizerScratch;

// The caller fills in the rest of the step.
NormalizerStep *normalizer_add(Normalizer *normalizer, NormalizerKind kind, Error *error);
bool normalizer_add_bert(Normalizer *normalizer, bool cleans, bool spaces_ideographs, bool strips_accents,
                         bool lowercases, Error *error);
void normalizer_free(Normalizer *normalizer);

// `*text` is valid UTF-8, and afterwards may lie in `scratch`.
bool normalizer_apply(const Normalizer *normalizer, Text *text, NormalizerScratch *scratch, Matcher *matcher,
                      Error *error);
void normalizer_scratch_free(NormalizerScratch *scratch);

// Appends `text` with `content` in place of each match, but stops once that is past the matcher's allowance.
// A literal needs neither of the last two arguments.
void replace_matches(Text text, const Pattern *pattern, Text content, Buffer *out, Matcher *matcher, Error *error);
