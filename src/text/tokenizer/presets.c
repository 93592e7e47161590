// A GGUF file only names its byte-level pre-tokenizer. These are the steps in the tokenizer.json behind each name.
#include "base/sizes.h"
#include "text/tokenizer/parts.h"
#include "text/unicode.h"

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
#define CASED_LETTERS                                                                                                \
    "A-Za-z\\x{B5}\\x{C0}-\\x{D6}\\x{D8}-\\x{F6}\\x{F8}-\\x{1BA}\\x{1BC}-\\x{1BF}\\x{1C4}-\\x{293}\\x{295}-\\x{2AF}" \
    "\\x{370}-\\x{373}\\x{376}\\x{377}\\x{37B}-\\x{37D}\\x{37F}\\x{386}\\x{388}-\\x{38A}\\x{38C}\\x{38E}-\\x{3A1}"   \
    "\\x{3A3}-\\x{3F5}\\x{3F7}-\\x{481}\\x{48A}-\\x{52F}\\x{531}-\\x{556}\\x{10A0}-\\x{10C5}\\x{13A0}-\\x{13F5}"     \
    "\\x{13F8}-\\x{13FD}\\x{1C90}-\\x{1CBA}\\x{1CBD}-\\x{1CBF}\\x{1D00}-\\x{1D2B}\\x{1D6B}-\\x{1D77}"                \
    "\\x{1D79}-\\x{1D9A}\\x{1E00}-\\x{1F15}\\x{1F18}-\\x{1F1D}\\x{1F20}-\\x{1F45}\\x{1F48}-\\x{1F4D}"                \
    "\\x{1F50}-\\x{1F57}\\x{1F59}\\x{1F5B}\\x{1F5D}\\x{1F5F}-\\x{1F7D}\\x{1F80}-\\x{1FB4}\\x{1FB6}-\\x{1FBC}"        \
    "\\x{1FBE}\\x{1FC2}-\\x{1FC4}\\x{1FC6}-\\x{1FCC}\\x{1FD0}-\\x{1FD3}\\x{1FD6}-\\x{1FDB}\\x{1FE0}-\\x{1FEC}"       \
    "\\x{1FF2}-\\x{1FF4}\\x{1FF6}-\\x{1FFC}\\x{2102}\\x{2107}\\x{210A}-\\x{2113}\\x{2115}\\x{2119}-\\x{211D}"        \
    "\\x{2124}\\x{2126}\\x{2128}\\x{212A}-\\x{212D}\\x{212F}-\\x{2134}\\x{2139}\\x{213C}-\\x{213F}"                  \
    "\\x{2145}-\\x{2149}\\x{214E}\\x{2183}\\x{2184}\\x{2C00}-\\x{2C7B}\\x{2C7E}-\\x{2CE4}\\x{2CEB}-\\x{2CEE}"        \
    "\\x{2CF2}\\x{2CF3}\\x{A640}-\\x{A66D}\\x{A680}-\\x{A69B}\\x{A722}-\\x{A76F}\\x{A771}-\\x{A787}"                 \
    "\\x{A78B}-\\x{A78E}\\x{AB70}-\\x{ABBF}\\x{FB00}-\\x{FB06}\\x{FB13}-\\x{FB17}\\x{FF21}-\\x{FF3A}"                \
    "\\x{FF41}-\\x{FF5A}\\x{10400}-\\x{1044F}\\x{104B0}-\\x{104D3}\\x{104D8}-\\x{104FB}\\x{10C80}-\\x{10CB2}"        \
    "\\x{10CC0}-\\x{10CF2}\\x{118A0}-\\x{118DF}\\x{1E900}-\\x{1E943}"
#define WIDE_PUNCTUATION "[!-/:-~\\x{FF01}-\\x{FF0F}\\x{FF1A}-\\x{FF5E}\\x{2018}-\\x{201F}\\x{3000}-\\x{3002}]"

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
    const char *expressions[5];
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
    {"deepseek-llm ",
     SINGLE_DIGITS,
     {"[\\r\\n]", "\\s?[" CASED_LETTERS "]+", "\\s?" WIDE_PUNCTUATION "+", "\\s+$", HAN_AND_HANGUL}},
    {"deepseek-coder ", SINGLE_DIGITS, {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", HAN_AND_HANGUL}},
};

static const Preset *find_preset(Text name) {
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        for (const char *start = presets[i].names, *end; (end = strchr(start, ' ')); start = end + 1)
            if (text_equal((Text){start, end - start}, name))
                return &presets[i];
    return NULL;
}

Text tokenizer_preset_name(size_t index) {
    const char *names = index < COUNT_OF(presets) ? presets[index].names : "";
    return (Text){names, strcspn(names, " ")};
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
