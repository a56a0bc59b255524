/* Untrusted bytes as text. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* The length of the well-formed UTF-8 character that starts `text`, or 0 if there is none. */
size_t text_decode(const char *text, uint32_t *character);

/* Whether a terminal would act on the character, or reorder the text around it. */
bool text_is_control(uint32_t character);

/* Writes control characters and stray bytes as \n or \xNN. Returns the characters written. */
size_t text_write_escaped(FILE *out, const char *text);

/* What follows the last slash. */
const char *text_base_name(const char *path);

/* Takes only a whole decimal number that fits. */
bool text_to_number(const char *text, uint64_t *out);

/* `out` needs room for two digits a byte, and a NUL. Returns `out`. */
char *text_to_hex(const uint8_t *bytes, size_t size, char *out);

#endif
