// Typed settings, to and from a flat JSON object. The host has written it, so it is well formed.

#define _POSIX_C_SOURCE 200809L

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "loomyard.h"

static const char* const KINDS[] = {"true or false", "a whole number from 0 up", "a number",
                                    "text"};
static const ly_setting NONE[] = {{0}};

static const ly_setting* all_settings(void) {
  return loomyard_policy.settings ? loomyard_policy.settings : NONE;
}

static const char* skip(const char* at, const char* marks) { return at + strspn(at, marks); }

// The host escapes only quotes, backslashes and control characters.
static char* read_text(const char** at) {
  const char* from = *at + 1;
  char* text = calloc(strlen(from) + 1, 1);
  for (char* to = text; *from && *from != '"'; from++, to++) {
    *to = *from;
    if (*from != '\\') continue;
    const char *letters = "bfnrt", *letter = strchr(letters, *++from);
    *to = letter ? "\b\f\n\r\t"[letter - letters] : *from;
    if (*from == 'u') {
      *to = (char)strtol((char[]){from[3], from[4], 0}, NULL, 16);
      from += 4;
    }
  }
  *at = from + (*from == '"');
  return text;
}

static bool read_value(const char** at, const ly_setting* setting) {
  char* end = (char*)*at;
  errno = 0;
  if (setting->kind == LY_TEXT && **at == '"') {
    *(const char**)setting->value = read_text(at);
    return true;
  } else if (setting->kind == LY_FLAG && (**at == 't' || **at == 'f')) {
    *(bool*)setting->value = **at == 't';
    end += **at == 't' ? 4 : 5;
  } else if (setting->kind == LY_COUNT && isdigit((unsigned char)**at)) {
    *(uint64_t*)setting->value = strtoull(*at, &end, 10);
  } else if (setting->kind == LY_NUMBER) {
    *(double*)setting->value = strtod(*at, &end);
  }
  bool whole = end != *at && errno == 0 && strchr(" ,}", *end);
  *at = end;
  return whole;
}

const char* ly_configure(const char* json) {
  static char refusal[512];
  for (const char* at = skip(json, " {"); *at == '"'; at = skip(at, " ,")) {
    char* key = read_text(&at);
    const ly_setting* setting = all_settings();
    while (setting->key && strcmp(setting->key, key) != 0) setting++;
    at = skip(at, " :");
    refusal[0] = 0;
    if (!setting->key) {
      FILE* out = fmemopen(refusal, sizeof refusal - 1, "w");
      fprintf(out, "%s: no such setting; it has%s", key, all_settings()->key ? "" : " none");
      for (setting = all_settings(); setting->key; setting++) fprintf(out, " %s", setting->key);
      fclose(out);
    } else if (!read_value(&at, setting)) {
      snprintf(refusal, sizeof refusal, "%s: expected %s", key, KINDS[setting->kind]);
    }
    free(key);
    if (refusal[0]) return refusal;
  }
  return loomyard_policy.validate ? loomyard_policy.validate() : NULL;
}

static void write_text(FILE* out, const char* text) {
  fputc('"', out);
  for (const unsigned char* at = (const unsigned char*)text; at && *at; at++) {
    fprintf(out, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
  }
  fputc('"', out);
}

char* ly_settings_json(void) {
  char* json = NULL;
  size_t length = 0;
  FILE* out = open_memstream(&json, &length);
  fputc('{', out);
  for (const ly_setting* setting = all_settings(); setting->key; setting++) {
    if (setting != all_settings()) fputc(',', out);
    write_text(out, setting->key);
    fputc(':', out);
    if (setting->kind == LY_FLAG) fputs(*(bool*)setting->value ? "true" : "false", out);
    if (setting->kind == LY_COUNT) fprintf(out, "%" PRIu64, *(uint64_t*)setting->value);
    if (setting->kind == LY_NUMBER) fprintf(out, "%.17g", *(double*)setting->value);
    if (setting->kind == LY_TEXT) write_text(out, *(const char**)setting->value);
  }
  fputc('}', out);
  fclose(out);
  return json;
}
