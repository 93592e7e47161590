// The four parts of tokenizer.json around its model. Each is null, one step, or a "Sequence" of steps.
#include <inttypes.h>

#include "base/sizes.h"
#include "files/base64.h"
#include "text/tokenizer/charsmap.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/spelling.h"
#include "text/unicode.h"

typedef struct {
    Tokenizer *tokenizer;
    const json_object *object; // The step being read.
    Text type;
    bool has_frames, has_fused;
    Error *error;
} Reader;

// These give `otherwise` where the key is absent, and leave a wrong type in the reader's error.
static bool flag(Reader *reader, const char *key, bool otherwise) {
    json_get_boolean(reader->object, key, &otherwise, reader->error);
    return otherwise;
}

static Text string(Reader *reader, const char *key, const char *otherwise) {
    Text text = text_of(otherwise);
    if (json_get_text(reader->object, key, &text, reader->error) && !is_valid_text(text))
        error_set(reader->error, "\"%s\" is not valid UTF-8", key);
    return tokenizer_keep(reader->tokenizer, &text, reader->error) ? text : text_of("");
}

static bool is(const Reader *reader, const char *type) {
    return text_is(reader->type, type);
}

static bool refuse_type(Reader *reader) {
    return fail(reader->error, "unknown type \"%.*s\"", TEXT_ARGUMENTS(reader->type));
}

static bool read_pattern(Reader *reader, Pattern *pattern) {
    Reader inner = *reader;
    inner.object = json_member(reader->object, "pattern");
    if (json_member(inner.object, "Regex"))
        return pattern_compile(pattern, string(&inner, "Regex", ""), reader->error);
    pattern->literal = string(&inner, "String", "");
    return pattern->literal.length || fail(reader->error, "\"pattern\" has no \"String\" or \"Regex\"");
}

static bool read_charsmap(Reader *reader) {
    Text table = string(reader, "precompiled_charsmap", "");
    if (table.length == 0)
        return true;
    if (!base64_decode(table, (char *)table.data, &table.length))
        return fail(reader->error, "the precompiled charsmap is not base64");
    NormalizerStep *step = normalizer_add(&reader->tokenizer->normalizer, NORMALIZE_CHARSMAP, reader->error);
    if (step)
        step->text = table;
    return step && charsmap_check(table, reader->error);
}

static bool read_normalizer(Reader *reader) {
    static const char *const names[] = {[NORMALIZE_NFC] = "NFC",
                                        [NORMALIZE_NFD] = "NFD",
                                        [NORMALIZE_NFKC] = "NFKC",
                                        [NORMALIZE_NFKD] = "NFKD",
                                        [NORMALIZE_PREPEND] = "Prepend",
                                        [NORMALIZE_REPLACE] = "Replace",
                                        [NORMALIZE_LOWERCASE] = "Lowercase",
                                        [NORMALIZE_DROP_MARKS] = "StripAccents",
                                        [NORMALIZE_NMT] = "Nmt"};
    Normalizer *normalizer = &reader->tokenizer->normalizer;
    Error *error = reader->error;
    if (is(reader, "Precompiled"))
        return read_charsmap(reader);
    if (is(reader, "Strip"))
        return (!flag(reader, "strip_left", true) || normalizer_add(normalizer, NORMALIZE_STRIP_LEFT, error)) &&
               (!flag(reader, "strip_right", true) || normalizer_add(normalizer, NORMALIZE_STRIP_RIGHT, error));
    if (is(reader, "BertNormalizer")) {
        bool lowercases = flag(reader, "lowercase", true);
        return normalizer_add_bert(normalizer, flag(reader, "clean_text", true),
                                   flag(reader, "handle_chinese_chars", true),
                                   flag(reader, "strip_accents", lowercases), lowercases, error);
    }
    for (NormalizerKind kind = 0; kind < COUNT_OF(names); kind++) {
        if (!names[kind] || !is(reader, names[kind]))
            continue;
        NormalizerStep *step = normalizer_add(normalizer, kind, error);
        if (step)
            step->text = string(reader, kind == NORMALIZE_PREPEND ? "prepend" : "content", "");
        return step && (kind != NORMALIZE_REPLACE || read_pattern(reader, &step->pattern));
    }
    return refuse_type(reader);
}

static bool read_behavior(Reader *reader, SplitKind *kind) {
    static const char *const names[] = {"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"};
    Text name = string(reader, "behavior", "Isolated");
    for (*kind = 0; *kind < COUNT_OF(names); ++*kind)
        if (text_is(name, names[*kind]))
            return true;
    return fail(reader->error, "unknown behavior \"%.*s\"", TEXT_ARGUMENTS(name));
}

static bool read_prepend(Reader *reader, Prepend *prepend) {
    const char *otherwise = flag(reader, "add_prefix_space", true) ? "always" : "never";
    return prepend_from_name(string(reader, "prepend_scheme", otherwise), prepend, reader->error);
}

static bool read_pre_tokenizer(Reader *reader) {
    Splitter *splitter = &reader->tokenizer->splitter;
    Error *error = reader->error;
    SplitStep step = {.kind = SPLIT_REMOVED};
    if (is(reader, "ByteLevel"))
        return splitter_add_byte_level(splitter, flag(reader, "add_prefix_space", true),
                                       flag(reader, "use_regex", true), error);
    if (is(reader, "Split")) {
        step.is_inverted = flag(reader, "invert", false);
        return read_behavior(reader, &step.kind) && read_pattern(reader, &step.pattern) &&
               splitter_add(splitter, step, error);
    }
    if (is(reader, "Metaspace"))
        return read_prepend(reader, &step.prepend) &&
               splitter_add_metaspace(splitter, string(reader, "replacement", SPACE_MARK), step.prepend,
                                      flag(reader, "split", true), error);
    if (is(reader, "Digits"))
        return splitter_add_class(splitter,
                                  flag(reader, "individual_digits", false) ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS,
                                  point_is_number, error);
    if (is(reader, "Punctuation"))
        return read_behavior(reader, &step.kind) &&
               splitter_add_class(splitter, step.kind, point_is_punctuation, error);
    if (is(reader, "BertPreTokenizer"))
        return splitter_add_bert(splitter, error);
    if (is(reader, "WhitespaceSplit"))
        return splitter_add_class(splitter, SPLIT_REMOVED, point_is_space, error);
    if (is(reader, "Whitespace"))
        return splitter_add_class(splitter, SPLIT_REMOVED, point_is_space, error) &&
               splitter_add_class(splitter, SPLIT_CONTIGUOUS, point_is_word, error);
    if (is(reader, "CharDelimiterSplit")) {
        step.pattern.literal = string(reader, "delimiter", "");
        return splitter_add(splitter, step, error);
    }
    return refuse_type(reader);
}

static bool read_special_id(Reader *reader, const json_object *value, Text name, int32_t *id) {
    *id = json_object_is_type(value, json_type_int) ? json_object_get_int(value) : -1;
    return vocabulary_token(&reader->tokenizer->vocabulary, *id) ||
           fail(reader->error, "the special token \"%.*s\" is outside the vocabulary", TEXT_ARGUMENTS(name));
}

static bool read_frame_item(Reader *reader, const json_object *item, Frame *frame, bool is_pair) {
    const json_object *text = json_member(item, "Sequence"), *fields = text ? text : json_member(item, "SpecialToken");
    Text name = json_text(json_member(fields, "id"));
    int32_t type = json_object_get_int(json_member(fields, "type_id")), id;
    if (type < 0 || (text && !text_is(name, "A") && !(is_pair && text_is(name, "B"))))
        return fail(reader->error, "the template's item \"%.*s\" is invalid", TEXT_ARGUMENTS(name));
    if (text)
        return frame_add(frame, text_is(name, "A") ? FIRST_TEXT : SECOND_TEXT, type, reader->error);
    const json_object *ids = json_member(json_member(json_member(reader->object, "special_tokens"), name.data), "ids");
    if (!ids)
        return fail(reader->error, "the special token \"%.*s\" has no ids", TEXT_ARGUMENTS(name));
    for (size_t i = 0; i < json_length(ids); i++)
        if (!read_special_id(reader, json_object_array_get_idx(ids, i), name, &id) ||
            !frame_add(frame, id, type, reader->error))
            return false;
    return true;
}

static bool read_frame(Reader *reader, Frame *frame, bool is_pair) {
    const char *key = is_pair ? "pair" : "single";
    const json_object *items = json_member(reader->object, key);
    frame->count = 0;
    for (size_t i = 0; i < json_length(items); i++)
        if (!read_frame_item(reader, json_object_array_get_idx(items, i), frame, is_pair))
            return false;
    for (size_t i = 0; i < frame->count; i++)
        if (frame->items[i].id == FIRST_TEXT)
            return true;
    return fail(reader->error, "the template \"%s\" leaves out the text", key);
}

// ["[CLS]", 101]
static bool read_named_id(Reader *reader, const char *key, int32_t *id) {
    const json_object *pair = json_member(reader->object, key);
    return read_special_id(reader, json_length(pair) == 2 ? json_object_array_get_idx(pair, 1) : NULL, text_of(key),
                           id);
}

static bool read_post_processor(Reader *reader) {
    Tokenizer *tokenizer = reader->tokenizer;
    if (is(reader, "ByteLevel")) // It only moves offsets.
        return true;
    if (reader->has_frames)
        return fail(reader->error, "\"%.*s\" after another template is not supported", TEXT_ARGUMENTS(reader->type));
    reader->has_frames = true;
    if (is(reader, "TemplateProcessing"))
        return read_frame(reader, &tokenizer->single, false) && read_frame(reader, &tokenizer->pair, true);
    if (!is(reader, "BertProcessing") && !is(reader, "RobertaProcessing"))
        return refuse_type(reader);
    int32_t start, separator;
    if (!read_named_id(reader, "cls", &start) || !read_named_id(reader, "sep", &separator))
        return false;
    tokenizer_frame_with(tokenizer, start, separator, is(reader, "RobertaProcessing"));
    return true;
}

// A token's bytes must not depend on its neighbours, or replies could not be streamed. So the two general steps are
// taken only in the forms that SentencePiece's conversions use.
static bool read_space_step(Reader *reader, Decoder *decoder) {
    bool is_supported = text_is(string(reader, "content", ""), " ");
    if (is(reader, "Replace")) {
        Pattern pattern = {0};
        is_supported &= read_pattern(reader, &pattern) && !pattern.code && !decoder->space_mark.length;
        decoder->space_mark = pattern.literal;
        pattern_free(&pattern);
    } else {
        int32_t start = json_object_get_int(json_member(reader->object, "start"));
        int32_t stop = json_object_get_int(json_member(reader->object, "stop"));
        is_supported &= reader->has_fused && (start == 0 || start == 1) && stop == 0;
        decoder->drops_first_space |= start == 1;
    }
    return is_supported || fail(reader->error, "this form of \"%.*s\" is not supported", TEXT_ARGUMENTS(reader->type));
}

static bool read_decoder(Reader *reader) {
    Decoder *decoder = &reader->tokenizer->decoder;
    Prepend prepend;
    if (is(reader, "ByteLevel")) {
        decoder->is_byte_level = reader->has_fused = true;
    } else if (is(reader, "ByteFallback")) {
        decoder->reads_byte_tokens = true;
    } else if (is(reader, "Fuse")) {
        reader->has_fused = true;
    } else if (is(reader, "Metaspace")) {
        decoder->space_mark = string(reader, "replacement", SPACE_MARK);
        decoder->drops_first_space = read_prepend(reader, &prepend) && prepend != PREPEND_NEVER;
    } else if (is(reader, "WordPiece")) {
        decoder->separates_words = decoder->drops_first_space = true;
        decoder->continuation_prefix = string(reader, "prefix", "##");
        decoder->attaches_punctuation = flag(reader, "cleanup", true);
    } else {
        return is(reader, "Replace") || is(reader, "Strip") ? read_space_step(reader, decoder) : refuse_type(reader);
    }
    return true;
}

typedef struct {
    const char *key, *list_key;
    bool (*read_step)(Reader *reader);
} Part;

static bool read_part(Reader *reader, const Part *part, const json_object *object) {
    reader->object = object;
    reader->type = json_text(json_member(object, "type"));
    if (!is(reader, "Sequence"))
        return part->read_step(reader) && !failed(reader->error);
    const json_object *steps = json_member(object, part->list_key);
    if (!json_object_is_type(steps, json_type_array))
        return fail(reader->error, "a Sequence needs the array \"%s\"", part->list_key);
    for (size_t i = 0; i < json_length(steps); i++)
        if (!read_part(reader, part, json_object_array_get_idx(steps, i)))
            return false;
    return true;
}

bool tokenizer_load_pipeline(Tokenizer *tokenizer, const json_object *root, Error *error) {
    static const Part parts[] = {{"normalizer", "normalizers", read_normalizer},
                                 {"pre_tokenizer", "pretokenizers", read_pre_tokenizer},
                                 {"post_processor", "processors", read_post_processor},
                                 {"decoder", "decoders", read_decoder}};
    Reader reader = {.tokenizer = tokenizer, .error = error};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const json_object *object = json_member(root, parts[i].key);
        if (object && !read_part(&reader, &parts[i], object))
            return fail_in(error, "%s", parts[i].key);
    }
    if (!json_member(root, "decoder"))
        tokenizer->decoder = (Decoder){.separates_words = true, .drops_first_space = true};
    return true;
}
