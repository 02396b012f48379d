package pipeline

import (
	"cmp"
	"encoding/base32"
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

const uidPrefix = "uid:"

// TreePath addresses an object by its ancestors. Only the kind says how many segments they take.
type TreePath struct {
	// Segments follow the plural: ancestors, then a name, then a subresource; or "uid:UUID", then a subresource.
	Segments []string
	// Verb gives the request's verb, once it is known whether the path names an object.
	Verb func(named bool) string
}

// ByUID reports whether the path names an object by its UID.
func (t *TreePath) ByUID() bool {
	return len(t.Segments) > 0 && strings.HasPrefix(t.Segments[0], uidPrefix)
}

// ancestorSegments is how many segments name a parent of this kind. Any scope takes one, its namespace.
func ancestorSegments(parent tree.Kind) (count int) {
	for ; parent != tree.Root; parent = parent.Parent() {
		count++
	}
	return count
}

// readAncestors sets the namespace, and returns the segments that are left. With fewer
// ancestors than the kind has, the path lists all that is below them.
func (c *call) readAncestors(parent tree.Kind, segments []string) ([]string, error) {
	depth := ancestorSegments(parent)
	ancestors := segments[:min(depth, len(segments))]
	for i, name := range ancestors {
		isNamespace := i == 0 && (parent == tree.AnyScope || parent == tree.ServiceAccount)
		if !isNamespace && strings.Contains(name, tree.Separator) {
			return nil, ErrNoRoute
		}
	}
	c.Namespace, c.below = strings.Join(ancestors, tree.Separator), ""
	if len(ancestors) < depth {
		c.Namespace, c.below = "", c.Namespace
	}
	return segments[len(ancestors):], nil
}

func (c *call) readTreePath() error {
	rest := c.Tree.Segments
	misplaced := func(segment string) bool { return strings.HasPrefix(segment, uidPrefix) }
	if len(rest) > 0 && slices.ContainsFunc(rest[1:], misplaced) {
		return badRequest("%sUUID replaces all of an object's names, so it must follow the plural", uidPrefix)
	}
	if c.Namespace = ""; len(rest) == 0 || !misplaced(rest[0]) {
		var err error
		if rest, err = c.readAncestors(c.kind.Parent, rest); err != nil {
			return err
		}
	}
	if len(rest) > 2 {
		return ErrNoRoute
	}
	rest = slices.Concat(rest, []string{"", ""})
	c.Name, c.Subresource, c.Verb = rest[0], rest[1], c.Tree.Verb(rest[0] != "")
	if text, ok := strings.CutPrefix(c.Name, uidPrefix); ok {
		id, err := uuid.Parse(text)
		if err != nil {
			return badRequest("%q is not a UUID", text)
		}
		c.byUID = (*store.ID)(&id)
	}
	return nil
}

// findByUID replaces "uid:UUID" with the object's names. It authorizes at once, since even an
// error could tell those names. An object that the caller may not get looks like an unknown UID.
func (c *call) findByUID() error {
	unknown := apierrors.NewNotFound(c.kind.Resource(), c.Name)
	key, err := c.Store.KeyOf(c.ctx, *c.byUID)
	if err != nil {
		return err
	}
	namespace, name, ours := c.kind.Identify(key)
	if !ours || key.Kind() != c.kind.Collection {
		return unknown
	}
	c.Namespace, c.Name = namespace, name
	record, _, err := c.target()
	if !c.denied {
		return err
	}
	read := c.asking("get", nil)
	read.Subresource = ""
	labels, labelsErr := c.labelsOf(c.kind, record)
	if read.Labels = labels; c.caller.Decide(read).Allowed {
		return cmp.Or(labelsErr, err)
	}
	return unknown
}

// Members of metadata that only the tree path shows. They are ignored on input.
var treeOnlyFields = []string{"discriminator", "effectiveLabels"}

var discriminatorEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")

// decorate adds the members that the tree path shows. The store keeps the first 40 bits of each UID unique.
func (c *call) decorate(catalog *registry.Catalog, key store.Key, item *Item) error {
	if c.Tree == nil {
		return nil
	}
	identity, err := object.StoredIdentity(item.Body)
	if err != nil {
		return err
	}
	namespace, name, _ := item.Version.Kind.Identify(key)
	ancestry, _ := ancestryOf(catalog, item.Version.Kind, namespace, name)
	labels, err := json.Marshal(ancestry.EffectiveLabels(identity.Labels))
	id := IDOf(identity.UID)
	item.Extra = slices.Concat([]byte(`"discriminator":"`), discriminatorEncoding.AppendEncode(nil, id[:5]), []byte(`","effectiveLabels":`), labels)
	return err
}

// dropTreeOnly takes the tree path's own members out of a list of unknown fields.
func (c *call) dropTreeOnly(problems []string) []string {
	if c.Tree == nil {
		return problems
	}
	return slices.DeleteFunc(problems, func(problem string) bool {
		return slices.ContainsFunc(treeOnlyFields, func(name string) bool { return problem == `unknown field "metadata.`+name+`"` })
	})
}
