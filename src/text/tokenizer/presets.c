// A GGUF file only names its byte-level pre-tokenizer. These are the steps in the tokenizer.json behind each name.
#include "base/sizes.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/unicode.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEADER "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define WORDS(digits) CONTRACTION "|" LEADER "\\p{L}+|" digits "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*" SPACES
#define CASED_WORDS(suffix, digits)                                                    \
    LEADER UPPER "*" LOWER "+" suffix "|" LEADER UPPER "+" LOWER "*" suffix "|" digits \
                 "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*" SPACES
#define THREE_DIGITS "\\p{N}{1,3}"
#define WORDS_WITH_MARKS CONTRACTION "|" LEADER "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" SPACES
#define HAN_AND_KANA "[\\x{4E00}-\\x{9FA5}\\x{3040}-\\x{30FF}]+"
#define HAN_AND_HANGUL "[\\x{800}-\\x{9FA5}\\x{AC00}-\\x{D7FF}]+"
#define WORDS_AND_SYMBOLS \
    "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*" SPACES

enum {
    NFC = 1,
    ADDS_BOS = 2,
    ADDS_SEPARATOR = 4,
    WHOLE_WORDS = 8,       // BPE's `ignore_merges`.
    SINGLE_DIGITS = 16,    // After the expressions.
    BYTE_LEVEL_WORDS = 32, // The byte-level step's own expression.
    DIGITS_LAST = 64,      // Runs of punctuation are cut out first, and digits in threes once the bytes are spelled.
};

typedef struct {
    const char *names; // With a space after each.
    unsigned flags;
    const char *expressions[4];
} Preset;

static const Preset presets[] = {
    {"gpt-2 phi-2 granite-docling exaone4 jais trillion mellum gigachat jina-v2-es jina-v2-de ", BYTE_LEVEL_WORDS, {0}},
    {"olmo mpt modern-bert ", BYTE_LEVEL_WORDS | NFC, {0}},
    {"roberta-bpe jina-v2-code ", BYTE_LEVEL_WORDS | ADDS_SEPARATOR, {0}},
    {"smollm starcoder refact codeshell exaone minerva-7b mellum2 ", SINGLE_DIGITS | BYTE_LEVEL_WORDS, {0}},
    {"command-r ", SINGLE_DIGITS | BYTE_LEVEL_WORDS | NFC, {0}},
    {"falcon ", BYTE_LEVEL_WORDS | DIGITS_LAST, {0}},
    {"llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 midm-2.0 ", WHOLE_WORDS | ADDS_BOS, {WORDS(THREE_DIGITS)}},
    {"dbrx smaug-bpe chatglm-bpe ", 0, {WORDS(THREE_DIGITS)}},
    {"glm4 ", WHOLE_WORDS, {WORDS(THREE_DIGITS)}},
    {"qwen2 deepseek-r1-qwen megrez ", NFC, {WORDS("\\p{N}")}},
    {"stablelm2 solar-open ", 0, {WORDS("\\p{N}")}},
    {"qwen35 ", NFC, {WORDS_WITH_MARKS}},
    {"tekken pixtral ", WHOLE_WORDS | ADDS_BOS, {CASED_WORDS("", "\\p{N}")}},
    {"gpt-4o llama4 ", 0, {CASED_WORDS(CONTRACTION "?", THREE_DIGITS)}},
    {"deepseek-v3 ", 0, {THREE_DIGITS, HAN_AND_KANA, WORDS_AND_SYMBOLS}},
    {"deepseek-coder ", SINGLE_DIGITS, {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", HAN_AND_HANGUL}},
};

static const Preset *find_preset(Text name) {
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        for (const char *start = presets[i].names, *end; (end = strchr(start, ' ')); start = end + 1)
            if (text_equal((Text){start, end - start}, name))
                return &presets[i];
    return NULL;
}

bool tokenizer_load_preset(Tokenizer *tokenizer, Text name, PresetDefaults *defaults, Error *error) {
    if (name.length == 0 || text_is(name, "default"))
        return fail(error, "the file does not say which pre-tokenizer it needs (tokenizer.ggml.pre is missing or "
                           "\"default\"); convert the model again with a current converter");
    const Preset *preset = find_preset(name);
    if (!preset)
        return fail(error, "unknown pre-tokenizer \"%.*s\"", TEXT_ARGUMENTS(name));
    unsigned flags = preset->flags;
    *defaults = (PresetDefaults){flags & NFC, flags & ADDS_BOS, flags & ADDS_SEPARATOR};
    tokenizer->subwords.prefers_whole_words = flags & WHOLE_WORDS;

    Splitter *splitter = &tokenizer->splitter;
    if (flags & DIGITS_LAST)
        splitter_add_class(splitter, SPLIT_CONTIGUOUS, point_is_punctuation, error);
    for (size_t i = 0; i < COUNT_OF(preset->expressions) && preset->expressions[i]; i++)
        splitter_add_expression(splitter, preset->expressions[i], error);
    if (flags & SINGLE_DIGITS)
        splitter_add_class(splitter, SPLIT_ISOLATED, point_is_number, error);
    splitter_add_byte_level(splitter, false, flags & BYTE_LEVEL_WORDS, error);
    if (flags & DIGITS_LAST) {
        splitter_add_class(splitter, SPLIT_CONTIGUOUS, point_is_number, error);
        splitter_add_expression(splitter, "[0-9][0-9][0-9]", error);
    }
    return !failed(error);
}
