package discovery

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"rise.dev/rise/modules/apiserver/internal/registry"
)

// Group is an API group in which something is served.
type Group struct {
	Name string
	// Versions are in order of priority, so the first is the preferred one.
	Versions []GroupVersion
}

// GroupVersion is what one version of a group serves.
type GroupVersion struct {
	schema.GroupVersion

	// Path is where it is served.
	Path string
	// Resources are in order of their plurals.
	Resources []*registry.Version
}

// Groups arranges what is served: the groups of built-in kinds in their order, and then the others by name.
func Groups(kinds *registry.Kinds) []Group {
	rank := map[string]int{}
	for i, kind := range slices.Backward(kinds.BuiltIn()) {
		rank[kind.Group] = i - len(kinds.BuiltIn()) // negative, so before every group that has no rank
	}
	served := map[schema.GroupVersion][]*registry.Version{}
	for kind := range kinds.All() {
		for _, v := range kind.Versions {
			if v.Served {
				served[v.GroupVersion()] = append(served[v.GroupVersion()], v)
			}
		}
	}
	var groups []Group
	for _, name := range slices.SortedFunc(maps.Keys(served), func(a, b schema.GroupVersion) int {
		if a.Group == b.Group {
			return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
		}
		return cmp.Or(cmp.Compare(rank[a.Group], rank[b.Group]), cmp.Compare(a.Group, b.Group))
	}) {
		if len(groups) == 0 || groups[len(groups)-1].Name != name.Group {
			groups = append(groups, Group{Name: name.Group})
		}
		resources := served[name]
		slices.SortFunc(resources, func(a, b *registry.Version) int { return cmp.Compare(a.Kind.Names.Plural, b.Kind.Names.Plural) })
		group := &groups[len(groups)-1]
		group.Versions = append(group.Versions, GroupVersion{GroupVersion: name, Path: Path(name), Resources: resources})
	}
	return groups
}

// Path is where a version of a group is served.
func Path(name schema.GroupVersion) string {
	if name.Group == "" {
		return "/api/" + name.Version
	}
	return "/apis/" + name.String()
}
