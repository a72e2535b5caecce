package main

import (
	"testing"

	"loomyard"
)

func TestItWaitsOutTheRestOfItsTime(t *testing.T) {
	for waited, wanted := range map[uint64]loomyard.DelayVerdict{200: loomyard.WaitMs(300), 500: loomyard.Accept()} {
		if verdict := (&Patient{WaitMs: 500}).Decide(loomyard.Offer{WaitedMs: waited}); verdict != wanted {
			t.Errorf("after %d ms, the verdict is %v", waited, verdict)
		}
	}
}
