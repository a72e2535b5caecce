#include <assert.h>

#include "loomyard.h"

int main(void) {
  assert(ly_configure("{\"wait-ms\": 500}") == NULL);
  assert(loomyard_policy.decide(&(ly_offer){.waited_ms = 200}).val.wait_ms == 300);
  assert(loomyard_policy.decide(&(ly_offer){.waited_ms = 500}).tag == LY_ACCEPT.tag);
}
