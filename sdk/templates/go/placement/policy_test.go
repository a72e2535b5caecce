package main

import (
	"slices"
	"testing"

	"loomyard"
)

func TestTheFullestNodeUnderTheCeilingWins(t *testing.T) {
	var nodes []loomyard.Node
	for _, memory := range []uint64{8, 4, 2} {
		nodes = append(nodes, loomyard.Node{Capacity: []uint64{8, 8}, Free: []uint64{8, memory}})
	}
	scores := (&Headroom{CeilingPct: 75}).Score(loomyard.Shape{Resources: []uint64{1, 2}}, nodes)
	if !slices.Equal(scores, []float64{25, 75, -25}) {
		t.Errorf("the scores are %v", scores)
	}
}
