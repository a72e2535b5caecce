#include <math.h>

#include "loomyard.h"

static uint64_t after_ms = 0;

static void rank(uint32_t node, const uint64_t* free, const ly_candidate* candidates, size_t count,
                 double* ranks) {
  (void)node, (void)free;
  for (size_t index = 0; index < count; index++) {
    uint64_t ran = candidates[index].running_ms.is_some ? candidates[index].running_ms.val : 0;
    ranks[index] = ran >= after_ms ? (double)ran : -INFINITY;
  }
}

const ly_policy loomyard_policy = {
    .name = "my-policy",
    .summary = "Promotes the container that an eviction would cost the most work.",
    .settings = (const ly_setting[]){LY_SETTING("after-ms", after_ms), {0}},
    .rank = rank,
};
