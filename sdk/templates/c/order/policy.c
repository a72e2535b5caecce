#include "loomyard.h"

static uint64_t unknown_ms = 3600000;
static double ageing = 1;

static void order_keys(const uint64_t* apps, size_t count, ly_order_key* keys) {
  for (size_t index = 0; index < count; index++) {
    uint64_t estimate_ms;
    if (!ly_apps_estimate_ms(apps[index], &estimate_ms)) estimate_ms = unknown_ms;
    // All apps age alike, so the arrival stands for the wait, and no key needs asking for again.
    keys[index] = LY_KEY(estimate_ms + ageing * ly_apps_arrived_ms(apps[index]));
  }
}

const ly_policy loomyard_policy = {
    .name = "my-policy",
    .summary = "Serves the shortest estimate first, and lets a long wait make up for length.",
    .settings =
        (const ly_setting[]){
            LY_SETTING("unknown-ms", unknown_ms), LY_SETTING("ageing", ageing), {0}},
    .order_keys = order_keys,
};
