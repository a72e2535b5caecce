#include "loomyard.h"

static uint64_t chain = 4;

static ly_reuse_verdict choose_successor(const ly_finished* finished,
                                         const ly_successor* successors, size_t count) {
  (void)successors;
  return finished->succeeded && count > 0 && finished->generation < chain ? LY_INHERIT(0) : LY_FREE;
}

const ly_policy loomyard_policy = {
    .name = "my-policy",
    .summary = "Passes room to the most urgent successor, for a few containers in a row.",
    .settings = (const ly_setting[]){LY_SETTING("chain", chain), {0}},
    .choose_successor = choose_successor,
};
