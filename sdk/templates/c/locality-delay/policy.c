#include "loomyard.h"

static uint64_t wait_ms = 2000;

static ly_delay_verdict decide(const ly_offer* offer) {
  return offer->waited_ms < wait_ms ? LY_WAIT_MS(wait_ms - offer->waited_ms) : LY_ACCEPT;
}

const ly_policy loomyard_policy = {
    .name = "my-policy",
    .summary = "Waits a while for a wanted node, and then takes what is offered.",
    .settings = (const ly_setting[]){LY_SETTING("wait-ms", wait_ms), {0}},
    .decide = decide,
};
