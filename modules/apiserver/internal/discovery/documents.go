package discovery

import (
	"slices"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubediscovery "k8s.io/apiserver/pkg/endpoints/discovery"

	"rise.dev/rise/modules/apiserver/internal/registry"
)

const aggregatedKind = "APIGroupDiscoveryList"

func legacyType(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func coreVersions(core []Group, host string) *metav1.APIVersions {
	list := &metav1.APIVersions{
		TypeMeta: legacyType("APIVersions"), Versions: []string{},
		ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{{ClientCIDR: "0.0.0.0/0", ServerAddress: host}},
	}
	for _, group := range core {
		for _, served := range group.Versions {
			list.Versions = append(list.Versions, served.Version)
		}
	}
	return list
}

func groupList(groups []Group) *metav1.APIGroupList {
	list := &metav1.APIGroupList{TypeMeta: legacyType("APIGroupList"), Groups: make([]metav1.APIGroup, len(groups))}
	for i, group := range groups {
		list.Groups[i] = group.describe()
	}
	return list
}

func (g Group) describe() metav1.APIGroup {
	versions := make([]metav1.GroupVersionForDiscovery, len(g.Versions))
	for i, served := range g.Versions {
		versions[i] = metav1.GroupVersionForDiscovery{GroupVersion: served.String(), Version: served.Version}
	}
	return metav1.APIGroup{Name: g.Name, Versions: versions, PreferredVersion: versions[0]}
}

func resourceList(served GroupVersion) *metav1.APIResourceList {
	list := &metav1.APIResourceList{TypeMeta: legacyType("APIResourceList"), GroupVersion: served.String()}
	for _, version := range served.Resources {
		kind := version.Kind
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: kind.Names.Plural, SingularName: kind.Names.Singular, Kind: kind.Names.Kind, Namespaced: kind.Namespaced(), Verbs: kind.Verbs,
			ShortNames: kind.Names.ShortNames, Categories: kind.Names.Categories, StorageVersionHash: storageVersionHash(kind),
		})
		for _, sub := range version.Subresources() {
			entry := metav1.APIResource{Name: kind.Names.Plural + "/" + sub.Name, Kind: sub.Kind.Kind, Namespaced: kind.Namespaced(), Verbs: sub.Verbs}
			if sub.Kind.GroupVersion() != served.GroupVersion {
				entry.Group, entry.Version = sub.Kind.Group, sub.Kind.Version
			}
			list.APIResources = append(list.APIResources, entry)
		}
	}
	return list
}

// storageVersionHash is empty for a kind that is only ever answered, such as a review.
func storageVersionHash(kind *registry.Kind) string {
	if kind.Storage == nil || !slices.Contains(kind.Verbs, "get") {
		return ""
	}
	return kubediscovery.StorageVersionHash(kind.Group, kind.Storage.Name, kind.Names.Kind)
}

func aggregate(groups []Group) *apidiscoveryv2.APIGroupDiscoveryList {
	list := &apidiscoveryv2.APIGroupDiscoveryList{
		TypeMeta: metav1.TypeMeta{APIVersion: apidiscoveryv2.SchemeGroupVersion.String(), Kind: aggregatedKind},
		Items:    make([]apidiscoveryv2.APIGroupDiscovery, len(groups)),
	}
	for i, group := range groups {
		item := &list.Items[i]
		item.Name = group.Name
		for _, served := range group.Versions {
			entry := apidiscoveryv2.APIVersionDiscovery{Version: served.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent}
			for _, version := range served.Resources {
				entry.Resources = append(entry.Resources, aggregatedResource(version))
			}
			item.Versions = append(item.Versions, entry)
		}
	}
	return list
}

func aggregatedResource(version *registry.Version) apidiscoveryv2.APIResourceDiscovery {
	kind := version.Kind
	resource := apidiscoveryv2.APIResourceDiscovery{
		Resource: kind.Names.Plural, SingularResource: kind.Names.Singular, Scope: apidiscoveryv2.ScopeCluster, Verbs: kind.Verbs,
		ResponseKind: new(metav1.GroupVersionKind(version.Type.GroupVersionKind())), ShortNames: kind.Names.ShortNames, Categories: kind.Names.Categories,
	}
	if kind.Namespaced() {
		resource.Scope = apidiscoveryv2.ScopeNamespace
	}
	for _, sub := range version.Subresources() {
		resource.Subresources = append(resource.Subresources, apidiscoveryv2.APISubresourceDiscovery{
			Subresource: sub.Name, ResponseKind: new(metav1.GroupVersionKind(sub.Kind)), Verbs: sub.Verbs,
		})
	}
	return resource
}
