package main

import (
	"math"
	"slices"
	"testing"

	"loomyard"
)

func TestTheLongestRunningGoesFirstAndTheNewestWaits(t *testing.T) {
	candidates := []loomyard.Candidate{{RunningMs: loomyard.Some[uint64](100)}, {RunningMs: loomyard.Some[uint64](900)}, {}}
	ranks := (&MostAtStake{AfterMs: 100}).Rank(0, []uint64{8, 8}, candidates)
	if !slices.Equal(ranks, []float64{100, 900, math.Inf(-1)}) {
		t.Errorf("the ranks are %v", ranks)
	}
}
