package main

import (
	"loomyard"
	"loomyard/component"
)

// ShortChains passes room to the most urgent successor, for a few containers in a row.
type ShortChains struct {
	Chain uint32 `json:"chain"`
}

func (policy *ShortChains) ChooseSuccessor(finished loomyard.Finished, successors []loomyard.Successor) loomyard.ReuseVerdict {
	if finished.Succeeded && len(successors) > 0 && finished.Generation < policy.Chain {
		return loomyard.Inherit(0)
	}
	return loomyard.Free()
}

func init() {
	summary := "Passes room to the most urgent successor, for a few containers in a row."
	component.Export(component.Info{Name: "my-policy", Summary: summary}, &ShortChains{Chain: 4})
}

func main() {}
