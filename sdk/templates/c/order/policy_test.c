#include <assert.h>

#include "loomyard.h"

// These stand in for the host. An app arrives at the second of its id, and app 0 has no estimate.
uint64_t ly_apps_arrived_ms(uint64_t app) { return app * 1000; }

bool ly_apps_estimate_ms(uint64_t app, uint64_t* estimate_ms) {
  *estimate_ms = 500;
  return app != 0;
}

int main(void) {
  assert(ly_configure("{\"unknown-ms\": 5000}") == NULL);
  ly_order_key keys[3];
  loomyard_policy.order_keys((uint64_t[]){0, 1, 9}, 3, keys);
  assert(keys[0].value == 5000 && keys[1].value == 1500 && keys[2].value == 9500);
}
