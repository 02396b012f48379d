package main

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// outcome is a request with the gist of both answers.
type outcome struct {
	request
	previous request
	codes    both[int64]
	messages both[string]
	// before is the object as it was last read, and kept says who answered with its resourceVersion.
	before object
	kept   both[bool]
	// ownership is what each answer's managers own outside metadata.
	ownership both[string]
	// lastPage says that the peer's continue token leads to no item.
	lastPage bool
}

func (o outcome) says(side int, text string) bool { return strings.Contains(o.messages[side], text) }

func (o outcome) about(kind string) bool { return o.kind != nil && o.kind.kind == kind }

// hasStatus reports whether the request is about a defined kind with the status subresource.
func (o outcome) hasStatus() bool {
	return o.kind != nil && slices.ContainsFunc(at[[]any](o.kind.definition, "spec", "versions"), func(version any) bool {
		return at[object](version, "subresources", "status") != nil
	})
}

func (o outcome) writes(subresource string) bool {
	return o.method != http.MethodGet && strings.HasSuffix(o.path, "/"+subresource)
}

// crossesVersions reports whether a manager has written the object in another version than this request's.
func (o outcome) crossesVersions() bool {
	return slices.ContainsFunc(at[[]any](o.before, "metadata", "managedFields"), func(entry any) bool {
		return !strings.Contains(o.path, "/"+at[string](entry, "apiVersion")+"/")
	})
}

func ownershipBesideMetadata(answer object) (all string) {
	shown := answer["body"]
	if rows := at[[]any](shown, "rows"); len(rows) > 0 {
		shown = at[any](rows[0], "object")
	}
	for _, entry := range at[[]any](shown, "metadata", "managedFields") {
		fields := maps.Clone(at[object](entry, "fieldsV1"))
		if delete(fields, "f:metadata"); len(fields) > 0 {
			all += managerKey(entry) + toJSON(fields)
		}
	}
	return all
}

func (d difference) inRevision() bool {
	return strings.HasSuffix(d.path, "metadata.resourceVersion") || strings.HasSuffix(d.path, "metadata.listVersion")
}

func (d difference) under(path string) bool { return strings.HasPrefix(d.path, path) }

func (d difference) inOwnership() bool { return strings.Contains(d.path, ".metadata.managedFields") }

// Kubernetes' validator lets a list pass for a string that has a format.
var listForFormat = regexp.MustCompile(`"(blob|when)":\[`)

var systemFields = regexp.MustCompile(`^\.body(\.rows\.object)?\.metadata\.(deletionTimestamp|deletionGracePeriodSeconds|selfLink)$`)

// excuses are the deliberate differences that the requests meet, each under its subject in docs/differences.md.
var excuses = []struct {
	name    string
	applies func(outcome, difference) bool
}{
	{"Establishing a definition", func(o outcome, d difference) bool {
		return strings.HasPrefix(o.path, definitionsPath) && (d.under(".body.status.") || o.method == http.MethodPatch && d.inOwnership())
	}},
	{"Descriptions", func(o outcome, d difference) bool {
		return d.path == ".body.columnDefinitions.description" && (o.kind.definition == nil || strings.HasSuffix(o.path, "/scale"))
	}},
	{"Malformed input", func(o outcome, _ difference) bool {
		return o.codes == both[int64]{500, 400} && (o.says(peer, "strconv.ParseUint") && o.says(rise, "invalid resource version") ||
			o.says(rise, "the strategic merge patch cannot be applied")) ||
			slices.Contains([]string{"null", "", "[]", "7"}, o.body) && o.method != http.MethodGet && o.method != http.MethodDelete && o.codes == both[int64]{422, 400} ||
			o.about("Lease") && o.contentType == applyType && o.codes[rise] == 422 && strings.Contains(o.body, ":1499366092322157987") && o.says(rise, "patch: Invalid value") ||
			o.codes == both[int64]{500, 422} && o.says(peer, "unable to convert unstructured object") && o.says(rise, "patch: Invalid value")
	}},
	{"Warnings with a refusal", func(o outcome, d difference) bool {
		return d.path == ".warnings" && (o.codes[rise] == 406 || o.says(rise, "does not match the expected API version"))
	}},
	{"orphanDependents on a Namespace", func(o outcome, d difference) bool {
		return o.about("Namespace") && strings.Contains(o.body, `"orphanDependents":false`) && d.path == ".body.metadata.finalizers"
	}},
	{"Wrong apiVersion or kind", func(o outcome, d difference) bool {
		return o.says(rise, "a patch cannot change apiVersion or kind") || o.codes[rise] == 422 && o.says(peer, "based on URL) was undeterminable") && o.says(rise, "patch: Invalid") ||
			d.path == ".warnings" && o.about("Widget") && o.contentType != jsonPatchType &&
				strings.Contains(o.body, `"kind":`) && !strings.Contains(o.body, `"kind":"Widget"`) && !o.writes("scale") ||
			o.says(rise, "is invalid: kind: Invalid value") &&
				d.path == ".body.details.causes" && o.says(peer, "kind: Invalid value")
	}},
	{"Versions with different fields", func(o outcome, d difference) bool {
		return o.about("Part") && o.method != http.MethodGet && o.crossesVersions() &&
			(d.inOwnership() || o.codes[peer] == 500 && o.says(peer, "field not declared in schema"))
	}},
	{"Ownership after a status write", func(o outcome, d difference) bool {
		conflict := o.says(peer, "Apply failed with")
		return o.hasStatus() && o.writes("status") && (o.crossesVersions() && (d.inOwnership() || conflict) ||
			o.ownership[peer] == o.ownership[rise] && d.inOwnership() || conflict && o.says(peer, ".metadata."))
	}},
	{"Values that cannot be tracked", func(o outcome, d difference) bool {
		if strings.HasSuffix(o.previous.path, "/scale") && !strings.Contains(o.previous.body, "autoscaling/v1") && o.previous.method == http.MethodPut {
			return o.method == http.MethodGet && o.name == o.previous.name && d.inOwnership()
		}
		return (o.hasStatus() || o.about("ServiceAccount") || listForFormat.MatchString(o.body)) &&
			o.method != http.MethodGet && o.contentType != applyType && (o.method == http.MethodPost || !strings.Contains(o.body, `"managedFields":[{}]`)) &&
			strings.HasSuffix(d.path, ".metadata.managedFields") && d.values[peer] == missingHere
	}},
	{"Nulls after an apply", func(o outcome, d difference) bool {
		return o.contentType == applyType && o.kind != nil && o.kind.definition != nil && (o.codes[peer] == 422 && o.says(peer, `Invalid value: "null"`) ||
			strings.Contains(o.body, "null") && strings.HasSuffix(d.path, "metadata.generation"))
	}},
	{"An empty list of metadata", func(o outcome, d difference) bool {
		return o.accept == metadataListType && d.path == ".body.items" && d.values[peer] == nil && toJSON(d.values[rise]) == "[]"
	}},
	{"Applying a Scale", func(o outcome, _ difference) bool {
		return o.writes("scale") && o.codes[peer] == 500 && o.says(peer, "invalid group/version: autoscaling/v1")
	}},
	{"Stored defaults", func(o outcome, d difference) bool {
		// Kubernetes answers the write that lets a deleted object go with what it was sent.
		return o.about("Widget") && o.method != http.MethodGet && at[any](o.before, "metadata", "deletionTimestamp") != nil &&
			d.values[peer] == missingHere && (strings.HasSuffix(d.path, ".spec.replicas") || strings.HasSuffix(d.path, ".spec.color"))
	}},
	{"Deleting a held object", func(o outcome, d difference) bool {
		return o.about("Widget") && o.method == http.MethodDelete && o.kind.revised && d.values[rise] == missingHere &&
			(d.path == ".body.spec.color" || d.path == ".body.spec.replicas")
	}},
	{"Immutable values", func(o outcome, d difference) bool {
		return (d.path == ".code" || d.path == ".body.details.causes") && slices.ContainsFunc([]string{"data", "binaryData"}, func(field string) bool {
			return (strings.Contains(o.body, `"`+field+`":{}`) || strings.Contains(o.body, `"value":{}`)) && at[any](o.before, field) == nil &&
				o.says(peer, field+": Forbidden: field is immutable")
		})
	}},
	{"Writes that change nothing", func(o outcome, d difference) bool {
		return o.method != http.MethodGet && o.kept == both[bool]{false, true} && d.inRevision()
	}},
	{"System fields", func(o outcome, d difference) bool {
		return o.method != http.MethodGet && d.values[rise] == missingHere &&
			(systemFields.MatchString(d.path) || o.about("Namespace") && strings.HasSuffix(d.path, ".metadata.generation"))
	}},
	{"The last page", func(o outcome, d difference) bool { return o.lastPage && d.path == ".body.metadata.continue" }},
	{"Deleting a ServiceAccount", func(o outcome, d difference) bool {
		return o.about("ServiceAccount") && o.method == http.MethodDelete && d.path == ".body.metadata.finalizers" &&
			strings.Contains(toJSON(d.values[rise]), "system.rise.dev/cascade-deletion")
	}},
	{"Owners of a Namespace", func(o outcome, _ difference) bool {
		return o.about("Namespace") && o.says(rise, "an Organization has no owners")
	}},
	{"A Namespace's subresources", func(o outcome, d difference) bool {
		return o.about("Namespace") && (o.writes("status") || o.writes("finalize")) && (d.under(".body.metadata.") ||
			d.under(".body.spec.finalizers") || d.under(".body.rows.object.") || o.codes[peer] == 406 && o.accept == tableType ||
			o.codes[rise] == 200 && (o.codes[peer] == 422 || o.says(peer, "Apply failed with")))
	}},
}

func excuseFor(o outcome, d difference) string {
	for _, excuse := range excuses {
		if excuse.applies(o, d) {
			return excuse.name
		}
	}
	return ""
}
