package main

import (
	"loomyard"
	"loomyard/component"
)

// ShortFirst serves the shortest estimate first, and lets a long wait make up for length.
type ShortFirst struct {
	UnknownMs uint64  `json:"unknown-ms"`
	Ageing    float64 `json:"ageing"`
}

func (policy *ShortFirst) OrderKeys(apps []uint64) []loomyard.OrderKey {
	keys := make([]loomyard.OrderKey, len(apps))
	for index, app := range apps {
		estimateMs, known := loomyard.Apps.EstimateMs(app)
		if !known {
			estimateMs = policy.UnknownMs
		}
		// All apps age alike, so the arrival stands for the wait, and no key needs AgainMs.
		keys[index].Value = float64(estimateMs) + policy.Ageing*float64(loomyard.Apps.ArrivedMs(app))
	}
	return keys
}

func init() {
	summary := "Serves the shortest estimate first, and lets a long wait make up for length."
	component.Export(component.Info{Name: "my-policy", Summary: summary}, &ShortFirst{UnknownMs: 3_600_000, Ageing: 1})
}

func main() {}
