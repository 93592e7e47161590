// Works out, once, the bytes that each token stands for.
#include "base/sizes.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/spelling.h"
#include "text/unicode.h"

// False, with nothing appended, if a character is outside the byte-level alphabet.
static bool append_spelled_bytes(Text spelling, Buffer *out) {
    char *end = buffer_extend(out, spelling.length);
    for (size_t at = 0; end && at < spelling.length;) {
        int byte = spelled_byte(next_point(spelling, &at));
        if (byte < 0) {
            buffer_truncate(out, out->length - spelling.length);
            return false;
        }
        *end++ = (char)byte;
    }
    if (end)
        buffer_truncate(out, end - out->data);
    return true;
}

static int64_t byte_of_token(Text spelling) {
    bool fits = spelling.length == 6 && text_starts_with(spelling, text_of("<0x")) && spelling.data[5] == '>';
    return fits ? read_hexadecimal(spelling, 3, 2) : -1;
}

static bool attaches_to_previous(Text spelling) {
    static const char *const starts[] = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(spelling, text_of(starts[i])))
            return true;
    return false;
}

static void append_bytes(const Decoder *decoder, const Pattern *space_mark, const Token *token, Buffer *out) {
    Text spelling = token->spelling, prefix = decoder->continuation_prefix;
    // An added token is spelled as the text that it matches.
    if (decoder->is_byte_level && !token->is_added && append_spelled_bytes(spelling, out))
        return;
    if (decoder->reads_byte_tokens && byte_of_token(spelling) >= 0) {
        buffer_append(out, &(char){(char)byte_of_token(spelling)}, 1);
        return;
    }
    if (prefix.length && text_starts_with(spelling, prefix))
        spelling = text_slice(spelling, prefix.length, spelling.length);
    else if (decoder->separates_words && !(decoder->attaches_punctuation && attaches_to_previous(spelling)))
        buffer_append(out, " ", 1);
    replace_matches(spelling, space_mark, text_of(" "), out, NULL, NULL);
}

bool tokenizer_prepare_bytes(Tokenizer *tokenizer, Error *error) {
    const Pattern space_mark = {.literal = tokenizer->decoder.space_mark};
    Buffer bytes = {0};
    for (int32_t id = 0; id < tokenizer_size(tokenizer) && !failed(error); id++) {
        Token *token = vocabulary_token(&tokenizer->vocabulary, id);
        if (!token || token->bytes.data)
            continue;
        token->bytes = token->spelling;
        if (token->is_control && !tokenizer->decoder.separates_words)
            continue;
        buffer_truncate(&bytes, 0);
        append_bytes(&tokenizer->decoder, &space_mark, token, &bytes);
        if (bytes.failed) {
            fail_memory(error);
        } else if (!text_equal(buffer_text(&bytes), token->spelling)) {
            token->bytes = buffer_text(&bytes);
            tokenizer_keep(tokenizer, &token->bytes, error);
        }
    }
    buffer_free(&bytes);
    return !failed(error);
}
