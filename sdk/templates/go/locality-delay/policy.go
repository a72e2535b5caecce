package main

import (
	"loomyard"
	"loomyard/component"
)

// Patient waits a while for a wanted node, and then takes what is offered.
type Patient struct {
	WaitMs uint64 `json:"wait-ms"`
}

func (policy *Patient) Decide(offer loomyard.Offer) loomyard.DelayVerdict {
	if offer.WaitedMs < policy.WaitMs {
		return loomyard.WaitMs(policy.WaitMs - offer.WaitedMs)
	}
	return loomyard.Accept()
}

func init() {
	summary := "Waits a while for a wanted node, and then takes what is offered."
	component.Export(component.Info{Name: "my-policy", Summary: summary}, &Patient{WaitMs: 2000})
}

func main() {}
