// Solar Pro: Llama with block skip connections. Some layers save their input, and later ones blend it into theirs.
#include "models/architectures.h"

enum { SLOT_COUNT = 2 };

typedef struct {
    float saved, current;
} Shares;

// config.json has the saved input's share in training and then in inference.
static Shares read_shares(Block b) {
    float values[2] = {0};
    if (!is_gguf(b)) {
        list_setting(b, "bskcn_tv", 2, values);
        note_floats(b, "bskcn_tv.weight", (float[]){values[1], 1 - values[1]}, 2);
        return (Shares){values[1], 1 - values[1]};
    }
    const Weight *stored = bind_vector(b, "bskcn_tv", ".weight", 2);
    if (stored)
        weight_row_to_floats(stored, 0, values);
    return (Shares){values[0], values[1]};
}

// The first two marks save to a slot each, and the last two blend from them.
static bool is_marked(Block b, int mark) {
    char key[MAX_NAME], list[MAX_NAME];
    names_spell(key, "", "attention.block_skip_connection.#", mark, "");
    names_spell(list, "", "bskcn_#", mark + 1, "");
    bool marked = is_gguf(b) ? flag_setting(b, key, false) : lists_layer(b, list);
    state_flag(b, key, marked);
    return marked;
}

static Value solar(Net *net) {
    Shares shares = read_shares(net->top);
    Value x = embed(net, "token_embd"), saved[SLOT_COUNT] = {0};
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = size_setting(b, "attention.sliding_window", is_gguf(b) ? 2047 : 0);
        state_size(b, "attention.sliding_window", b.window);
        for (int slot = 0; slot < SLOT_COUNT; slot++)
            if (is_marked(b, slot))
                saved[slot] = x;
        for (int slot = 0; slot < SLOT_COUNT; slot++)
            if (is_marked(b, SLOT_COUNT + slot)) {
                if (!saved[slot])
                    refuse(b, "layer %d blends in a skip connection that no earlier layer saves", i);
                Value skipped = scale(b, saved[slot], shares.saved);
                x = add(b, skipped, scale(b, x, shares.current));
            }
        x = llama_layer(b, x);
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {INTERLEAVED_QUERIES_AND_KEYS, {0}};

const Architecture solar_architecture = {
    .name = "solar",
    .model_types = STRINGS("solar"),
    .record = solar,
    .naming.tensors = tensors,
    .defaults = JSON({
        "max_position_embeddings" : 2048,
        "rms_norm_eps" : 1e-6,
        "sliding_window" : 2047,
        "tie_word_embeddings" : false,
        "bskcn_1" : [ 12, 20, 32, 44 ],
        "bskcn_2" : [ 20, 32 ],
        "bskcn_3" : [ 16, 24, 36, 48 ],
        "bskcn_4" : [ 28, 40 ],
        "bskcn_tv" : [ 0.9, 0.8 ]
    }),
};
