package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// The sorts of topic. Topics are stored in the change log, so their spelling is a format.
//
// A change outside a watch's interests leaves those interests as they were. So it makes no
// difference whether they are taken when the watch starts or, on resuming it, after the change.
const (
	topicEnd      = "end"  // subject, UID: the identity ended
	topicOperator = "op"   // subject: it gained or lost operator standing
	topicStanding = "who"  // subject: its Groups, Organizations or admin standing changed
	topicBinding  = "bind" // subject, top: one of its bindings changed
	topicRole     = "role" // role, API group: rules on that group changed
	topicLabel    = "lab"  // subject, parent: a label that it is bound by changed on that parent
	topicRemoval  = "gone" // as topicLabel, but the labelled parent was made or removed
)

// anywhere replaces the top or path in the topics that requests across all namespaces follow.
const anywhere = "*"

// topic has no NUL, which PostgreSQL's text refuses. Names that hold one could only merge two topics.
func topic(parts ...string) string {
	return strings.ReplaceAll(strings.Join(parts, " "), separator, " ")
}

// IsIdentityEnd reports whether a topic means that the caller's identity has ended: 401 rather than 410.
func IsIdentityEnd(topic string) bool { return strings.HasPrefix(topic, topicEnd+" ") }

// IsReplayOnly reports whether a topic matters only when earlier events are filtered under a state that follows
// the change, as on resuming. A watcher that has already been sent those events may ignore it.
func IsReplayOnly(topic string) bool { return strings.HasPrefix(topic, topicRemoval+" ") }

// Audience lists the topics of a change that led from one state to the next. For several changes
// that commit together, pass the states around them all. It is empty for most changes.
func Audience(before, after *State, change Change) []string {
	o := &change.Object
	var topics []string
	switch kind := rule.NodeKind(o.Kind); {
	case change.Served != nil:
	case isBinding(o.Kind):
		topics = bindingTopics(differing(before.bindingsOf(o), after.bindingsOf(o)))
	case isRole(o.Kind):
		id := roleIDOf(o.Kind, o.Namespace, o.Name)
		for _, r := range changedRules(before.role(id), after.role(id)) {
			for _, group := range r.APIGroups() {
				topics = append(topics, topic(topicRole, string(id), group))
			}
		}
	case o.Kind == membershipKind:
		for _, s := range [...]*State{before, after} {
			if m, ok := s.members.Get(o.childKey()); ok {
				topics = append(topics, standingTopics(before, after, rule.UserPrefix+m.user.Name)...)
			}
		}
	case o.Kind == userIdentityKind:
		topics = standingTopics(before, after, rule.UserPrefix+o.Namespace)
	case kind != tree.Root:
		topics = append(labelTopics(before, after, kind, o), identityTopics(before, after, kind, o)...)
	}
	return sortedSet(topics)
}

// audienceOf narrows a subject to the members of the Organization, if only they are reached.
func (b *binding) audienceOf(subject string) string {
	if b.orgTier && b.membersOnly && (subject == v1alpha1.SubjectAuthenticated || subject == templateSubject) {
		return rule.OrgPrefix + b.scope.Top()
	}
	return subject
}

func bindingTopics(bindings []*binding) []string {
	var topics []string
	for _, b := range bindings {
		subject := b.audienceOf(b.indexSubject())
		topics = append(topics, topic(topicBinding, subject, b.scope.Top()), topic(topicBinding, subject, anywhere))
		if b.makesAdmin() {
			topics = append(topics, topic(topicStanding, subject))
		}
	}
	return topics
}

func standingTopics(before, after *State, subject string) []string {
	switch was, now := before.expand(subject), after.expand(subject); {
	case was.operator != now.operator:
		return []string{topic(topicOperator, subject)}
	case !was.sameStanding(&now):
		return []string{topic(topicStanding, subject)}
	default:
		return nil
	}
}

func identityTopics(before, after *State, kind tree.Kind, o *Object) []string {
	var topics []string
	if kind == tree.Group && before.exists(kind, o.path()) != after.exists(kind, o.path()) {
		for _, m := range before.members.Prefixed(o.path() + separator) {
			topics = append(topics, topic(topicStanding, rule.UserPrefix+m.user.Name))
		}
	}
	if was, now := before.identity(o.subject()), after.identity(o.subject()); was != now {
		topics = append(topics, topic(topicOperator, o.subject())) // for those who impersonate it
		if was.live {
			topics = append(topics, topic(topicEnd, o.subject(), string(was.uid)))
		}
	}
	return topics
}

// labelTopics tells those whose reading of a parent's descendants hangs on its labels. A new
// parent has no descendants yet, but the log may hold those of an earlier namesake.
func labelTopics(before, after *State, kind tree.Kind, o *Object) []string {
	was, now := before.tree.Get(kind, o.path()), after.tree.Get(kind, o.path())
	sort := topicLabel
	if was == nil || now == nil {
		sort, was, now = topicRemoval, cmp.Or(was, &tree.Node{}), cmp.Or(now, &tree.Node{})
	}
	if maps.Equal(was.Labels, now.Labels) {
		return nil
	}
	var topics []string
	_, notices := before.relabelling(o.scope(), was.Labels, now.Labels)
	for _, n := range notices {
		subject := n.audienceOf(n.named)
		topics = append(topics, topic(sort, subject, string(kind), o.path()), topic(sort, subject, string(kind), anywhere))
	}
	return topics
}

// Interests lists the topics that may alter what the caller reads of a kind in a namespace, or in all if it is empty.
func (c *Caller) Interests(kind Kind, namespace string) []string {
	var topics []string
	for who := c; who != nil; who = who.impersonator {
		topics = append(topics, topic(topicOperator, who.subject))
		if !who.assumed {
			topics = append(topics, topic(topicEnd, who.subject, string(who.uid)))
		}
	}
	if c.operator {
		return sortedSet(topics)
	}
	if kind.Parent == tree.Root {
		namespace = ""
	}
	if kind.isNamespace() {
		kind = scopeKinds[len(scopeKinds)-1]
	}
	top, parents := rule.Top(namespace, anywhere), parentsOf(kind.Parent, namespace)
	for _, subject := range c.subjects {
		topics = append(topics, topic(topicStanding, subject), topic(topicBinding, subject, ""), topic(topicBinding, subject, top))
		for _, parent := range parents {
			topics = append(topics, topic(topicLabel, subject, parent), topic(topicRemoval, subject, parent))
		}
	}
	for _, id := range c.rolesUnder(top, kind) {
		topics = append(topics, topic(topicRole, id, kind.Group), topic(topicRole, id, v1alpha1.Wildcard))
	}
	return sortedSet(topics)
}

// parentsOf spells the ancestors that objects with such a parent can have.
func parentsOf(parent tree.Kind, namespace string) []string {
	var parents []string
	for path := namespace; parent != tree.Root; parent = parent.Parent() {
		if parent == tree.AnyScope {
			if parent = tree.Environment; namespace != "" {
				parent, _ = tree.ScopeKind(path)
			}
		}
		if namespace == "" {
			parents = append(parents, topic(string(parent), anywhere))
		} else {
			parents = append(parents, topic(string(parent), path))
			path, _ = tree.Split(path)
		}
	}
	return parents
}

func (c *Caller) rolesUnder(top string, kind Kind) []string {
	var bindings []*binding
	var roles []string
	switch {
	case top == anywhere:
		bindings = c.collect(nil, "", "")
		for _, org := range c.orgs {
			bindings = c.collect(bindings, org, org)
		}
		for _, subject := range c.subjects {
			for key := range c.state.named.Prefixed(subject + separator) {
				roles = append(roles, key[len(subject+separator):])
			}
		}
	case kind.inOrganization():
		bindings = c.collect(nil, top, top)
	default:
		bindings = c.collect(nil, top, "")
	}
	for _, b := range bindings {
		roles = append(roles, string(b.role))
	}
	return slices.Compact(roles)
}
