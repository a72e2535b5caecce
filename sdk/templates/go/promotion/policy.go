package main

import (
	"math"

	"loomyard"
	"loomyard/component"
)

// MostAtStake promotes the container that an eviction would cost the most work.
type MostAtStake struct {
	AfterMs uint64 `json:"after-ms"`
}

func (policy *MostAtStake) Rank(_ uint32, _ []uint64, candidates []loomyard.Candidate) []float64 {
	ranks := make([]float64, len(candidates))
	for index, candidate := range candidates {
		ranks[index] = math.Inf(-1)
		if ran, _ := candidate.RunningMs.Get(); ran >= policy.AfterMs {
			ranks[index] = float64(ran)
		}
	}
	return ranks
}

func init() {
	summary := "Promotes the container that an eviction would cost the most work."
	component.Export(component.Info{Name: "my-policy", Summary: summary}, &MostAtStake{})
}

func main() {}
