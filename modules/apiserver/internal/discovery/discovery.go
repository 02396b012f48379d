// Package discovery tells clients which groups, versions and resources are served, both as one
// aggregated document and as the older document for each group and version.
package discovery

import (
	"net/http"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"

	"rise.dev/rise/modules/apiserver/internal/registry"
)

// Version is the release of Kubernetes whose API is served.
var Version = version.Info{
	Major: "1", Minor: "37", EmulationMajor: "1", EmulationMinor: "37", MinCompatibilityMajor: "1", MinCompatibilityMinor: "36",
	GitVersion: "v1.37.2+rise", GoVersion: goruntime.Version(), Compiler: goruntime.Compiler, Platform: goruntime.GOOS + "/" + goruntime.GOARCH,
}

// Handler serves discovery. It remembers what it derived from the latest set of kinds, and nothing older.
type Handler struct{ latest atomic.Pointer[snapshot] }

type snapshot struct {
	kinds *registry.Kinds
	// core holds the group without a name, if it has any kind, and named holds the others.
	core, named []Group
	// roots caches the encodings of /api and /apis, which every client asks for.
	roots sync.Map
}

// New returns a Handler.
func New() *Handler { return new(Handler) }

// Serve answers /, /version, and /api and /apis down to a version. On an error it has written nothing.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, kinds *registry.Kinds) error {
	if err := CheckMethod(r); err != nil {
		return err
	}
	current := h.snapshotOf(kinds)
	switch path := strings.TrimSuffix(r.URL.Path, "/"); path {
	case "":
		return ServeJSON(w, r, metav1.RootPaths{Paths: current.paths()})
	case "/version":
		return ServeJSON(w, r, Version)
	case "/api":
		return current.serveRoot(w, r, path, current.core)
	case "/apis":
		return current.serveRoot(w, r, path, current.named)
	default:
		found := current.find(path)
		if found == nil {
			return ErrNotFound
		}
		return serveObject(w, r, found)
	}
}

func (h *Handler) snapshotOf(kinds *registry.Kinds) *snapshot {
	if latest := h.latest.Load(); latest != nil && latest.kinds == kinds {
		return latest
	}
	made := &snapshot{kinds: kinds}
	for _, group := range Groups(kinds) {
		if group.Name == "" {
			made.core = append(made.core, group)
		} else {
			made.named = append(made.named, group)
		}
	}
	h.latest.Store(made)
	return made
}

func (s *snapshot) serveRoot(w http.ResponseWriter, r *http.Request, path string, groups []Group) error {
	format, err := negotiate(r, true)
	if err != nil {
		return err
	}
	if path == "/api" && !format.aggregated {
		return serveObject(w, r, coreVersions(groups, r.Host))
	}
	cached, _ := s.roots.LoadOrStore(path+" "+format.contentType(), sync.OnceValues(func() (*encoded, error) {
		if format.aggregated {
			return format.encode(aggregate(groups))
		}
		return format.encode(groupList(groups))
	}))
	document, err := cached.(func() (*encoded, error))() //nolint:forcetypeassert // stored above
	if err != nil {
		return err
	}
	document.serve(w, r)
	return nil
}

// find returns the document of a group or of one of its versions, or nil.
func (s *snapshot) find(path string) runtime.Object {
	for _, groups := range [][]Group{s.core, s.named} {
		for _, group := range groups {
			if name, ok := strings.CutPrefix(path, "/apis/"); ok && name == group.Name && name != "" {
				found := group.describe()
				found.TypeMeta = legacyType("APIGroup")
				return &found
			}
			for _, served := range group.Versions {
				if served.Path == path {
					return resourceList(served)
				}
			}
		}
	}
	return nil
}

func (s *snapshot) paths() []string {
	paths := []string{"/api", "/apis", "/healthz", "/livez", "/openapi/v2", "/openapi/v3", "/readyz", "/version"}
	for _, group := range slices.Concat(s.core, s.named) {
		if group.Name != "" {
			paths = append(paths, "/apis/"+group.Name)
		}
		for _, served := range group.Versions {
			paths = append(paths, served.Path)
		}
	}
	slices.Sort(paths)
	return paths
}
