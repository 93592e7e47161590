#include "runtime/batch/draft.h"

#include "base/sizes.h"

enum { LONGEST_MATCH = 16, NEAR_CURSOR = 12, NEAR_BONUS = 3, GOOD_MATCH = 4 };

static const float usual_chances[GUESS_KINDS] = {0.08f, 0.2f, 0.33f, 0.5f, 0.75f, 0.9f, 0.3f, 0.55f, 0.8f, 0.95f};
static const float USUAL_WEIGHT = 5, MEMORY = 0.985f;
// Chances and costs are estimates, so a step must promise this much more than a plain one.
static const double LEAST_GAIN = 1.15;

static uint8_t kind_of_match(int length) {
    return (uint8_t)(length <= 3 ? length - 1 : length < 6 ? 3 : length < 12 ? 4 : 5);
}

int draft_limit(const Generation *generation) {
    return generation->request->speculates ? (int)smaller(MAX_DRAFT, larger(generation_room(generation) - 1, 0)) : 0;
}

// How many tokens before `source` equal the last ones. After a small edit, a copy tends to go on near where it broke
// off.
static int match_length(const Draft *draft, const int32_t *tokens, int length, int source) {
    int match = 0;
    while (match < LONGEST_MATCH && match < source && tokens[source - 1 - match] == tokens[length - 1 - match])
        match++;
    bool is_near = draft->cursor && source >= draft->cursor && source < draft->cursor + NEAR_CURSOR;
    return match + (is_near ? NEAR_BONUS : 0);
}

// A plain scan costs about a thousandth of attending to the same tokens.
void draft_by_lookup(Draft *draft, const Generation *generation) {
    const int32_t *tokens = generation_tokens(generation);
    int length = generation_length(generation), limit = draft_limit(generation), best = 0;
    draft->count = draft->used = draft->source = 0;
    for (int source = length - 1; limit && source > 0; source--) {
        if (tokens[source - 1] != tokens[length - 1])
            continue;
        int match = match_length(draft, tokens, length, source);
        if (match > best) {
            best = match;
            draft->source = source;
        }
        if (best >= LONGEST_MATCH && (source <= draft->cursor || !draft->cursor))
            break;
    }
    for (; best && draft->count < limit; draft->count++) {
        int from = draft->source + draft->count;
        draft->tokens[draft->count] = from < length ? tokens[from] : draft->tokens[from - length];
        if (draft->tokens[draft->count] < 0) // An image's.
            break;
        draft->kinds[draft->count] = kind_of_match(best + draft->count);
    }
}

void draft_add(Draft *draft, int32_t token, double probability) {
    draft->tokens[draft->count] = token;
    draft->kinds[draft->count++] =
        (uint8_t)(LOOKUP_KINDS + (probability > 0.35) + (probability > 0.65) + (probability > 0.9));
}

double draft_chance(const Draft *draft, int index) {
    int kind = draft->kinds[index];
    return (draft->hits[kind] + USUAL_WEIGHT * usual_chances[kind]) / (draft->trials[kind] + USUAL_WEIGHT);
}

// That the used guesses and the next are all right.
static double chance_of_next(const Draft *draft) {
    double chance = draft->used < draft->count;
    for (int i = 0; chance > 0 && i <= draft->used; i++)
        chance *= draft_chance(draft, i);
    return chance;
}

// Guesses join the step likeliest first, and it keeps as many as gave the best rate.
void drafts_choose(Draft *const *drafts, int count, int size, const StepCosts *costs, bool recurrent) {
    Draft *joined[MAX_STEP_DRAFTS];
    int joined_count = 0, best_count = 0;
    double yield = size, repeated = 0, best_rate = LEAST_GAIN * size / step_cost(costs, size);
    while (joined_count < MAX_STEP_DRAFTS) {
        Draft *likeliest = NULL;
        double chance = 0.05;
        for (int i = 0; i < count; i++) {
            double own = chance_of_next(drafts[i]);
            likeliest = own > chance ? drafts[i] : likeliest;
            chance = own > chance ? own : chance;
        }
        if (!likeliest)
            break;
        double first_wrong = chance / draft_chance(likeliest, likeliest->used) - chance;
        joined[joined_count++] = likeliest;
        likeliest->used++;
        yield += chance;
        repeated += recurrent ? first_wrong * likeliest->used : 0;
        double rate = yield / step_cost(costs, size + joined_count + repeated);
        if (rate > best_rate) {
            best_rate = rate;
            best_count = joined_count;
        }
    }
    while (joined_count > best_count)
        joined[--joined_count]->used--;
}

void draft_learn(Draft *draft, const int32_t *chosen, int count) {
    int right = 0;
    for (int i = 0; i == right && i < count && i < draft->count; i++) {
        int kind = draft->kinds[i];
        bool hit = draft->tokens[i] == chosen[i];
        draft->hits[kind] = MEMORY * draft->hits[kind] + (float)hit;
        draft->trials[kind] = MEMORY * draft->trials[kind] + 1;
        right += hit;
    }
    if (draft->source && right && draft->kinds[right - 1] >= kind_of_match(GOOD_MATCH))
        draft->cursor = draft->source + right;
    draft->count = draft->used = draft->source = 0;
}
