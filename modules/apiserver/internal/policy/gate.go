package policy

import (
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// The gate's work is counted in rules looked at. Other steps cost about as much as this many.
const (
	gateBudget     = 8_000_000
	costOfStep     = 50
	costOfDeletion = 300
)

var (
	errEscalation = errors.New("it would grant access that the writer does not hold")
	errUnproved   = errors.New("it is too complex to prove that it grants only access that the writer holds")
	errURLs       = errors.New("only an operator may grant non-resource URLs")
)

// Write is a write of any object. Old is nil for a create, and New for a removal.
// Setting Terminating counts as the deletion.
type Write struct {
	Old, New *Object
}

func (w Write) object() *Object {
	if w.New != nil {
		return w.New
	}
	return w.Old
}

// Change is what the write does to a State.
func (w Write) Change() Change { return Change{Object: *w.object(), Removed: w.New == nil} }

// Verdict is the gate's answer.
type Verdict struct {
	// Err is nil, or a 403 that repeats only what the request supplied.
	Err error
	// Comparisons counts the recipients whose gain was weighed, for the audit log.
	Comparisons int

	writer *Caller
	// What the proof read: the policy under these tops, and the answers of these probes.
	tops   []string
	probes []func(*State) []string
}

// StandsOn reports that the gate would judge the same writes the same way in a later state.
// False means only that they must be gated again.
func (v *Verdict) StandsOn(later *State) bool {
	earlier := v.writer.state
	return v.writer.sameOn(later) &&
		!slices.ContainsFunc(v.tops, func(top string) bool { return !earlier.sameUnder(later, top) }) &&
		!slices.ContainsFunc(v.probes, func(probe func(*State) []string) bool { return !slices.Equal(probe(earlier), probe(later)) })
}

// gate judges the step from one state to another. The writer always has its rights of before the write.
type gate struct {
	*Verdict

	budget   *rule.Budget
	from, to *State
	judged   map[recipientKey]bool
}

type recipientKey struct{ subject, key, top string }

// Gate refuses a unit of writes if anyone gains by it what the caller did not hold. It does not check their verbs.
// The first write is the request's own, and the only one that a refusal names.
// A definition needs no gate: a plural that is unknown was judged as every kind it might become when it was granted.
func (c *Caller) Gate(writes ...Write) Verdict {
	verdict := Verdict{writer: c}
	if c.Unrestricted() || !slices.ContainsFunc(writes, Write.mayAffectAccess) {
		return verdict
	}
	var changes []Change
	for _, w := range writes {
		if Indexed(w.object().Kind) {
			changes = append(changes, w.Change())
		}
	}
	g := gate{Verdict: new(verdict), budget: &rule.Budget{Left: gateBudget}, from: c.state, to: c.state}
	if len(changes) > 0 {
		g.to = c.state.With(changes...)
	}
	for _, w := range writes {
		if err := g.judge(w); err != nil {
			if g.budget.Left < 0 {
				err = errUnproved
			}
			g.Err = c.state.forbid(writes[0].object(), err)
			break
		}
	}
	g.tops = sortedSet(g.tops)
	return *g.Verdict
}

func isTrustPolicy(kind schema.GroupKind) bool {
	return kind == accountTrustKind || kind == controllerTrustKind
}

func (w Write) mayAffectAccess() bool {
	return Indexed(w.object().Kind) || isTrustPolicy(w.object().Kind) || w.relabels()
}

func (g *gate) judge(w Write) error {
	o := w.object()
	if o.Namespace != "" || rule.NodeKind(o.Kind) != tree.Root {
		g.tops = append(g.tops, o.top())
	}
	g.tops = append(g.tops, "")
	if w.New != nil && o.Kind.Group == rbacv1.GroupName {
		if err := g.checkRBAC(w); err != nil {
			return err
		}
	}
	if err := g.judgeRelabel(w); err != nil {
		return err
	}
	if isTrustPolicy(o.Kind) {
		return g.judgeTrust(w)
	}
	if !Indexed(o.Kind) {
		return nil
	}
	if err := g.judgeChange(o); err != nil {
		return err
	}
	switch {
	case w.New == nil || w.New.Terminating:
		if w.Old == nil || !w.Old.Terminating {
			return g.judgeCascade(g.from, o)
		}
	case w.gainsOwner(): // whoever deletes the owner deletes this, ungated
		if err := g.judgeRemoval(g.to, o); err != nil {
			return err
		}
		return g.judgeCascade(g.to, o)
	}
	return nil
}

func (w Write) gainsOwner() bool {
	owners := func(o *Object) (uids []types.UID, ok bool) {
		var body struct {
			Metadata struct {
				OwnerReferences []struct {
					UID types.UID `json:"uid"`
				} `json:"ownerReferences"`
			} `json:"metadata"`
		}
		ok = o != nil && json.Unmarshal(o.Body, &body) == nil
		for _, owner := range body.Metadata.OwnerReferences {
			uids = append(uids, owner.UID)
		}
		return uids, ok
	}
	now, ok := owners(w.New)
	if len(now) == 0 {
		return !ok
	}
	old, _ := owners(w.Old)
	return slices.ContainsFunc(now, func(uid types.UID) bool { return !slices.Contains(old, uid) })
}

// judgeRemoval judges the deletion of one object on its own.
func (g *gate) judgeRemoval(from *State, o *Object) error {
	if !g.budget.Spend(costOfDeletion) {
		return errUnproved
	}
	step := gate{Verdict: g.Verdict, budget: g.budget, from: from, to: from.With(Change{Object: *o, Removed: true})}
	return step.judgeChange(o)
}

// judgeCascade judges the deletion of the policy below a parent. Only native bindings
// and memberships can hold something back; a Role goes with its bindings.
func (g *gate) judgeCascade(from *State, parent *Object) error {
	var doomed []Object
	members := parent.path() + separator
	switch rule.NodeKind(parent.Kind) {
	case tree.Organization:
		members = parent.Name + tree.Separator
		for _, bindings := range from.bindings.Prefixed(bindingKey(bindingKind, parent.Name, "")) {
			doomed = append(doomed, Object{Kind: bindingKind, Namespace: parent.Name, Name: bindings[0].name})
		}
	case tree.Group:
	default:
		return nil
	}
	for _, m := range from.members.Prefixed(members) {
		doomed = append(doomed, Object{Kind: membershipKind, Namespace: m.groupPath, Name: m.name})
	}
	for i := range doomed {
		if err := g.judgeRemoval(from, &doomed[i]); err != nil {
			return err
		}
	}
	return nil
}

// judgeChange weighs what the object's part in the step gives to anyone.
func (g *gate) judgeChange(o *Object) error {
	switch kind := rule.NodeKind(o.Kind); {
	case isBinding(o.Kind):
		return g.judgeBindings(differing(g.from.bindingsOf(o), g.to.bindingsOf(o)))
	case isRole(o.Kind):
		return g.judgeRole(roleIDOf(o.Kind, o.Namespace, o.Name))
	case o.Kind == membershipKind:
		return g.judgeMembership(o)
	case o.Kind == userIdentityKind:
		was, _ := g.from.logins.Get(o.childKey())
		if now, ok := g.to.logins.Get(o.childKey()); ok && now.active && (was == nil || *was != *now) {
			return g.judgeWholePolicy(rule.UserPrefix + o.Namespace)
		}
	case kind == tree.Group && !g.from.exists(kind, o.path()) && g.to.exists(kind, o.path()):
		// Its bindings wake. Labels that name it are weighed with each membership.
		return g.compare(comparison{
			before: g.expand(g.from, rule.OrgPrefix+o.Namespace), after: g.expand(g.to, o.subject()), open: true,
		})
	case !kind.IsScope():
		if now := g.to.identity(o.subject()); now.live && now != g.from.identity(o.subject()) {
			return g.judgeWholePolicy(o.subject())
		}
	}
	return nil
}

func (g *gate) judgeWholePolicy(subject string) error {
	return g.compare(comparison{before: principal{state: g.from}, after: g.expand(g.to, subject)})
}

func (g *gate) judgeBindings(bindings []*binding) error {
	for _, b := range bindings {
		key := recipientKey{b.subject, b.key, b.scope.Top()}
		if isForeign(b.subject) || g.judged[key] {
			continue
		}
		if g.judged == nil {
			g.judged = map[recipientKey]bool{}
		}
		g.judged[key] = true
		c := g.recipient(b.subject)
		c.tops, c.grantsPolicy = []string{key.top}, true
		if b.template {
			c.template = &b.terms
		}
		if err := g.compare(c); err != nil {
			return err
		}
	}
	return nil
}

func (g *gate) judgeRole(id roleID) error {
	was, now := g.from.role(id), g.to.role(id)
	if len(changedRules(was, now)) == 0 && equality.Semantic.DeepEqual(urlRules(was.written()), urlRules(now.written())) {
		return nil
	}
	tops := []string{id.top()}
	if id.top() == "" {
		tops = g.observe(g.to, func(s *State) (tops []string) {
			prefix := string(id) + separator
			for key := range s.boundIn.Prefixed(prefix) {
				tops = append(tops, key[len(prefix):])
			}
			return tops
		})
	}
	for _, top := range tops {
		g.tops = append(g.tops, top)
		var bindings []*binding
		for b := range g.to.zone(top).all() {
			if g.budget.Spend(1); b.role == id {
				bindings = append(bindings, b)
			}
		}
		if err := g.judgeBindings(bindings); err != nil {
			return err
		}
	}
	return nil
}

func (g *gate) judgeMembership(o *Object) error {
	if controller, ok := g.writer.Controller(); ok {
		parent := g.from.tree.Get(tree.Group, o.Namespace)
		if parent != nil && parent.Annotations[v1alpha1.AnnotationSyncedBy] == controller {
			return nil
		}
	}
	weigh := func(m *membership, leaving bool) error {
		subject := rule.UserPrefix + m.user.Name
		return g.compare(comparison{before: g.expand(g.from, subject), after: g.expand(g.to, subject), platformDeniesOnly: leaving})
	}
	was, _ := g.from.members.Get(o.childKey())
	now, _ := g.to.members.Get(o.childKey())
	if was != nil && (now == nil || *was != *now) {
		if err := weigh(was, true); err != nil {
			return err
		}
	}
	if now != nil && (was == nil || *was != *now) {
		return weigh(now, false)
	}
	return nil
}

func (g *gate) judgeTrust(w Write) error {
	if w.New == nil || w.New.Terminating || w.Old != nil && !loosens(w.Old, w.New) {
		return nil
	}
	if w.New.Kind == controllerTrustKind {
		return g.judgeWholePolicy(rule.ControllerPrefix + w.New.Namespace)
	}
	namespace, name := tree.Split(w.New.Namespace)
	return g.judgeWholePolicy(rule.Subject(tree.ServiceAccount, namespace, name))
}

// loosens is false only if the edited trust policy keeps every demand of the old one.
func loosens(old, edited *Object) bool {
	was, wasRead := specOf[v1alpha1.TrustPolicySpec](old)
	now, nowRead := specOf[v1alpha1.TrustPolicySpec](edited)
	for claim, pattern := range was.Claims {
		if kept, ok := now.Claims[claim]; !ok || kept != pattern && pattern != v1alpha1.Wildcard {
			return true
		}
	}
	return !wasRead || !nowRead || was.Issuer != now.Issuer || was.PublicKey != now.PublicKey ||
		was.Condition != "" && was.Condition != now.Condition
}

// observe reads a state outside the tops that the verdict keeps track of.
func (g *gate) observe(s *State, probe func(*State) []string) []string {
	g.probes = append(g.probes, probe)
	return probe(s)
}

func (g *gate) expand(s *State, subject string) principal {
	g.probes = append(g.probes, func(s *State) []string {
		p := s.expand(subject)
		if p.operator {
			p.note(v1alpha1.SubjectOperators)
		}
		return slices.Concat(p.subjects, p.adminOf, []string{string(s.identity(subject).uid)})
	})
	return s.expand(subject)
}
