package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

// treeRoot is where the tree path starts.
const treeRoot = "/api/v1/resources"

// segments splits a path, and gives nil if a segment is empty.
func segments(path string) []string {
	parts := strings.Split(strings.TrimSuffix(strings.TrimPrefix(path, "/"), "/"), "/")
	if slices.Contains(parts, "") {
		return nil
	}
	return parts
}

// parseKubernetesPath reads /api/v1/REST or /apis/GROUP/VERSION/REST, where REST is
// [watch/][namespaces/NAMESPACE/]PLURAL[/NAME[/SUBRESOURCE]].
func parseKubernetesPath(r *http.Request, request *pipeline.Request) error {
	parts := segments(r.URL.Path)
	if len(parts) > 1 && parts[0] == "apis" {
		request.Resource.Group, parts = parts[1], parts[1:]
	}
	if len(parts) < 3 {
		return pipeline.ErrNoRoute
	}
	request.Resource.Version, parts = parts[1], parts[2:]
	watchPath := parts[0] == "watch" && len(parts) > 1
	if watchPath {
		parts = parts[1:]
	}
	if len(parts) > 2 && parts[0] == "namespaces" && (request.Resource.Group != "" || !slices.Contains(namespaceSubresources, parts[2])) {
		request.Namespace, parts = parts[1], parts[2:]
	}
	if len(parts) > 3 {
		return pipeline.ErrNoRoute
	}
	parts = append(parts, "", "")
	request.Resource.Resource, request.Name, request.Subresource = parts[0], parts[1], parts[2]
	request.Verb = verbOf(r.Method, request.Name != "", watchPath || request.Name == "" && asksToWatch(request))
	return nil
}

var namespaceSubresources = []string{"status", "finalize", "finalizers", "deletion-blockers"}

// parseTreePath reads GROUP/VERSION/PLURAL/... below treeRoot. The core group is called "core".
func parseTreePath(r *http.Request, request *pipeline.Request) error {
	parts := segments(strings.TrimPrefix(r.URL.Path, treeRoot))
	if len(parts) < 3 {
		return pipeline.ErrNoRoute
	}
	if parts[0] != "core" {
		request.Resource.Group = parts[0]
	}
	request.Resource.Version, request.Resource.Resource = parts[1], parts[2]
	setTree(r, request, parts[3:])
	return nil
}

// parseFamilyPath reads families/GROUP/PLURAL/... below treeRoot.
func parseFamilyPath(r *http.Request, request *pipeline.Request) error {
	parts := segments(strings.TrimPrefix(r.URL.Path, treeRoot))
	if len(parts) < 3 {
		return pipeline.ErrNoRoute
	}
	request.Resource.Group, request.Resource.Resource = parts[1], parts[2]
	setTree(r, request, parts[3:])
	return onlyReads(r, request)
}

func onlyReads(r *http.Request, request *pipeline.Request) error {
	if verbOf(r.Method, false, asksToWatch(request)) != "list" {
		return pipeline.ErrMethodNotAllowed
	}
	return nil
}

func setTree(r *http.Request, request *pipeline.Request, rest []string) {
	watching := asksToWatch(request)
	request.Tree = &pipeline.TreePath{Segments: rest, Verb: func(named bool) string { return verbOf(r.Method, named, watching && !named) }}
	if watching {
		request.Verb = request.Tree.Verb(false) // for negotiation; the pipeline has the last word
	}
}

func asksToWatch(request *pipeline.Request) (watching bool) {
	values := request.Query["watch"]
	_ = runtime.Convert_Slice_string_To_bool(&values, &watching, nil) // it takes any text
	return watching
}

func verbOf(method string, named, watching bool) string {
	switch method {
	case http.MethodGet, http.MethodHead:
		switch {
		case watching:
			return "watch"
		case named:
			return "get"
		}
		return "list"
	case http.MethodPost:
		return "create"
	case http.MethodPut:
		return "update"
	case http.MethodPatch:
		return "patch"
	case http.MethodDelete:
		if named {
			return "delete"
		}
		return "deletecollection"
	}
	return ""
}
