#include <assert.h>

#include "loomyard.h"

int main(void) {
  assert(ly_configure("{\"ceiling-pct\": 75}") == NULL);
  uint64_t need[] = {1, 2}, capacity[] = {8, 8}, half[] = {8, 4}, quarter[] = {8, 2};
  ly_node nodes[] = {{0, capacity, capacity}, {1, capacity, half}, {2, capacity, quarter}};
  double scores[3];
  loomyard_policy.score(&(ly_shape){.resources = {need, 2}}, nodes, 3, scores);
  assert(scores[0] == 25 && scores[1] == 75 && scores[2] == -25);
}
