package main

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

const (
	metadataType     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	metadataListType = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// draft is a request about one object, in the making.
type draft struct {
	request
	version, subresource string
}

func (s *session) step() {
	k := pick(s.dice, s.kinds...)
	if s.chance(30) {
		k = s.kinds[0]
	}
	d := &draft{request: request{kind: k, name: pick(s.dice, k.names...), query: url.Values{}}, version: pick(s.dice, k.versions...)}
	d.path = k.path(d.version, d.name)
	if k.stored[d.name] == nil && s.chance(60) {
		pick(s.dice, s.create, s.create, s.apply)(d)
		return
	}
	pick(s.dice, s.create, s.createGenerated, s.replace, s.replace, s.replace, s.mergePatch, s.mergePatch, s.mergePatch, s.jsonPatch, s.jsonPatch,
		s.apply, s.apply, s.apply, s.apply, s.delete, s.delete, s.get, s.list, s.list, s.tryDefinition)(d)
}

func (s *session) maybe(percent int, query url.Values, name string, values ...string) {
	if s.chance(percent) {
		query.Set(name, pick(s.dice, values...))
	}
}

func (s *session) chooseSubresource(d *draft) {
	switch {
	case d.kind.kind == "Widget" && s.chance(35), s.chance(2):
		d.subresource = pick(s.dice, "status", "status", "scale")
	case d.kind.definition != nil && s.chance(5), d.kind.isNamespace() && s.chance(15):
		d.subresource = "status"
	case d.kind.isNamespace() && d.method == http.MethodPut && s.chance(20):
		d.subresource = "finalize"
	default:
		return
	}
	d.path += "/" + d.subresource
}

func (s *session) chooseAccept(d *draft, metadata string) {
	if s.chance(25) {
		d.accept = pick(s.dice, yamlType, tableType, tableType, metadata, metadata, "*/*")
	} else if d.kind.definition == nil && s.chance(20) {
		d.accept = protobufType
	}
	if d.accept == tableType {
		s.maybe(40, d.query, "includeObject", "Object", "Metadata")
	}
}

func (s *session) newObject(d *draft) object {
	if d.subresource == "scale" {
		return object{"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": object{"name": d.name}, "spec": object{"replicas": s.Int64N(6) - 1}}
	}
	made := s.fields(d.kind.schemas[d.version], 0)
	made["apiVersion"], made["kind"], made["metadata"] = d.kind.apiVersion(d.version), d.kind.kind, s.metadata(d.name)
	if d.subresource == "status" && s.chance(70) {
		made["metadata"] = object{"name": d.name}
	}
	return made
}

// finish gives a write its body and options.
func (s *session) finish(d *draft, body any) request {
	if fields, ok := body.(object); ok && s.chance(20) {
		s.spoil(fields)
	}
	if d.body = toJSON(body); s.chance(3) {
		d.body = pick(s.dice, "", "null", "[]", "{}", "7", d.body[:len(d.body)/2], strings.Replace(d.body, `"metadata":{`, `"metadata":{"labels":{},"labels":{},`, 1))
	}
	if d.contentType == "" {
		d.contentType = pick(s.dice, jsonType, jsonType, jsonType, yamlType)
		if d.kind.definition == nil && s.chance(20) {
			d.contentType = protobufType
		}
	}
	if s.chance(1) {
		d.contentType = "text/plain"
		return d.request
	}
	s.maybe(10, d.query, "dryRun", "All")
	s.maybe(25, d.query, "fieldValidation", "Strict", "Strict", "Warn", "Ignore")
	s.maybe(50, d.query, "fieldManager", "one", "two", "kubectl")
	s.maybe(2, d.query, pick(s.dice, "dryRun", "fieldValidation", "force", "fieldManager"), "", "false", "\x01")
	if s.chance(30) {
		s.chooseAccept(d, metadataType)
	}
	return d.request
}

func (s *session) create(d *draft) {
	d.method, d.path = http.MethodPost, d.kind.path(d.version, "")
	s.write(s.finish(d, s.newObject(d)))
}

// createGenerated deletes what it makes, since the names would order lists differently.
func (s *session) createGenerated(d *draft) {
	d.method, d.path = http.MethodPost, d.kind.path(d.version, "")
	made := s.newObject(d)
	made["metadata"] = object{"generateName": generatedPrefix}
	d.body = toJSON(made)
	answer, _ := s.check(d.request)
	if name := at[string](answer, "body", "metadata", "name"); name != "" {
		s.do(request{method: http.MethodDelete, path: d.kind.path(d.version, name)})
	}
}

func (s *session) replace(d *draft) {
	d.method = http.MethodPut
	s.chooseSubresource(d)
	body, base := s.newObject(d), d.kind.stored[d.name]
	if s.chance(10) {
		base = d.kind.earlier[d.name]
	}
	switch {
	case base == nil || s.chance(10):
	case d.subresource == "scale" || s.chance(30):
		overlay(body, object{"metadata": object{"resourceVersion": at[any](base, "metadata", "resourceVersion")}})
	default:
		changes := body
		if body = runtime.DeepCopyJSON(base); s.chance(80) {
			overlay(body, changes)
		}
		body["apiVersion"] = changes["apiVersion"]
	}
	s.write(s.finish(d, body))
}

func (s *session) mergePatch(d *draft) {
	d.method, d.contentType = http.MethodPatch, mergeType
	s.chooseSubresource(d)
	patch := s.newObject(d)
	if d.kind.definition == nil && s.chance(50) || s.chance(2) {
		if d.contentType = strategicType; s.chance(25) {
			delete(at[object](patch, "metadata"), "finalizers") // Kubernetes would add and remove in any order
			overlay(patch, pick(s.dice, object{"data": object{"$patch": pick(s.dice, "replace", "delete", "bad")}},
				object{"metadata": object{"$deleteFromPrimitiveList/finalizers": []any{"example.com/a"}}}))
		}
	}
	if s.chance(25) {
		patch = object{"metadata": object{pick(s.dice, "finalizers", "finalizers", "labels", "managedFields"): nil}}
	}
	s.write(s.finish(d, patch))
}

func (s *session) jsonPatch(d *draft) {
	d.method, d.contentType = http.MethodPatch, jsonPatchType
	s.chooseSubresource(d)
	var operations []any
	for range 1 + s.IntN(2) {
		path, value := "", any(s.newObject(d))
		for len(at[object](value)) > 0 && (path == "" || s.chance(70)) {
			name := pick(s.dice, sortedKeys(at[object](value))...)
			path, value = path+"/"+strings.ReplaceAll(name, "/", "~1"), at[any](value, name)
		}
		if s.chance(10) {
			value = s.odd()
		}
		operations = append(operations, object{
			"op": pick(s.dice, "add", "add", "add", "add", "replace", "replace", "remove", "test", "copy", "bad"), "path": path, "value": value, "from": "/kind",
		})
	}
	s.write(s.finish(d, operations))
}

func (s *session) apply(d *draft) {
	d.method, d.contentType = http.MethodPatch, applyType
	s.chooseSubresource(d)
	s.maybe(97, d.query, "fieldManager", "one", "two", "three")
	s.maybe(45, d.query, "force", "true")
	r := s.finish(d, s.newObject(d))
	if s.write(r); s.chance(20) && slices.Contains(d.kind.names, d.name) {
		s.write(r)
	}
}

// delete keeps to dry runs where Rise's sweeper would act next, and where Kubernetes would store a held object in another version.
func (s *session) delete(d *draft) {
	d.method = http.MethodDelete
	options := object{}
	if s.chance(30) {
		field := pick(s.dice, "uid", "resourceVersion")
		known := pick(s.dice, d.kind.stored, d.kind.stored, d.kind.earlier)[d.name]
		options["preconditions"] = object{field: cmp.Or(at[string](known, "metadata", field), "1")}
	} else if s.chance(20) {
		d.name, d.path, d.query = "", d.kind.path(d.version, ""), d.kind.within(s.selectors(d.kind))
	}
	if s.chance(40) {
		overlay(options, pick(s.dice, object{"propagationPolicy": pick(s.dice, "Background", "Foreground", "Orphan", "bad")},
			object{"orphanDependents": s.chance(50)}, object{"gracePeriodSeconds": s.Int64N(3) - 1}, object{"kind": "DeleteOptions", "apiVersion": "v1"}))
	}
	mayBeHeld := d.name == "" || len(at[[]any](d.kind.stored[d.name], "metadata", "finalizers")) > 0
	rewrites := mayBeHeld && len(d.kind.versions) > 1 && (d.kind.revised || d.version != d.kind.versions[0])
	if policy := options["propagationPolicy"]; policy == "Foreground" || policy == "Orphan" || options["orphanDependents"] == true ||
		d.kind.isNamespace() || d.kind.kind == "ServiceAccount" && d.name == "" || rewrites || s.chance(10) {
		options["dryRun"] = []any{"All"}
	}
	if len(options) > 0 {
		d.body, d.contentType = toJSON(options), pick(s.dice, jsonType, yamlType)
	} else {
		s.maybe(20, d.query, pick(s.dice, "gracePeriodSeconds", "propagationPolicy", "dryRun"), "0", "Background", "All")
	}
	s.write(d.request)
}

func (s *session) get(d *draft) {
	d.method = http.MethodGet
	s.chooseSubresource(d)
	s.chooseAccept(d, metadataType)
	if d.subresource == "" && s.chance(10) {
		d.accept = pick(s.dice, "text/html", protobufType, tableType)
		d.query.Set("includeObject", "None")
	} else {
		s.maybe(3, d.query, "resourceVersion", "x", "-1")
	}
	s.check(d.request)
}

func (s *session) selectors(k *kind) url.Values {
	query := url.Values{}
	s.maybe(60, query, "labelSelector", "a=a", "a!=b", "a in (a,b)", "a notin (c),!b", "a", "!a", "a=b,b", "a=", "a>1", "a in (")
	s.maybe(20, query, "fieldSelector", "metadata.name=a", "metadata.name!=a", "metadata.namespace="+s.id, "metadata.namespace!=", "type=Opaque", "x")
	if k.kind == "Widget" {
		s.maybe(40, query, "fieldSelector", "spec.color=red", "spec.color!=red", "spec.color=", "spec.replicas==1,spec.color!=blue")
	}
	return query
}

func (s *session) list(d *draft) {
	k := d.kind
	if d.method, d.name, d.path = http.MethodGet, "", k.path(d.version, ""); s.chance(60) {
		d.query = s.selectors(k)
	}
	k.within(d.query)
	s.chooseAccept(d, metadataListType)
	s.maybe(50, d.query, "limit", "1", "1", "2", "0", "-1", "x")
	switch {
	case s.chance(15):
		s.snapshot(k)
		d.query.Set("resourceVersion", k.snapshots[len(k.snapshots)-1])
		s.maybe(70, d.query, "resourceVersionMatch", "NotOlderThan")
	case s.chance(25) && len(k.snapshots) > 0:
		d.query.Set("resourceVersion", pick(s.dice, k.snapshots...))
		d.query.Set("resourceVersionMatch", "Exact")
	default:
		s.maybe(8, d.query, pick(s.dice, "resourceVersion", "resourceVersionMatch", "continue", "sendInitialEvents"), "x", "Exact")
	}
	for {
		answer, same := s.check(d.request)
		token := at[string](answer, "body", "metadata", "continue")
		if !same || token == "" {
			return
		}
		d.query = nextPage(d.query, token, "1")
	}
}

// tryDefinition offers a spoiled definition as a dry run.
func (s *session) tryDefinition(d *draft) {
	if d.kind.definition == nil || s.chance(60) {
		s.get(d)
		return
	}
	definition := runtime.DeepCopyJSON(d.kind.definition)
	spec := at[object](definition, "spec")
	spec["group"] = "dry." + d.kind.group
	definition["metadata"] = object{"name": d.kind.plural + ".dry." + d.kind.group}
	version := at[object](pick(s.dice, at[[]any](spec, "versions")...))
	s.spoil(pick(s.dice, spec, version, at[object](version, "schema", "openAPIV3Schema", "properties")))
	s.check(request{method: http.MethodPost, path: definitionsPath, query: url.Values{"dryRun": {"All"}}, body: toJSON(definition), name: "dry"})
}
