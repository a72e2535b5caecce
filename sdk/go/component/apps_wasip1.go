package component

import (
	"slices"
	"strings"

	"loomyard"
	apps "loomyard/bindings/imports/loomyard_policy_apps"
	arena "loomyard/bindings/runtime"
)

// hostApps copies answers as host does. It is a second type because `apps` and `asks` share names.
type hostApps struct{}

func (hostApps) Name(app uint64) string {
	defer arena.Release(arena.Mark())
	return strings.Clone(apps.Name(app))
}

func (hostApps) Queue(app uint64) string {
	defer arena.Release(arena.Mark())
	return strings.Clone(apps.Queue(app))
}

func (hostApps) User(app uint64) (string, bool) {
	defer arena.Release(arena.Mark())
	user, found := apps.User(app).Get()
	return strings.Clone(user), found
}

func (hostApps) StartedMs(app uint64) (uint64, bool) {
	defer arena.Release(arena.Mark())
	return apps.StartedMs(app).Get()
}

func (hostApps) Tags(app uint64) map[string]string {
	defer arena.Release(arena.Mark())
	return cloneTags(apps.Tags(app))
}

func (hostApps) Pending(app uint64) []uint64 {
	defer arena.Release(arena.Mark())
	return slices.Clone(apps.Pending(app))
}

func (hostApps) Running(app uint64) []uint64 {
	defer arena.Release(arena.Mark())
	return slices.Clone(apps.Running(app))
}

func (hostApps) EstimateMs(app uint64) (uint64, bool) {
	defer arena.Release(arena.Mark())
	return apps.EstimateMs(app).Get()
}

func (hostApps) AppService(app uint64) loomyard.Service {
	defer arena.Release(arena.Mark())
	return cloneService(apps.AppService(app))
}

func (hostApps) UserService(app uint64) loomyard.Service {
	defer arena.Release(arena.Mark())
	return cloneService(apps.UserService(app))
}

func (hostApps) UserRunning(app uint64) []uint64 {
	defer arena.Release(arena.Mark())
	return slices.Clone(apps.UserRunning(app))
}

func (hostApps) UserRuns(app uint64) []loomyard.PastRun {
	defer arena.Release(arena.Mark())
	return slices.Clone(apps.UserRuns(app))
}

func (hostApps) OfAsk(ask uint64) uint64        { return apps.OfAsk(ask) }
func (hostApps) ArrivedMs(app uint64) uint64    { return apps.ArrivedMs(app) }
func (hostApps) PendingCount(app uint64) uint64 { return apps.PendingCount(app) }
func (hostApps) GangSize(app uint64) uint32     { return apps.GangSize(app) }

func cloneService(service loomyard.Service) loomyard.Service {
	return loomyard.Service{Plain: slices.Clone(service.Plain), Decayed: slices.Clone(service.Decayed)}
}
