#include "runtime/engine/cache.h"

#include <math.h>
#include <stddef.h>

#include "base/memory.h"

enum {
    CHECKPOINT_INTERVAL = 1024,
    CHECKPOINT_BUDGET = 256 << 20, // For each sequence, unless its PROTECTED_CHECKPOINTS need more.
    PROTECTED_CHECKPOINTS = 2,
    SPARE_PAGES = 8,
    SPARE_STATES = 2,
};

// The most that one moment holds: a window rarely starts where a page does.
static size_t moment_bytes(const CacheLayout *layout, int context) {
    int64_t pages = smaller(divide_up(layout->window, PAGE_TOKENS) + 1, divide_up(context, PAGE_TOKENS));
    return layout->state_bytes + pages * layout->part_bytes[KEEP_WINDOW];
}

static int checkpoint_limit(const CacheLayout *layout) {
    size_t bytes = moment_bytes(layout, INT32_MAX);
    return bytes ? (int)larger(PROTECTED_CHECKPOINTS, smaller(MAX_CHECKPOINTS, CHECKPOINT_BUDGET / (int64_t)bytes)) : 0;
}

CacheSizes cache_sizes(const Graph *graph, int context) {
    CacheLayout layout = cache_layout_measure(graph, NULL);
    size_t moment = moment_bytes(&layout, context), limit = checkpoint_limit(&layout);
    size_t windows = smaller((int64_t)((limit + 1) * (moment - layout.state_bytes)),
                             divide_up(context, PAGE_TOKENS) * (int64_t)layout.part_bytes[KEEP_WINDOW]);
    return (CacheSizes){.per_token = layout.part_bytes[KEEP_ALL] / PAGE_TOKENS,
                        .window_per_token = layout.part_bytes[KEEP_WINDOW] / PAGE_TOKENS,
                        .window = layout.window,
                        .state = layout.state_bytes,
                        .most = context * (layout.part_bytes[KEEP_ALL] / PAGE_TOKENS) + windows +
                                (limit + 1) * layout.state_bytes};
}

bool cache_open(Cache *cache, const Graph *graph, Pool *pool, Error *error) {
    *cache = (Cache){0};
    if (!cache_layout_make(&cache->layout, graph, error))
        return false;
    for (int rule = 0; rule < RETENTION_COUNT; rule++)
        cache->parts[rule] = (Stock){cache->layout.part_bytes[rule], .spare_limit = SPARE_PAGES, .pool = pool};
    cache->states = (Stock){cache->layout.state_bytes, .spare_limit = SPARE_STATES, .pool = pool};
    cache->checkpoint_limit = checkpoint_limit(&cache->layout);
    cache->first_state = memory_reserve(cache->layout.state_bytes);
    return cache->first_state || fail_memory(error);
}

void cache_close(Cache *cache) {
    for (int rule = 0; rule < RETENTION_COUNT; rule++)
        stock_free(&cache->parts[rule]);
    stock_free(&cache->states);
    memory_release(cache->first_state, cache->layout.state_bytes);
    cache_layout_free(&cache->layout);
}

// A block of which this rank has no part is still counted, so it keeps a few bytes.
static void narrow_stock(Stock *stock, size_t bytes) {
    stock->block_bytes = stock->block_bytes && !bytes ? sizeof(max_align_t) : bytes;
}

void cache_narrow(Cache *cache, const CacheLayout *own) {
    for (int rule = 0; rule < RETENTION_COUNT; rule++)
        narrow_stock(&cache->parts[rule], own->part_bytes[rule]);
    narrow_stock(&cache->states, own->state_bytes);
}

static void note_change(const Cache *cache, const History *history, CacheChange change) {
    change.history = (uintptr_t)history;
    if (cache->changes)
        buffer_append(cache->changes, &change, sizeof change);
}

size_t cache_bytes(const Cache *cache) {
    size_t bytes = cache->states.used_count * cache->layout.state_bytes;
    for (int rule = 0; rule < RETENTION_COUNT; rule++)
        bytes += cache->parts[rule].used_count * cache->layout.part_bytes[rule];
    return bytes;
}

static size_t spare_page_bytes(const Cache *cache) {
    size_t bytes = 0;
    for (int rule = 0; rule < RETENTION_COUNT; rule++)
        bytes += cache->parts[rule].spare_count * cache->parts[rule].block_bytes;
    return bytes;
}

bool cache_tend_spares(Cache *cache, int wanted, size_t room) {
    for (Stock *stock = cache->parts; stock < cache->parts + RETENTION_COUNT; stock++) {
        while (spare_page_bytes(cache) > room && stock_release_spare(stock))
            continue;
        if (stock->block_bytes && stock->spare_count < wanted && spare_page_bytes(cache) + stock->block_bytes <= room &&
            stock_add_spare(stock))
            return true;
    }
    return false;
}

static Page *pages_of(const History *history) {
    return BUFFER_ITEMS(&history->pages, Page);
}

static int page_count(const History *history) {
    return (int)BUFFER_COUNT(&history->pages, Page);
}

static void set_moment(Cache *cache, Moment *moment, Moment to) {
    stock_share(&cache->states, to.state);
    stock_drop(&cache->states, moment->state);
    *moment = to;
}

static void drop_checkpoint(Cache *cache, History *history, int index) {
    Moment *checkpoint = &history->checkpoints[index];
    stock_drop(&cache->states, checkpoint->state);
    memmove(checkpoint, checkpoint + 1, (--history->checkpoint_count - index) * sizeof *checkpoint);
}

// The one that leaves the smallest gap for its age, so that gaps grow with the distance from the end.
static int least_useful_checkpoint(const History *history) {
    const Moment *checkpoints = history->checkpoints;
    int chosen = 0, now = history->latest.position;
    double least = INFINITY;
    for (int last = history->checkpoint_count - 1, i = last, asked = 0; i >= 0; i--) {
        if (checkpoints[i].asked && ++asked <= PROTECTED_CHECKPOINTS)
            continue;
        int gap = (i < last ? checkpoints[i + 1].position : now) - (i ? checkpoints[i - 1].position : 0);
        double loss = gap / (1.0 + now - checkpoints[i].position);
        if (loss < least) {
            least = loss;
            chosen = i;
        }
    }
    return chosen;
}

static int last_checkpoint(const History *history) {
    return history->checkpoint_count ? history->checkpoints[history->checkpoint_count - 1].position : 0;
}

// Nothing is copied: a span never writes to a state that is shared.
static void add_checkpoint(Cache *cache, History *history, bool asked) {
    Moment latest = history->latest;
    if (!cache->checkpoint_limit || !latest.position)
        return;
    if (last_checkpoint(history) == latest.position)
        drop_checkpoint(cache, history, history->checkpoint_count - 1);
    history->checkpoints[history->checkpoint_count++] =
        (Moment){latest.position, stock_share(&cache->states, latest.state), asked};
    if (history->checkpoint_count > cache->checkpoint_limit)
        drop_checkpoint(cache, history, least_useful_checkpoint(history));
}

static bool is_in_window(const Cache *cache, int page, int position) {
    int64_t first = (int64_t)page * PAGE_TOKENS;
    return first < position && first + PAGE_TOKENS > position - cache->layout.window;
}

static bool is_needed(const Cache *cache, const History *history, int page) {
    for (int i = 0; i < history->checkpoint_count; i++)
        if (is_in_window(cache, page, history->checkpoints[i].position))
            return true;
    return is_in_window(cache, page, history->committed.position) ||
           is_in_window(cache, page, history->latest.position);
}

static void drop_unneeded(Cache *cache, History *history) {
    stock_drop(&cache->states, history->reading);
    history->reading = NULL;
    for (int page = 0; cache->layout.window && page < page_count(history); page++) {
        uint8_t **part = &pages_of(history)[page].parts[KEEP_WINDOW];
        if (*part && !is_needed(cache, history, page)) {
            stock_drop(&cache->parts[KEEP_WINDOW], *part);
            *part = NULL;
        }
    }
}

static bool own_part(Stock *stock, uint8_t **part) {
    if (!stock->block_bytes || stock_is_own(stock, *part))
        return true;
    uint8_t *own = stock_take(stock);
    if (!own)
        return false;
    if (*part)
        memcpy(own, *part, stock->block_bytes);
    stock_drop(stock, *part);
    *part = own;
    return true;
}

static bool own_pages(Cache *cache, History *history, int first, int end) {
    for (int page = first / PAGE_TOKENS; page < divide_up(end, PAGE_TOKENS); page++) {
        if (page == page_count(history) && !buffer_append(&history->pages, &(Page){0}, sizeof(Page))) {
            history->pages.failed = false;
            return false;
        }
        for (int rule = 0; rule < RETENTION_COUNT; rule++)
            if (!own_part(&cache->parts[rule], &pages_of(history)[page].parts[rule]))
                return false;
    }
    return true;
}

static bool own_state(Cache *cache, History *history) {
    if (!cache->layout.state_bytes || stock_is_own(&cache->states, history->latest.state))
        return true;
    float *own = stock_take(&cache->states);
    if (!own)
        return false;
    history->reading = history->latest.state;
    history->latest.state = own;
    return true;
}

bool cache_extend(Cache *cache, History *history, Span *span, Error *error) {
    int end = span->position + span->count;
    note_change(cache, history, (CacheChange){CACHE_EXTEND, span->position, .count = span->count});
    if (span->position - last_checkpoint(history) >= CHECKPOINT_INTERVAL)
        add_checkpoint(cache, history, false);
    drop_unneeded(cache, history);
    span->state = history->latest.state ? history->latest.state : cache->first_state;
    if (!own_pages(cache, history, span->position, end) || !own_state(cache, history))
        return fail(error, "out of memory for the cache of %d tokens", end);
    span->pages = pages_of(history);
    span->next_state = history->latest.state;
    history->latest.position = end;
    return true;
}

void cache_release_committed(Cache *cache, History *history) {
    note_change(cache, history, (CacheChange){.kind = CACHE_RELEASE});
    set_moment(cache, &history->committed, (Moment){0});
}

static Moment later_of(Moment best, Moment other, int limit) {
    return other.position > best.position && other.position <= limit ? other : best;
}

static Moment resumable_moment(const Cache *cache, const History *history, int position) {
    if (cache->layout.state_bytes) {
        Moment best = later_of(later_of((Moment){0}, history->latest, position), history->committed, position);
        for (int i = 0; i < history->checkpoint_count; i++)
            best = later_of(best, history->checkpoints[i], position);
        return best;
    }
    for (int page = (position - 1) / PAGE_TOKENS; cache->layout.window && is_in_window(cache, page, position); page--) {
        if (!pages_of(history)[page].parts[KEEP_WINDOW])
            position = page * PAGE_TOKENS;
        if (page == 0)
            break;
    }
    return (Moment){.position = position};
}

int cache_resumable(const Cache *cache, const History *history, int position) {
    return resumable_moment(cache, history, position).position;
}

size_t cache_growth(Cache *cache, const History *history, int count) {
    int first = history->committed.position / PAGE_TOKENS;
    int64_t pages = divide_up((int64_t)history->committed.position + count, PAGE_TOKENS) - first;
    int64_t in_window = divide_up((int64_t)cache->layout.window + MAX_STEP_TOKENS, PAGE_TOKENS) + 2;
    size_t bytes = cache->layout.state_bytes;
    for (int rule = 0; count && rule < RETENTION_COUNT; rule++) {
        Stock *stock = &cache->parts[rule];
        bool owns_first = first < page_count(history) && stock_is_own(stock, pages_of(history)[first].parts[rule]);
        bytes += smaller(pages - owns_first, rule == KEEP_WINDOW ? in_window : pages) * cache->layout.part_bytes[rule];
    }
    return bytes;
}

static void drop_after(Cache *cache, History *history, int position) {
    int kept = (int)divide_up(position, PAGE_TOKENS);
    while (last_checkpoint(history) > position)
        drop_checkpoint(cache, history, history->checkpoint_count - 1);
    for (int page = kept; page < page_count(history); page++)
        for (int rule = 0; rule < RETENTION_COUNT; rule++)
            stock_drop(&cache->parts[rule], pages_of(history)[page].parts[rule]);
    buffer_truncate(&history->pages, kept * sizeof(Page));
}

int cache_settle(Cache *cache, History *history, int position) {
    Moment moment = resumable_moment(cache, history, position);
    note_change(cache, history, (CacheChange){CACHE_SETTLE, .position = moment.position});
    set_moment(cache, &history->committed, moment);
    set_moment(cache, &history->latest, moment);
    drop_after(cache, history, moment.position);
    drop_unneeded(cache, history);
    return moment.position;
}

void cache_checkpoint(Cache *cache, History *history) {
    note_change(cache, history, (CacheChange){.kind = CACHE_CHECKPOINT});
    add_checkpoint(cache, history, true);
    drop_unneeded(cache, history);
}

bool cache_share(Cache *cache, const History *history, History *copy, Error *error) {
    if (page_count(history) && !buffer_append(&copy->pages, history->pages.data, history->pages.length))
        return fail_memory(error);
    note_change(cache, history, (CacheChange){CACHE_SHARE, .copy = (uintptr_t)copy});
    for (int page = 0; page < page_count(copy); page++)
        for (int rule = 0; rule < RETENTION_COUNT; rule++)
            stock_share(&cache->parts[rule], pages_of(copy)[page].parts[rule]);
    for (int i = 0; i < history->checkpoint_count; i++)
        set_moment(cache, &copy->checkpoints[copy->checkpoint_count++], history->checkpoints[i]);
    set_moment(cache, &copy->committed, history->committed);
    cache_settle(cache, copy, history->committed.position);
    return true;
}
