package main

import (
	"loomyard"
	"loomyard/component"
)

// Headroom packs each node up to a ceiling of memory use, and spreads what goes beyond it.
type Headroom struct {
	CeilingPct float64 `json:"ceiling-pct"`
}

func (policy *Headroom) Score(shape loomyard.Shape, nodes []loomyard.Node) []float64 {
	scores := make([]float64, len(nodes))
	for row, node := range nodes {
		left := float64(node.Left(shape, loomyard.Memory)) / float64(max(node.Capacity[loomyard.Memory], 1))
		scores[row] = 100 * (1 - left)
		if scores[row] > policy.CeilingPct {
			scores[row] = policy.CeilingPct - scores[row]
		}
	}
	return scores
}

func init() {
	summary := "Packs each node up to a ceiling of memory use, and spreads what goes beyond it."
	component.Export(component.Info{Name: "my-policy", Summary: summary}, &Headroom{CeilingPct: 80})
}

func main() {}
