#include "runtime/generation/logprobs.h"

#include <math.h>

#include "base/sizes.h"
#include "runtime/generation/events.h"
#include "runtime/generation/text_stream.h"

// Leaves the object open. It prints integers alone, since the program's locale may have a decimal comma.
static void describe_token(const Tokenizer *tokenizer, int32_t token, bool first, double logprob, Buffer *out) {
    Text bytes = tokenizer_bytes(tokenizer, token, first);
    buffer_print(out, "{\"id\":%d,\"token\":", token);
    append_mended_json_string(out, bytes);
    long long billionths = llround(fmin(fmax(-logprob, 0), 9999) * 1e9);
    if (isnan(logprob))
        buffer_print(out, ",\"logprob\":null");
    else
        buffer_print(out, ",\"logprob\":%s%lld.%09lld", billionths ? "-" : "", billionths / 1000000000,
                     billionths % 1000000000);
    buffer_print(out, ",\"bytes\":[");
    for (size_t i = 0; i < bytes.length && !tokenizer_is_control(tokenizer, token); i++)
        buffer_print(out, "%s%d", i ? "," : "", (uint8_t)bytes.data[i]);
    buffer_print(out, "]");
}

void logprobs_describe(Sampler *sampler, const Request *request, const float *logits, int32_t token, bool first,
                       Buffer *out) {
    const Tokenizer *tokenizer = request->language.tokenizer;
    if (!logits) {
        describe_token(tokenizer, token, first, NAN, out);
        buffer_print(out, ",\"top_logprobs\":null}");
        return;
    }
    int32_t top[MAX_TOP_LOGPROBS];
    int count = (int)smaller(request->top_logprobs, request->language.vocabulary_size);
    double offset = sampler_rank(sampler, logits, top, count);
    describe_token(tokenizer, token, first, logits[token] - offset, out);
    buffer_print(out, ",\"top_logprobs\":[");
    for (int i = 0; i < count; i++) {
        describe_token(tokenizer, top[i], first, logits[top[i]] - offset, out);
        buffer_print(out, "}%s", i + 1 < count ? "," : "");
    }
    buffer_print(out, "]}");
}
