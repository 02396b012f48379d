package openapi

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/discovery"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// option is a parameter of a request.
type option struct {
	name, valueType, about string
	inPath                 bool
	// shared options have one long description for the whole of a v2 document.
	shared bool
}

func options(docs map[string]string, shared bool, declarations ...string) []option {
	var all []option
	for _, declaration := range declarations {
		name, valueType, _ := strings.Cut(declaration, " ")
		all = append(all, option{name: name, valueType: valueType, about: docs[name], shared: shared})
	}
	return all
}

var (
	listOptions = options(metav1.ListOptions{}.SwaggerDoc(), true, "allowWatchBookmarks boolean", "continue string", "fieldSelector string",
		"labelSelector string", "limit integer", "resourceVersion string", "resourceVersionMatch string", "sendInitialEvents boolean",
		"timeoutSeconds integer", "watch boolean")
	deleteOptions = options(metav1.DeleteOptions{}.SwaggerDoc(), true,
		"dryRun string", "gracePeriodSeconds integer", "orphanDependents boolean", "propagationPolicy string")
	getOptions   = options(metav1.GetOptions{}.SwaggerDoc(), false, "resourceVersion string")
	writeOptions = options(metav1.UpdateOptions{}.SwaggerDoc(), false, "dryRun string", "fieldManager string", "fieldValidation string")
	patchOptions = options(metav1.PatchOptions{}.SwaggerDoc(), false, "dryRun string", "fieldManager string", "fieldValidation string", "force boolean")

	prettyOption    = option{name: "pretty", valueType: "string", about: "If 'true', the answer is indented."}
	nameOption      = option{name: "name", valueType: "string", about: "The object's name.", inPath: true}
	namespaceOption = option{name: "namespace", valueType: "string", about: "The path of the scope that holds the object.", inPath: true}
)

// action is how a verb appears in OpenAPI.
type action struct {
	method, name, word string
	onCollection       bool
	options            []option
	// codes are the successes besides 200.
	codes []int
}

var actions = map[string]action{
	"list":             {method: "get", name: "list", word: "list", onCollection: true, options: listOptions},
	"create":           {method: "post", name: "post", word: "create", onCollection: true, options: writeOptions, codes: []int{http.StatusCreated}},
	"deletecollection": {method: "delete", name: "deletecollection", word: "delete", onCollection: true, options: slices.Concat(deleteOptions, listOptions)},
	"get":              {method: "get", name: "get", word: "read", options: getOptions},
	"update":           {method: "put", name: "put", word: "replace", options: writeOptions, codes: []int{http.StatusCreated}},
	"patch":            {method: "patch", name: "patch", word: "patch", options: patchOptions, codes: []int{http.StatusCreated}},
	"delete":           {method: "delete", name: "delete", word: "delete", options: deleteOptions, codes: []int{http.StatusAccepted}},
}

// endpoint is what the operations on a path are about.
type endpoint struct {
	version   *registry.Version
	described *description
	gvk       schema.GroupVersionKind
	// scope and suffix surround the kind in an operation's ID.
	scope, suffix string
}

// paths returns every path of a version of a kind.
func (d *dialect) paths(version *registry.Version, described *description) node {
	kind, paths := version.Kind, node{}
	add := func(path string, at endpoint, act action) {
		item, ok := paths[path].(node)
		if !ok {
			item = node{"parameters": d.parameters(pathOptions(path))}
			paths[path] = item
		}
		item[act.method] = d.operation(at, act)
	}
	root := discovery.Path(version.GroupVersion())
	main, collection := endpoint{version: version, described: described, gvk: version.Type.GroupVersionKind()}, root+"/"+kind.Names.Plural
	if kind.Namespaced() {
		if slices.Contains(kind.Verbs, "list") {
			everywhere := main
			everywhere.suffix = "ForAllNamespaces"
			add(collection, everywhere, actions["list"])
		}
		main.scope, collection = "Namespaced", root+"/namespaces/{namespace}/"+kind.Names.Plural
	}
	for _, verb := range kind.Verbs {
		if act, ok := actions[verb]; ok && act.onCollection {
			add(collection, main, act)
		} else if ok {
			add(collection+"/{name}", main, act)
		}
	}
	for _, sub := range version.Subresources() {
		below := main
		below.gvk, below.suffix = sub.Kind, capitalize(sub.Name)
		for _, verb := range sub.Verbs {
			if act, ok := actions[verb]; ok {
				add(collection+"/{name}/"+sub.Name, below, act)
			}
		}
	}
	return paths
}

func pathOptions(path string) []option {
	return slices.DeleteFunc([]option{nameOption, namespaceOption, prettyOption}, func(o option) bool {
		return o.inPath && !strings.Contains(path, "{"+o.name+"}")
	})
}

func (d *dialect) operation(at endpoint, act action) node {
	group, version, kind := groupWords(at.version.Kind.Group), at.version.Name, at.version.Type.Kind
	own := at.described.subresources[at.gvk]
	takes, returns, scope, consumes := "", own, at.scope, []string{runtime.ContentTypeJSON, runtime.ContentTypeYAML}
	switch act.name {
	case "list":
		returns = at.described.listModel
	case "post", "put":
		takes = own
	case "patch":
		takes, consumes = patchModel, patchTypes(at.version)
	case "delete":
		takes = deleteOptionsModel
		if !at.version.Kind.ReturnDeleted {
			returns = statusModel
		}
	case "deletecollection":
		takes, returns, scope = deleteOptionsModel, statusModel, "Collection"+scope
	}
	produces := []string{runtime.ContentTypeJSON, runtime.ContentTypeYAML}
	responses := node{"401": node{"description": http.StatusText(http.StatusUnauthorized)}}
	for _, code := range append([]int{http.StatusOK}, act.codes...) {
		responses[strconv.Itoa(code)] = d.carrying(node{"description": http.StatusText(code)}, returns, produces)
	}
	parameters := d.parameters(act.options)
	operation := node{
		"description":         strings.Join(strings.Fields(act.word+" "+scope+" "+kind+" "+at.suffix), " "),
		"operationId":         act.word + group + capitalize(version) + scope + kind + at.suffix,
		"tags":                []string{strings.ToLower(group[:1]) + group[1:] + "_" + version},
		"responses":           responses,
		"x-kubernetes-action": act.name,
		gvkExtension:          gvkNode(at.gvk),
	}
	if d.v2 {
		operation["consumes"], operation["produces"], operation["schemes"] = consumes, produces, []string{"https"}
	}
	if takes != "" {
		body := d.carrying(node{"required": takes != deleteOptionsModel}, takes, consumes)
		if d.v2 {
			body["name"], body["in"] = "body", "body"
			parameters = append(parameters, body)
		} else {
			operation["requestBody"] = body
		}
	}
	operation["parameters"] = parameters
	return operation
}

// patchTypes tells kubectl whether a client-side apply may send a strategic merge patch.
func patchTypes(version *registry.Version) []string {
	accepted := []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType)}
	if version.Schema.NewValue() != nil {
		accepted = append(accepted, string(types.StrategicMergePatchType))
	}
	return accepted
}

// carrying gives a request or a response its body, if the model of that is known.
func (d *dialect) carrying(message node, model string, mediaTypes []string) node {
	reference := node{"$ref": d.models.pointer(model)}
	switch {
	case model == "":
	case d.v2:
		message["schema"] = reference
	default:
		content := node{}
		for _, mediaType := range mediaTypes {
			content[mediaType] = node{"schema": reference}
		}
		message["content"] = content
	}
	return message
}

func (d *dialect) parameters(options []option) []node {
	parameters := make([]node, len(options))
	for i, o := range options {
		if d.v2 && o.shared {
			parameters[i] = node{"$ref": "#/parameters/" + o.name}
		} else {
			parameters[i] = d.parameter(o)
		}
	}
	return parameters
}

func (d *dialect) parameter(o option) node {
	parameter := node{"name": o.name, "in": "query", "description": o.about}
	if o.inPath {
		parameter["in"], parameter["required"] = "path", true
	}
	if d.v2 {
		parameter["type"] = o.valueType
	} else {
		parameter["schema"] = node{"type": o.valueType}
	}
	return parameter
}

// groupWords is a group as it appears in the names of generated clients' methods, such as RbacAuthorization.
func groupWords(group string) string {
	if group == "" {
		return "Core"
	}
	words := strings.FieldsFunc(strings.TrimSuffix(group, ".k8s.io"), func(r rune) bool { return r == '.' || r == '-' })
	for i, word := range words {
		words[i] = capitalize(word)
	}
	return strings.Join(words, "")
}

func capitalize(word string) string { return strings.ToUpper(word[:1]) + word[1:] }
