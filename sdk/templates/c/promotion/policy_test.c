#include <assert.h>
#include <math.h>

#include "loomyard.h"

int main(void) {
  assert(ly_configure("{\"after-ms\": 100}") == NULL);
  ly_candidate candidates[3] = {{.running_ms = {true, 100}}, {.running_ms = {true, 900}}};
  double ranks[3];
  loomyard_policy.rank(0, (uint64_t[]){8, 8}, candidates, 3, ranks);
  assert(ranks[0] == 100 && ranks[1] == 900 && ranks[2] == -INFINITY);
}
