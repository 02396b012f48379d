package policy

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// Decision is the answer to a request.
type Decision struct {
	Allowed bool
	// Denied is set when a Deny matched, rather than no Allow.
	Denied bool
	// Capped is set when only the token's cap stands in the way.
	Capped bool

	by *binding
}

// outcome is an evaluation, in its parts.
type outcome struct {
	native, rbac, deny, cap rule.Truth
	allowedBy, deniedBy     *binding
}

func (o *outcome) result() rule.Truth { return min(max(o.native, o.rbac), o.deny.Not(), o.cap) }

// Decide answers a request on one object.
func (c *Caller) Decide(r Request) Decision {
	t := targetOf(&r)
	o := c.evaluate(&t)
	switch {
	case o.result() == rule.Yes:
		return Decision{Allowed: true, by: o.allowedBy}
	case o.deny != rule.No:
		return Decision{Denied: true, by: o.deniedBy}
	default:
		return Decision{Capped: max(o.native, o.rbac) == rule.Yes}
	}
}

func (c *Caller) evaluate(t *target) outcome {
	o := outcome{cap: c.cap.permits(t)}
	if rule.Inert(t.Verb) || c.operator {
		o.native = rule.Is(c.Unrestricted() || !rule.Inert(t.Verb))
		return o
	}
	var buffer [16]*binding
	bindings := c.collect(buffer[:0], t.top, t.org)
	admin := c.isAdmin(t.org)
	for _, b := range bindings {
		allow, deny := c.matchRules(b, t)
		if deny > o.deny && (!admin || !b.orgTier) {
			if deny = min(deny, c.selects(b, t, true)); deny > o.deny {
				o.deny, o.deniedBy = deny, b
			}
		}
		best := &o.native
		if b.rbac {
			best = &o.rbac
		}
		if allow > *best {
			if allow = min(allow, c.selects(b, t, false)); allow > *best {
				if allow = min(allow, c.overridden(b, bindings, t).Not()); allow > *best {
					*best, o.allowedBy = allow, b
				}
			}
		}
	}
	return o
}

// matchRules says whether the binding's role allows and denies the target, labels aside.
func (c *Caller) matchRules(b *binding, t *target) (allow, deny rule.Truth) {
	reached := t.reachedBy(&b.terms, false)
	if reached == rule.No && !t.View {
		return rule.No, rule.No
	}
	rules := c.state.role(b.role).rules
	for i := range rules {
		r := &rules[i]
		switch match := r.Match(&t.Action); {
		case match == rule.No:
		case r.Deny:
			deny = max(deny, min(match, reached))
		case r.View:
			allow = max(allow, min(match, t.reachedBy(&b.terms, true)))
		default:
			allow = max(allow, min(match, reached))
		}
	}
	return allow, deny
}

// selects says whether the binding's selector matches. On create, only a Deny sees the submitted labels.
func (c *Caller) selects(b *binding, t *target, forDeny bool) rule.Truth {
	switch {
	case b.key == "":
		return rule.Yes
	case t.anyLabels && (t.mayCarry(b.key) || t.org == rule.Fresh):
		return min(rule.Maybe, rule.Is(!b.template || len(c.templateValues(b, t.org)) > 0))
	case !t.Creates():
		return rule.Is(c.accepts(b, c.state.effective(t, t.labels, b.key), t.org))
	default:
		return rule.Is(c.accepts(b, c.state.inherited(t, b.key), t.org) ||
			forDeny && c.accepts(b, c.state.effective(t, t.labels, b.key), t.org))
	}
}

func (c *Caller) overridden(wide *binding, bindings []*binding, t *target) rule.Truth {
	overridden := rule.No
	if wide.scope.IsAll() {
		for _, b := range bindings {
			if b.overrides(&wide.terms) {
				overridden = max(overridden, min(t.within(b.scope), c.selects(b, t, false)))
			}
		}
	}
	return overridden
}

// Authorize decides a request on an object that may be absent. It returns nil, or the
// refusal to send: a 403, or a 404 where a 403 would tell that a hidden object exists.
func (c *Caller) Authorize(r Request, exists bool) error {
	if c.Decide(r).Allowed {
		return nil
	}
	if exists && (r.Verb != rule.Create || r.Subresource != "") {
		read, unlabelled := r, r
		read.Verb, read.Subresource, unlabelled.Labels = rule.Get, "", nil
		if !c.Decide(read).Allowed && c.Decide(unlabelled).Allowed {
			return apierrors.NewNotFound(r.resource(), r.Name)
		}
	}
	return c.Forbidden(r)
}

func (r *Request) resource() schema.GroupResource {
	return schema.GroupResource{Group: r.Kind.Group, Resource: r.Kind.Plural}
}

// Forbidden words a refusal as Kubernetes does. It repeats only the request.
func (c *Caller) Forbidden(r Request) error {
	resource, where := r.Kind.Plural, "at the cluster scope"
	if r.Subresource != "" {
		resource += "/" + r.Subresource
	}
	if r.Kind.Parent == tree.Root {
		r.Namespace = ""
	}
	if r.Kind.isNamespace() && r.Verb == rule.Create {
		r.Name = "" // it came in the body
	} else if r.Kind.isNamespace() && r.Verb != rule.List && r.Verb != rule.Watch {
		r.Namespace = r.Name
	}
	if r.Namespace != "" {
		where = fmt.Sprintf("in the namespace %q", r.Namespace)
	}
	return apierrors.NewForbidden(r.resource(), r.Name,
		fmt.Errorf("User %q cannot %s resource %q in API group %q %s", //nolint:staticcheck // Kubernetes' wording
			c.Username(), r.Verb, resource, r.Kind.Group, where))
}

// StandsOn reports that a later state decides the request the same way, given the same own labels.
// False means only that it must be decided again.
func (c *Caller) StandsOn(later *State, r Request) bool {
	return c.sameOn(later) && (c.operator || c.state.sameUnder(later, targetOf(&r).top))
}

func (c *Caller) sameOn(later *State) bool {
	now, err := c.On(later)
	return err == nil && c.sameStanding(&now.principal)
}

func (s *State) sameUnder(later *State, top string) bool {
	return s.global == later.global && s.kinds == later.kinds && s.zone(top) == later.zone(top)
}
