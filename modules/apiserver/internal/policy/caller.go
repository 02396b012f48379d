package policy

import (
	"errors"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

var (
	// ErrNoIdentity means that a subject and UID do not name one live, active identity.
	ErrNoIdentity = errors.New("the identity does not exist or is not active")
	// ErrMayNotImpersonate means that the caller is not an operator with an uncapped token.
	ErrMayNotImpersonate = errors.New("only an operator with an uncapped token may impersonate")
)

// Caller is who makes a request, as one State sees them. It is immutable.
type Caller struct {
	principal

	subject string
	uid     types.UID
	cap     *Cap

	assumed       bool // named by a review or by impersonation, not by a token
	assumedGroups []string
	impersonator  *Caller
}

// Resolve finds the caller behind a token. A nil cap means none.
func (s *State) Resolve(subject string, uid types.UID, tokenCap *Cap) (*Caller, error) {
	if found := s.identity(subject); !found.live || found.uid != uid {
		return nil, ErrNoIdentity
	}
	return &Caller{principal: s.expand(subject), subject: subject, uid: uid, cap: tokenCap}, nil
}

// Assume makes a caller from a Kubernetes user name and groups, which need not exist. It checks nobody's right to do so.
func (s *State) Assume(username string, groups []string) *Caller {
	c := &Caller{subject: rule.FromUsername(username), assumed: true, assumedGroups: slices.Clone(groups)}
	found := s.identity(c.subject)
	if found.live {
		c.uid = found.uid
	}
	if found.live || !strings.HasPrefix(c.subject, rule.UserPrefix) {
		c.principal = s.expand(c.subject)
	} else {
		c.principal = principal{state: s, subjects: []string{v1alpha1.SubjectAuthenticated, c.subject}}
	}
	for _, name := range groups {
		c.add(rule.FromGroupName(name))
		c.operator = c.operator || name == v1alpha1.SubjectOperators
	}
	if len(c.groups) > 0 {
		c.note(templateSubject)
	}
	if username == user.Anonymous || slices.Contains(groups, user.AllUnauthenticated) {
		c.subjects = c.subjects[1:]
	}
	return c
}

// Impersonate returns the caller that c acts as, or ErrMayNotImpersonate.
func (c *Caller) Impersonate(username string, groups []string) (*Caller, error) {
	if !c.Unrestricted() {
		return nil, ErrMayNotImpersonate
	}
	other := c.state.Assume(username, groups)
	other.impersonator = c
	return other, nil
}

// On returns the same caller as another state sees them. It fails if the identity, or its right to impersonate, has ended.
func (c *Caller) On(s *State) (*Caller, error) {
	switch {
	case s == c.state:
		return c, nil
	case c.impersonator != nil:
		by, err := c.impersonator.On(s)
		if err != nil {
			return nil, err
		}
		return by.Impersonate(c.Username(), c.assumedGroups)
	case c.assumed:
		return s.Assume(c.Username(), c.assumedGroups), nil
	default:
		return s.Resolve(c.subject, c.uid, c.cap)
	}
}

// State returns the state in which the caller's answers hold.
func (c *Caller) State() *State { return c.state }

// Subject is the caller's name in policy, such as "user:alice".
func (c *Caller) Subject() string { return c.subject }

// UID is empty for an assumed caller that does not exist.
func (c *Caller) UID() types.UID { return c.uid }

// Impersonator returns who acts as this caller, or nil.
func (c *Caller) Impersonator() *Caller { return c.impersonator }

// Username is the caller's name in Kubernetes' messages.
func (c *Caller) Username() string { return rule.Username(c.subject) }

// Operator reports whether the caller is an operator, capped or not.
func (c *Caller) Operator() bool { return c.operator }

// Unrestricted reports whether the caller is an operator with an uncapped token.
func (c *Caller) Unrestricted() bool { return c.operator && c.cap == nil }

// Controller gives the caller's name if it is a Controller.
func (c *Caller) Controller() (string, bool) {
	if kind, _, name := rule.ParseSubject(c.subject); kind == tree.Controller {
		return name, true
	}
	return "", false
}

// UserInfo describes the caller as Kubernetes would. Assume turns the groups back into the same subjects.
// A ServiceAccount's Organization follows from its name and is left out.
func (c *Caller) UserInfo() authenticationv1.UserInfo {
	groups := slices.Clone(c.assumedGroups)
	add := func(name string) {
		if !slices.Contains(groups, name) {
			groups = append(groups, name)
		}
	}
	if c.operator {
		add(v1alpha1.SubjectOperators)
	}
	for _, subject := range slices.Sorted(slices.Values(c.subjects)) {
		name := strings.TrimPrefix(subject, rule.GroupPrefix)
		implied := subject == rule.OrgPrefix+rule.HomeOf(c.subject)
		if subject != c.subject && subject != v1alpha1.SubjectAuthenticated && !implied && rule.FromGroupName(name) == subject {
			add(name)
		}
	}
	if slices.Contains(c.subjects, v1alpha1.SubjectAuthenticated) {
		add(v1alpha1.SubjectAuthenticated)
	} else {
		add(user.AllUnauthenticated)
	}
	return authenticationv1.UserInfo{Username: c.Username(), UID: string(c.uid), Groups: groups}
}
