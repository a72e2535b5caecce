package main

import (
	"testing"

	"loomyard"
)

func TestRoomIsFreedAtTheEndOfTheChain(t *testing.T) {
	for generation, wanted := range map[uint32]loomyard.ReuseVerdict{1: loomyard.Inherit(0), 2: loomyard.Free()} {
		finished := loomyard.Finished{Succeeded: true, Generation: generation}
		if verdict := (&ShortChains{Chain: 2}).ChooseSuccessor(finished, []loomyard.Successor{{}}); verdict != wanted {
			t.Errorf("for generation %d, the verdict is %v", generation, verdict)
		}
	}
}
