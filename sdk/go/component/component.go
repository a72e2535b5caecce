// Package component makes a policy the component's exports.
package component

import (
	"cmp"

	manifest "loomyard/bindings/imports/loomyard_policy_manifest"
	"loomyard/internal/glue"
)

// Info is how a policy presents itself.
type Info struct {
	Name, Version, Summary string
	// Without ScoresByAsk, scores are cached, and may depend only on the shape and that one node.
	ScoresByAsk bool
}

// Export takes a policy with its default settings. Call it from init, since main is never run.
func Export(info Info, policy any) {
	glue.Policy = policy
	glue.Info = manifest.Info{Name: info.Name, Version: cmp.Or(info.Version, "0.1.0"), Summary: info.Summary}
	if info.ScoresByAsk {
		glue.Info.ScoreScope = manifest.ScoreScope_Ask
	}
}
