// The images of a request's messages, and their tokens in its prompt.
#pragma once

#include "runtime/engine/gallery.h"
#include "text/chat_template.h"
#include "text/tokenizer/tokenizer.h"

enum { MAX_REQUEST_IMAGES = 256 };

// Whether any of the request's messages has a part that is an image.
bool request_has_images(json_object *request);

// Puts the text that the model expects around each image that the chat template marked.
bool image_prompt_frame(Gallery *gallery, ChatPrompt *prompt, Error *error);

// Turns the marks among that prompt's tokens into the tokens of the request's images, and appends each Picture* to
// `pictures`, even if it then fails. It stops early once there are more than `context` tokens.
bool image_prompt_place(Gallery *gallery, const Tokenizer *tokenizer, json_object *request, int context, Buffer *tokens,
                        Buffer *pictures, Error *error);

// Releases and frees a list of Picture*.
void pictures_free(Buffer *pictures);

// Takes the reference over.
bool pictures_append(Buffer *pictures, Picture *picture, Error *error);
