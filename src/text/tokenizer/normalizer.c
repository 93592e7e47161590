#include "text/tokenizer/normalizer.h"

#include <stdlib.h>

#include "text/tokenizer/charsmap.h"
#include "text/unicode.h"

enum { MAX_DECOMPOSITION = 18, MAX_MAPPED_POINTS = 3 };

static bool is_within(int32_t point, int32_t first, int32_t last) {
    return point >= first && point <= last;
}

static bool is_ideograph(int32_t point) {
    return is_within(point, 0x3400, 0x4DBF) || is_within(point, 0x4E00, 0x9FFF) || is_within(point, 0xF900, 0xFAFF) ||
           is_within(point, 0x20000, 0x2A6DF) || is_within(point, 0x2A700, 0x2B81F) ||
           is_within(point, 0x2B920, 0x2CEAF) || is_within(point, 0x2F800, 0x2FA1F);
}

static bool is_control(int32_t point) {
    utf8proc_category_t category = utf8proc_category(point);
    return point != '\t' && point != '\n' && point != '\r' &&
           (point == 0xFFFD || is_within(category, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO));
}

static bool is_nmt_space(int32_t point) {
    return point == '\t' || point == '\n' || point == '\f' || point == '\r' || point == 0x1680 ||
           is_within(point, 0x200B, 0x200F) || point == 0x2028 || point == 0x2029 || point == 0x2581 ||
           point == 0xFEFF || point == 0xFFFD;
}

// Writes what one character becomes, and returns how many that is.
static int map_point(NormalizerKind kind, int32_t point, int32_t out[MAX_MAPPED_POINTS]) {
    out[0] = point;
    switch (kind) {
    case NORMALIZE_LOWERCASE:
        out[0] = utf8proc_tolower(point);
        out[1] = 0x307; // Only İ becomes two: i and a dot above.
        return point == 0x130 ? 2 : 1;
    case NORMALIZE_DROP_MARKS:
        return !point_is_mark(point);
    case NORMALIZE_DROP_NONSPACING_MARKS:
        return utf8proc_category(point) != UTF8PROC_CATEGORY_MN;
    case NORMALIZE_DROP_CONTROLS:
        out[0] = point_is_space(point) ? ' ' : point;
        return !is_control(point);
    case NORMALIZE_SPACE_IDEOGRAPHS:
        if (!is_ideograph(point))
            return 1;
        out[0] = out[2] = ' ';
        out[1] = point;
        return 3;
    case NORMALIZE_NMT:
        out[0] = is_nmt_space(point) ? ' ' : point;
        return !is_within(out[0], 1, 0x1F) && point != 0x7F && point != 0x8F && point != 0x9F;
    default:
        return 1;
    }
}

static void map_points(const NormalizerStep *step, Text text, Buffer *out) {
    // No step more than doubles a character's bytes.
    uint8_t *end = buffer_extend(out, 2 * text.length);
    if (!end)
        return;
    for (size_t at = 0; at < text.length;) {
        int32_t point = next_point(text, &at), mapped[MAX_MAPPED_POINTS];
        if (point < 0x80) {
            *end = (uint8_t)step->ascii[point];
            end += *end < 0x80;
            continue;
        }
        for (int i = 0, count = map_point(step->kind, point, mapped); i < count; i++)
            end += utf8proc_encode_char(mapped[i], end);
    }
    buffer_truncate(out, (char *)end - out->data);
}

static int combining_class(int32_t point) {
    return utf8proc_get_property(point)->combining_class;
}

// A counting sort, since utf8proc's own ordering takes quadratic time on a long run of marks.
static bool sort_marks(int32_t *marks, size_t count) {
    int32_t *sorted = malloc(count * sizeof *sorted);
    if (!sorted)
        return false;
    size_t starts[257] = {0};
    for (size_t i = 0; i < count; i++)
        starts[combining_class(marks[i]) + 1]++;
    for (int i = 1; i < 256; i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++)
        sorted[starts[combining_class(marks[i])]++] = marks[i];
    memcpy(marks, sorted, count * sizeof *sorted);
    free(sorted);
    return true;
}

static bool order_marks(int32_t *points, size_t count) {
    for (size_t start = 0, end; start < count; start = end + 1) {
        bool is_ordered = true;
        int last = 0, class;
        for (end = start; end < count && (class = combining_class(points[end])); end++, last = class)
            is_ordered &= last <= class;
        if (!is_ordered && !sort_marks(points + start, end - start))
            return false;
    }
    return true;
}

static bool append_normal_form(Text text, utf8proc_option_t options, Buffer *scratch, Buffer *out) {
    buffer_truncate(scratch, 0);
    for (size_t at = 0; at < text.length;) {
        int32_t parts[MAX_DECOMPOSITION];
        ptrdiff_t count = utf8proc_decompose_char(next_point(text, &at), parts, MAX_DECOMPOSITION, options, NULL);
        buffer_append(scratch, parts, count * sizeof *parts);
    }
    int32_t *points = BUFFER_ITEMS(scratch, int32_t);
    ptrdiff_t count = (ptrdiff_t)BUFFER_COUNT(scratch, int32_t);
    if (scratch->failed || !order_marks(points, count))
        return false;
    // This composes, and encodes in place. Its closing NUL fits where the buffer keeps its own.
    return buffer_append(out, points, utf8proc_reencode(points, count, options));
}

// ASCII is in every normal form and joins nothing before it, so only the stretches around other characters need work.
static void apply_normal_form(NormalizerKind kind, Text text, Buffer *scratch, Buffer *out) {
    utf8proc_option_t options = UTF8PROC_STABLE;
    options |= kind == NORMALIZE_NFC || kind == NORMALIZE_NFKC ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE;
    options |= kind == NORMALIZE_NFKC || kind == NORMALIZE_NFKD ? UTF8PROC_COMPAT : 0;
    for (size_t at = 0, end; at < text.length; at = end) {
        size_t start = end = skip_ascii(text, at);
        while (end < text.length && text.data[end] & 0x80)
            end++;
        if (start > at && start < end)
            start--;
        buffer_append_text(out, text_slice(text, at, start));
        if (start < end && !append_normal_form(text_slice(text, start, end), options, scratch, out))
            out->failed = true;
    }
}

void replace_matches(Text text, const Pattern *pattern, Text content, Buffer *out, Matcher *matcher, Error *error) {
    size_t copied = 0;
    for (Search search = {.pattern = pattern, .text = text}; search_next(&search, matcher, error);) {
        buffer_append_text(out, text_slice(text, copied, search.match.start));
        buffer_append_text(out, content);
        copied = search.match.end;
        if (matcher && out->length > matcher->bytes_left)
            return;
    }
    buffer_append_text(out, text_slice(text, copied, text.length));
}

static void apply_step(const NormalizerStep *step, Text text, Buffer *out, Buffer *points, Matcher *matcher,
                       Error *error) {
    switch (step->kind) {
    case NORMALIZE_NFC:
    case NORMALIZE_NFD:
    case NORMALIZE_NFKC:
    case NORMALIZE_NFKD:
        apply_normal_form(step->kind, text, points, out);
        break;
    case NORMALIZE_PREPEND:
        buffer_append_text(out, step->text);
        buffer_append_text(out, text);
        break;
    case NORMALIZE_REPLACE:
        replace_matches(text, &step->pattern, step->text, out, matcher, error);
        break;
    case NORMALIZE_CHARSMAP:
        charsmap_apply(step->text, text, matcher->bytes_left, out);
        break;
    case NORMALIZE_STRIP_LEFT:
        buffer_append_text(out, text_slice(text, skip_spaces(text, 0), text.length));
        break;
    case NORMALIZE_STRIP_RIGHT:
        buffer_append(out, text.data, skip_spaces_back(text, text.length));
        break;
    default:
        map_points(step, text, out);
    }
}

bool normalizer_apply(const Normalizer *normalizer, Text *text, NormalizerScratch *scratch, Matcher *matcher,
                      Error *error) {
    for (size_t i = 0; i < normalizer->count && text->length && !failed(error); i++) {
        Buffer *out = &scratch->texts[i % 2];
        buffer_truncate(out, 0);
        apply_step(&normalizer->steps[i], *text, out, &scratch->points, matcher, error);
        if (!matcher_charge(matcher, out, error))
            return false;
        *text = buffer_text(out);
    }
    return !failed(error);
}

void normalizer_scratch_free(NormalizerScratch *scratch) {
    buffer_free(&scratch->texts[0]);
    buffer_free(&scratch->texts[1]);
    buffer_free(&scratch->points);
}

NormalizerStep *normalizer_add(Normalizer *normalizer, NormalizerKind kind, Error *error) {
    if (normalizer->count == MAX_NORMALIZER_STEPS) {
        error_set(error, "more than %d steps", MAX_NORMALIZER_STEPS);
        return NULL;
    }
    NormalizerStep *step = &normalizer->steps[normalizer->count++];
    step->kind = kind;
    for (int32_t point = 0, mapped[MAX_MAPPED_POINTS]; point < 128; point++)
        step->ascii[point] = (char)(map_point(kind, point, mapped) ? mapped[0] : -1);
    return step;
}

bool normalizer_add_bert(Normalizer *normalizer, bool cleans, bool spaces_ideographs, bool strips_accents,
                         bool lowercases, Error *error) {
    return (!cleans || normalizer_add(normalizer, NORMALIZE_DROP_CONTROLS, error)) &&
           (!spaces_ideographs || normalizer_add(normalizer, NORMALIZE_SPACE_IDEOGRAPHS, error)) &&
           (!strips_accents || (normalizer_add(normalizer, NORMALIZE_NFD, error) &&
                                normalizer_add(normalizer, NORMALIZE_DROP_NONSPACING_MARKS, error))) &&
           (!lowercases || normalizer_add(normalizer, NORMALIZE_LOWERCASE, error));
}

void normalizer_free(Normalizer *normalizer) {
    for (size_t i = 0; i < normalizer->count; i++)
        pattern_free(&normalizer->steps[i].pattern);
}
