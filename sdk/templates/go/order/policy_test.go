package main

import (
	"slices"
	"testing"

	"loomyard"
)

// fakeApps stands in for the host. An app arrives at the second of its id, and app 0 has no estimate.
type fakeApps struct{ loomyard.AppFacts }

func (fakeApps) ArrivedMs(app uint64) uint64          { return app * 1000 }
func (fakeApps) EstimateMs(app uint64) (uint64, bool) { return 500, app != 0 }

func TestAShortAppGoesFirstUnlessItCameMuchLater(t *testing.T) {
	loomyard.Apps = fakeApps{}
	keys := (&ShortFirst{UnknownMs: 5000, Ageing: 1}).OrderKeys([]uint64{0, 1, 9})
	if !slices.Equal(keys, []loomyard.OrderKey{{Value: 5000}, {Value: 1500}, {Value: 9500}}) {
		t.Errorf("the keys are %v", keys)
	}
}
