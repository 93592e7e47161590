// A model may spell a word in other tokens than the tokenizer would. The next turn's prompt then departs from the cache
// there, and reusing the model's spelling would make its reply depend on the cache. So idle time goes into computing
// the reply again as the tokenizer spells it.
#include "base/sizes.h"
#include "runtime/batch.h"

// A follow-up may be left to compute this many tokens again.
enum { TOLERATED_TOKENS = 16 };

// Text is tokenized afresh after each control token, so the prompt's last one is the place to start.
static int last_control_token(const Request *request) {
    int position = request_length(request) - 1;
    while (position >= 0 &&
           !tokenizer_is_control(request->language.tokenizer, BUFFER_ITEMS(&request->prompt, int32_t)[position]))
        position--;
    return position;
}

static bool respell(const Generation *generation, int first, Buffer *tokens) {
    const Tokenizer *tokenizer = generation->request->language.tokenizer;
    Buffer bytes = {0}, text = {0};
    for (int i = first; i < generation_length(generation); i++)
        buffer_append_text(&bytes, tokenizer_bytes(tokenizer, generation_tokens(generation)[i], false));
    bool done = !bytes.failed && text_mend(buffer_text(&bytes), &text) &&
                buffer_append(tokens, generation_tokens(generation), first * sizeof(int32_t)) &&
                tokenizer_encode(tokenizer, buffer_text(&text), (EncodeOptions){0}, tokens, &(Error){0});
    buffer_free(&bytes);
    buffer_free(&text);
    return done;
}

void expect_follow_up(const Generation *generation, Buffer *expected) {
    const Request *request = generation->request;
    // Templates leave thoughts out of the history, so a follow-up departs from such a reply at its start.
    bool comes_back = request->language.chat && !generation->parser.has_reasoning;
    int first = comes_back && generation->chosen_count > TOLERATED_TOKENS ? last_control_token(request) : -1;
    if (first >= 0 && respell(generation, first, expected)) {
        int count = (int)BUFFER_COUNT(expected, int32_t);
        int common = common_length(BUFFER_ITEMS(expected, int32_t), generation_tokens(generation),
                                   (int)smaller(count, generation_length(generation)));
        if (common >= request_length(request) && count - common > TOLERATED_TOKENS && count < request->language.context)
            return;
    }
    buffer_free(expected);
}

static Prefix *latest_expecting(Prefixes *prefixes) {
    Prefix *latest = NULL;
    for (Prefix *prefix = prefixes->items; prefix < prefixes->items + prefixes->count; prefix++)
        if (prefix->expected.length && (!latest || prefix->used_at > latest->used_at))
            latest = prefix;
    return latest;
}

bool batch_anticipate(Batch *batch, const atomic_bool *interrupt) {
    Prefix *prefix = latest_expecting(&batch->prefixes);
    if (!prefix)
        return false;
    Sequence *sequence = prefix->sequence;
    Match match = {BUFFER_ITEMS(&prefix->expected, int32_t), .count = (int)BUFFER_COUNT(&prefix->expected, int32_t)};
    match_consider(&match, sequence);
    // The last token may yet merge with what the template writes after it.
    int left = match.count - 1 - sequence_rewind(sequence, match.position);
    Feed feed = {sequence, match.tokens + match.position, .count = (int)smaller(left, batch->chunk)};
    Error error = {0};
    bool done = left > 0 && batch_cache_bytes(batch) + sequence_growth(sequence, feed.count) <= batch->budget &&
                engine_step(batch->options.engine, &feed, 1, interrupt, &error) &&
                sequence_commit(sequence, feed.count, &error);
    batch->counters.computed_tokens += done ? feed.count : 0;
    if (done ? feed.count == left : !*interrupt)
        buffer_free(&prefix->expected);
    return true;
}
