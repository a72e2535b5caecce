#include "loomyard.h"

static double ceiling_pct = 80;

static void score(const ly_shape* shape, const ly_node* nodes, size_t count, double* scores) {
  for (size_t row = 0; row < count; row++) {
    double capacity = nodes[row].capacity[LY_MEMORY], left = ly_left(nodes[row], shape, LY_MEMORY);
    double used_pct = 100 * (1 - (capacity > 0 ? left / capacity : 0));
    scores[row] = used_pct <= ceiling_pct ? used_pct : ceiling_pct - used_pct;
  }
}

const ly_policy loomyard_policy = {
    .name = "my-policy",
    .summary = "Packs each node up to a ceiling of memory use, and spreads what goes beyond it.",
    .settings = (const ly_setting[]){LY_SETTING("ceiling-pct", ceiling_pct), {0}},
    .score = score,
};
