// Converting a model: plan the files, calibrate if there is a text, write them, and only then give them their names.

#include "base/sizes.h"
#include "models/transcribe.h"
#include "private/paths.h"
#include "private/system.h"
#include "runtime/api/job.h"
#include "runtime/convert/calibration.h"
#include "runtime/convert/destination.h"
#include "runtime/convert/mix.h"
#include "runtime/convert/writer.h"
#include "runtime/engine/gallery.h"
#include "runtime/input/keys.h"
#include "runtime/input/passages.h"

enum { CALIBRATION_PASSAGE = MAX_STEP_TOKENS, CALIBRATION_TOKENS = 16384 };

typedef struct {
    Destination destination;
    Writer writer;
    size_t bytes;
} Output;

typedef struct {
    inlay_job job;
    const Mix *mix;
    Arena arena;
    Transcription plan;
    Output outputs[2]; // The model, and perhaps its image encoder.
    int output_count;
    json_object *notes;
    Passages passages;
    Calibration calibration;
    Pool *pool;
} Conversion;

typedef struct {
    Text type, name, calibration;
    int calibration_tokens;
    bool force, requantises;
} Options;

static bool add_note(Conversion *conversion, const char *note, Error *error) {
    return (note && json_append(conversion->notes, json_object_new_string(note))) || fail_memory(error);
}

// Other engines take one end token beside EOS.
static void plan_end_tokens(const inlay_model *model, int32_t count, Blueprint *blueprint) {
    Buffer ends = {0};
    int32_t eos = tokenizer_special(model->tokenizer, TOKEN_EOS), other = -1;
    for (int32_t id = count - 1; id >= 0; id--) {
        bool is_listed = false;
        for (size_t i = 0; i < BUFFER_COUNT(&model->config.end_tokens, int32_t); i++)
            is_listed |= BUFFER_ITEMS(&model->config.end_tokens, int32_t)[i] == id;
        if (!is_listed && !tokenizer_ends_generation(model->tokenizer, id))
            continue;
        buffer_append(&ends, &id, sizeof id);
        other = other < 0 && id != eos ? id : other;
    }
    if (other >= 0) {
        blueprint_put_number(blueprint, "tokenizer.ggml.eot_token_id", FIELD_U32, other);
        blueprint_put(blueprint,
                      (Field){text_of("tokenizer.ggml.eos_token_ids"), FIELD_I32, true, BUFFER_COUNT(&ends, int32_t),
                              .bytes = (const uint8_t *)blueprint_keep(blueprint, buffer_text(&ends)).data});
    }
    blueprint->failed |= ends.failed;
    buffer_free(&ends);
}

static bool plan_text(Conversion *conversion, Error *error) {
    inlay_model *model = conversion->job.model;
    Blueprint *blueprint = &conversion->plan.text;
    if (folder_lacks_tokenizer(model->source)) {
        blueprint_put_text(blueprint, "tokenizer.ggml.model", text_of("none"));
        return add_note(conversion, "the folder has no tokenizer, so neither has the file", error);
    }
    // There is a token for each row of the embeddings, which may be more or fewer than the tokenizer has.
    int32_t count = (int32_t)blueprint_rows(blueprint_find(blueprint, "token_embd.weight"));
    if (!model_load(model, PART_TEMPLATE | PART_CONFIG, error) ||
        !tokenizer_save(model->tokenizer, count, blueprint, error))
        return false;
    if (model->chat)
        chat_template_save(model->chat, blueprint);
    if (model->recorded.embedder.task == TASK_GENERATE) {
        plan_end_tokens(model, count, blueprint);
        sampling_save(&model->config.sampling, blueprint);
    }
    return true;
}

static bool plan_folder(Conversion *conversion, Text name, Error *error) {
    Transcription *plan = &conversion->plan;
    Arena *arena = &conversion->arena;
    blueprint_put_text(&plan->text, "general.type", text_of("model"));
    blueprint_put_text(&plan->text, "general.name", name);
    blueprint_put_text(&plan->projector, "general.name", name);
    if (plan->own_keys.length)
        add_note(conversion,
                 arena_print(
                     arena,
                     "the model needs settings that GGUF has no key for, so other engines may give other results: %s",
                     plan->own_keys.data),
                 error);
    if (plan->left_out)
        add_note(conversion,
                 arena_print(arena, "parts that Inlay does not run are left out, such as %s", plan->left_out), error);
    return !failed(error) && plan_text(conversion, error);
}

static bool open_output(Conversion *conversion, Blueprint *blueprint, const char *path, bool force, Error *error) {
    Output *output = &conversion->outputs[conversion->output_count++];
    Buffer header = {0};
    bool opened =
        (path || fail_memory(error)) && blueprint_lay_out(blueprint, &header, &output->bytes, error) &&
        destination_open(&output->destination, path, force, conversion->job.model->source, &conversion->arena, error) &&
        destination_begin(&output->destination, buffer_text(&header), output->bytes, error);
    buffer_free(&header);
    output->writer = (Writer){blueprint, output->destination.descriptor, .path = path};
    return opened;
}

// The image encoder keeps its type, and goes where loading looks for it.
static bool open_outputs(Conversion *conversion, const char *path, const Options *options, Error *error) {
    const Source *source = conversion->job.model->source;
    Transcription *plan = &conversion->plan;
    MixOptions mixing = {!source_is_gguf(source), options->requantises};
    if (!mix_apply(conversion->mix, &plan->text, mixing, error))
        return fail_in(error, "%s", source->path);
    if (!open_output(conversion, &plan->text, arena_copy(&conversion->arena, text_of(path)), options->force, error))
        return false;
    if (!blueprint_tensor_count(&plan->projector))
        return true;
    const char *name = path_last_part(path);
    const char *beside = arena_print(&conversion->arena, "%.*smmproj-%s", (int)(name - path), path, name);
    if (!mix_apply(conversion->mix, &plan->projector, mixing, error))
        return false;
    blueprint_remove(&plan->projector, text_of("general.file_type"));
    return open_output(conversion, &plan->projector, beside, options->force, error);
}

static bool open_calibration(Conversion *conversion, const Options *options, Error *error) {
    inlay_model *model = conversion->job.model;
    if (!mix_is_quantised(conversion->mix))
        return fail(error, "%s is not quantised, so a calibration text would change nothing",
                    mix_name(conversion->mix));
    int length = (int)smaller(CALIBRATION_PASSAGE, model->recorded.context);
    return model_load(model, PART_TOKENIZER | PART_MEMORY, error) &&
           (passages_open(&conversion->passages, model->tokenizer, options->calibration, length,
                          options->calibration_tokens, error) ||
            fail_in(error, "calibration")) &&
           calibration_open(&conversion->calibration, &model->recorded.graph, model->engine_options, error);
}

static bool note_separate_encoder(Conversion *conversion, Error *error) {
    const ImageEncoder *encoder = gallery_encoder_if_any(conversion->job.model->gallery, error);
    if (!encoder || !encoder->mmproj)
        return !failed(error);
    return add_note(conversion,
                    arena_print(&conversion->arena, "for images, keep %s beside the new file", encoder->mmproj->path),
                    error);
}

static bool plan(Conversion *conversion, const char *path, const Options *options, Error *error) {
    inlay_model *model = conversion->job.model;
    if (!*path_last_part(path))
        return fail(error, "\"%s\" is not the name of a file", path);
    if (model->quantised)
        return fail(error, "a model that was opened with \"quantize\" cannot be converted: open it without");
    if (!(conversion->mix = mix_find(options->type.data, error)) || !model_load(model, PART_GRAPH, error) ||
        !transcribe(&conversion->plan, model->source, error))
        return false;
    if (!(conversion->notes = json_object_new_array()))
        return fail_memory(error);
    Text stem = text_of(path_last_part(path)), extension = text_of(".gguf");
    stem.length -= text_ends_with(stem, extension) ? extension.length : 0;
    Text name = options->name.data ? options->name : stem;
    if (source_is_gguf(model->source) && options->name.data)
        blueprint_put_text(&conversion->plan.text, "general.name", name);
    return (source_is_gguf(model->source) ? note_separate_encoder(conversion, error)
                                          : plan_folder(conversion, name, error)) &&
           (!options->calibration.data || open_calibration(conversion, options, error)) &&
           open_outputs(conversion, path, options, error) &&
           (conversion->pool = writer_pool_open(model->engine_options.threads, error));
}

static bool calibrate(Conversion *conversion, Error *error) {
    const int32_t *tokens;
    int count = passages_next(&conversion->passages, &tokens);
    if (count)
        return calibration_add(&conversion->calibration, tokens, count, &conversion->job.cancel, error);
    bool applied = calibration_apply(&conversion->calibration, &conversion->plan.text, error);
    calibration_close(&conversion->calibration);
    return applied;
}

// The model's file comes last, so that it is never seen without its encoder.
static bool finish(Conversion *conversion, Error *error) {
    for (int i = 0; i < conversion->output_count; i++)
        if (!destination_flush(&conversion->outputs[i].destination, error))
            return false;
    if (conversion->job.cancel)
        return fail(error, "cancelled");
    for (int i = conversion->output_count - 1; i >= 0; i--)
        if (!destination_commit(&conversion->outputs[i].destination, error))
            return false;
    return conversion->job.is_done = true;
}

static bool step(inlay_job *job, Error *error) {
    Conversion *conversion = (Conversion *)job;
    if (conversion->calibration.row)
        return calibrate(conversion, error);
    for (Output *output = conversion->outputs; output < conversion->outputs + conversion->output_count; output++)
        if (!writer_is_done(&output->writer)) {
            // The disk then works while we do, and leaves little for the flush.
            file_start_flush(output->writer.descriptor);
            return writer_step(&output->writer, conversion->pool, error);
        }
    return finish(conversion, error);
}

static bool put_count(json_object *object, const char *key, size_t count) {
    return json_put(object, key, json_object_new_int64((int64_t)count));
}

static size_t weight_count(const Blueprint *blueprint) {
    size_t count = 0;
    for (size_t i = 0; i < blueprint_tensor_count(blueprint); i++)
        count += blueprint_tensors(blueprint)[i].tensor.count;
    return count;
}

static bool describe(inlay_job *job, json_object *summary) {
    const Conversion *conversion = (Conversion *)job;
    json_object *files = json_object_new_array();
    bool complete = json_put(summary, "files", files), calibrates = conversion->calibration.row != NULL;
    size_t done = 0, total = 0;
    for (const Output *output = conversion->outputs;
         complete && output < conversion->outputs + conversion->output_count; output++) {
        json_object *file = json_object_new_object();
        complete = json_append(files, file) &&
                   json_put(file, "path", json_object_new_string(output->destination.path)) &&
                   put_count(file, "bytes", output->bytes) &&
                   put_count(file, "parameters", weight_count(output->writer.blueprint));
        done += output->writer.weight_count;
        total += weight_count(output->writer.blueprint);
    }
    return complete && json_put(summary, "type", json_object_new_string(mix_name(conversion->mix))) &&
           json_put(summary, "notes", json_object_get(conversion->notes)) &&
           json_put(summary, "stage", json_object_new_string(calibrates ? "calibrating" : "writing")) &&
           put_count(summary, "done", calibrates ? conversion->passages.next : done) &&
           put_count(summary, "total", calibrates ? passages_total(&conversion->passages) : total);
}

static void release(inlay_job *job) {
    Conversion *conversion = (Conversion *)job;
    for (int i = 0; i < conversion->output_count; i++)
        destination_close(&conversion->outputs[i].destination);
    pool_close(conversion->pool);
    calibration_close(&conversion->calibration);
    passages_close(&conversion->passages);
    json_object_put(conversion->notes);
    transcription_free(&conversion->plan);
    arena_free(&conversion->arena);
}

static bool read_options(const json_object *object, Options *options, Error *error) {
    *options = (Options){.calibration_tokens = CALIBRATION_TOKENS};
    return json_get_text(object, "type", &options->type, error) &&
           json_get_text(object, "name", &options->name, error) &&
           json_get_text(object, "calibration", &options->calibration, error) &&
           json_get_count(object, "calibration_tokens", &options->calibration_tokens, error) &&
           json_get_boolean(object, "force", &options->force, error) &&
           json_get_boolean(object, "requantize", &options->requantises, error) &&
           (options->type.data || fail(error, "the option \"type\" is missing"));
}

inlay_job *inlay_convert_open(inlay_model *model, const char *path, const char *options) {
    static const char *const keys[] = {"type",  "name",       "calibration", "calibration_tokens",
                                       "force", "requantize", NULL};
    Error error = {0};
    Conversion *conversion =
        job_open(sizeof *conversion, (inlay_job){step, describe, .release = release}, model, &error);
    json_object *object = conversion && check_given(path, "path", &error) ? parse_options(options, keys, &error) : NULL;
    Options given;
    if (object && read_options(object, &given, &error))
        plan(conversion, path, &given, &error);
    json_object_put(object);
    return job_hand_over((inlay_job *)conversion, &error);
}
