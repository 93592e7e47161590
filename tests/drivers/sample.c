// sample JOB.json LOGITS: writes each token's probability (doubles), and then a draw for each seed from 0 (int32).
// The job holds the sampling settings, "prompt", "generated", "biases" as [token, bias] pairs, and "draws".
#include <stdio.h>

#include "runtime/generation/sampler.h"

static void observe(Sampler *sampler, json_object *tokens, bool generated) {
    for (size_t i = 0; i < json_object_array_length(tokens); i++)
        sampler_observe(sampler, json_object_get_int(json_object_array_get_idx(tokens, i)), generated);
}

static void add_biases(Sampler *sampler, json_object *pairs) {
    for (size_t i = 0; i < json_object_array_length(pairs); i++) {
        json_object *pair = json_object_array_get_idx(pairs, i);
        sampler_add_bias(sampler, (TokenBias){json_object_get_int(json_object_array_get_idx(pair, 0)),
                                              (float)json_object_get_double(json_object_array_get_idx(pair, 1))});
    }
}

static bool sample(json_object *job, const float *logits, int count, Error *error) {
    Sampling sampling = {.temperature = 1, .top_p = 1, .repetition_penalty = 1, .repetition_window = -1};
    if (!sampling_update(&sampling, job, error))
        return false;
    for (int seed = 0; seed < json_object_get_int(json_member(job, "draws")); seed++) {
        Sampler *sampler = sampler_open(&sampling, seed, count, error);
        if (!sampler)
            return false;
        add_biases(sampler, json_member(job, "biases"));
        observe(sampler, json_member(job, "prompt"), false);
        observe(sampler, json_member(job, "generated"), true);
        int32_t chosen = sampler_choose(sampler, logits);
        for (int token = 0; seed == 0 && token < count; token++)
            fwrite(&(double){sampler_probability(sampler, token)}, sizeof(double), 1, stdout);
        fwrite(&chosen, sizeof chosen, 1, stdout);
        sampler_close(sampler);
    }
    return true;
}

int main(int argc, char **argv) {
    Error error = {0};
    Mapping logits = {0};
    json_object *job = argc == 3 ? json_read(argv[1], &error) : NULL;
    bool done = job && mapping_open(&logits, argv[2], &error) &&
                sample(job, (const void *)logits.bytes, (int)(logits.size / sizeof(float)), &error);
    mapping_close(&logits);
    json_object_put(job);
    fputs(error.message, stderr);
    return !done;
}
