package main

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// generatedPrefix is the only generateName that is used.
const generatedPrefix = "gen-"

// aliases names the pairs of values that rightly differ between the servers: UIDs, revisions, times and tokens.
type aliases struct {
	pairs []both[string]
	names map[both[string]]string
	// partners holds UIDs and objects' revisions to one partner each, so a write that only one server skips shows.
	partners both[map[string]string]
}

func newAliases() *aliases {
	return &aliases{names: map[both[string]]string{}, partners: both[map[string]string]{{}, {}}}
}

var aliasPattern = regexp.MustCompile(`ALIAS\d{6}`)

func (a *aliases) resolve(side int, text string) string {
	return aliasPattern.ReplaceAllStringFunc(text, func(alias string) string {
		index, _ := strconv.Atoi(strings.TrimPrefix(alias, "ALIAS"))
		return a.pairs[index][side]
	})
}

// name returns the pair's alias. It fails if an exclusive value already has another partner.
func (a *aliases) name(pair both[string], exclusive bool) (string, bool) {
	if exclusive {
		for side, value := range pair {
			if partner, has := a.partners[side][value]; has && partner != pair[1-side] {
				return "", false
			}
		}
		a.partners[peer][pair[peer]], a.partners[rise][pair[rise]] = pair[rise], pair[peer]
	}
	if a.names[pair] == "" {
		a.names[pair], a.pairs = fmt.Sprintf("ALIAS%06d", len(a.pairs)), append(a.pairs, pair)
	}
	return a.names[pair], true
}

// difference is one place where two answers differ. Its path has no indexes.
type difference struct {
	path   string
	values both[any]
}

func (d difference) String() string {
	return fmt.Sprintf("%s: Kubernetes %.700s, Rise %.700s", d.path, toJSON(d.values[peer]), toJSON(d.values[rise]))
}

var (
	timePath    = regexp.MustCompile(`(metadata\.(creation|deletion)Timestamp|managedFields\.time|metadata\.continue)$`)
	uidPath     = regexp.MustCompile(`(metadata|details)\.uid$`)
	namePath    = regexp.MustCompile(`((metadata|details)\.name|\.cells)$`)
	agePattern  = regexp.MustCompile(`^(\d+[smh])+$`)
	missingHere = "(absent)"
)

// compare lists the differences, and puts aliases in the place of the peer's own values.
func (a *aliases) compare(path string, values both[any]) (aliased any, found []difference) {
	switch first := values[peer].(type) {
	case object:
		if second, ok := values[rise].(object); ok {
			return first, a.compareFields(path, first, second)
		}
	case []any:
		if second, ok := values[rise].([]any); ok && len(first) == len(second) && !strings.HasSuffix(path, ".causes") {
			for i := range first {
				var inner []difference
				first[i], inner = a.compare(path, both[any]{first[i], second[i]})
				found = append(found, inner...)
			}
			return first, found
		} else if ok && (path == ".events" || path == ".body.items") {
			return first, []difference{{path, both[any]{outline(first), outline(second)}}}
		}
	case string:
		if second, _ := values[rise].(string); first != "" && second != "" {
			if alias, ok := a.match(path, both[string]{first, second}); ok {
				return alias, nil
			}
		}
	}
	if !reflect.DeepEqual(values[peer], values[rise]) {
		found = []difference{{path, values}}
	}
	return values[peer], found
}

// nameOf finds the name in an object, an event or a Table's event.
func nameOf(element any) string {
	if rows := at[[]any](element, "object", "rows"); len(rows) > 0 {
		element = rows[0]
	}
	return cmp.Or(at[string](element, "object", "metadata", "name"), at[string](element, "metadata", "name"))
}

func outline(elements []any) string {
	var text strings.Builder
	for _, element := range elements {
		fmt.Fprintf(&text, "%.1s:%s ", at[string](element, "type"), nameOf(element))
	}
	return text.String()
}

func (a *aliases) compareFields(path string, first, second object) (found []difference) {
	all := maps.Clone(first)
	maps.Copy(all, second)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		values, inner := both[any]{missingHere, missingHere}, path+"."+name
		present := 0
		for side, fields := range []object{first, second} {
			if value, has := fields[name]; has {
				values[side] = value
				present++
			}
		}
		// A list's revision is that of the whole server.
		if name == "resourceVersion" && first["name"] == nil {
			inner = path + ".listVersion"
		}
		if present < len(values) {
			found = append(found, difference{inner, values})
			continue
		}
		var more []difference
		first[name], more = a.compare(inner, values)
		found = append(found, more...)
	}
	return found
}

func (a *aliases) match(path string, pair both[string]) (string, bool) {
	each := func(test func(string) bool) bool { return test(pair[peer]) && test(pair[rise]) }
	switch {
	case strings.HasSuffix(path, "metadata.resourceVersion"), uidPath.MatchString(path):
		return a.name(pair, true)
	case strings.HasSuffix(path, "metadata.listVersion"), timePath.MatchString(path),
		strings.HasSuffix(path, ".cells") && each(agePattern.MatchString),
		namePath.MatchString(path) && each(func(name string) bool { return strings.HasPrefix(name, generatedPrefix) }):
		return a.name(pair, false)
	}
	return "", false
}

// tidy removes from an answer what is not compared: the wording of errors, and orders that hang on the clock.
func tidy(tree any) {
	switch tree := tree.(type) {
	case []any:
		for _, element := range tree {
			tidy(element)
		}
	case object:
		if tree["kind"] == "Status" {
			tidyStatus(tree)
		}
		slices.SortStableFunc(at[[]any](tree, "managedFields"), func(a, b any) int { return cmp.Compare(managerKey(a), managerKey(b)) })
		for _, value := range tree {
			tidy(value)
		}
	}
}

func managerKey(entry any) string {
	return toJSON([]any{at[any](entry, "manager"), at[any](entry, "operation"), at[any](entry, "subresource"), at[any](entry, "apiVersion")})
}

func tidyStatus(status object) {
	delete(status, "message")
	if len(at[object](status, "details")) == 0 {
		delete(status, "details")
	}
	var causes []string
	for _, cause := range at[[]any](status, "details", "causes") {
		causes = append(causes, at[string](cause, "reason")+" "+at[string](cause, "field"))
	}
	if slices.Sort(causes); causes != nil {
		at[object](status, "details")["causes"] = slices.Compact(causes)
	}
}
