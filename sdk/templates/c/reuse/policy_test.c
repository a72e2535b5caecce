#include <assert.h>

#include "loomyard.h"

int main(void) {
  assert(ly_configure("{\"chain\": 2}") == NULL);
  ly_finished first = {.succeeded = true, .generation = 1},
              second = {.succeeded = true, .generation = 2};
  ly_successor successor = {0};
  assert(loomyard_policy.choose_successor(&first, &successor, 1).tag == LY_INHERIT(0).tag);
  assert(loomyard_policy.choose_successor(&second, &successor, 1).tag == LY_FREE.tag);
}
