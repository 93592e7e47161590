// Finds an image encoder's settings and tensors, and records its graphs.
#include <math.h>
#include <stdio.h>

#include "models/vision/mmproj.h"
#include "models/vision/tower.h"

enum { MAX_PATCH_SIDE = 256, MAX_TOWER_LAYERS = 1024 };

static bool add_member(json_object *object, const char *key, json_object *value, Error *error) {
    if (json_object_object_add(object, key, value) != 0)
        return fail_memory(error);
    json_object_get(value);
    return true;
}

// The processor's settings, with the encoder's own where a Settings looks first, and the model's under "model".
static json_object *gather_config(const Source *source, Error *error) {
    json_object *whole = NULL, *config = NULL;
    if (!source_side_json(source, "processor_config.json", &whole, error))
        return NULL;
    config = json_object_get(json_member(whole, "image_processor"));
    json_object_put(whole);
    if (!config && !source_side_json(source, "preprocessor_config.json", &config, error))
        return NULL;
    if (!json_object_is_type(config, json_type_object)) {
        json_object_put(config);
        config = json_object_new_object();
    }
    if ((config || fail_memory(error)) && add_member(config, "model", source->config, error))
        add_member(config, "text_config", json_member(source->config, "vision_config"), error);
    return config;
}

static void read_channels(Block b, const char *key, float *out) {
    Setting setting = settings_find(&b.net->settings, key);
    if (!setting.found) // A model's own GGUF file does not say.
        setting = settings_find(&(Settings){&(Source){.folder = ""}, "", &(Naming){0}, b.net->settings.defaults}, key);
    bool valid = !setting.is_array || setting.count == CHANNELS;
    for (int c = 0; valid && c < CHANNELS; c++) {
        Scalar value = setting_element(&setting, setting.is_array ? c : 0);
        out[c] = (float)value.number;
        valid = value.kind <= KIND_REAL && isfinite(out[c]);
    }
    if (!valid)
        refuse(b, "\"%s\" must be %d numbers", setting.name, CHANNELS);
}

static void read_processing(Block b, ImageEncoder *encoder) {
    Normalisation *normalisation = &encoder->normalisation;
    *normalisation = (Normalisation){1, .deviation = {1, 1, 1}};
    if (flag_setting(b, "do_rescale", true))
        normalisation->scale = positive_setting(b, "rescale_factor", 1.0 / UINT8_MAX);
    if (flag_setting(b, "do_normalize", true)) {
        read_channels(b, "image_mean", normalisation->mean);
        read_channels(b, "image_std", normalisation->deviation);
    }
    state_list(b, "image_mean", FIELD_F32, normalisation->mean, CHANNELS);
    state_list(b, "image_std", FIELD_F32, normalisation->deviation, CHANNELS);
    if (!flag_setting(b, "do_resize", true) || flag_setting(b, "do_pan_and_scan", false))
        refuse(b, "\"do_resize\" must be true, and \"do_pan_and_scan\" false");
    int filter = size_setting(b, "resample", json_object_get_int(json_member(b.net->settings.defaults, "resample")));
    if (filter < FILTER_LANCZOS || filter > FILTER_BICUBIC)
        refuse(b, "\"resample\" must be 1 (Lanczos), 2 (bilinear) or 3 (bicubic)");
    encoder->filter = (Filter)filter;
}

static void read_sizes(Net *net, ImageEncoder *encoder) {
    net->layer_count = count_setting(net->top, "block_count", REQUIRED);
    encoder->width = net->width = count_setting(net->top, "embedding_length", REQUIRED);
    encoder->patch_side = count_setting(net->top, "patch_size", REQUIRED);
    if (net->layer_count > MAX_TOWER_LAYERS || net->width > MAX_WIDTH / 64 || encoder->patch_side > MAX_PATCH_SIDE)
        refuse(net->top, "its layers, width or patches are past the limits of %d, %d and %d pixels", MAX_TOWER_LAYERS,
               MAX_WIDTH / 64, MAX_PATCH_SIDE);
    bool says = has_setting(net->top, "image_token");
    encoder->placeholder = says ? size_setting(net->top, "image_token", 0) : -1;
}

static bool account_for_tensors(const Net *net, const ImageEncoder *encoder) {
    const Source *source = net->settings.source;
    for (size_t i = 0; i < source->tensor_count; i++) {
        const char *name = source->tensors[i].name.data;
        // SigLIP's pooling head serves only its own training.
        if (!net->used[i] && (encoder->mmproj || matches_any(encoder->vision->tensors, name)) &&
            !strstr(name, ".head."))
            return fail(net->error, "the tensor %s is unused: the settings describe an encoder without it", name);
    }
    return true;
}

static bool record_graphs(Net *net, Net *text, ImageEncoder *encoder) {
    Graph *graph = &encoder->projector.graph;
    read_sizes(net, encoder);
    read_processing(net->top, encoder);
    if (net_failed(net))
        return false;
    graph->output = wanted(net, encoder->vision->tower(net, encoder));
    encoder->tower_output_width = width_of(net->top, graph->output);
    encoder->tower = *graph;
    *graph = (Graph){0};
    if (net_failed(net))
        return false;
    state_size(net->top, "projection_dim", text->width);
    graph->output = wanted(net, encoder->vision->projector(net, text, encoder));
    return !net_failed(net) && account_for_tensors(net, encoder);
}

static bool record(ImageEncoder *encoder, const Source *source, Transcript *own, Transcript *decoders, Error *error) {
    const Vision *vision = encoder->vision;
    const Architecture *architecture = encoder->decoder->recorded_from;
    Source view = encoder->mmproj ? *encoder->mmproj : *source;
    char prefix[MAX_NAME];
    snprintf(prefix, sizeof prefix, "%s.vision", encoder->mmproj ? "clip" : architecture->name);
    view.config = source_is_gguf(source) ? NULL : gather_config(source, error);
    Net net = {.model = &encoder->projector, .settings = {&view, prefix, vision->naming, NULL}, .error = error};
    net.top = (Block){.net = &net, .layer = NO_LAYER, .layer_scope = "v.blk.#."};
    net.used = net_allocate(&net, view.tensor_count, sizeof *net.used);
    net.settings.defaults = json_parse_object(text_of(vision->defaults), error);
    net.transcript = own;

    Net text = net;
    text.transcript = decoders;
    text.top = (Block){.net = &text, .layer = NO_LAYER};
    text.settings = (Settings){source, architecture->name, &architecture->naming,
                               json_parse_object(text_of(architecture->defaults), error)};
    text.layer_count = encoder->decoder->layer_count;
    text.width = encoder->decoder->width;

    bool recorded = !failed(error) && record_graphs(&net, &text, encoder);
    json_object_put(text.settings.defaults);
    json_object_put(net.settings.defaults);
    json_object_put(view.config);
    return recorded || fail_in(error, "the image encoder in %s", view.path);
}

bool holds_encoder(const Source *source, const Vision *vision) {
    for (size_t i = 0; i < source->tensor_count; i++)
        if (matches_any(vision->tensors, source->tensors[i].name.data))
            return true;
    return false;
}

static bool find_tensors(ImageEncoder *encoder, const Source *source, const char *mmproj, Error *error) {
    const Vision *vision = encoder->vision;
    const Model *model = encoder->decoder;
    bool may_lie_apart = vision && vision->projector_type && source_is_gguf(source);
    if (vision && holds_encoder(source, vision) && !(mmproj && may_lie_apart))
        return !mmproj || fail(error, "this model has its own image encoder, and takes no mmproj file");
    if (!may_lie_apart)
        return fail(error, "this %s model takes only text, not images", model->architecture);
    encoder->mmproj = mmproj_open(source, mmproj, vision->projector_type, model->width, error);
    return encoder->mmproj != NULL;
}

bool image_encoder_record(ImageEncoder *encoder, const Model *model, const Source *source, const char *mmproj,
                          Error *error) {
    *encoder = (ImageEncoder){.vision = model->recorded_from->vision, .decoder = model};
    if ((find_tensors(encoder, source, mmproj, error) || fail_in(error, "%s", source->path)) &&
        record(encoder, source, NULL, NULL, error))
        return true;
    image_encoder_free(encoder);
    return false;
}

bool image_encoder_transcribe(ImageEncoder *encoder, const Model *model, const Source *folder, Transcript *transcript,
                              Transcript *text, Error *error) {
    *encoder = (ImageEncoder){.vision = model->recorded_from->vision, .decoder = model};
    return record(encoder, folder, transcript, text, error);
}

void image_encoder_free(ImageEncoder *encoder) {
    graph_free(&encoder->tower);
    model_free(&encoder->projector);
    source_close(encoder->mmproj);
    *encoder = (ImageEncoder){0};
}
