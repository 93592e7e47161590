// A model may spell a word in other tokens than the tokenizer would. The next turn's prompt then departs from the cache
// there, and reusing the model's spelling would make its reply depend on the cache. So the reply is computed again as
// the tokenizer spells it: beside the model's own tokens while steps mostly wait for memory, and otherwise in idle
// time.
#include "base/sizes.h"
#include "runtime/batch/batch.h"

// A follow-up may be left to compute this many tokens again.
enum { TOLERATED_TOKENS = 16 };

enum {
    FEW_STREAMS = 4,      // A step of more has no arithmetic to spare.
    UNSETTLED_TOKENS = 4, // The last few may yet merge with what follows.
    MOST_AT_ONCE = 32,
    // Tokens chosen between two looks at the spelling, before and after it has first differed.
    WATCHING_INTERVAL = 8,
    FOLLOWING_INTERVAL = 3,
    RETOKENIZED = 32, // A look tokenizes from this many to twice as many of the last tokens.
};

// Text is tokenized afresh after each control token, so the prompt's last one is the place to start.
static int last_control_token(const Request *request) {
    int position = request_length(request) - 1;
    while (position >= 0 &&
           !tokenizer_is_control(request->language.tokenizer, BUFFER_ITEMS(&request->prompt, int32_t)[position]))
        position--;
    return position;
}

static bool encode_again(const Generation *generation, int first, Buffer *tokens) {
    const Tokenizer *tokenizer = generation->request->language.tokenizer;
    Buffer bytes = {0}, text = {0};
    for (int i = first; i < generation_length(generation); i++)
        buffer_append_text(&bytes, tokenizer_bytes(tokenizer, generation_tokens(generation)[i], false));
    bool done = !bytes.failed && text_mend(buffer_text(&bytes), &text) &&
                tokenizer_encode(tokenizer, buffer_text(&text), (EncodeOptions){0}, tokens, &(Error){0});
    buffer_free(&bytes);
    buffer_free(&text);
    for (size_t i = 0; done && i < BUFFER_COUNT(tokens, int32_t); i++)
        done = BUFFER_ITEMS(tokens, int32_t)[i] < generation->request->language.vocabulary_size;
    return done;
}

// Templates leave thoughts out of the history, so a follow-up departs from such a reply at its start.
static bool may_come_back(const Batch *batch, const Generation *generation) {
    return batch->prefixes.limit > 1 && generation->request->language.chat && !generation->parser.has_reasoning &&
           generation->chosen_count > TOLERATED_TOKENS;
}

// Makes the tokens that a follow-up will begin with, or none if they cannot be foreseen.
static void respell(const Generation *generation, Respelling *respelling) {
    const Request *request = generation->request;
    Buffer *tokens = &respelling->tokens, tail = {0};
    Seam *seam = &respelling->seam;
    if (!tokens->length) {
        int first = last_control_token(request);
        *seam = (Seam){first, .kept = first};
        buffer_append_text(tokens, buffer_text(&request->prompt));
    }
    buffer_truncate(tokens, seam->kept * sizeof(int32_t));
    size_t skipped = seam->skipped * sizeof(int32_t);
    if (seam->first < 0 || !encode_again(generation, seam->first, &tail) || tail.length < skipped ||
        !buffer_append_text(tokens, text_slice(buffer_text(&tail), skipped, tail.length)) ||
        !text_starts_with(buffer_text(tokens), buffer_text(&request->prompt)) ||
        (int)BUFFER_COUNT(tokens, int32_t) >= request->language.context)
        buffer_free(tokens);
    buffer_free(&tail);
}

static Match match_of(const Buffer *tokens, Sequence *sequence) {
    Match match = {BUFFER_ITEMS(tokens, int32_t), .count = (int)BUFFER_COUNT(tokens, int32_t)};
    match_consider(&match, sequence);
    return match;
}

// While the reply is written

// Only a conversation's replies are worth slowing a little: not data in a schema, nor text that runs past its end.
static bool is_conversational(const Request *request) {
    return !request->plan.has_schema && !request->ignore_eos && request->choice_count == 1;
}

// The seam moves up where the last tokens, taken alone, end as the whole text does. Should later text prove it wrong,
// only work is lost, since a reply that has ended is tokenized whole.
static void advance_seam(const Generation *generation, Respelling *respelling) {
    int first = generation_length(generation) - RETOKENIZED, alike = 0;
    Buffer tail = {0};
    if (first >= respelling->seam.first + RETOKENIZED && encode_again(generation, first, &tail)) {
        int count = (int)BUFFER_COUNT(&tail, int32_t), whole = (int)BUFFER_COUNT(&respelling->tokens, int32_t);
        while (alike < smaller(count, whole) && BUFFER_ITEMS(&tail, int32_t)[count - 1 - alike] ==
                                                    BUFFER_ITEMS(&respelling->tokens, int32_t)[whole - 1 - alike])
            alike++;
        if (alike > 2 * UNSETTLED_TOKENS)
            respelling->seam = (Seam){first, count - alike, whole - alike};
    }
    buffer_free(&tail);
}

static void update_spelling(Choice *choice) {
    Respelling *respelling = &choice->respelling;
    int interval = respelling->sequence ? FOLLOWING_INTERVAL : WATCHING_INTERVAL;
    if (choice->generation.chosen_count - respelling->chosen_count < interval)
        return;
    respell(&choice->generation, respelling);
    advance_seam(&choice->generation, respelling);
    // What stands in the way of a spelling stays, so there is no further look.
    respelling->chosen_count = respelling->tokens.length ? choice->generation.chosen_count : INT32_MAX;
    Match match = match_of(&respelling->tokens, choice->sequence);
    bool differs = match.common < smaller(match.count - UNSETTLED_TOKENS, sequence_length(choice->sequence));
    if (differs && !respelling->sequence)
        respelling->sequence = sequence_fork(choice->sequence, &(Error){0});
}

static void add_respelling(Batch *batch, const Respelling *respelling) {
    Match match = match_of(&respelling->tokens, respelling->sequence);
    int count = (int)smaller(match.count - UNSETTLED_TOKENS - match.position, MOST_AT_ONCE);
    if (count <= 0)
        return;
    sequence_rewind(respelling->sequence, match.position);
    batch->feeds[batch->feed_count++] =
        (Feed){respelling->sequence, match.tokens + match.position, count, .commits = true};
}

void add_respellings(Batch *batch) {
    if (batch->active_count > FEW_STREAMS || !batch->turn_count || batch->turns[batch->turn_count - 1].is_prompt)
        return;
    for (int i = 0; i < batch->turn_count; i++) {
        Choice *choice = batch->turns[i].choice;
        if (!may_come_back(batch, &choice->generation) || !is_conversational(&choice->reply->request))
            continue;
        update_spelling(choice);
        if (choice->respelling.sequence)
            add_respelling(batch, &choice->respelling);
    }
}

void drop_respelling(Choice *choice) {
    Respelling *respelling = &choice->respelling;
    sequence_close(respelling->sequence);
    respelling->sequence = NULL;
    buffer_free(&respelling->tokens);
}

// Once it has ended

void keep_for_follow_up(Batch *batch, Choice *choice) {
    const Generation *generation = &choice->generation;
    Sequence *sequence = choice->sequence;
    Respelling final = {0};
    if (sequence && generation->finish && generation->finish != FINISH_ERROR && may_come_back(batch, generation))
        respell(generation, &final);
    Buffer expected = final.tokens;
    Match match = expected.length ? match_of(&expected, sequence) : (Match){0};
    if (choice->respelling.sequence)
        match_consider(&match, choice->respelling.sequence);
    if (match.sequence && match.sequence != sequence) {
        choice->respelling.sequence = sequence;
        sequence = match.sequence;
    }
    drop_respelling(choice);
    Prefix *prefix = prefixes_keep(&batch->prefixes, sequence);
    if (prefix && match.count - match.position > TOLERATED_TOKENS)
        prefix->expected = expected;
    else
        buffer_free(&expected);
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
    Match match = match_of(&prefix->expected, sequence);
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
