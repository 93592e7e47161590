#include "runtime/input/passages.h"

#include "base/sizes.h"

static bool find_lead(Passages *passages, const Tokenizer *tokenizer, Error *error) {
    if (!tokenizer_encode(tokenizer, text_of(""), (EncodeOptions){.add_special = true}, &passages->ids, error))
        return false;
    int32_t first = passages_total(passages) ? *BUFFER_ITEMS(&passages->ids, int32_t) : -1;
    bool leads = first == tokenizer_special(tokenizer, TOKEN_BOS) || first == tokenizer_special(tokenizer, TOKEN_CLS);
    passages->lead = leads ? first : -1;
    buffer_truncate(&passages->ids, 0);
    return true;
}

bool passages_open(Passages *passages, const Tokenizer *tokenizer, Text text, int length, int most, Error *error) {
    *passages = (Passages){.length = length};
    if (length < 2)
        return fail(error, "a passage needs at least two tokens");
    EncodeOptions options = {.plain = &(Range){0, text.length}, .plain_count = 1};
    if (!find_lead(passages, tokenizer, error) || !tokenizer_encode(tokenizer, text, options, &passages->ids, error))
        return false;
    if (most && passages_total(passages) > (size_t)most)
        buffer_truncate(&passages->ids, most * sizeof(int32_t));
    if (passages_total(passages) < 2)
        return fail(error, "the text is too short: it needs at least two tokens");
    size_t longest = smaller(length, (int64_t)passages_total(passages) + 1);
    return buffer_extend(&passages->current, longest * sizeof(int32_t)) || fail_memory(error);
}

void passages_close(Passages *passages) {
    buffer_free(&passages->ids);
    buffer_free(&passages->current);
}

int passages_next(Passages *passages, const int32_t **tokens) {
    int leads = passages->lead >= 0;
    int count = (int)smaller(passages->length - leads, (int64_t)(passages_total(passages) - passages->next));
    int32_t *current = BUFFER_ITEMS(&passages->current, int32_t);
    current[0] = passages->lead;
    memcpy(current + leads, BUFFER_ITEMS(&passages->ids, int32_t) + passages->next, count * sizeof *current);
    passages->next += count;
    *tokens = current;
    return count ? leads + count : 0;
}
